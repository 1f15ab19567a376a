"""Avro, read with the schema that wrote it."""

import json
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from fastavro import _read_py, parse_schema

from monitor.events.errors import Refusal
from monitor.events.formats.plain import as_written, to_plain


class AvroReader:
    def __init__(self, schema: Schema, client: SchemaRegistryClient) -> None:
        self._named: dict[str, Any] = {}
        self._parsed = self._parse(schema, client, set())
        types = [inner for outer in (self._parsed, *self._named.values()) for inner in _types_in(outer)]
        if any(_kind(each) == "array" and self._takes_no_bytes(each["items"]) for each in types):
            raise Refusal("unknown_schema", "has an array of empty items, which a few bytes can make endless")
        self._on_float: Callable[[float], float] = as_written if "float" in map(_kind, types) else float
        # A deeply nested message overflows the compiled reader's stack and ends the process.
        recursive = any(name in self._reachable(name) for name in self._named)
        self._read: Callable[[bytes], Any] = self._read_in_python if recursive else AvroDeserializer(client)

    def __call__(self, framed: bytes) -> Any:
        return to_plain(self._read(framed), on_float=self._on_float)

    def _read_in_python(self, framed: bytes) -> Any:
        return _read_py.schemaless_reader(SchemaId("AVRO").from_bytes(BytesIO(framed)), self._parsed)

    def _parse(self, schema: Schema, client: SchemaRegistryClient, seen: set[str | None]) -> Any:
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                found = client.get_version(str(reference.subject), reference.version or 0, True)
                self._parse(found.schema, client, seen)
        return parse_schema(json.loads(schema.schema_str or ""), self._named)

    def _reachable(self, name: str) -> set[str]:
        found: set[str] = set()
        waiting = [name]
        while waiting:
            inner = {each for each in _types_in(self._named[waiting.pop()]) if isinstance(each, str)}
            waiting += (inner & self._named.keys()) - found
            found |= inner
        return found

    def _takes_no_bytes(self, type_: Any) -> bool:
        if isinstance(type_, str):
            type_ = self._named.get(type_, type_)
        if _kind(type_) == "record":
            return all(self._takes_no_bytes(field["type"]) for field in type_["fields"])
        return _kind(type_) == "null" or (_kind(type_) == "fixed" and not type_["size"])


def _kind(type_: Any) -> Any:
    return type_["type"] if isinstance(type_, dict) else type_


def _types_in(type_: Any) -> Iterator[Any]:
    yield type_
    inner = type_ if isinstance(type_, list) else []
    if isinstance(type_, dict):
        inner = [field["type"] for field in type_.get("fields", ())]
        inner += (type_[key] for key in ("items", "values") if key in type_)
    for each in inner:
        yield from _types_in(each)
