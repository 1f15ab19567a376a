"""One model's monitor.

Events are joined and counted as they arrive. They then wait in two queues until their step closes, so
the trackers see them in order of event time, however they were partitioned, batched or replayed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from detectors.alerting.cause import Cause
from detectors.column import Array
from monitor.common.clock import Moment
from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND, has_begun
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.events.batch import Events, Reject
from monitor.model.alerts import AlertsState, plain_cause
from monitor.model.analysis import Analysis, ArrivalHooks, LifecycleHooks, RowHooks
from monitor.model.arrivals import (
    condense,
    digests_of,
    identities,
    pair_frame,
    prediction_digests,
    usable_outcomes,
)
from monitor.model.context import Context, EventCounts
from monitor.model.dispatcher import FAULT_ALERT, Dispatcher
from monitor.model.drift.tracker import DriftTracker
from monitor.model.entries import Entries
from monitor.model.faults import report_fault
from monitor.model.incidents.log import IncidentLog
from monitor.model.join import Join, Joined, JoinState, kept_rows
from monitor.model.losses import Losses, LossesState
from monitor.model.outputs import count_output_faults
from monitor.model.pairs import PairFrame
from monitor.model.performance.tracker import PerformanceTracker, matches_by_cohort
from monitor.model.results import Reporter
from monitor.model.versions.alerts import ModelAlerts
from monitor.model.versions.arrivals import read_outputs, version_columns
from monitor.model.versions.lanes import PairLane, RowLane
from monitor.model.versions.registry import Versions
from monitor.model.watermark import OWN_TIME, Watermark, WatermarkState, joined_until
from monitor.model.weights import restore_weights, weight_column, weight_tags
from monitor.reference.rows import OUTPUT, RowFrame
from monitor.reference.versions import References, ReferencesState
from monitor.state.frame import Frame, boxed
from monitor.state.store import Space
from monitor.state.time_queue import TimeQueue
from sinks.results import Result

F = TypeVar("F", bound=Frame)
F_contra = TypeVar("F_contra", bound=Frame, contravariant=True)
STATE = b"state"
JOIN, ANALYSES = "join", "analyses"


class ModelState(msgspec.Struct):
    settings: dict[str, str] = {}
    """The settings that shape the state, as they were when it was last opened."""
    counts: EventCounts = msgspec.field(name="tally", default_factory=EventCounts)
    predictions: WatermarkState = msgspec.field(default_factory=WatermarkState)
    outcomes: WatermarkState = msgspec.field(default_factory=WatermarkState)
    closed: int = BEFORE_TIME
    """The steps before this take no more predictions."""
    join: JoinState = msgspec.field(default_factory=JoinState)
    references: ReferencesState = msgspec.field(name="library", default_factory=ReferencesState)
    alerts: AlertsState = msgspec.field(default_factory=AlertsState)
    analyses: list[str] = []
    """Those that have state."""
    losses: LossesState = msgspec.field(default_factory=LossesState)


class _Tracker(Protocol[F_contra]):
    def add(self, frame: F_contra, /) -> None: ...
    def close(self, time: int) -> None: ...
    def finish(self) -> None: ...


class ModelMonitor:
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        space: Space,
        state: ModelState,
        sink: Callable[[Result], None],
        *,
        backtest: bool,
        incidents: IncidentLog | None = None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.state = state
        self._space = space
        reporter = Reporter(name, sink)
        self.analyses = Dispatcher(self._on_fault)
        self.faults: list[Cause] = []
        self.opened_at = 0
        """The wall clock, which dates an alert until there is an event time."""
        self.incidents = incidents or IncidentLog(space.child("incidents"), settings, backtest=backtest)
        self.context = Context(
            name,
            settings,
            settings.create_task(),
            state.counts,
            reporter,
            ModelAlerts(state.alerts, reporter, self.analyses, settings.private, self.incidents),
            References(space.child("references"), state.references, settings),
            backtest,
            self.analyses,
        )
        self.watermarks: dict[Side, Watermark] = {
            "predictions": Watermark(state.predictions, settings),
            "outcomes": Watermark(state.outcomes, settings),
        }
        self.losses = Losses(state.losses, self.context, self._event_time)
        self.entries = Entries(space.child(JOIN), state.join.entries, settings.window + settings.id_horizon)
        self.join = Join(self.entries, state.join, settings.window, settings.id_horizon)
        self._rows = TimeQueue(space.child("rows"), RowFrame)
        self._pairs = TimeQueue(space.child("pairs"), PairFrame)
        self.drift = DriftTracker(space.child("drift"), self.context)
        self.drift.history.before_dropping = lambda: self.incidents.keep_evidence()
        self.performance = PerformanceTracker(space.child("performance"), self.context)
        if settings.has_outcomes:
            self.drift.history.pairs_closed = lambda: self.performance.closed
        self.reference_problem: str | None = None
        self._ended: set[Side] = set()
        self.features = self.drift.features
        self.versions = Versions(space.child("versions"), self)
        self._row_lane, self._pair_lane = RowLane(self), PairLane(self)

    def add_predictions(self, events: Events, partitions: Array, moment: Moment) -> None:
        table = self.features.read(events.features)
        counts, times, events = self.state.counts, events.times, replace(events, features=table)
        marks = self.watermarks["predictions"].observe(times, partitions, moment)
        late = times < self.settings.closed_by(marks)
        # If its step closed while its partition was idle, a prediction counts in the first open step.
        counted_at = np.where(late, times, np.maximum(times, self.state.closed))
        outputs = read_outputs(self, events)
        digests = prediction_digests(events, outputs.payloads)
        joined = self._join_predictions(events, digests, outputs.payloads)
        kept = kept_rows(len(events), joined.duplicates)
        counts.predictions += int(kept.sum())
        counts.late += int((kept & late).sum())
        counts.carried += int((kept & (counted_at > times)).sum())
        self.losses.on_predictions(events.records, marks, times, late, kept)
        self.losses.on_outputs(marks, outputs, events.fields)
        count_output_faults(self.context, outputs, kept)
        invalid = outputs.invalid
        if invalid and joined.duplicates:
            fields = {name: boxed(values)[kept].tolist() for name, values in events.fields.items()}
            invalid = self.context.task.read_predictions(fields).invalid
        for column, count in invalid.items():
            counts.count_invalid(column, count)

        about = identities(events, digests)
        if self.settings.weighted:
            about |= weight_column(self.context, events, kept)
        if self.settings.has_outcomes:
            is_open = self.join.deadline(times) > self.state.join.settled
            frame = PairFrame(times, about | {"payload": boxed(outputs.payloads)})
            self.performance.count_predictions(_where(frame, kept & is_open))
            if self.versions.monitors:
                self.versions.count_predictions(frame.take(kept & is_open & late))
            for chances in self.analyses.send(ArrivalHooks.outcome_chances, events).values():
                if chances is not None:
                    self.performance.count_chances(times[kept & is_open], chances[kept & is_open])
        self._take_pairs(joined, events, digests)
        if events.aliases and self.settings.has_outcomes and self.settings.outcomes.preset == "opentelemetry":
            self._join_by_alias(events, kept, outputs.payloads)
        columns = table.stored_columns() | version_columns(self, events, table, outputs.payloads)
        columns |= {OUTPUT + name: column for name, column in outputs.columns.items()}
        for extra in self.analyses.send(ArrivalHooks.output_columns, events).values():
            columns |= {OUTPUT + name: column for name, column in extra.items()}
        if (counted_at > times).any():
            columns[OWN_TIME] = times.astype(float)
            self.state.predictions.note_carried(self.state.closed)
        self.analyses.send(ArrivalHooks.on_predictions, replace(events, times=counted_at), kept, late)
        self._rows.push(_where(RowFrame(counted_at, about | columns), kept & ~late))

    def add_outcomes(self, events: Events, partitions: Array, moment: Moment) -> list[Reject]:
        marks = self.watermarks["outcomes"].observe(events.times, partitions, moment)
        self.losses.on_arrival(events.records, marks)
        claims = self.analyses.send(ArrivalHooks.on_outcomes, events)
        if claimed := {row for rows in claims.values() for row in rows}:
            self.state.counts.outcomes += len(claimed)
            events = events.take([row for row in range(len(events)) if row not in claimed])
        events, usable, rejects = usable_outcomes(self.name, self.context.task, events)
        if usable:
            digests = digests_of(events.ids)
            joined = self.join.add_outcomes(digests, events.times, usable)
            self.state.counts.outcomes += len(usable) - len(joined.duplicates)
            self._take_pairs(joined, events, digests)
            self.losses.on_outcomes(events.times, joined.orphans, self.state.join.settled)
        return rejects

    def add_rejects(self, side: Side, rejects: Sequence[Reject]) -> None:
        """Call it after each batch of events, with the rejects among the same records, even if none."""
        self.losses.on_rejects(side, rejects)
        counts = self.state.counts.rejected
        for reject in rejects:
            counts[reject.reason] = counts.get(reject.reason, 0) + 1

    def advance(self) -> bool:
        """Do a bounded part of the work that the watermarks allow. Returns whether more is waiting."""
        state = self.state
        self.analyses.send(LifecycleHooks.poll)
        if "predictions" not in self._ended:
            state.closed = max(state.closed, self._closable())
            if self._release(self._rows, self._row_lane, state.closed):
                return True
            self._report_silence()
        waited_for = {side: self.watermarks[side] for side in self.sides if side not in self._ended}
        last = max(state.predictions.mark, state.outcomes.mark)
        self._settle(self.settings.closed_by(joined_until(waited_for) if waited_for else last))
        return self._release(self._pairs, self._pair_lane, state.join.settled)

    def watch_for_outcomes(self) -> None:
        """Alert when a whole horizon of predictions has passed and no outcome has ever come."""
        marks, horizon = self.state.predictions, self.settings.outcome_horizon
        if self.state.counts.outcomes or not self.settings.has_outcomes:
            self.context.alerts.update("no_outcomes", (), marks.presumed)
        elif (
            self.watermarks["outcomes"].idle
            and has_begun(marks.first)
            and marks.presumed > marks.first + horizon
        ):
            sentence = f"none has ever come on {self.settings.outcomes_topic}, so performance is unknown"
            self.context.alerts.update(
                "no_outcomes", [plain_cause("outcomes", sentence, marks.first)], marks.presumed
            )

    @property
    def sides(self) -> tuple[Side, ...]:
        return ("predictions", "outcomes") if self.settings.has_outcomes else ("predictions",)

    def end(self, side: Side) -> None:
        """A file has ended. What that flushes is reported, and raises no alert."""
        self.drain()
        self._ended.add(side)
        if side == "predictions":
            self._flush(self._rows, self._row_lane)
        if self._ended.issuperset(self.sides):
            self.drain()
            self._flush(self._pairs, self._pair_lane)
            self.losses.on_settled(END_OF_TIME, self.state.join.waiting, self.state.outcomes.latest)
            self.state.counts.orphaned += sum(self.state.join.waiting.values())
            self.state.join.waiting.clear()
            self.analyses.send(LifecycleHooks.on_input_end)

    def forget_pairs(self) -> None:
        """Start the cohorts afresh. Earlier predictions still join, but count in no cohort."""
        self.state.join.epoch += 1
        while self._pairs.release(END_OF_TIME) is not None:
            pass
        self.performance.forget_cohorts()
        self.analyses.send(LifecycleHooks.on_reset)

    def save(self) -> None:
        self.versions.save()
        self.analyses.send(Analysis.save)
        # One that is switched off misses events, so it starts afresh when it is tried again.
        for name in set(self.analyses.faults).intersection(self.state.analyses):
            self._space.child(ANALYSES).child(name).drop()
            self.state.analyses.remove(name)
        self.incidents.keep_evidence()
        lanes = (self.drift, self.performance)[: len(self.sides)]
        self.incidents.save(min(lane.closed for lane in lanes))
        for part in (self.entries, self._rows, self._pairs, self.drift, self.performance):
            part.save()
        self._space.save(STATE, self.state)

    def close(self) -> None:
        self.analyses.send(LifecycleHooks.close)
        for version in self.versions:
            version.monitor.close()

    @property
    def alert_time(self) -> int:
        """The time of an alert that no event has caused."""
        closed = self.state.closed
        return closed + self.settings.lateness if has_begun(closed) else self.opened_at

    def end_mutes(self, now: int) -> None:
        """Those whose time has run out on the wall clock."""
        for mute in self.context.alerts.mutes:
            if mute.until * SECOND <= now:
                self.context.alerts.lift_mute(mute.column, self.alert_time)

    def _on_fault(self, name: str, why: Exception | str, own_alerts: Sequence[str]) -> None:
        alerts, time = self.context.alerts, self.alert_time
        self.faults.append(report_fault(self.name, name, why, time))
        was_muted, alerts.muted = alerts.muted, False
        alerts.update(FAULT_ALERT, self.faults, time)
        for alert in own_alerts:
            alerts.update(alert, (), time)
        alerts.muted = was_muted

    def _event_time(self) -> int:
        time = self.state.predictions.presumed
        return time if has_begun(time) else self.opened_at

    def _closable(self) -> int:
        """Silence closes no empty window, except to complete the learning of a reference."""
        marks = self.state.predictions
        closable: int = self.settings.closed_by(marks.mark)
        if marks.presumed > marks.mark and self.drift.inputs is None:
            end = self.drift.learning_ends()
            if end is not None and closable < end <= self.settings.closed_by(marks.presumed):
                return end
        return closable

    def _report_silence(self) -> None:
        state = self.state
        if (
            (until := self.settings.closed_by(state.predictions.presumed))
            > state.closed
            > state.predictions.latest
        ):
            self.analyses.send(RowHooks.on_silence, until)

    def _settle(self, time: int) -> None:
        if time > self.state.join.settled:
            self.losses.on_settled(time, self.state.join.waiting)
            self.state.counts.orphaned += self.join.settle(time)

    def _join_predictions(self, events: Events, digests: list[bytes], payloads: list[Any]) -> Joined:
        if None not in events.ids:
            return self.join.add_predictions(
                digests, events.times, events.versions, payloads, self._tags(events)
            )
        rows = [row for row, name in enumerate(events.ids) if name is not None]
        if not rows:
            return Joined()
        joined = self._join_predictions(events.take(rows), [digests[row] for row in rows], [None] * len(rows))
        return Joined([rows[row] for row in joined.duplicates])

    def _join_by_alias(self, events: Events, kept: Array, payloads: list[Any]) -> None:
        """Each prediction also waits under its second id, so an outcome may use either and come first."""
        aliases = events.aliases or []
        if rows := [row for row, alias in enumerate(aliases) if alias and kept[row]]:
            renamed = replace(events, ids=aliases).take(rows)
            digests = digests_of(renamed.ids)
            joined = self._join_predictions(renamed, digests, [payloads[row] for row in rows])
            self._take_pairs(replace(joined, duplicates=[]), renamed, digests)

    def _tags(self, events: Events) -> list[dict[str, Any] | None]:
        tags = {name: own for name, own in self.analyses.send(ArrivalHooks.tags, events).items() if own}
        if self.settings.weighted and self.settings.has_outcomes:
            tags |= weight_tags(events)
        if not tags:
            return [None] * len(events)
        return [dict(zip(tags, values, strict=True)) for values in zip(*tags.values(), strict=True)]

    def _take_pairs(self, joined: Joined, events: Events, digests: list[bytes]) -> None:
        counts = self.state.counts
        counts.duplicates += len(joined.duplicates)
        counts.matched += joined.matched
        counts.orphaned += len(joined.orphans)
        if joined.pairs:
            pairs = pair_frame(joined.pairs, events.ids, digests, self.state.join.settled)
            condense(self.context.task, pairs)
            if self.settings.weighted:
                restore_weights(pairs)
            self.performance.count_matches(matches_by_cohort(pairs, self.settings.window))
            self._pairs.push(pairs)

    def _release(self, queue: TimeQueue[F], tracker: _Tracker[F], until: int) -> bool:
        if (frame := queue.release(until)) is not None:
            tracker.add(frame)
            if (earliest := queue.earliest()) is not None and earliest < until:
                return True
        tracker.close(until)
        return False

    def drain(self) -> None:
        while self.advance():
            pass

    def _flush(self, queue: TimeQueue[F], tracker: _Tracker[F]) -> None:
        self.context.alerts.muted = True
        while (frame := queue.release(END_OF_TIME)) is not None:
            tracker.add(frame)
        tracker.finish()
        self.context.alerts.muted = False


def _where(frame: F, rows: Array) -> F:
    return frame if rows.all() else frame.take(rows)
