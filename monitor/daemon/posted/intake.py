"""Takes posted requests into the engine.

A request is answered after the commit that holds its effects, so its body is never written to disk. If the
daemon dies before that, the sender has no answer and sends it again.
"""

from collections.abc import Callable
from copy import copy

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.units import SECOND, format_duration
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.daemon.calls import ModelWork
from monitor.daemon.posted.receipts import MAX_ERRORS, LineError, Receipt, Receipts
from monitor.daemon.posted.request import PostedRequest, as_records, split_body
from monitor.daemon.posted.senders import Senders
from monitor.engine.arrival import Arrival, add_arrival
from monitor.engine.engine import Engine
from monitor.engine.routes import topics_of
from monitor.events.batch import Reject
from monitor.events.records import Records
from monitor.model.monitor import ModelMonitor
from monitor.state.store import Store

# Clients try again every few seconds during an outage, so by then all have begun to send their backlogs.
_WAIT_AFTER_STARTING = 15 * SECOND


class PostedIntake:
    def __init__(
        self, store: Store, engine: Engine, on_rejects: Callable[[list[Reject], Records], None]
    ) -> None:
        self._store = store
        self._engine = engine
        self._on_rejects = on_rejects
        self._senders: dict[tuple[str, Side], Senders] = {}
        self._started: int | None = None
        self.last_read: int | None = None

    def prepare(self, request: PostedRequest) -> ModelWork[Receipt]:
        """Decodes the request for a model that is free.

        Raises `InputError`, with nothing changed, if the request as a whole cannot be used.
        """
        name, side, moment = request.model, request.side, read_clocks()
        runner = self._engine.runner(name)
        settings = runner.settings
        if settings.spark:
            raise InputError(f"{name} runs on Spark, which reads its events only from Kafka")
        if side == "outcomes" and not settings.has_outcomes:
            raise InputError(f"{name} takes no outcomes, since its outcomes_topic is null")
        # Within the model's own state, so that whatever deletes that lets the same events be sent anew.
        receipts = Receipts(runner.space.child("receipts"), moment.wall)
        fingerprint = request.fingerprint()
        if (earlier := receipts.find(fingerprint)) is not None:
            return ModelWork(lambda _: _with_warnings(earlier, name, settings))

        messages = split_body(request, getattr(settings, side))
        senders = self.senders(name, side)
        partition = senders.partition_of(
            request.sender, len(messages.values), moment.wall, settings.idle_after
        )
        self._store.space("senders").child(name).save(side.encode(), senders)
        receipt, size = Receipt(), self._engine.batch_size
        parts: list[tuple[Records, list[Arrival], list[Reject]]] = []
        for start in range(0, len(messages.values), size):
            records = as_records(request, messages, slice(start, start + size), partition, moment.wall)
            arrivals, ignored = self._engine.read_posted(name, side, records, moment.wall)
            parts.append((records, arrivals, []))
            receipt.ignored += ignored
        self.last_read = moment.wall

        def take(model: ModelMonitor) -> Receipt:
            before, after = copy(model.state.counts), model.state.counts
            for records, arrivals, rejects in parts:
                for arrival in arrivals:
                    rejects += arrival.rejects + add_arrival(model, arrival, moment)
                receipt.rejected += len(rejects)
                receipt.errors += _by_line(rejects, records)[: MAX_ERRORS - len(receipt.errors)]
            receipt.accepted = getattr(after, side) - getattr(before, side)
            receipt.matched = after.matched - before.matched
            receipt.duplicates = after.duplicates - before.duplicates
            receipt.late = after.late - before.late
            receipt.orphaned = after.orphaned - before.orphaned
            # A request of which nothing could be used may be sent again once the config is mended.
            if receipt.accepted or receipt.duplicates or not (receipt.rejected or receipt.ignored):
                receipts.keep(fingerprint, receipt)
            return _with_warnings(receipt, name, settings)

        def report_rejects() -> None:
            for records, _, rejects in parts:
                self._on_rejects(rejects, records)

        return ModelWork(take, report_rejects)

    def senders(self, model: str, side: Side) -> Senders:
        if (model, side) not in self._senders:
            stored = self._store.space("senders").child(model).load(side.encode(), Senders)
            self._senders[model, side] = stored or Senders()
        return self._senders[model, side]

    def caught_up(self, config: Config, uptime: int) -> dict[tuple[str, Side], dict[int, int | None]]:
        """The senders' partitions, as `Watermark.follow_topic` takes them.

        Every request that came before `uptime` has been taken. Just after a start they all count as behind.
        """
        if self._started is None:  # Not before, since requests are refused while the models open.
            self._started = uptime
        found: dict[tuple[str, Side], dict[int, int | None]] = {}
        for name, settings in config.models.items():
            waiting = uptime - self._started < min(_WAIT_AFTER_STARTING, settings.idle_after)
            for side, _ in topics_of(settings):
                senders = self.senders(name, side)
                if senders.known or config.kafka is None:
                    found[name, side] = dict.fromkeys(senders.partitions, None if waiting else uptime)
        return found

    def stands_in_for(self, topic: str, config: Config) -> bool:
        """Whether a topic that does not exist is not missed, since its events come over HTTP.

        Outcomes may take days to begin, and have an alert of their own for when they never do.
        """
        readers = [
            (name, side)
            for name, settings in config.models.items()
            for side, read in topics_of(settings)
            if read == topic
        ]

        def comes_over_http(name: str, side: Side) -> bool:
            review, accepts = config.models[name].review, config.server.accept_events
            if side == "outcomes":
                return accepts or bool(review and review.on_page and not review.other_outcomes)
            return accepts and bool(self.senders(name, side).known)

        return bool(readers) and all(comes_over_http(name, side) for name, side in readers)


def _by_line(rejects: list[Reject], records: Records) -> list[LineError]:
    return [
        LineError(
            line=records.envelopes[reject.record].offset() if reject.record >= 0 else None,
            reason=reject.reason,
            detail=reject.detail.encode(errors="backslashreplace").decode(),
        )
        for reject in sorted(rejects, key=lambda each: each.record)[:MAX_ERRORS]
    ]


def _with_warnings(receipt: Receipt, name: str, settings: ModelSettings) -> Receipt:
    lateness, horizon = format_duration(settings.lateness), format_duration(settings.outcome_horizon)
    sentences = {
        "late": f"late predictions are left out of drift: time had passed them by over lateness ({lateness})",
        "orphaned": f"orphaned outcomes are lost: time had passed them by over outcome_horizon ({horizon})",
        "ignored": f"ignored events name a model other than {name}, or are left out by its layout's where",
    }
    receipt.warnings = [sentence for count, sentence in sentences.items() if getattr(receipt, count)]
    return receipt
