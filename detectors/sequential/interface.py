"""What the engine needs from a detector of change in a stream."""

from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from detectors.column import Array


class Signal(NamedTuple):
    index: int  # type: ignore[assignment]
    """The position of the value that caused it, in the array given to `update`."""
    level: Literal["warning", "drift"]


class SequentialDetector(Protocol):
    binary_input: ClassVar[bool]
    """Whether it wants errors of 0 or 1 rather than a real-valued loss."""

    def update(self, values: Array) -> list[Signal]:
        """Read the next values, skipping NaN. How the stream is cut into calls changes nothing.

        A warning is signalled on entering the warning zone. After a drift the detector starts afresh.
        """

    def save(self) -> bytes:
        """Settings and state, from which `registry.restore` makes a detector that goes on identically."""


def numbered(values: Array, binary: bool) -> Iterable[tuple[int, float]]:
    """The finite values with their positions. As errors, all but 0 count as 1."""
    values = np.asarray(values, float)
    finite = np.isfinite(values)
    if binary:
        values = (values != 0).astype(float)
    if finite.all():
        return enumerate(values.tolist())
    return zip(finite.nonzero()[0].tolist(), values[finite].tolist(), strict=True)
