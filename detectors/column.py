"""The two kinds of column that every summary and rule reads."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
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
        code_of: dict[str | None, int] = defaultdict(count().__next__, {None: -1})
        codes = np.fromiter(map(code_of.__getitem__, values), np.int32)
        return cls(codes, [name for name in code_of if name is not None])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Categories":
        return Categories(self.codes[rows], self.names)

    def compact(self) -> "Categories":
        """With only the names that some row has."""
        used = np.zeros(len(self.names) + 1, bool)
        used[self.codes] = True
        places = used[:-1].nonzero()[0]
        codes = np.full(len(used), -1, np.int32)
        codes[places] = np.arange(len(places))
        return Categories(codes[self.codes], [self.names[place] for place in places.tolist()])


# A numeric column is a float64 array of finite values, with NaN for a missing one.
Column: TypeAlias = Array | Categories
