"""One model's monitor.

Events are joined and counted as they arrive. They then wait in two queues until their step closes, so
the trackers see them in order of event time, however they were partitioned, batched or replayed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_128_digest

from detectors.column import Array
from monitor.analyses.base import Analysis
from monitor.config.model import ModelSettings
from monitor.engine.alerts import Alerts, AlertsState, plain_cause
from monitor.engine.context import Context, Tally
from monitor.engine.drift.tracker import DriftTracker
from monitor.engine.join import Join, Joined, JoinState, kept_rows
from monitor.engine.performance.tracker import PerformanceTracker
from monitor.engine.results import Reporter
from monitor.engine.rows import OUTPUT, sample_keys
from monitor.engine.watermark import BEFORE_TIME, END_OF_TIME, Watermark, WatermarkState, has_begun
from monitor.events.batch import Events, Reject, Side
from monitor.reference.library import Library, LibraryState
from monitor.state.frame import Frame, boxed
from monitor.state.store import Space
from monitor.state.time_queue import TimeQueue
from sinks.results import Result

STATE = b"state"


class ModelState(msgspec.Struct):
    settings: dict[str, str] = {}
    """The settings that shape the state, as they were when it was last opened."""
    tally: Tally = msgspec.field(default_factory=Tally)
    predictions: WatermarkState = msgspec.field(default_factory=WatermarkState)
    outcomes: WatermarkState = msgspec.field(default_factory=WatermarkState)
    closed: int = BEFORE_TIME
    """Predictions before this are late."""
    join: JoinState = msgspec.field(default_factory=JoinState)
    library: LibraryState = msgspec.field(default_factory=LibraryState)
    alerts: AlertsState = msgspec.field(default_factory=AlertsState)
    analyses: list[str] = []
    """Those that have state."""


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
    ) -> None:
        self.name = name
        self.settings = settings
        self.state = state
        self._space = space
        self._step = settings.step
        reporter = Reporter(name, sink)
        self.context = Context(
            name,
            settings,
            settings.create_task(),
            state.tally,
            reporter,
            Alerts(state.alerts, reporter),
            Library(space.child("references"), state.library, settings),
            backtest,
        )
        self.watermarks: dict[Side, Watermark] = {
            "predictions": Watermark(state.predictions, settings.idle_after),
            "outcomes": Watermark(state.outcomes, settings.idle_after),
        }
        # Without outcomes, ids are remembered only to catch redeliveries.
        horizon = settings.outcome_horizon if settings.has_outcomes else settings.window + settings.lateness
        self.join = Join(space.child("join"), state.join, settings.window, horizon)
        self._rows = TimeQueue(space.child("rows"))
        self._pairs = TimeQueue(space.child("pairs"))
        self.drift = DriftTracker(space.child("drift"), self.context)
        self.performance = PerformanceTracker(space.child("performance"), self.context)
        self.reference_problem: str | None = None
        self._ended: set[Side] = set()
        self.analyses: dict[str, Analysis] = {}

    def attach(self, name: str, analysis: Analysis) -> None:
        self.analyses[name] = analysis
        self.context.analyses.append(analysis)
        self.context.alerts.listeners.append(analysis.explain)

    def add_predictions(self, events: Events, partitions: Array, uptime: int) -> None:
        tally, times = self.state.tally, events.times
        marks = self.watermarks["predictions"].observe(times, partitions, uptime)
        late = times < np.maximum(self._closing(marks), self.state.closed)
        outputs = self.context.task.read_predictions(events.fields)
        digests, joined = self._join_predictions(events, outputs.payloads)
        kept = kept_rows(len(events), joined.duplicates)
        tally.predictions += int(kept.sum())
        tally.late += int((kept & late).sum())
        invalid = outputs.invalid
        if invalid and joined.duplicates:
            fields = {name: boxed(values)[kept].tolist() for name, values in events.fields.items()}
            invalid = self.context.task.read_predictions(fields).invalid
        for column, count in invalid.items():
            tally.count_invalid(column, count)

        about = {
            "key": sample_keys(digests, events.versions),
            "id": boxed(events.ids),
            "version": boxed(events.versions),
        }
        if self.settings.has_outcomes:
            is_open = self.join.deadline(times) > self.state.join.settled
            frame = Frame(times, about | {"payload": boxed(outputs.payloads)})
            self.performance.count_predictions(_where(frame, kept & is_open))
        self._take_pairs(joined, events, digests)
        columns = self.drift.columns.read(events.features)
        columns |= {OUTPUT + name: column for name, column in outputs.columns.items()}
        for analysis in self.context.analyses:
            columns |= {OUTPUT + name: column for name, column in analysis.output_columns(events).items()}
            analysis.see_predictions(events, kept, late)
        self._rows.push(_where(Frame(times, about | columns), kept & ~late))

    def add_outcomes(self, events: Events, partitions: Array, uptime: int) -> list[Reject]:
        self.watermarks["outcomes"].observe(events.times, partitions, uptime)
        if claimed := {row for analysis in self.context.analyses for row in analysis.see_outcomes(events)}:
            self.state.tally.outcomes += len(claimed)
            events = events.take([row for row in range(len(events)) if row not in claimed])
        outcomes = self.context.task.read_outcomes(events.fields)
        usable = [outcome for outcome in outcomes if not isinstance(outcome, str)]
        rejects = []
        if len(usable) < len(outcomes):
            rejects = [
                Reject(self.name, "bad_outcome", outcome, record)
                for outcome, record in zip(outcomes, events.records.tolist(), strict=True)
                if isinstance(outcome, str)
            ]
            events = events.take(
                [row for row, outcome in enumerate(outcomes) if not isinstance(outcome, str)]
            )
        if usable:
            digests = digests_of(events.ids)
            joined = self.join.add_outcomes(digests, events.times, usable)
            self.state.tally.outcomes += len(usable) - len(joined.duplicates)
            self._take_pairs(joined, events, digests)
        return rejects

    def advance(self) -> bool:
        """Do a bounded part of the work that the watermarks allow. Returns whether more is waiting."""
        state = self.state
        for analysis in self.context.analyses:
            analysis.poll()
        if "predictions" not in self._ended:
            state.closed = max(state.closed, self._closing(state.predictions.mark))
            if self._release(self._rows, self.drift, state.closed):
                return True
        marks = {side: watermark.state.mark for side, watermark in self.watermarks.items()}
        waited_for = [marks[side] for side in self.sides if side not in self._ended]
        settled = self._closing(min(waited_for, default=max(marks.values())))
        state.tally.orphaned += self.join.settle(settled)
        return self._release(self._pairs, self.performance, state.join.settled)

    def watch_for_outcomes(self) -> None:
        """Alert when a whole horizon of predictions has passed and no outcome has ever come."""
        marks, horizon = self.state.predictions, self.settings.outcome_horizon
        if self.state.tally.outcomes or not self.settings.has_outcomes:
            self.context.alerts.update("no_outcomes", (), marks.mark)
        elif (
            self.watermarks["outcomes"].idle and has_begun(marks.first) and marks.mark > marks.first + horizon
        ):
            sentence = f"none has ever come on {self.settings.outcomes_topic}, so performance is unknown"
            self.context.alerts.update(
                "no_outcomes", [plain_cause("outcomes", sentence, marks.first)], marks.mark
            )

    @property
    def sides(self) -> tuple[Side, ...]:
        return ("predictions", "outcomes") if self.settings.has_outcomes else ("predictions",)

    def end(self, side: Side) -> None:
        """A file has ended. What that flushes is reported, and raises no alert."""
        self.drain()
        self._ended.add(side)
        if side == "predictions":
            self._flush(self._rows, self.drift)
        if self._ended.issuperset(self.sides):
            self.drain()
            self._flush(self._pairs, self.performance)
            self.state.tally.orphaned += sum(self.state.join.waiting.values())
            self.state.join.waiting.clear()
            for analysis in self.context.analyses:
                analysis.finish()

    def forget_pairs(self) -> None:
        """Start the cohorts afresh. Earlier predictions still join, but count in no cohort."""
        self.state.join.epoch += 1
        while self._pairs.release(END_OF_TIME) is not None:
            pass
        self.performance.forget_cohorts()
        for analysis in self.context.analyses:
            analysis.forget()

    def save(self) -> None:
        for analysis in self.context.analyses:
            analysis.save()
        for part in (self.join.entries, self._rows, self._pairs, self.drift, self.performance):
            part.save()
        self._space.save(STATE, self.state)

    def close(self) -> None:
        for analysis in self.context.analyses:
            analysis.close()

    def _closing(self, mark: Any) -> Any:
        """The end of the last step that a watermark closes."""
        return (mark - self.settings.lateness) // self._step * self._step

    def _join_predictions(self, events: Events, payloads: list[Any]) -> tuple[list[bytes], Joined]:
        if None not in events.ids:
            digests = digests_of(events.ids)
            return digests, self.join.add_predictions(
                digests, events.times, events.versions, payloads, self._tags(events)
            )
        # Only a model without outcomes gets here. A row's content stands in for its id when sampling.
        contents = zip(events.times.tolist(), events.features, payloads, strict=True)
        digests = [
            xxh3_128_digest(msgspec.msgpack.encode(content) if name is None else name.encode())
            for name, content in zip(events.ids, contents, strict=True)
        ]
        rows = [row for row, name in enumerate(events.ids) if name is not None]
        if not rows:
            return digests, Joined()
        _, joined = self._join_predictions(events.take(rows), [None] * len(rows))
        return digests, Joined([rows[row] for row in joined.duplicates])

    def _tags(self, events: Events) -> list[dict[str, Any] | None]:
        tags = {name: own for name, analysis in self.analyses.items() if (own := analysis.tags(events))}
        if not tags:
            return [None] * len(events)
        return [dict(zip(tags, values, strict=True)) for values in zip(*tags.values(), strict=True)]

    def _take_pairs(self, joined: Joined, events: Events, digests: list[bytes]) -> None:
        tally = self.state.tally
        tally.duplicates += len(joined.duplicates)
        tally.matched += joined.matched
        tally.orphaned += joined.orphaned
        if not joined.pairs:
            return
        times, predicted, rows, versions, payloads, outcomes, weights, first, revisions, tags = zip(
            *joined.pairs, strict=True
        )
        ready, predicted_at = np.array(times), np.array(predicted)
        columns = {
            "predicted": predicted_at,
            "delay": ready - predicted_at,
            "key": sample_keys([digests[row] for row in rows], versions),
            "id": boxed([events.ids[row] for row in rows]),
            "version": boxed(versions),
            "payload": boxed(payloads),
            "outcome": boxed(outcomes),
            "tags": boxed(tags),
            "weight": np.array(weights, np.int64),
            "first": np.array(first, bool),
            "revision": np.array(revisions, np.int64),
        }
        # A pair whose step has closed counts in the first open one.
        pairs = Frame(np.maximum(ready, self.state.join.settled), columns)
        self.performance.count_matches(pairs)
        self._pairs.push(pairs)

    def _release(self, queue: TimeQueue, tracker: DriftTracker | PerformanceTracker, until: int) -> bool:
        if (frame := queue.release(until)) is not None:
            tracker.add(frame)
            if (earliest := queue.earliest()) is not None and earliest < until:
                return True
        tracker.close(until)
        return False

    def drain(self) -> None:
        while self.advance():
            pass

    def _flush(self, queue: TimeQueue, tracker: DriftTracker | PerformanceTracker) -> None:
        self.context.alerts.muted = True
        while (frame := queue.release(END_OF_TIME)) is not None:
            tracker.add(frame)
        tracker.finish()
        self.context.alerts.muted = False


def digests_of(ids: Sequence[Any]) -> list[bytes]:
    return list(map(xxh3_128_digest, map(str.encode, ids)))


def _where(frame: Frame, rows: Array) -> Frame:
    return frame if rows.all() else frame.take(rows)
