"""The two kinds of column that every summary and rule reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


@dataclass(frozen=True, slots=True)
class Categories:
    """Dictionary-encoded text: `codes` index `names`, and -1 is a missing value."""

    codes: Array
    names: list[str]

    @classmethod
    def of(cls, values: Iterable[str | None]) -> Self:
        listed = list(values)
        names = [name for name in dict.fromkeys(listed) if name is not None]
        code_of: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        code_of[None] = -1
        return cls(np.fromiter(map(code_of.__getitem__, listed), np.int32, len(listed)), names)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Categories":
        return Categories(self.codes[rows], self.names)


# A numeric column is a float64 array of finite values, with NaN for a missing one.
Column: TypeAlias = Array | Categories
