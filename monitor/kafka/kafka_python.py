"""The driver for kafka-python."""

import logging
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

from kafka import (
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl import SASL_MECHANISMS
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector

from monitor.common.errors import InputError, ServiceError
from monitor.kafka import driver
from monitor.kafka.access import Access
from monitor.kafka.driver import Edge, Fetched, Topic
from monitor.kafka.interface import Outgoing, Partition, Undeliverable

_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
_UNDELIVERABLE = (
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.InvalidTopicError,
)
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISM_PACKAGES = {"GSSAPI": "gssapi", "AWS_MSK_IAM": "botocore"}
# The producer's buffer has no limit of its own.
_MESSAGES_IN_FLIGHT = 10_000

# The library logs every retry. Failures are logged by `Access` instead, at a bounded rate.
logging.getLogger("kafka").propagate = False


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Passes on why connections fail, which the library only logs."""

    def __init__(self, access: Access, network: Any, config: Mapping[str, Any]) -> None:
        super().__init__(network, **config)
        # The library accepts this setting and then fails to pass it on.
        self.cluster.config["allow_auto_create_topics"] = config.get("allow_auto_create_topics", False)
        self._access = access
        self._watched: dict[object, object] = {}

    def get_connection(self, node_id: object, *arguments: Any, **options: Any) -> Any:
        connection = super().get_connection(node_id, *arguments, **options)
        if self._watched.get(node_id) is not connection:
            self._watched[node_id] = connection
            connection.close_future.add_errback(self._note, connection, self.broker_version_data is None)
        return connection

    def _note(self, connection: Any, first_contact: bool, error: Exception) -> None:
        # The library discards a broker's refusal if the hang-up that follows arrives in the same read.
        got_versions = first_contact and connection.broker_version_data is not None
        if got_versions and connection.sasl_enabled and connection.init_future.failed():
            self._access.note(f"the broker ended the SASL handshake: {error}")
        else:
            self._access.note(str(error))


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, access: Access) -> None:
        self._access = access

    def token(self) -> str:
        return self._access.token().value

    def extensions(self) -> dict[str, str]:
        return self._access.extensions


def _check_properties(access: Access) -> None:
    for name, value in access.properties.items():
        if name not in _DEFAULTS:
            raise access.refusal(f"no such property: {name}")
        if isinstance(_DEFAULTS[name], int | float) and isinstance(value, str):
            raise access.refusal(f"{name} takes a number, true or false, not text")
    _check_security(access)


def _check_security(access: Access) -> None:
    """The library finds these mistakes only while it connects, and then reports that time ran out."""
    properties, sasl = access.properties, access.settings.sasl
    protocol = properties.get("security_protocol", access.settings.security_protocol)
    if protocol not in _PROTOCOLS:
        raise access.refusal(f"security_protocol must be one of {', '.join(_PROTOCOLS)}")
    for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile"):
        if name in properties and not Path(str(properties[name])).is_file():
            raise access.refusal(f"{name}: there is no file {properties[name]}")
    if not protocol.startswith("SASL_"):
        return
    mechanism = str(properties.get("sasl_mechanism", sasl and sasl.mechanism))
    if mechanism not in SASL_MECHANISMS:
        raise access.refusal(f"sasl_mechanism must be one of {', '.join(SASL_MECHANISMS)}")
    if mechanism == "OAUTHBEARER" and not access.uses_tokens:
        raise access.refusal("the mechanism OAUTHBEARER has no source of tokens")
    if (package := _MECHANISM_PACKAGES.get(mechanism)) and find_spec(package) is None:
        raise access.refusal(f"the mechanism {mechanism} needs the package {package}")
    has_login = access.password or {"sasl_plain_username", "sasl_plain_password"} <= properties.keys()
    if mechanism.startswith(("PLAIN", "SCRAM")) and not has_login:
        raise access.refusal(f"the mechanism {mechanism} needs kafka.sasl.username and kafka.sasl.password")


def _connect(client: Any, access: Access, timeout_seconds: float, **config: Any) -> Any:
    """Blocks until a broker answers. The user's properties override `config`."""
    networks = []

    def open_network(**config: Any) -> Any:
        selector = NetworkSelector(**config)
        networks.append(KafkaNetClient(selector, _Connections(access, selector, config)))
        return networks[-1]

    settings = access.settings
    common = {
        "bootstrap_servers": list(settings.bootstrap_servers),
        "bootstrap_timeout_ms": timeout_seconds * 1000,
        "client_id": "tidegauge",
        "reconnect_backoff_max_ms": driver.RECONNECT_MAX_MS,
        "metrics_enabled": False,
        "kafka_client": open_network,
        "security_protocol": settings.security_protocol,
        "ssl_context": access.tls_context,
        "sasl_mechanism": settings.sasl and settings.sasl.mechanism,
        "sasl_plain_username": access.username,
        "sasl_plain_password": access.password,
        "sasl_oauth_token_provider": _TokenProvider(access) if access.uses_tokens else None,
    }
    merged = common | config | access.properties
    try:
        return client(**{name: value for name, value in merged.items() if name in client.DEFAULT_CONFIG})
    except Exception as error:
        # A constructor that fails leaves its thread and sockets open.
        for network in networks:
            network.close()
        if isinstance(error, errors.KafkaConfigurationError | ValueError):
            raise access.refusal(str(error)) from None
        raise access.failure(str(error)) from None


class Cluster:
    def __init__(self, access: Access) -> None:
        _check_properties(access)
        self._access = access
        self._admin: Any = None
        self._closed = False
        self._lock = threading.Lock()

    def describe(self, topics: Collection[str], timeout_seconds: float) -> dict[str, Topic]:
        found = {}
        with self._connected(timeout_seconds) as admin:
            for topic in admin.describe_topics(list(topics)):
                error, partitions = errors.for_code(topic["error_code"]), topic["partitions"]
                if error is errors.NoError:
                    topic_id = uuid.UUID(str(topic.get("topic_id") or uuid.UUID(int=0)))
                    leaderless = frozenset(p["partition_index"] for p in partitions if p["leader_id"] < 0)
                    found[topic["name"]] = Topic(driver.topic_id(topic_id.bytes), len(partitions), leaderless)
                elif error is errors.TopicAuthorizationFailedError:
                    self._access.warn("not authorized to read a topic", topic["name"])
                elif error is not errors.UnknownTopicOrPartitionError:
                    raise error(topic["name"])
        return found

    def offsets(
        self, partitions: Collection[Partition], edge: Edge, timeout_seconds: float
    ) -> dict[Partition, int]:
        spec = OffsetSpec.EARLIEST if edge == "first" else OffsetSpec.LATEST
        level = IsolationLevel.READ_COMMITTED if edge == "committed_end" else IsolationLevel.READ_UNCOMMITTED
        asked = {TopicPartition(*partition): spec for partition in partitions}
        with self._connected(timeout_seconds) as admin, suppress(errors.UnknownTopicOrPartitionError):
            answers = admin.list_partition_offsets(asked, level, timeout_seconds * 1000)
            return {(p.topic, p.partition): answer.offset for p, answer in answers.items()}
        return {}

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        committed = {TopicPartition(*p): OffsetAndMetadata(offset, "", -1) for p, offset in offsets.items()}
        group = self._access.settings.group_id
        # These two refusals say nothing against the connection, which metadata requests share.
        refusals = errors.CoordinatorNotAvailableError, errors.GroupAuthorizationFailedError
        with self._connected(driver.REQUEST_SECONDS) as admin, suppress(*refusals):
            if errors.NotCoordinatorError in admin.alter_group_offsets(group, committed).values():
                raise errors.NotCoordinatorError

    def open_reader(self, offsets: Mapping[Partition, int]) -> "Reader":
        consumer = _connect(
            KafkaConsumer,
            self._access,
            driver.REQUEST_SECONDS,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            fetch_max_bytes=driver.FETCH_BYTES,
            fetch_max_wait_ms=driver.FETCH_WAIT_MS,
        )
        return Reader(consumer, offsets, self._access)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._drop(self._admin)

    @contextmanager
    def _connected(self, timeout_seconds: float) -> Iterator[Any]:
        with self._lock:
            if self._closed:
                raise ServiceError("the Kafka client is closed")
            self._admin = admin = self._admin or _connect(
                KafkaAdminClient, self._access, timeout_seconds, request_timeout_ms=timeout_seconds * 1000
            )
        try:
            yield admin
        except Exception as error:
            # A client remembers a failed login, and a coordinator that has moved, for good.
            self._drop(admin)
            raise self._access.failure(str(error)) from None

    def _drop(self, admin: Any) -> None:
        with self._lock:
            if self._admin is None or self._admin is not admin:
                return
            self._admin = None
        admin.close()


class _Envelope:
    __slots__ = ("_record",)

    def __init__(self, record: Any) -> None:
        self._record = record

    def key(self) -> bytes | None:
        return self._record.key  # type: ignore[no-any-return]

    def headers(self) -> Sequence[tuple[str, bytes | None]] | None:
        return self._record.headers or None

    def offset(self) -> int:
        return int(self._record.offset)

    def timestamp(self) -> tuple[int, int]:
        milliseconds = self._record.timestamp
        if milliseconds is None or milliseconds < 0:
            return 0, -1
        return self._record.timestamp_type + 1, milliseconds


class Reader:
    def __init__(self, consumer: Any, offsets: Mapping[Partition, int], access: Access) -> None:
        self._consumer = consumer
        self._offsets = dict(offsets)
        self._access = access
        consumer.assign([TopicPartition(*partition) for partition in sorted(offsets)])
        for partition, offset in offsets.items():
            consumer.seek(TopicPartition(*partition), offset)

    def read(self, into: Fetched, max_records: int, wait_seconds: float) -> None:
        runs = {}
        try:
            runs = self._consumer.poll(wait_seconds * 1000, min(max_records, 2000))
        except errors.LogTruncationError as error:
            into.out_of_range.update(map(tuple, error.divergent_offsets))
        except errors.OffsetOutOfRangeError as error:
            into.out_of_range.update(map(tuple, error.args[0]))
        except errors.TopicAuthorizationFailedError as error:
            self._access.warn("not authorized to read a topic", error)
            time.sleep(wait_seconds)
        except Exception as error:
            raise self._access.failure(str(error)) from None
        for (topic, number), run in runs.items():
            into.add(
                topic, list(map(attrgetter("value"), run)), repeat(number, len(run)), map(_Envelope, run)
            )
        # The public `position` walks every partition on each call, and may wait for a broker.
        for (topic, number), state in list(self._consumer._subscription.assignment.items()):
            partition, offset = (topic, number), state.position.offset
            if offset > self._offsets[partition]:
                into.offsets[partition] = self._offsets[partition] = offset
                into.ends[partition] = max(state.highwater or 0, offset)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class Producer:
    def __init__(self, access: Access) -> None:
        _check_properties(access)
        self._access = access
        self._producer: Any = None

    def deliver(self, messages: Sequence[Outgoing], timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        try:
            for first in range(0, len(messages), _MESSAGES_IN_FLIGHT):
                self._send(messages[first : first + _MESSAGES_IN_FLIGHT], deadline)
        except (InputError, ServiceError):
            raise
        except Exception as error:
            # A fresh producer carries no leftovers into the next delivery.
            self.close()
            if isinstance(error, (*_UNDELIVERABLE, ValueError)):
                raise Undeliverable(str(error)) from None
            raise self._access.failure(str(error)) from None

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            # Closing flushes first, and gives up on closing if that times out.
            producer.flush = lambda _: None
            producer.close(timeout=0)

    def _send(self, messages: Sequence[Outgoing], deadline: float) -> None:
        def seconds_left() -> float:
            return max(deadline - time.monotonic(), 0.001)

        self._producer = producer = self._producer or _connect(
            KafkaProducer,
            self._access,
            seconds_left(),
            enable_idempotence=True,
            acks="all",
            batch_size=driver.PRODUCE_BATCH_BYTES,
            linger_ms=5,
        )
        producer.config["max_block_ms"] = seconds_left() * 1000
        receipts = [producer.send(m.topic, m.value, m.key, list(m.headers)) for m in messages]
        for receipt in receipts:
            receipt.get(seconds_left())
