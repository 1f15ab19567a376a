"""The default layout, which is read without a Python call for each message."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from detectors.column import Array
from monitor.events.errors import Refusal
from monitor.events.formats.documents import Document, check_size
from monitor.events.formats.json import parse_json
from monitor.events.limits import MAX_MESSAGE_BYTES
from monitor.events.mapping.paths import key_path
from monitor.events.mapping.rows import IDENTITY, pick
from monitor.events.records import Records
from monitor.events.uniform import Shape, UniformFeatures

_MIN_ROWS_FOR_SHAPE = 100
_LONGEST_PAUSE = 100


def _storable(depth: int) -> Any:
    """A type that admits only what MessagePack can hold, so the parser checks this as it goes."""
    scalar: Any = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | None
    if depth == 0:
        return scalar
    inner = _storable(depth - 1)
    return scalar | list[inner] | dict[str, inner]  # type: ignore[valid-type]


class _Features(msgspec.Struct, gc=False):
    features: dict[str, Any]


_only_features = msgspec.json.Decoder(_Features).decode


@dataclass(slots=True)
class DefaultRows:
    records: Array
    structs: list[Any]
    attributes: dict[str, str]
    values: Sequence[bytes | None]
    shape: Shape | None = None
    """Set when all messages have the same features, which are then structs rather than dicts."""

    def take(self, rows: Array) -> Self:
        return replace(self, records=self.records[rows], structs=pick(self.structs, rows))

    def column(self, field: str) -> list[Any]:
        return list(map(attrgetter(self.attributes[field]), self.structs))

    def uniform_features(self, shape: Shape) -> UniformFeatures:
        def reread(row: int) -> dict[str, Any]:
            return _only_features(self.values[self.records[row]] or b"").features

        return UniformFeatures(shape, self.column("features"), reread)

    def explain(self, field: str, row: int) -> str:
        try:
            body = parse_json(self.values[self.records[row]] or b"")
        except Refusal as refusal:  # The fault is in a part that the typed decoder skipped.
            return refusal.detail
        return key_path(field).explain(Document(0, None, body, body))

    def lacks(self, fields: Sequence[str], row: int) -> bool:
        return False


class DefaultReader:
    def __init__(self, fields: Iterable[str]) -> None:
        names = dict.fromkeys((*IDENTITY, *fields))
        self._attributes = {name: f"field_{position}" for position, name in enumerate(names)}
        self._struct = self._event_struct()
        self._decode = msgspec.json.Decoder(self._struct).decode
        self._uniform: tuple[Shape, Callable[[Any], Any]] | None = None
        self._pause = self._batches_to_wait = 0

    def read(self, records: Records) -> tuple[DefaultRows, list[Document]]:
        """The rows, and a refused document for each message that cannot be read."""
        values = records.values
        offered: Sequence[Any] = values
        if max(map(len, filter(None, values)), default=0) > MAX_MESSAGE_BYTES:
            offered = [value if len(value or b"") <= MAX_MESSAGE_BYTES else None for value in values]
        if self._uniform is not None:
            shape, decode = self._uniform
            try:
                rows = DefaultRows(
                    np.arange(len(values)), list(map(decode, offered)), self._attributes, values, shape
                )
            except (ValueError, TypeError, RecursionError):
                # Back off: each failure doubles the number of batches before a shape is tried again.
                self._uniform = None
                self._pause = self._batches_to_wait = min(2 * self._pause + 1, _LONGEST_PAUSE)
            else:
                self._pause = max(0, self._pause - 1)
                return rows, []
        rows, refused = self._read_any(records, offered)
        self._look_for_shape(rows)
        return rows, refused

    def _event_struct(self, shape: Shape | None = None) -> Any:
        value = _storable(4)
        fields = [
            (attribute, shape.struct) if shape and name == "features" else (attribute, value, None)
            for name, attribute in self._attributes.items()
        ]
        rename = {attribute: name for name, attribute in self._attributes.items()}
        return msgspec.defstruct("Event", fields, rename=rename, gc=False, kw_only=shape is not None)

    def _look_for_shape(self, rows: DefaultRows) -> None:
        if self._batches_to_wait:
            self._batches_to_wait -= 1
        elif "features" in self._attributes and len(rows.structs) >= _MIN_ROWS_FOR_SHAPE:
            shape = Shape.of(rows.column("features"))
            if shape is not None:
                self._uniform = shape, msgspec.json.Decoder(self._event_struct(shape)).decode

    def _read_any(self, records: Records, offered: Sequence[Any]) -> tuple[DefaultRows, list[Document]]:
        values = records.values
        structs: list[Any] = []
        skipped: list[int] = []
        refused = []
        # Messages are parsed one by one, so a bad one spoils no other. `map` resumes after an exception.
        remaining = map(self._decode, offered)
        while True:
            try:
                structs.extend(remaining)
                break
            except (ValueError, TypeError, RecursionError):
                record = len(structs) + len(skipped)
            try:
                if (value := values[record]) is not None:
                    structs.append(self._read_with_general_parser(value))
                    continue
            except Refusal as refusal:
                refused.append(Document(record, records.envelopes[record]))
                refused[-1].refuse(refusal)
            skipped.append(record)
        kept = np.delete(np.arange(len(values)), skipped) if skipped else np.arange(len(values))
        return DefaultRows(kept, structs, self._attributes, values), refused

    def _read_with_general_parser(self, value: bytes) -> Any:
        check_size(value)
        body = parse_json(value)
        if not isinstance(body, dict):
            kind = "a list; to read its items, set `rows: .`" if isinstance(body, list) else "a lone value"
            raise Refusal("malformed", f"the message is not a JSON object but {kind}")
        return self._struct(*map(body.get, self._attributes))
