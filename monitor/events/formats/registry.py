"""Messages framed with the id of a schema in a Confluent-compatible registry."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID

from confluent_kafka.schema_registry import Schema

from monitor.common.background import in_background
from monitor.common.units import MINUTE
from monitor.config.layout import RegistrySettings
from monitor.events.errors import Refusal, RegistryUnavailable, SchemaPending, shown
from monitor.events.formats.documents import raw_headers
from monitor.events.formats.json import parse_json
from monitor.events.formats.plain import too_deep
from monitor.events.formats.registry_client import RegistryClient, SchemaFailed
from monitor.events.records import Envelope, Records

Deserialiser: TypeAlias = Callable[[bytes], Any]
_ID_HEADER = "__value_schema_id"
# By first byte: a 4-byte number follows 0, and a 16-byte GUID follows 1.
_PREFIX_LENGTHS = {b"\0": 5, b"\1": 17}
_FORMATS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
MAX_SCHEMAS = 1000
MAX_FAILED_LOOKUPS = 200
"""Each minute. Once half are spent, only an id that several messages carry is looked up."""
RETRY_PAUSES_SECONDS = (0.5, 1, 2, 4)
"""Between the tries for a schema that fails while the registry answers other requests."""


class RegistryParser:
    """Reads each message with the schema that wrote it, so schemas may evolve freely.

    A new schema is fetched on another thread. If that takes over `wait_seconds`, `parse` raises
    `SchemaPending`, and a later call takes up the result.
    """

    def __init__(self, format: str, settings: RegistrySettings, wait_seconds: float | None) -> None:
        self._format = format
        self._client = RegistryClient(settings, as_descriptors=format == "protobuf")
        self._wait_seconds = wait_seconds
        self._known: dict[bytes, Deserialiser] = {}
        self._fetching: dict[bytes, Future[Deserialiser]] = {}
        self._failed: dict[bytes, str] = {}
        self._given_up: set[bytes] = set()
        self._minute = 0
        self._records: Records | None = None
        self._uses: Counter[bytes] | None = None

    def expect(self, records: Records, now: int) -> None:
        """Called before each batch, and before each new try of one."""
        # A batch with several slow failures could never finish if they were forgotten between its tries.
        if records is not self._records and now // MINUTE != self._minute:
            self._minute = now // MINUTE
            self._failed.clear()
        self._records, self._uses = records, None

    def parse(self, value: bytes, envelope: Envelope | None) -> Any:
        framed = _framed(value, envelope)
        prefix = _prefix(framed)
        if not prefix:
            raise Refusal("malformed", f"the message does not start with a schema id: {shown(value[:40])}")
        deserialise = self._known.get(prefix) or self._look_up(prefix)
        try:
            return deserialise(framed)
        except Refusal:
            raise
        except RecursionError:
            raise too_deep() from None
        except Exception as error:  # on damaged bytes, the deserialisers raise almost anything
            cause = f"{type(error).__name__} {shown(str(error))}"
            raise Refusal("malformed", f"the message does not fit schema {_id(prefix)}: {cause}") from None

    def _look_up(self, prefix: bytes) -> Deserialiser:
        if prefix in self._failed:
            raise Refusal("unknown_schema", self._failed[prefix])
        if not self._may_look_up(prefix):
            detail = f"schema {_id(prefix)} was not looked up, after too many unknown ids this minute"
            raise Refusal("unknown_schema", detail)
        is_new = prefix not in self._fetching
        if is_new:
            self._fetching[prefix] = in_background(self._fetch, prefix)
        if not wait([self._fetching[prefix]], self._wait_seconds if is_new else 0).done:
            raise SchemaPending(f"the schema registry has not yet given schema {_id(prefix)}")
        try:
            deserialise = self._fetching.pop(prefix).result()
        except RegistryUnavailable:
            raise
        except Exception as error:
            cause = error.detail if isinstance(error, Refusal) else f"cannot be used: {shown(str(error))}"
            self._failed[prefix] = f"schema {_id(prefix)} {cause}"
            raise Refusal("unknown_schema", self._failed[prefix]) from None
        if len(self._known) >= MAX_SCHEMAS:
            self._known.clear()
        self._known[prefix] = deserialise
        return deserialise

    def _fetch(self, prefix: bytes) -> Deserialiser:
        """An outage is passed on. A failure of this schema alone becomes a `Refusal` after a few tries."""
        for pause in (0,) if prefix in self._given_up else (0, *RETRY_PAUSES_SECONDS):
            time.sleep(pause)
            try:
                return self._build(self._client.schema(_id(prefix)))
            except SchemaFailed as error:
                failure = error
        if len(self._given_up) >= MAX_SCHEMAS:
            self._given_up.clear()
        self._given_up.add(prefix)
        raise Refusal("unknown_schema", f"cannot be fetched, although other requests succeed: {failure}")

    def _may_look_up(self, prefix: bytes) -> bool:
        if len(self._failed) < MAX_FAILED_LOOKUPS // 2 or self._records is None:
            return True
        if self._uses is None:
            messages = zip(self._records.values, self._records.envelopes, strict=True)
            self._uses = Counter(_prefix(_framed(value, around)) for value, around in messages if value)
        return self._uses[prefix] > 1 and len(self._failed) < MAX_FAILED_LOOKUPS

    def _build(self, schema: Schema) -> Deserialiser:
        written = _FORMATS.get(schema.schema_type or "AVRO")
        if written != self._format:
            raise Refusal("unknown_schema", f"is {written}, but the layout's format is {self._format}")
        if written == "avro":
            from monitor.events.formats.avro import AvroReader

            return AvroReader(schema, self._client)
        if written == "protobuf":
            from monitor.events.formats.protobuf import ProtobufReader

            return ProtobufReader(schema, self._client)
        return _json_reader()


def _json_reader() -> Deserialiser:
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer

    # Validation would make one bad value cost its whole message, so any schema will do.
    conf = {"validate": False, "subject.name.strategy": lambda context, name: None}
    return partial(JSONDeserializer("{}", conf=conf, json_decode=parse_json), ctx=None)


def _framed(value: bytes, envelope: Envelope | None) -> bytes:
    """The header holds exactly the bytes that would otherwise precede the value."""
    return (raw_headers(envelope).get(_ID_HEADER) or b"") + value


def _prefix(framed: bytes) -> bytes:
    length = _PREFIX_LENGTHS.get(framed[:1], 0)
    return framed[:length] if len(framed) >= length else b""


def _id(prefix: bytes) -> int | UUID:
    return UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])
