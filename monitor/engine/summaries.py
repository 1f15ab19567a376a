"""The summaries that Spark jobs send, on their way to the jobs' models."""

from collections.abc import Iterator, Mapping
from functools import partial

import structlog

from monitor.engine.runner import ModelRunner
from monitor.events.records import Records
from monitor.model.monitor import ModelMonitor
from monitor.spark_merge.batch import Batch, Inbox, Unreadable, read_piece
from monitor.spark_merge.monitor import SummaryMonitor
from monitor.spark_merge.parts import ArrivalCounts
from monitor.state.store import Space

log = structlog.get_logger()


class SummaryIntake:
    def __init__(self, runners: Mapping[str, ModelRunner], space: Space) -> None:
        self._runners = {name: runner for name, runner in runners.items() if runner.settings.spark}
        self._inboxes = {name: Inbox(space.child(name)) for name in self._runners}

    def __contains__(self, model: str) -> bool:
        return model in self._runners

    def add(self, records: Records, now: int) -> Iterator[ArrivalCounts]:
        """Yields the counts of each batch that is complete."""
        for value, envelope in zip(records.values, records.envelopes, strict=True):
            name = (envelope.key() or b"").decode(errors="replace")
            if name not in self._runners or value is None:
                continue
            runner, inbox = self._runners[name], self._inboxes[name]
            checkpoint = inbox.state.checkpoint
            try:
                batch = inbox.add(read_piece(value))
            except Unreadable as error:
                runner.use_here(partial(_report, str(error), now), now)
                continue
            if batch is None:
                continue
            if checkpoint not in (None, inbox.state.checkpoint):
                log.warning(
                    "the job has a new checkpoint, which resets everything but the counters", model=name
                )
                runner.use_here(lambda model: model.save(), now)
                runner.configure(runner.settings, runner.private, afresh=True)
                runner.open_now(now)
            counts = batch.heading.counts
            runner.use_here(partial(_add_batch, batch, now), now)
            runner.count_if_off(counts.events.predictions + counts.events.outcomes)
            yield counts

    def save(self) -> None:
        for inbox in self._inboxes.values():
            inbox.save()


def _add_batch(batch: Batch, now: int, model: ModelMonitor) -> None:
    assert isinstance(model, SummaryMonitor)
    try:
        model.add_batch(batch, now)
    except Unreadable as error:
        model.set_spark_alert(str(error), now)


def _report(problem: str, now: int, model: ModelMonitor) -> None:
    assert isinstance(model, SummaryMonitor)
    model.set_spark_alert(problem, now)
