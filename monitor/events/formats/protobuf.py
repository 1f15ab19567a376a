"""Protobuf without generated classes: they are built from the registry's descriptors."""

from base64 import b64decode
from collections.abc import Callable
from functools import lru_cache
from io import BytesIO
from typing import Any, TypeAlias

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from monitor.events.formats.plain import as_written, to_decimal, to_plain

Converter: TypeAlias = Callable[[Any], Any]


class ProtobufReader:
    def __init__(self, schema: Schema, client: SchemaRegistryClient) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._added: set[str] = set()
        self._file = self._add("the registry's schema", schema, client)
        self._deserialisers: dict[tuple[int, ...], ProtobufDeserializer] = {}

    def __call__(self, framed: bytes) -> Any:
        schema_id = SchemaId("PROTOBUF")
        schema_id.from_bytes(BytesIO(framed))
        indexes = tuple(schema_id.message_indexes or [0])
        if indexes not in self._deserialisers:
            self._deserialisers[indexes] = ProtobufDeserializer(self._message_class(indexes))
        return to_plain(_from_message(self._deserialisers[indexes](framed)))

    def _add(self, name: str, schema: Schema, client: SchemaRegistryClient) -> FileDescriptorProto:
        file = FileDescriptorProto.FromString(b64decode(schema.schema_str or ""))
        file.name = name
        for reference in schema.references or ():
            if reference.name not in self._added:
                self._added.add(str(reference.name))
                found = client.get_version(str(reference.subject), reference.version or 0, True, "serialized")
                self._add(str(reference.name), found.schema, client)
        self._add_file(file)
        return file

    def _add_file(self, file: FileDescriptorProto) -> None:
        for name in file.dependency:
            if name not in self._added:
                # The registry does not serve Google's and Confluent's own files; the client has loaded them.
                self._added.add(name)
                standard = descriptor_pool.Default().FindFileByName(name)
                self._add_file(FileDescriptorProto.FromString(standard.serialized_pb))
        self._pool.Add(file)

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
