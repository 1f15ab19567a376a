"""How an analysis follows a model's engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detectors.alerting.cause import Cause
    from detectors.column import Array, Column
    from detectors.drift.grid import Located
    from monitor.events.batch import Events
    from monitor.model.drift.history import Window
    from monitor.model.monitor import ModelMonitor
    from monitor.model.performance.cohorts import Cohort
    from monitor.reference.drift import DriftReference
    from monitor.reference.performance import PerformanceReference
    from monitor.reference.versions import ReferenceVersion
    from monitor.state.frame import Frame
    from monitor.state.store import Space
    from sinks.snapshot import AnalysisView


@dataclass(frozen=True, slots=True)
class WindowRows:
    """Predictions of one window, in order of time. A window, and even a step, may come in several parts."""

    frame: Frame
    """`key`, `id`, `version`, and raw features and outputs under the prefixes of `monitor.reference.rows`."""
    steps: Array
    """The start of each row's step."""
    columns: Mapping[str, Column]
    """The reference's columns in their kinds; like the next two, empty while there is no reference."""
    invalid: Mapping[str, Array]
    located: Located | None


class Analysis:
    """Override what is needed. Every hook runs on the engine's thread, so none may block.

    Rows and pairs are two lanes, each in order of event time. The rows' lane is never behind the pairs',
    but how far ahead it is depends on batching, and no result may. State goes in `space`, during `save`.
    """

    alerts: tuple[str, ...] = ()
    """The kinds of alert that it raises through `model.context.alerts`, each from one lane only."""

    def __init__(self, model: ModelMonitor, space: Space) -> None:
        self.model = model
        self.context = model.context
        self.settings = model.settings
        self.space = space

    # As events arrive, in no order.

    def output_columns(self, events: Events) -> Mapping[str, Array]:
        """More columns to score and alert on like the model's output, as in `Outputs.columns`."""
        return {}

    def tags(self, events: Events) -> list[Any] | None:
        """A small value for each prediction, which its pairs carry in `tags[analysis name]`."""
        return None

    def see_predictions(self, events: Events, kept: Array, late: Array) -> None:
        """`kept` is false for duplicates."""

    def see_outcomes(self, events: Events) -> Sequence[int]:
        """Returns the rows that are this analysis's alone: they count as outcomes, and are not joined."""
        return ()

    # The rows' lane.

    def follow_inputs(self, edition: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        """At every start, and whenever the reference may have changed. `edition.version` tells."""

    def add_rows(self, rows: WindowRows) -> None:
        """Comes before the `close_rows` calls for the steps that it spans."""

    def close_rows(self, time: int) -> None:
        """No more rows come before `time`. It may pass many empty steps at once."""

    def close_window(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        """For each non-empty window, the last partial one of a backtest too."""

    # The pairs' lane.

    def follow_baseline(
        self, edition: ReferenceVersion | None, baseline: PerformanceReference | None
    ) -> None:
        """At every start, and whenever the labelled reference may have changed. `edition.baseline` tells."""

    def add_pairs(self, cohort: Cohort, pairs: Frame) -> None:
        """One cohort's pairs of one step, often a handful: gather them, and summarise when needed.

        The columns are `predicted` (a time), `key`, `id`, `version`, `payload`, `outcome`, `tags`, `weight`
        (+1, or -1 to take a pair back) and `first` (whether it is about the prediction's first outcome).
        """

    def mature(self, cohort: Cohort, time: int) -> None:
        """Once for each cohort that matures. Later pairs may still revise it."""

    def close_cohort(self, cohort: Cohort) -> None:
        """At its horizon, or at the end of a backtest."""

    # Either lane.

    def explain(self, alert: str, causes: Sequence[Cause], time: int) -> None:
        """An alert has started or gained a cause; with no causes, it has ended."""

    def forget(self) -> None:
        """A change of settings has reset the windows or cohorts; drop what is keyed by them."""

    def poll(self) -> None:
        """Called on every turn of the loop, for work that comes back from elsewhere."""

    def finish(self) -> None:
        """A backtest's input has ended, and both lanes are flushed."""

    def totals(self) -> Mapping[str, Any]:
        """More fields for a backtest's `totals` line."""
        return {}

    def save(self) -> None:
        """Before every commit."""

    def view(self) -> AnalysisView | None:
        """After `save`. It must not change later, and should be cached while nothing moves."""
        return None

    def close(self) -> None:
        """Release threads and processes."""
