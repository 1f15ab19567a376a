"""Messages framed with the id of a schema in a Confluent-compatible registry."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID

from confluent_kafka.schema_registry import Schema

from monitor.common.units import MINUTE
from monitor.config.layout import RegistrySettings
from monitor.events.errors import Refusal, RegistryUnavailable, shown
from monitor.events.formats.documents import raw_headers
from monitor.events.formats.json import parse_json
from monitor.events.formats.plain import too_deep
from monitor.events.formats.registry_client import RegistryClient
from monitor.events.records import Envelope, Records

Deserialiser: TypeAlias = Callable[[bytes], Any]
_ID_HEADER = "__value_schema_id"
# By first byte: a 4-byte number follows 0, and a 16-byte GUID follows 1.
_PREFIX_LENGTHS = {b"\0": 5, b"\1": 17}
_FORMATS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
MAX_SCHEMAS = 1000
MAX_FAILED_LOOKUPS = 200
"""Each minute. Once half are spent, only an id that several messages carry is looked up."""


class RegistryParser:
    """Reads each message with the schema that wrote it, so schemas may evolve freely."""

    def __init__(self, format: str, settings: RegistrySettings) -> None:
        self._format = format
        self._client = RegistryClient(settings)
        self._known: dict[bytes, Deserialiser] = {}
        self._failed: dict[bytes, str] = {}
        self._minute = 0
        self._records: Records | None = None
        self._uses: Counter[bytes] | None = None

    def expect(self, records: Records, now: int) -> None:
        """Called before each batch."""
        self._records, self._uses = records, None
        if now // MINUTE != self._minute:
            self._minute = now // MINUTE
            self._failed.clear()

    def parse(self, value: bytes, envelope: Envelope | None) -> Any:
        framed = _framed(value, envelope)
        prefix = _prefix(framed)
        if not prefix:
            raise Refusal("malformed", f"the message does not start with a schema id: {shown(value[:40])}")
        deserialise = self._known.get(prefix) or self._look_up(prefix)
        try:
            return deserialise(framed)
        except (Refusal, RegistryUnavailable):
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
        try:
            deserialise = self._build(self._client.schema(_id(prefix), self._format == "protobuf"))
        except RegistryUnavailable:
            raise
        except Exception as error:
            cause = error.detail if isinstance(error, Refusal) else f"cannot be used: {shown(str(error))}"
            self._failed[prefix] = f"schema {_id(prefix)} {cause}"
            raise Refusal("unknown_schema", self._failed[prefix]) from None
        if len(self._known) >= MAX_SCHEMAS:
            self._known.clear()
            self._client.clear_caches()  # type: ignore[no-untyped-call]
        self._known[prefix] = deserialise
        return deserialise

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
