"""The default layout, which is read without a Python call for each message."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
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
from monitor.events.uniform import FeatureColumns, Shape, UniformFeatures, flat_fields

_MIN_ROWS_FOR_SHAPE = 100
_LONGEST_PAUSE = 100
# Messages become columns a few at a time, while their values are still in the processor's cache.
_VALUES_AT_ONCE = 4_000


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
    columns: dict[str, list[Any]]
    values: Sequence[bytes | None]
    features: dict[str, Array] | None = None
    """Set when all messages have the same features, which are then not among the `columns`."""

    def take(self, rows: Array) -> Self:
        if len(rows) == len(self.records):
            return self
        return replace(
            self,
            records=self.records[rows],
            columns={name: pick(column, rows) for name, column in self.columns.items()},
            features=self.features and {name: column[rows] for name, column in self.features.items()},
        )

    def column(self, field: str) -> list[Any]:
        if field == "features" and self.features:
            return [True] * len(self.records)  # Only their presence is asked for in this way.
        return self.columns[field].copy()

    def uniform_features(self, columns: dict[str, Array]) -> UniformFeatures:
        values, records = self.values, self.records
        return UniformFeatures(columns, lambda row: _only_features(values[records[row]] or b"").features)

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
            try:
                rows = self._read_uniform(values, offered, *self._uniform)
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

    def _read_uniform(
        self, values: Sequence[Any], offered: Sequence[Any], shape: Shape, decode: Callable[[Any], Any]
    ) -> DefaultRows:
        columns: dict[str, list[Any]] = {name: [] for name in self._attributes if name != "features"}
        features, width = FeatureColumns(shape), len(self._attributes)
        size = max(16, _VALUES_AT_ONCE // (width + len(shape.numeric)))
        for start in range(0, len(offered), size):
            fields = flat_fields(map(decode, offered[start : start + size]))
            for place, name in enumerate(self._attributes):
                (features.add if name == "features" else columns[name].extend)(fields[place::width])
        return DefaultRows(np.arange(len(values)), columns, values, features.finish(len(values)))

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
        elif "features" in self._attributes and len(rows.records) >= _MIN_ROWS_FOR_SHAPE:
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
        fields, width = flat_fields(structs), len(self._attributes)
        columns = {name: fields[place::width] for place, name in enumerate(self._attributes)}
        return DefaultRows(kept, columns, values), refused

    def _read_with_general_parser(self, value: bytes) -> Any:
        check_size(value)
        body = parse_json(value)
        if not isinstance(body, dict):
            kind = "a list; to read its items, set `rows: .`" if isinstance(body, list) else "a lone value"
            raise Refusal("malformed", f"the message is not a JSON object but {kind}")
        return self._struct(*map(body.get, self._attributes))
