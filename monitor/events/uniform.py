"""A faster decoder of features, for the usual batch in which every message has the same ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, overload

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.limits import MAX_COLUMNS

# Past these bounds a float would change an integer, which may be a category.
_NUMBER = Annotated[float, msgspec.Meta(gt=-(2.0**53), lt=2.0**53)]
_FIELD_TYPES: dict[type, Any] = {float: _NUMBER, int: _NUMBER, str: str, bool: bool}
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Shape:
    """Names and types of features. `struct` parses exactly those, any of them null, and refuses all else."""

    struct: type
    fields: dict[str, str]
    numeric: dict[str, bool]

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
            struct = msgspec.defstruct(
                "Features",
                [(fields[name], kind | None) for name, kind in types.items()],
                rename={field: name for name, field in fields.items()},
                forbid_unknown_fields=True,
                gc=False,
            )
        except ValueError:  # msgspec takes no name with a quote, a backslash or a control character
            return None
        return Shape(struct, fields, {name: kind is _NUMBER for name, kind in types.items()})


class UniformFeatures(Sequence[dict[str, Any]]):
    """Columns come straight from the structs. A row is parsed again, as it came, if it is asked for."""

    def __init__(self, shape: Shape, structs: list[Any], reread: Callable[[int], dict[str, Any]]) -> None:
        self.names = list(shape.numeric)
        self._shape = shape
        self._structs = structs
        self._reread = reread

    def columns(self) -> dict[str, Array]:
        """float64 with NaN for numbers and for a column without values, otherwise objects."""
        numbers, others = (
            [name for name in self.names if self._shape.numeric[name] is kind] for kind in (True, False)
        )
        columns = dict(zip(numbers, self._table(numbers, float), strict=True))
        for name, column in zip(others, self._table(others, object), strict=True):
            columns[name] = column if any(each is not None for each in column) else column.astype(float)
        return columns

    def _table(self, names: list[str], kind: type) -> Array:
        """A row for each name. One pass over the structs is much quicker than one for each column."""
        fields = [self._shape.fields[name] for name in names]
        values: Iterable[Any] = map(attrgetter(*fields), self._structs) if fields else ()
        flat: Array = np.fromiter(
            chain.from_iterable(values) if len(fields) > 1 else values, kind, len(self) * len(fields)
        )
        return flat.reshape(len(self), len(fields)).T.copy()

    def __len__(self) -> int:
        return len(self._structs)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._reread, range(len(self)))

    @overload
    def __getitem__(self, row: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, row: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, row: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return list(map(self._reread, range(len(self))[row])) if isinstance(row, slice) else self._reread(row)
