"""The toy analysis, with its gauge and page section. It would be `monitor/analyses/big_windows.py`."""

from dataclasses import dataclass

from monitor.model.analysis import Analysis, RowHooks
from monitor.state.stored import Stored
from sinks.prometheus.declaration import Rank, declare

BIG_WINDOWS = declare("big_windows", "model", "Windows with many predictions.", Rank.HEADLINE)


@dataclass(frozen=True)
class BigWindowsView:
    count: int
    template = "<section><h3>Big windows</h3><p>{{ view.count }} so far</p></section>"

    def series(self, model):
        yield BIG_WINDOWS, (model,), self.count


class BigWindows(Analysis, RowHooks):
    def __init__(self, model, space):
        super().__init__(model, space)
        self._count = Stored(space, b"count", int, lambda: 0)

    def on_window_closed(self, window, scores):
        self._count.value += window.count >= self.settings.big_window

    def save(self):
        self._count.save()

    def view(self):
        return BigWindowsView(self._count.peek)
