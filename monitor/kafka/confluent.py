"""The driver for confluent-kafka, which wraps librdkafka."""

import struct
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from itertools import compress, groupby
from operator import not_
from typing import Any, TypeVar

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from monitor.common.errors import ServiceError
from monitor.kafka import driver
from monitor.kafka.access import Access
from monitor.kafka.driver import Edge, Fetched, Topic
from monitor.kafka.interface import Outgoing, Partition, Undeliverable

T = TypeVar("T")

_NOT_VISIBLE = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED}
_OUT_OF_RANGE = {KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION, KafkaError.OFFSET_OUT_OF_RANGE}
_UNDELIVERABLE = {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.TOPIC_EXCEPTION,
}
_OWN_TOKEN_PROPERTIES = {"sasl.oauthbearer.method", "enable.sasl.oauthbearer.unsecure.jwt"}
_TOKEN_RETRY_SECONDS = 3

# confluent-kafka 2.16 never releases the `Uuid` of a topic that it describes, and we ask several times a
# second. It looks the class up by name each time, so with a cache there it keeps one object for each id.
vars(ck)["Uuid"] = lru_cache(maxsize=10_000)(ck.Uuid)


def _create(client: Callable[[dict[str, Any]], T], access: Access, config: Mapping[str, Any]) -> T:
    """The user's properties override `config`; the settings refuse those that must not."""

    def on_error(error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            access.note(error.str())

    settings = access.settings
    common: dict[str, Any] = {
        "bootstrap.servers": settings.servers,
        "client.id": "tidegauge",
        "reconnect.backoff.max.ms": driver.RECONNECT_MAX_MS,
        "socket.keepalive.enable": True,
        "enable.metrics.push": False,
        "log_level": 0,
        "error_cb": on_error,
        "security.protocol": settings.security_protocol,
        "sasl.mechanism": settings.sasl and settings.sasl.mechanism,
        "sasl.username": access.username,
        "sasl.password": access.password,
        "ssl.key.password": access.key_password,
    }
    if tls := settings.tls:
        files = {"ca": tls.ca, "certificate": tls.cert, "key": tls.key}
        common |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
    if access.uses_tokens:
        common["oauth_cb"] = lambda _: _token(access)
    elif access.mechanism == "OAUTHBEARER" and not _OWN_TOKEN_PROPERTIES & access.properties.keys():
        raise access.refusal("the mechanism OAUTHBEARER has no source of tokens")
    merged = {**common, **config, **access.properties}
    try:
        return client({name: value for name, value in merged.items() if value is not None})
    except KafkaException as error:
        raise access.refusal(error.args[0].str()) from None
    except (TypeError, ValueError) as error:
        raise access.refusal(str(error)) from None


def _token(access: Access) -> tuple[str, float, str, dict[str, str]]:
    """librdkafka asks for a token when a client is created, and again shortly before the token expires."""
    try:
        value, expires_at = access.token()
    except ServiceError:
        # Without a token, creating the client would block and then fail. This one makes it ask again soon.
        value, expires_at = "unavailable", time.time() + _TOKEN_RETRY_SECONDS
    return value, expires_at, "tidegauge", access.extensions


class Cluster:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._admin = _create(AdminClient, access, {"allow.auto.create.topics": False})
        self._committer: Any = None
        self._commit_lock = threading.Lock()
        # Some properties are checked only by a consumer.
        self._consumer({"bootstrap.servers": None}).close()

    def describe(self, topics: Collection[str], timeout_seconds: float) -> dict[str, Topic]:
        answers = self._admin.describe_topics(
            ck.TopicCollection(list(topics)), request_timeout=timeout_seconds
        )
        found = {}
        for name, answer in answers.items():
            if error := self._error(answer):
                if error.code() not in _NOT_VISIBLE:
                    raise self._access.failure(error.str())
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    self._access.warn("not authorized to read a topic", name)
                continue
            partitions = answer.result().partitions
            leaderless = frozenset(p.id for p in partitions if p.leader is None or p.leader.id < 0)
            found[name] = Topic(_topic_id(answer.result().topic_id), len(partitions), leaderless)
        return found

    def offsets(
        self, partitions: Collection[Partition], edge: Edge, timeout_seconds: float
    ) -> dict[Partition, int]:
        spec = OffsetSpec.earliest() if edge == "first" else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        levels = ck.IsolationLevel
        answers = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=levels.READ_COMMITTED if edge == "committed_end" else levels.READ_UNCOMMITTED,
            request_timeout=timeout_seconds,
        )
        return {
            (asked.topic, asked.partition): answer.result().offset
            for asked, answer in answers.items()
            if not self._error(answer) and answer.result().offset >= 0
        }

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        # The admin client's requests to a group's coordinator can crash the process when it moves.
        with self._commit_lock:
            if self._committer is None:
                self._committer = self._consumer({})
            try:
                self._committer.commit(offsets=_topic_partitions(offsets), asynchronous=False)
            except KafkaException as error:
                raise self._access.failure(error.args[0].str()) from None
            finally:
                # Connection errors queue up until they are taken.
                self._committer.consume(1000, 0)

    def open_reader(self, offsets: Mapping[Partition, int]) -> "Reader":
        return Reader(self._consumer({}), offsets, self._access)

    def close(self) -> None:
        """The admin client closes when it is dropped."""
        with self._commit_lock:
            committer, self._committer = self._committer, None
            if committer is not None:
                committer.close()

    def _consumer(self, overrides: Mapping[str, Any]) -> Any:
        # librdkafka insists on a fetch at least as large as this producer's limit.
        largest = str(self._access.properties.get("message.max.bytes", ""))
        config = {
            "group.id": self._access.settings.group_id,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "allow.auto.create.topics": False,
            "check.crcs": True,
            "queued.min.messages": 50_000,
            "queued.max.messages.kbytes": 16 << 10,
            "fetch.max.bytes": max(driver.FETCH_BYTES, int(largest) if largest.isdecimal() else 0),
            "fetch.wait.max.ms": driver.FETCH_WAIT_MS,
            "fetch.queue.backoff.ms": 10,
        }
        return _create(ck.Consumer, self._access, {**config, **overrides})

    def _error(self, answer: Any) -> KafkaError | None:
        exception = answer.exception()
        if exception is None:
            return None
        self._admin.poll(0)
        if not isinstance(exception, KafkaException):
            raise self._access.failure(str(exception))
        error: KafkaError = exception.args[0]
        return error


class Reader:
    def __init__(self, consumer: Any, offsets: Mapping[Partition, int], access: Access) -> None:
        self._consumer = consumer
        self._offsets = dict(offsets)
        self._access = access
        consumer.assign(_topic_partitions(offsets))

    def read(self, into: Fetched, max_records: int, wait_seconds: float) -> None:
        # Not waiting inside the call keeps one read within the prefetch limit, however large the records.
        messages = self._consumer.consume(min(max_records, 10_000), 0)
        if not messages:
            time.sleep(wait_seconds)
            return
        message: Any = ck.Message
        errors = list(map(message.error, messages))
        events = list(compress(messages, errors))
        if events:
            messages = list(compress(messages, map(not_, errors)))
        for topic, group in groupby(messages, message.topic):
            run = list(group)
            partitions = list(map(message.partition, run))
            into.add(topic, list(map(message.value, run)), partitions, run)
            for number, last in dict(zip(partitions, run, strict=True)).items():
                self._advance(into, (topic, number), last.offset() + 1)
        for event in events:
            self._handle(into, event)

    def close(self) -> None:
        self._consumer.close()

    def _advance(self, into: Fetched, partition: Partition, offset: int) -> None:
        if offset > self._offsets[partition]:
            into.offsets[partition] = self._offsets[partition] = offset
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
            into.ends[partition] = max(end, offset)

    def _handle(self, into: Fetched, event: Any) -> None:
        error, partition = event.error(), (event.topic(), event.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            self._advance(into, partition, event.offset())
        elif error.code() in _OUT_OF_RANGE:
            into.out_of_range.add(partition)
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self._access.warn("not authorized to read a topic", event.topic())
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise self._access.failure(error.str())


class Producer:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._errors: list[KafkaError] = []
        self._producer: Any = self._connect()

    def deliver(self, messages: Sequence[Outgoing], timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        self._producer = self._connect() if self._producer is None else self._producer
        try:
            for message in messages:
                while not self._enqueue(message):
                    self._serve(self._producer.poll, deadline)
            while self._producer.flush(0) or self._errors:
                self._serve(self._producer.flush, deadline)
        except KafkaException as exception:
            # A fresh producer carries no leftovers into the next delivery.
            self.close()
            error = exception.args[0]
            if error.code() in _UNDELIVERABLE:
                raise Undeliverable(error.str()) from None
            raise self._access.failure(error.str()) from None
        except ServiceError:
            self.close()
            raise

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.purge(blocking=False)

    def _connect(self) -> Any:
        errors = self._errors = []
        config = {
            "enable.idempotence": True,
            "acks": "all",
            "partitioner": "murmur2_random",
            "batch.size": driver.PRODUCE_BATCH_BYTES,
            "queue.buffering.max.kbytes": 32 << 10,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
        return _create(ck.Producer, self._access, config)

    def _enqueue(self, message: Outgoing) -> bool:
        try:
            self._producer.produce(message.topic, message.value, message.key, headers=list(message.headers))
        except BufferError:
            return False
        return True

    def _serve(self, wait: Callable[[float], int], deadline: float) -> None:
        if self._errors:
            raise KafkaException(self._errors[0])
        if (seconds_left := deadline - time.monotonic()) <= 0:
            raise self._access.failure("the messages were not acknowledged in time")
        wait(min(seconds_left, 0.1))


def _topic_id(uuid: Any) -> str:
    halves = uuid.get_most_significant_bits(), uuid.get_least_significant_bits()
    return driver.topic_id(struct.pack(">qq", *halves))


def _topic_partitions(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, number, offset) for (topic, number), offset in sorted(offsets.items())]
