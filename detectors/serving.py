"""Totals and percentiles of what a model served, in summaries that merge."""

from collections.abc import Sequence

import msgspec
import numpy as np

from detectors.column import Array
from detectors.performance.histogram import Histogram
from detectors.performance.ratios import ratio

PERCENTILES = (50, 95, 99)


class Served(msgspec.Struct):
    """Sums of measures such as latency, and histograms of at most 32 kB for some. NaN is a missing value.

    >>> served = Served()
    >>> served.spread("latency", np.arange(1.0, 201.0))
    >>> served.percentiles("latency")
    {50: 100.0, 95: 190.0, 99: 198.0}
    """

    count: int = 0
    totals: dict[str, tuple[float, int]] = {}
    """Each measure's sum, and how many values it had."""
    spreads: dict[str, Histogram] = {}

    @classmethod
    def merge(cls, parts: Sequence["Served"]) -> "Served":
        whole = cls(sum(part.count for part in parts))
        for part in parts:
            for name, total in part.totals.items():
                whole._add(name, *total)
        for name in dict.fromkeys(name for part in parts for name in part.spreads):
            whole.spreads[name] = Histogram.merge(
                [part.spreads[name] for part in parts if name in part.spreads]
            )
        return whole

    def add(self, name: str, values: Array) -> None:
        if len(known := values[~np.isnan(values)]):
            self._add(name, float(known.sum()), len(known))

    def spread(self, name: str, values: Array) -> None:
        """Like `add`, and also keeps a histogram, for percentiles."""
        if len(known := values[~np.isnan(values)]):
            self._add(name, float(known.sum()), len(known))
            added = Histogram.of(known, [np.ones(len(known), np.int64)])
            self.spreads[name] = (
                Histogram.merge([self.spreads[name], added]) if name in self.spreads else added
            )

    def total(self, name: str) -> float | None:
        return self.totals[name][0] if name in self.totals else None

    def mean(self, name: str) -> float | None:
        return ratio(*self.totals.get(name, (0, 0)))

    def percentiles(self, name: str) -> dict[int, float]:
        """By nearest rank."""
        if name not in self.spreads:
            return {}
        values, (counts,) = self.spreads[name].occupied()
        ranks = 100 * np.cumsum(counts)
        return {each: float(values[np.searchsorted(ranks, each * counts.sum())]) for each in PERCENTILES}

    def _add(self, name: str, total: float, count: int) -> None:
        before = self.totals.get(name, (0.0, 0))
        self.totals[name] = (before[0] + total, before[1] + count)
