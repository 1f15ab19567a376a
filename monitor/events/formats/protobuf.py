"""Protobuf without generated classes: they are built from the registry's descriptors."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import Any, TypeAlias

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from monitor.events.formats.plain import as_written, to_decimal, to_plain
from monitor.events.formats.proto_text import compile_proto, imports_of
from monitor.events.formats.registry_client import RegistryClient

Converter: TypeAlias = Callable[[Any], Any]
_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]+")


class ProtobufReader:
    def __init__(self, schema: Schema, client: RegistryClient) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._added: set[str] = set()
        self._files: list[FileDescriptorProto] = []
        self._file = self._add("the registry's schema", schema, client)
        self._deserialisers: dict[tuple[int, ...], ProtobufDeserializer] = {}

    def __call__(self, framed: bytes) -> Any:
        schema_id = SchemaId("PROTOBUF")
        schema_id.from_bytes(BytesIO(framed))
        indexes = tuple(schema_id.message_indexes or [0])
        if indexes not in self._deserialisers:
            self._deserialisers[indexes] = ProtobufDeserializer(self._message_class(indexes))
        return to_plain(_from_message(self._deserialisers[indexes](framed)))

    def _add(self, name: str, schema: Schema, client: RegistryClient) -> FileDescriptorProto:
        for reference in schema.references or ():
            if reference.name not in self._added:
                self._added.add(str(reference.name))
                self._add(str(reference.name), client.referenced(reference), client)
        text = schema.schema_str or ""
        if _BASE64.fullmatch(text):
            file = FileDescriptorProto.FromString(b64decode(text))
        else:
            self._add_standard_files(imports_of(text))
            file = compile_proto(text, self._files)
        file.name = name
        self._add_file(file)
        return file

    def _add_file(self, file: FileDescriptorProto) -> None:
        self._add_standard_files(file.dependency)
        self._pool.Add(file)
        self._files.append(file)

    def _add_standard_files(self, names: Iterable[str]) -> None:
        """The registry does not serve Google's and Confluent's own files, but its client has loaded them."""
        for name in names:
            if name not in self._added:
                self._added.add(name)
                # If a file is missing, the compiler or the pool says so by name.
                with suppress(KeyError):
                    standard = descriptor_pool.Default().FindFileByName(name)
                    self._add_file(FileDescriptorProto.FromString(standard.serialized_pb))

    def _message_class(self, indexes: tuple[int, ...]) -> Any:
        names, choices = [self._file.package], self._file.message_type
        for index in indexes:
            if not 0 <= index < len(choices):
                raise ValueError(f"it has no message at the index {index}")
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))


def _from_message(message: Any) -> dict[str, Any]:
    """Unlike Protobuf's JSON mapping, this keeps 64-bit integers, NaN and zeros as numbers."""
    values: dict[str, Any] = {}
    for name, may_be_unset, convert in _fields(message.DESCRIPTOR):
        if may_be_unset and not message.HasField(name):
            values[name] = None
        else:
            values[name] = convert(getattr(message, name)) if convert else getattr(message, name)
    return values


@lru_cache(4096)
def _fields(descriptor: Any) -> list[tuple[str, bool, Converter | None]]:
    return [
        (field.name, field.has_presence and not field.has_default_value, _converter(field))
        for field in descriptor.fields
    ]


def _converter(field: Any) -> Converter | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        item = _item_converter(field.message_type.fields_by_name["value"]) or _same
        return lambda entries: {str(key): item(value) for key, value in entries.items()}
    convert = _item_converter(field)
    return (lambda items: list(map(convert or _same, items))) if field.is_repeated else convert


def _item_converter(field: Any) -> Converter | None:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if not (kind := field.message_type):
        return as_written if field.type == FieldDescriptor.TYPE_FLOAT else None
    if kind.file.name == "google/protobuf/wrappers.proto":
        return lambda wrapper: _from_message(wrapper)["value"]
    return _WELL_KNOWN.get(kind.full_name, _from_message)


def _same(value: Any) -> Any:
    return value


def _from_timestamp(moment: Any) -> Any:
    try:
        return moment.ToJsonString()
    except ValueError:  # out of range
        return _from_message(moment)


def _from_value(value: Any) -> Any:
    kind = value.WhichOneof("kind")
    if kind in ("struct_value", "list_value"):
        inner = getattr(value, kind)
        return _WELL_KNOWN[inner.DESCRIPTOR.full_name](inner)
    return None if kind in (None, "null_value") else getattr(value, kind)


_WELL_KNOWN: dict[str, Converter] = {
    "google.protobuf.Timestamp": _from_timestamp,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Value": _from_value,
    "google.protobuf.Struct": lambda struct: {key: _from_value(item) for key, item in struct.fields.items()},
    "google.protobuf.ListValue": lambda items: list(map(_from_value, items.values)),
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}",
    "confluent.type.Decimal": lambda decimal: to_decimal(decimal.value, decimal.scale),
}
