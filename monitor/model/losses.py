"""The alerts about events that arrive and cannot be used: late, orphaned, rejected or unreadable ones."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.units import BEFORE_TIME, has_begun
from monitor.common.values import Side
from monitor.events.batch import Reject
from monitor.model import loss_advice
from monitor.model.alerts import plain_cause
from monitor.model.context import Context, EventCounts
from monitor.model.join import deadline_of
from monitor.model.lost_share import LostShare
from monitor.state.frame import totals_by
from monitor.tasks.interface import Outputs

LATE, ORPHANED = "late_predictions", "orphaned_outcomes"
REJECTED, UNREADABLE = "rejected_events", "unreadable_predictions"
_ADVICE = {
    LATE: loss_advice.late,
    ORPHANED: loss_advice.orphaned,
    REJECTED: loss_advice.rejected,
    UNREADABLE: loss_advice.unreadable,
}
_NOTHING = np.zeros(0, np.int64)


class LossesState(msgspec.Struct):
    shares: dict[str, dict[str, LostShare]] = {}
    """By alert, then by the kind of event."""
    reached: dict[Side, int] = {}
    """The latest partition mark that an event has met. It dates rejects, which have no time of their own."""
    outcomes_by_deadline: dict[int, int] = {}


class Losses:
    """Events are weighed in the order of their arrival, since a lost one reaches no step.

    The alerts are warnings, so that a fault which also breaks a column or stops the traffic pages once.
    """

    def __init__(self, state: LossesState, context: Context, clock: Callable[[], int]) -> None:
        """`clock` dates an alert about events that have brought no time yet."""
        self._state = state
        self._settings = context.settings
        self._alerts = context.alerts
        self._fields = context.task.prediction_fields
        self._clock = clock
        self._accepted = _NOTHING, _NOTHING
        """The records and marks of the events whose rejects have yet to be told."""
        self.alerts = [name for name in _ADVICE if name != ORPHANED or self._settings.has_outcomes]
        for name in state.shares.keys() - self.alerts:
            del state.shares[name]

    def on_arrival(self, records: Array, marks: Array) -> None:
        self._accepted = records, marks

    def on_predictions(self, records: Array, marks: Array, times: Array, late: Array, kept: Array) -> None:
        """A repeat loses nothing, however late it is."""
        self.on_arrival(records, marks)
        behind = marks - times
        self._weigh(LATE, "predictions", marks, late & kept, lambda row: loss_advice.rounded(behind[row]))

    def on_outputs(self, marks: Array, outputs: Outputs[Any], fields: Mapping[str, Sequence[Any]]) -> None:
        masks = {
            name: _unreadable(name, outputs, fields) for name in sorted(outputs.invalid) if name in fields
        }
        lost = np.logical_or.reduce([np.zeros(len(marks), bool), *masks.values()])
        self._weigh(
            UNREADABLE, "predictions", marks, lost, lambda row: next(key for key in masks if masks[key][row])
        )

    def on_outcomes(self, times: Array, orphans: list[int], settled: int) -> None:
        """`orphans` are the rows that were too old to wait. The others are weighed at their deadlines."""
        deadlines = deadline_of(times, self._settings.window, self._settings.outcome_horizon)
        expired = deadlines <= settled
        self._expect(totals_by(deadlines[~expired]))
        if expired.any():
            lost = np.isin(np.flatnonzero(expired), orphans)
            self._weigh(
                ORPHANED, "outcomes", np.full(len(lost), settled), lost, lambda _: loss_advice.TOO_OLD
            )

    def on_rejects(self, side: Side, rejects: Sequence[Reject]) -> None:
        """They are put in their places among the events that arrived last."""
        (records, marks), self._accepted = self._accepted, (_NOTHING, _NOTHING)
        # An outcome that the task cannot use has arrived as an event, and counts once, as a reject.
        if unusable := [reject.record for reject in rejects if reject.reason == "bad_outcome"]:
            usable = ~np.isin(records, unusable)
            records, marks = records[usable], marks[usable]
        places = np.append(records, np.array([reject.record for reject in rejects], np.int64))
        if not len(places):
            return
        order = np.argsort(places, kind="stable")
        reached = self._state.reached.get(side, BEFORE_TIME)
        times = np.append(marks, np.full(len(rejects), reached))[order]
        times = np.maximum(reached, np.maximum.accumulate(times))
        self._state.reached[side] = int(times[-1])
        self._weigh(
            REJECTED,
            side,
            times,
            order >= len(records),
            lambda row: rejects[order[row] - len(records)].reason,
        )

    def on_settled(self, time: int, waiting: Mapping[int, int], latest: int | None = None) -> None:
        """Call it before the join settles. At the end of the input, no alert is dated after `latest`."""
        expected = self._state.outcomes_by_deadline
        if due := sorted(deadline for deadline in expected if deadline <= time):
            lost = np.array([waiting.get(deadline, 0) for deadline in due])
            events = np.maximum(lost, [expected.pop(deadline) for deadline in due])
            times = np.minimum(due, time if latest is None else latest)
            self._weigh(ORPHANED, "outcomes", times, lost, lambda _: "", events)

    def on_counts(self, counts: EventCounts, time: int) -> None:
        """A batch that was joined elsewhere, of which only the totals are known."""
        settings, rejected = self._settings, sum(counts.rejected.values())
        predictions, outcomes = counts.predictions, counts.outcomes
        outputs = {name: count for name, count in counts.invalid_values.items() if name in self._fields}
        for name, kind, events, reasons in (
            (LATE, "predictions", predictions, {"": counts.late}),
            (UNREADABLE, "predictions", predictions, outputs),
            (REJECTED, "events", predictions + outcomes + rejected, counts.rejected),
            (ORPHANED, "outcomes", counts.orphaned, {loss_advice.TOO_OLD: counts.orphaned}),
        ):
            if events:
                lost = np.array([min(events, sum(reasons.values()))])
                commonest = partial(_commonest, reasons)
                self._weigh(name, kind, np.array([time]), lost, commonest, np.array([events]))
        if outcomes > counts.orphaned:
            deadline = deadline_of(time, settings.window, settings.outcome_horizon)
            self._expect({deadline: outcomes - counts.orphaned})

    def _expect(self, outcomes: Mapping[int, int]) -> None:
        expected = self._state.outcomes_by_deadline
        for deadline, count in outcomes.items():
            expected[deadline] = expected.get(deadline, 0) + count

    def _weigh(
        self,
        name: str,
        kind: str,
        times: Array,
        lost: Array,
        reason_of: Callable[[int], str],
        events: Array | None = None,
    ) -> None:
        shares = self._state.shares.setdefault(name, {})
        share = shares[kind] = shares.get(kind) or LostShare()
        events = np.ones(len(times), np.int64) if events is None else events
        for change in share.add(times, events, lost, reason_of, self._settings.window):
            time = change.time if has_begun(change.time) else self._clock()
            causes = [cause for cause in self._alerts.causes(name) if cause.column != kind]
            if change.reason is not None:
                causes.append(plain_cause(kind, _ADVICE[name](change.reason, self._settings), time))
            self._alerts.update(name, causes, time)


def _commonest(reasons: Mapping[str, int], _row: int) -> str:
    return max(reasons, key=reasons.__getitem__)


def _unreadable(name: str, outputs: Outputs[Any], fields: Mapping[str, Sequence[Any]]) -> Array:
    """A mask of the predictions that have a value in the field, of which nothing could be made."""
    if name in outputs.invalid_rows:
        return outputs.invalid_rows[name]
    read = outputs.columns[name].tolist() if name in outputs.columns else outputs.payloads
    pairs = zip(fields[name], read, strict=True)
    return np.array([sent not in (None, "") and _is_missing(value) for sent, value in pairs], bool)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
