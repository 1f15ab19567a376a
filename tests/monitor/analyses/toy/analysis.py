"""The toy analysis, with its gauge and page section. It would be `monitor/analyses/big_windows.py`."""

from dataclasses import dataclass

from monitor.model.analysis import Analysis, RowHooks
from monitor.state.rollups import SummaryTable
from monitor.state.stored import Stored
from sinks.figures import Section
from sinks.prometheus.declaration import Rank, declare

BIG_WINDOWS = declare("big_windows", "model", "Windows with many predictions.", Rank.HEADLINE)


@dataclass(frozen=True)
class BigWindowsView:
    windows: int
    template = "<section><h3>Big windows</h3><p>{{ view.windows }} in all</p></section>"

    def series(self, model):
        yield BIG_WINDOWS, (model,), self.windows


class BigWindows(Analysis, RowHooks):
    def __init__(self, model, space):
        super().__init__(model, space)
        self._so_far = Stored(space, b"so_far", int, lambda: 0)
        # For each window: 1 if it is big, and its predictions.
        self._windows = SummaryTable(space.child("history"), list[int], self.settings.window, _add_up)

    def on_window_closed(self, window, scores):
        is_big = int(window.count >= self.settings.big_window)
        self._so_far.value += is_big
        self._windows.append(window.start, [is_big, window.count])

    def save(self):
        self._so_far.save()
        self._windows.drop_before(self.model.kept_from)
        self._windows.save()

    def view(self):
        return BigWindowsView(self._so_far.peek)

    def figures(self, period):
        windows, predictions = self._windows.merged(period.start, period.end) or (0, 0)
        return Section(BigWindowsView(windows), predictions)


def _add_up(parts):
    return [sum(column) for column in zip(*parts, strict=True)]
