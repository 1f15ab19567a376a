"""How often the parts of a model succeed: each label of a classifier, or each horizon of a forecast."""

from typing import NamedTuple, TypeAlias

from detectors.column import Array

Part: TypeAlias = tuple[str, str]
"""The column that an alert names, and the measure: `("label=cat", "recall")`."""


def names_a_part(column: str) -> bool:
    """An alert may name such a column, although no table has it."""
    return column == "coverage" or column.startswith(("label=", "horizon="))


class Trials(NamedTuple):
    """Each array has a value for each entry. An entry is one trial, or all of a part's trials added up."""

    parts: list[Part]
    part: Array
    """An index into `parts`."""
    counts: Array
    misses: Array
    allowed: Array | None = None
    """The misses that the model said there would be, if it makes such a promise."""
    rows: Array | None = None
    """For single trials, the pair that each comes from."""
