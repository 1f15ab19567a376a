"""Everything that the daemon stores, and the one function that makes it durable."""

import structlog

from monitor.common.clock import read_clocks
from monitor.config.schema import Config
from monitor.daemon.intake import IntakeState
from monitor.daemon.outbox import Outbox
from monitor.daemon.rejects import RejectLog, dead_letter
from monitor.engine.engine import Engine
from monitor.engine.posted import POSTED_TOPIC
from monitor.events.batch import Reject
from monitor.events.records import Records
from monitor.kafka.interface import Outgoing
from monitor.state.store import Store
from sinks.results import Result, encode_result

log = structlog.get_logger()
_STATE = b"state"


def load_intake_state(store: Store) -> IntakeState:
    return store.space("intake").load(_STATE, IntakeState) or IntakeState()


class DaemonState:
    def __init__(self, config: Config, store: Store, patience: float | None = None) -> None:
        self.config = config
        self.store = store
        self.intake = load_intake_state(store)
        self.results = Outbox(store.space("results"))
        self.dead_letters = Outbox(store.space("dead_letters"))
        self.reviews = Outbox(store.space("reviews"))
        self.outboxes = (self.results, self.dead_letters, self.reviews)
        self._reject_log = RejectLog()
        self.engine = Engine(config, store, self._add_result, read_clocks().wall, patience=patience)

    def add_rejects(self, rejects: list[Reject], records: Records) -> None:
        self._reject_log.write(rejects, records, read_clocks().uptime)
        if self.config.kafka and (topic := self.config.kafka.dead_letter_topic):
            private = any(
                records.topic in (each.predictions_topic, POSTED_TOPIC)
                for each in (self.config.models.values() if rejects else ())
                if each.private
            )
            for reject in rejects:
                self.dead_letters.add(dead_letter(reject, records, topic, private=private))

    def commit(self) -> None:
        """Offsets, the state that they produced and the messages to send go in one synced write.

        A crash before it loses only work that is done again, and nothing has left the process by then.
        """
        self.engine.save()
        for outbox in self.outboxes:
            outbox.save()
        self.store.space("intake").save(_STATE, self.intake)
        self.store.commit()
        for outbox in self.outboxes:
            outbox.mark_committed()

    def _add_result(self, result: Result) -> None:
        if result["kind"] == "alert":
            fields = {name: result[name] for name in ("model", "name", "severity", "summary")}
            log.info(f"alert {result['state']}", event_time=result["time"], **fields)
        if (kafka := self.config.kafka) is None:
            return
        # Cases for review hold users' texts, so they go to their own topic or nowhere.
        is_review = result["kind"] == "review"
        outbox, topic = (
            (self.reviews, kafka.review_topic) if is_review else (self.results, kafka.output_topic)
        )
        if topic:
            headers = [("kind", result["kind"].encode()), ("id", result["id"].encode())]
            outbox.add(Outgoing(topic, encode_result(result), result["model"].encode(), headers))
