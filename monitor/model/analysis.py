"""What an analysis implements: `Analysis`, and those of the groups of hooks that it needs.

A slow hook holds up its whole model, and one that raises switches its analysis off. Hooks do nothing unless
they are overridden.

Rows (predictions) and pairs (a prediction with its outcome) reach an analysis in two lanes, each in order of
event time. No row waits before the time that the pairs' lane has reached. How far apart the lanes are depends
on batching, so no result may depend on that.
"""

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
    from monitor.model.pairs import PairFrame
    from monitor.model.performance.cohorts import Cohort
    from monitor.model.period import Period
    from monitor.model.view import ModelView
    from monitor.reference.drift import DriftReference
    from monitor.reference.performance import PerformanceReference
    from monitor.reference.rows import RowFrame
    from monitor.reference.versions import ReferenceVersion
    from monitor.state.store import Space
    from sinks.figures import Section
    from sinks.snapshot import AnalysisView


@dataclass(frozen=True, slots=True)
class WindowRows:
    """Predictions of one window, in order of time. A window, and even a step, may come in several parts."""

    frame: RowFrame
    steps: Array
    """The start of each row's step."""
    columns: Mapping[str, Column]
    """The reference's columns, as numbers or categories. Empty while there is no reference."""
    invalid: Mapping[str, Array]
    """For each of those columns that has unreadable values, a mask of them."""
    located: Located | None
    """Each value's cell on the reference's grid."""


class Analysis:
    """Only what is written to `space` by the end of `save` survives a restart."""

    alerts: tuple[str, ...] = ()
    """The kinds of alert that it raises through `model.alerts`, each from one lane only."""

    def __init__(self, model: ModelView, space: Space) -> None:
        self.model = model
        self.settings = model.settings
        self.space = space

    def save(self) -> None:
        """Called before every commit."""

    def view(self) -> AnalysisView | None:
        """The latest figures. Called after every `save`, so cache it, and never change it afterwards."""
        return None

    def figures(self, period: Period) -> Section | None:
        """Its figures for any period, from a `SummaryTable` as a rule. It must change nothing."""
        return None

    def totals(self) -> Mapping[str, Any]:
        """More fields for a backtest's `totals` line."""
        return {}


class ArrivalHooks:
    """Events as they arrive, in no order."""

    def output_columns(self, events: Events) -> Mapping[str, Array]:
        """More columns to score and alert on like the model's output, as in `Outputs.columns`."""
        return {}

    def tags(self, events: Events) -> list[Any] | None:
        """A small value for each prediction, which its pairs carry in `tags`, under the analysis's name."""
        return None

    def outcome_chances(self, events: Events) -> Array | None:
        """For an analysis that asks for the outcomes itself: each prediction's chance of getting one."""
        return None

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        """`kept` is false for duplicates. Late predictions never reach the rows' lane.

        A prediction that is carried out of a closed step has the time at which it counts.
        """

    def on_outcomes(self, events: Events) -> Sequence[int]:
        """Returns the rows that are this analysis's alone: they count as outcomes, and are not joined."""
        return ()


class RowHooks:
    """Predictions in order of event time."""

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        """Called at every start, and whenever the reference may have changed; compare `reference.version`."""

    def on_rows(self, rows: WindowRows) -> None:
        """Called before `on_rows_closed` for the steps that the rows span."""

    def on_mixed_rows(self, rows: WindowRows, withheld: Array) -> None:
        """For a `per_version` analysis: all the rows, before `on_rows` gives it those that are not withheld.

        It is called only if some belong to versions with references of their own, or that may get one.
        """

    def on_rows_closed(self, time: int) -> None:
        """No more rows will come before `time`, which may pass many empty steps at once."""

    def on_silence(self, time: int) -> None:
        """Every row is closed, and no more have come up to `time`. Rows before it may still come."""

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        """Called for each window that has rows, including the last, partial one of a backtest."""


class PairHooks:
    """Predictions with their outcomes, in order of the time at which both were known."""

    def on_baseline(self, reference: ReferenceVersion | None, baseline: PerformanceReference | None) -> None:
        """Like `on_reference`, for the labelled half of the reference; compare `reference.baseline`."""

    def on_pairs(self, cohort: Cohort, pairs: PairFrame) -> None:
        """One cohort's pairs of one step. Often only a handful, so gather them and summarise when needed."""

    def on_cohort_mature(self, cohort: Cohort, time: int) -> None:
        """Called once, when a cohort has enough of its outcomes. Later pairs may still revise it."""

    def on_cohort_closed(self, cohort: Cohort) -> None:
        """Called at the cohort's horizon, or at the end of a backtest."""


class AlertHooks:
    def on_alert(self, alert: str, causes: Sequence[Cause], time: int) -> None:
        """An alert has started or gained a cause. With no causes, it has ended."""


class LifecycleHooks:
    def poll(self) -> None:
        """Called on every turn of the engine's loop, to collect work that was done elsewhere."""

    def on_reset(self) -> None:
        """A change of settings has reset the windows or cohorts, so drop what is keyed by them."""

    def on_input_end(self) -> None:
        """A backtest's input has ended, and both lanes are flushed."""

    def close(self) -> None:
        """Release threads and processes."""


HOOK_GROUPS = (ArrivalHooks, RowHooks, PairHooks, AlertHooks, LifecycleHooks)
