"""Avro, read with the schema that wrote it."""

import json
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.serde import SchemaId
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from monitor.events.errors import Refusal
from monitor.events.formats.plain import as_written, to_plain, too_deep
from monitor.events.formats.registry_client import RegistryClient
from monitor.events.limits import MAX_NESTING

_RECORDS = ("record", "error")
_OWN = "tidegauge-"


class AvroReader:
    def __init__(self, schema: Schema, client: RegistryClient) -> None:
        self._named: dict[str, Any] = {}
        root = self._parse(schema, client, set())
        types = [inner for outer in (root, *self._named.values()) for inner in _types_in(outer)]
        if any(_kind(each) == "array" and self._takes_no_bytes(each["items"]) for each in types):
            raise Refusal("unknown_schema", "has an array of empty items, which a few bytes can make endless")
        self._on_float: Callable[[float], float] = as_written if "float" in map(_kind, types) else float
        # A deeply nested message overflows the compiled reader's stack and ends the process.
        if any(name in self._reachable(name) for name in self._named):
            root = self._limit_depth(root)
        # A record adds no bytes, and lets the root be a type that is known only by its name.
        wrapper = {"type": "record", "name": "TidegaugeMessage", "fields": [{"name": "value", "type": root}]}
        self._schema = parse_schema(wrapper, self._named)

    def __call__(self, framed: bytes) -> Any:
        body = SchemaId("AVRO").from_bytes(BytesIO(framed))
        message: Any = schemaless_reader(body, self._schema, handle_unicode_errors="replace")
        return to_plain(message["value"], on_float=self._on_float)

    def _parse(self, schema: Schema, client: RegistryClient, seen: set[str | None]) -> Any:
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                self._parse(client.referenced(reference), client, seen)
        return parse_schema(json.loads(schema.schema_str or "", object_hook=_make_lenient), self._named)

    def _limit_depth(self, root: Any) -> Any:
        """Define each named type once for each depth, so that none contains itself. Returns the new root."""
        originals, self._named = self._named, {}
        numbers = {name: number for number, name in enumerate(originals)}

        def at_depth(type_: Any, depth: int) -> Any:
            if isinstance(type_, list):
                return [at_depth(each, depth) for each in type_]
            if (name := type_ if isinstance(type_, str) else type_.get("name")) in numbers:
                return f"Type{numbers[name]}At{depth}" if depth <= MAX_NESTING else _TOO_DEEP
            inner = {"items", "values"}.intersection(type_ if isinstance(type_, dict) else ())
            return type_ | {key: at_depth(type_[key], depth) for key in inner} if inner else type_

        for depth in reversed(range(MAX_NESTING + 1)):
            for name, definition in originals.items():
                copy = {key: definition[key] for key in definition if not key.startswith("__")}
                if "fields" in copy:
                    copy["fields"] = [
                        {"name": field["name"], "type": at_depth(field["type"], depth + 1)}
                        for field in copy["fields"]
                    ]
                parse_schema(copy | {"name": at_depth(name, depth)}, self._named)
        return at_depth(root, 0)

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
        if _kind(type_) in _RECORDS:
            return all(self._takes_no_bytes(field["type"]) for field in type_["fields"])
        return _kind(type_) == "null" or (_kind(type_) == "fixed" and not type_["size"])


def _make_lenient(part: dict[str, Any]) -> dict[str, Any]:
    """Change one object of a schema, so that a bad default or value does not cost the whole message."""
    # Defaults matter only to a reader with another schema. Java accepts ones that fastavro refuses.
    part.pop("default", None)
    if f"{part.get('type')}-{part.get('logicalType')}" in _STANDARD_READERS:
        part["logicalType"] = _OWN + part["logicalType"]
    return part


def _or_missing(read: Callable[..., Any]) -> Callable[..., Any]:
    """A value that its logical type cannot hold, such as a date in the year 99999, becomes missing."""

    def read_or_missing(*arguments: Any) -> Any:
        try:
            return read(*arguments)
        except (ValueError, ArithmeticError):
            return None

    return read_or_missing


def _refuse_depth(*_: Any) -> None:
    raise too_deep()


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


# fastavro's table of logical types is shared by the process, so ours are added under names of their own.
_STANDARD_READERS = dict(LOGICAL_READERS)
LOGICAL_READERS.update(
    {name.replace("-", f"-{_OWN}", 1): _or_missing(read) for name, read in _STANDARD_READERS.items()}
)
LOGICAL_READERS[f"null-{_OWN}too-deep"] = _refuse_depth
_TOO_DEEP = {"type": "null", "logicalType": f"{_OWN}too-deep"}
