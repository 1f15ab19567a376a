"""What the driver does with each batch: move event time on, and publish the merged parts."""

import uuid
from collections.abc import Callable, Iterable

import msgspec
import structlog

from detectors import codec
from monitor.common.clock import Moment
from monitor.common.errors import ServiceError
from monitor.kafka.interface import Producer, Undeliverable
from monitor.spark.checkpoint import JobCheckpoint
from monitor.spark.clock import Clock, Lag, Times
from monitor.spark.plan import Plan
from monitor.spark.shuffle import DriverReport, RowKind, ShuffleRow
from monitor.spark_merge.agreement import shape_of
from monitor.spark_merge.batch import MAX_PIECES, Batch, Heading, to_messages

log = structlog.get_logger()
_DELIVERY_SECONDS = 120
_DEAD_LETTER_SECONDS = 10
_REJECTS_LOGGED = 3
_HEADER = "tidegauge."


class Driver:
    def __init__(self, plan: Plan, checkpoint: JobCheckpoint, producer: Producer, topic: str) -> None:
        self._plan, self._checkpoint, self._producer, self._topic = plan, checkpoint, producer, topic
        self._clock = Clock(plan.settings)
        self.times = checkpoint.latest()
        self.swept = self.times.swept

    def run_batch(
        self,
        query: str,
        number: int,
        stages: Callable[[Times], Iterable[ShuffleRow]],
        lag: Lag | None,
        began: Moment,
    ) -> DriverReport:
        """`query` is the checkpoint's identity. After a crash, a batch may run again and is sent again."""
        before = self._checkpoint.before(number)
        by_kind: dict[int, list[tuple[int, int, msgspec.Raw]]] = {kind: [] for kind in RowKind}
        for (kind, step, cohort), value in stages(before):
            by_kind[kind].append((step, cohort, msgspec.Raw(value)))
        [report] = [codec.decode(bytes(value), DriverReport) for *_, value in by_kind[RowKind.REPORT]] or [
            DriverReport()
        ]
        times = self._clock.advance(before, report, lag, began)
        times.swept = self.swept = min(self.swept, report.expiry - self._plan.generations.reach)
        # The times are stored before they are sent, and never replaced,
        # so the daemon is never ahead of the checkpoint.
        if (stored := self._checkpoint.after(number)) is None:
            self._checkpoint.save(number, times)
        self.times = times = stored or times
        heading = Heading(
            shape_of(self._plan.settings),
            self._plan.summariser.fingerprint,
            began.wall,
            None if lag is None else sum(sum(each.values()) for each in lag.values()),
            times.marks(),
            times.closed,
            times.settled,
            {cohort: before.threshold_of(cohort) for cohort in report.counts.predictions},
            report.counts,
        )
        rows, errors = (
            [(step, value) for step, _, value in by_kind[each]] for each in (RowKind.ROWS, RowKind.ERRORS)
        )
        self._publish(query, number, Batch(heading, rows, by_kind[RowKind.COHORTS], errors))
        self._pass_on_rejects(report)
        return report

    def _publish(self, query: str, number: int, batch: Batch) -> None:
        messages = list(to_messages(self._topic, self._plan.name, query, number, uuid.uuid4().hex, batch))
        if len(messages) > MAX_PIECES:
            raise ServiceError(
                f"a batch's summaries take {len(messages):,} messages, and the limit is {MAX_PIECES:,}; "
                "use fewer segments or features, or a lower spark.batch_events with a new checkpoint"
            )
        try:
            self._producer.deliver(messages, _DELIVERY_SECONDS)
        except Undeliverable as error:
            raise ServiceError(f"{self._topic} refuses the summaries: {error}") from None

    def _pass_on_rejects(self, report: DriverReport) -> None:
        letters, counts = report.dead_letters, report.counts
        for letter in letters[:_REJECTS_LOGGED]:
            own = [(name, value) for name, value in letter.headers if name.startswith(_HEADER)]
            about = {name.removeprefix(_HEADER): value.decode(errors="replace") for name, value in own}
            log.warning("message rejected", **about)
        rejected = sum(
            sum(each.values()) for each in (counts.events.rejected, *counts.unattributed_rejects.values())
        )
        if rejected > _REJECTS_LOGGED:
            log.warning("more messages were rejected than logged", messages=rejected - _REJECTS_LOGGED)
        if letters and self._plan.dead_letter_topic:
            if rejected > len(letters):
                log.warning("a batch's later rejects are only counted", messages=rejected - len(letters))
            try:
                self._producer.deliver(letters, _DEAD_LETTER_SECONDS)
            except (ServiceError, Undeliverable) as error:
                log.warning("dead letters were not delivered", cause=str(error))
