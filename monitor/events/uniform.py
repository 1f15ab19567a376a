"""A faster decoder of features, for the usual batch in which every message has the same ones."""

import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, overload

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.limits import MAX_COLUMNS
from monitor.state.frame import boxed

# Past these bounds a float would change an integer, which may be a category.
_NUMBER = Annotated[float, msgspec.Meta(gt=-(2.0**53), lt=2.0**53)]
_FIELD_TYPES: dict[type, Any] = {float: _NUMBER, int: _NUMBER, str: str, bool: bool}
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Shape:
    """Names and types of features. `struct` parses exactly those, any of them null, and refuses all else."""

    struct: type
    numeric: dict[str, bool]
    """For each name, in the order of the struct's fields."""

    @staticmethod
    def of(rows: Sequence[Any]) -> "Shape | None":
        """None unless all rows in an even sample have the same names and types."""
        sample = rows[:: max(1, len(rows) // _SAMPLE_ROWS)]
        first = sample[0]
        if not all(isinstance(row, dict) and row.keys() == first.keys() for row in sample):
            return None
        types: dict[str, Any] = {}
        for name in first:
            found = {_FIELD_TYPES.get(type(row[name])) for row in sample if row[name] is not None}
            if len(found) > 1 or None in found:
                return None
            types[name] = found.pop() if found else _NUMBER
        if not 0 < len(types) <= MAX_COLUMNS:
            return None
        fields = {name: f"f{place}" for place, name in enumerate(types)}
        try:
            parsed = msgspec.defstruct(
                "Features",
                [(fields[name], kind | None) for name, kind in types.items()],
                rename={field: name for name, field in fields.items()},
                forbid_unknown_fields=True,
                gc=False,
            )
        except ValueError:  # msgspec takes no name with a quote, a backslash or a control character
            return None
        return Shape(parsed, {name: kind is _NUMBER for name, kind in types.items()})


def flat_fields(structs: Iterable[Any]) -> list[Any]:
    """The values of each struct in turn, so that a slice with a step is a column."""
    values: list[Any] = []
    deque(map(values.extend, map(msgspec.structs.astuple, structs)), maxlen=0)
    return values


class FeatureColumns:
    """Gathers structs of one shape into columns, a few at a time."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._numbers: list[bytes] = []
        self._others: dict[int, list[Any]] = {
            place: [] for place, is_number in enumerate(shape.numeric.values()) if not is_number
        }
        self._distinct: dict[Any, Any] = {}

    def add(self, structs: Iterable[Any]) -> None:
        values, width = flat_fields(structs), len(self._shape.numeric)
        for place, column in reversed(self._others.items()):
            own = values[place::width]
            # Equal texts become one object, which makes every later pass over the column quicker.
            column += map(self._distinct.setdefault, own, own)
            del values[place::width]
            width -= 1
        try:
            self._numbers.append(struct.pack(f"{len(values)}d", *values))
        except struct.error:  # Some are null.
            self._numbers.append(np.fromiter(values, float, len(values)).tobytes())

    def finish(self, rows: int) -> dict[str, Array]:
        """float64 with NaN for numbers, otherwise objects."""
        names = list(self._shape.numeric)
        numeric = [name for name in names if self._shape.numeric[name]]
        table = np.frombuffer(b"".join(self._numbers)).reshape(rows, len(numeric)).T.copy()
        columns = dict(zip(numeric, table, strict=True))
        return columns | {names[place]: boxed(column) for place, column in self._others.items()}


class UniformFeatures(Sequence[dict[str, Any]]):
    """Features that are already columns. A row is parsed again, as it came, if it is asked for."""

    def __init__(self, columns: dict[str, Array], reread: Callable[[int], dict[str, Any]]) -> None:
        self._columns = columns
        self._reread = reread

    def columns(self) -> dict[str, Array]:
        """float64 with NaN for numbers and for a column without values, otherwise objects."""
        return {
            name: column if any(each is not None for each in column) else column.astype(float)
            for name, column in self._columns.items()
        }

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._reread, range(len(self)))

    @overload
    def __getitem__(self, row: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, row: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, row: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return list(map(self._reread, range(len(self))[row])) if isinstance(row, slice) else self._reread(row)
