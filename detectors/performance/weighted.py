"""Summaries of pairs that have real weights, made of summaries that take only whole ones.

A weight is cut into digits in base 2**24, and each place has a summary of its own. These hold whole counts,
so they merge in any order, and a pair that is taken back leaves nothing behind, however heavy it was. The
places are added up only when figures are asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np

from detectors.column import Array, Column
from detectors.performance.report import Report
from detectors.performance.sums import Sums
from detectors.weights import WeightSums, powers

S = TypeVar("S")
_DIGIT_BITS = 24
_SIGNIFICANT_BITS = 44  # 13 decimal digits. More would mostly add another place.


class WeightedSummary(msgspec.Struct, Generic[S], frozen=True, dict=True):
    """Where a plain summary has counts, its answers have sums of weights."""

    rows: S
    """The same pairs, each counted once."""
    places: dict[int, S]
    count: int
    powers: Sums

    @classmethod
    def of(cls, summarise: Callable[[Array, Array], S], signs: Array, weights: Array) -> Self:
        """`summarise` takes the positions of some pairs and a whole number for each. A sign is 1 or -1."""
        places = {}
        for place, digits in _digits(weights):
            if len(rows := np.flatnonzero(digits)):
                places[place] = summarise(rows, digits[rows] * signs[rows])
        whole = summarise(np.arange(len(signs)), signs)
        return cls(whole, places, int(signs.sum()), Sums.of(powers(weights), signs))

    def merged(self, others: Sequence[Self]) -> Self:
        parts = [self, *others]
        places = sorted({place for part in parts for place in part.places})
        return type(self)(
            _merged([part.rows for part in parts]),
            {
                place: _merged([part.places[place] for part in parts if place in part.places])
                for place in places
            },
            sum(part.count for part in parts),
            Sums.merge([part.powers for part in parts]),
        )

    @property
    def weights(self) -> WeightSums:
        return WeightSums(self.count, *self.powers.rounded())

    @cached_property
    def total(self) -> Any:
        """A summary of the plain kind whose counts are sums of weights. It is never stored."""
        return self.total_times(1.0)

    def total_times(self, factor: float) -> Any:
        units = {place: factor * 2.0 ** (_DIGIT_BITS * place) for place in sorted(self.places)}
        places = [scaled(self.places[place], unit) for place, unit in units.items()]
        return _merged(places) if places else scaled(self.rows, 0.0)

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        report: Report = self.total.report(beta, naive_error, curves)
        return report

    def labels(self) -> tuple[Column, Array]:
        labels: tuple[Column, Array] = self.total.labels()
        return labels

    def losses(self) -> tuple[Array, Array]:
        losses: tuple[Array, Array] = self.total.losses()
        return losses

    def calibration(self) -> tuple[Array, Array, Array] | None:
        scores: tuple[Array, Array, Array] | None = self.total.calibration()
        return scores


def unweighted(summary: Any) -> Any:
    """The plain summary in which each pair counts once."""
    return summary.rows if isinstance(summary, WeightedSummary) else summary


def weighted(summary: Any) -> Any:
    """The plain summary that gives the figures."""
    return summary.total if isinstance(summary, WeightedSummary) else summary


def weights_of(summary: object) -> WeightSums | None:
    return summary.weights if isinstance(summary, WeightedSummary) else None


def effective_rows(summary: object) -> float | None:
    return sums.effective_rows if (sums := weights_of(summary)) else None


def in_effective_rows(summary: Any) -> Any:
    """The plain summary with the same shares, whose counts add up to the effective number of rows."""
    sums = weights_of(summary)
    return summary.total_times(sums.total / sums.squares) if sums and sums.squares else weighted(summary)


def scaled(value: Any, factor: float) -> Any:
    """A summary with its counts multiplied. Every whole number is a count, unless its owner has `scaled`."""
    return value.scaled(factor) if hasattr(value, "scaled") else scaled_parts(value, factor)


def scaled_parts(value: Any, factor: float) -> Any:
    if isinstance(value, msgspec.Struct):
        return type(value)(*scaled_parts(msgspec.structs.astuple(value), factor))
    if isinstance(value, dict):
        return {key: scaled(each, factor) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(scaled(each, factor) for each in value)
    is_count = value.dtype.kind == "i" if isinstance(value, np.ndarray) else type(value) is int
    return value * factor if is_count else value


def _merged(parts: Sequence[Any]) -> Any:
    return parts[0].merged(parts[1:]) if len(parts) > 1 else parts[0]


def _digits(weights: Array) -> Iterator[tuple[int, Array]]:
    """From the highest place down.

    >>> [(place, digits.tolist()) for place, digits in _digits(np.array([3.5, 2.0**24]))]
    [(1, [0, 1]), (0, [3, 0]), (-1, [8388608, 0])]
    """
    fractions, exponents = np.frexp(weights)
    rest = np.ldexp(np.rint(np.ldexp(fractions, _SIGNIFICANT_BITS)), exponents - _SIGNIFICANT_BITS)
    while rest.any():
        place = (int(np.frexp(rest.max())[1]) - 1) // _DIGIT_BITS
        unit = 2.0 ** (_DIGIT_BITS * place)
        digits, rest = np.divmod(rest, unit)
        yield place, digits.astype(np.int64)
