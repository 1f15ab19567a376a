"""The quality of a forecast that gives quantiles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.column import Array, Categories, Column
from detectors.performance.histogram import Histogram
from detectors.performance.keyed_sums import KeyedSums
from detectors.performance.multiclass import OTHER
from detectors.performance.ratios import defined, ratio
from detectors.performance.regression import RegressionSummary
from detectors.performance.report import Report
from detectors.performance.trials import Part, Trials

COVERAGE = "coverage"
NO_HORIZON = "(none)"
_HOURS = {"s": 1 / 3600, "m": 1 / 60, "min": 1 / 60, "h": 1, "d": 24, "w": 168}


@dataclass(frozen=True, slots=True)
class Quantiles:
    """Many forecasts. The first three arrays have an entry for each quantile, by row and then level."""

    rows: Array
    levels: Array
    values: Array
    sizes: Array
    """How many quantiles each forecast has, which is at least one."""

    @classmethod
    def of(cls, levels: Sequence[Sequence[float]], values: Sequence[Sequence[float]]) -> Self:
        sizes = np.fromiter(map(len, levels), np.intp, len(levels))
        flat = (np.fromiter(chain.from_iterable(each), float, sizes.sum()) for each in (levels, values))
        return cls(np.arange(len(sizes)).repeat(sizes), next(flat), next(flat), sizes)

    @property
    def lowest(self) -> Array:
        """The place of each forecast's lowest level."""
        places: Array = self.sizes.cumsum() - self.sizes
        return places

    @property
    def highest(self) -> Array:
        places: Array = self.sizes.cumsum() - 1
        return places

    def span(self, figures: Array) -> Array:
        """Highest less lowest in each forecast: of `values` the width, and of `levels` the promise."""
        spans: Array = figures[self.highest] - figures[self.lowest]
        return spans

    def covers(self, labels: Array) -> Array:
        inside: Array = (self.values[self.lowest] <= labels) & (labels <= self.values[self.highest])
        return inside & (self.sizes > 1)

    def crossing(self) -> Array:
        """Whether some quantile is above one of a higher level."""
        falls = (np.diff(self.values) < 0) & (np.diff(self.rows) == 0)
        return np.bincount(self.rows[1:][falls], minlength=len(self.sizes)) > 0

    def pinball(self, labels: Array) -> tuple[Array, Array]:
        """The loss of each quantile, and its mean in each forecast."""
        errors = labels[self.rows] - self.values
        each = np.maximum(self.levels * errors, (self.levels - 1) * errors)
        return each, np.bincount(self.rows, each, len(self.sizes)) / self.sizes

    def trials(self, labels: Array, horizons: Categories) -> Trials:
        """Each interval is a trial of the whole model, and another of its horizon."""
        rows = np.flatnonzero(self.sizes > 1)
        own = rows[np.array([name != NO_HORIZON for name in horizons.names], bool)[horizons.codes[rows]]]
        both = np.append(rows, own)
        return Trials(
            [(COVERAGE, COVERAGE), *map(_part, horizons.names)],
            np.append(np.zeros(len(rows), np.intp), horizons.codes[own] + 1),
            np.ones(len(both)),
            1.0 - self.covers(labels)[both],
            1 - self.span(self.levels)[both],
            both,
        )


class _Totals(NamedTuple):
    """The sums that are kept for each horizon."""

    pairs: float = 0
    pinball: float = 0
    intervals: float = 0
    covered: float = 0
    promised: float = 0
    width: float = 0
    crossing: float = 0
    medians: float = 0
    error: float = 0
    absolute_error: float = 0

    def figures(self) -> dict[str, float]:
        return defined(
            {
                "pinball": ratio(self.pinball, self.pairs),
                "coverage": ratio(self.covered, self.intervals),
                "promised_coverage": ratio(self.promised, self.intervals),
                "interval_width": ratio(self.width, self.intervals),
                "crossing_share": ratio(self.crossing, self.intervals),
                "mae": ratio(self.absolute_error, self.medians),
                "bias": ratio(self.error, self.medians),
            }
        )


class ForecastSummary(msgspec.Struct, frozen=True):
    """Matched pairs in about 140 kB at most, and 200 bytes more for each horizon.

    >>> forecasts = Quantiles.of([[0.1, 0.9]] * 2, [[1, 3], [1, 3]])
    >>> summary = ForecastSummary.of(forecasts, np.array([3.0, 5.0]), Categories.of("12"), np.ones(2, int))
    >>> summary.report(beta=1, naive_error=None, curves=False).metrics["coverage"]
    0.5
    """

    by_horizon: KeyedSums
    by_level: KeyedSums
    """Pairs, their pinball loss, and the labels that were at or below the quantile."""
    median: RegressionSummary
    label_histogram: Histogram
    loss_histogram: Histogram

    @classmethod
    def of(
        cls, forecasts: Quantiles, labels: Array, horizons: Categories, weights: Array
    ) -> "ForecastSummary":
        each, losses = forecasts.pinball(labels)
        middle = forecasts.levels == 0.5
        rows, medians = forecasts.rows[middle], forecasts.values[middle]
        has_median, errors = np.zeros((2, len(labels)))
        has_median[rows], errors[rows] = 1, medians - labels[rows]
        terms = [
            np.ones(len(labels)), losses, forecasts.sizes > 1, forecasts.covers(labels),
            forecasts.span(forecasts.levels), forecasts.span(forecasts.values), forecasts.crossing(),
            has_median, errors, np.abs(errors),
        ]  # fmt: skip
        levels, codes = np.unique(forecasts.levels, return_inverse=True)
        level_terms = [np.ones(len(each)), each, labels[forecasts.rows] <= forecasts.values]
        names = Categories(codes, list(map(repr, levels.tolist())))
        return cls(
            KeyedSums.of(horizons, np.array(terms), weights),
            KeyedSums.of(names, np.array(level_terms), weights[forecasts.rows]),
            RegressionSummary.of(medians, labels[rows], weights[rows]),
            Histogram.of(labels, [weights]),
            Histogram.of(losses, [weights]),
        )

    def merged(self, others: Sequence["ForecastSummary"]) -> "ForecastSummary":
        parts = [self, *others]
        return ForecastSummary(
            KeyedSums.merge([part.by_horizon for part in parts]),
            KeyedSums.merge([part.by_level for part in parts]),
            self.median.merged([other.median for other in others]),
            Histogram.merge([part.label_histogram for part in parts]),
            Histogram.merge([part.loss_histogram for part in parts]),
        )

    def report(self, beta: float, naive_error: float | None, curves: bool) -> Report:
        totals = _Totals(*self.by_horizon.total())
        if totals.pairs <= 0:
            return Report()
        metrics = totals.figures() | self.median.report(beta, naive_error, curves).metrics
        if not curves:
            return Report(metrics)
        horizons = {name: {"pairs": own.pairs} | own.figures() for name, own in self._horizons().items()}
        quantiles = {
            level: {"pairs": pairs, "pinball": loss / pairs, "observed_share": below / pairs}
            for level, (pairs, loss, below) in sorted(self.by_level.rounded().items(), key=_in_order)
            if pairs > 0
        }
        return Report(
            metrics, horizons=horizons if horizons.keys() - {NO_HORIZON} else {}, quantiles=quantiles
        )

    def labels(self) -> tuple[Column, Array]:
        values, (counts,) = self.label_histogram.occupied()
        return values, counts

    def losses(self) -> tuple[Array, Array]:
        values, (counts,) = self.loss_histogram.occupied()
        return values, counts

    def calibration(self) -> None:
        return None

    def trials(self) -> Trials:
        named = {
            _part(name): own for name, own in self._horizons().items() if name not in (NO_HORIZON, OTHER)
        }
        totals = {(COVERAGE, COVERAGE): _Totals(*self.by_horizon.total())} | named
        counts, covered, promised = np.array(
            [(t.intervals, t.covered, t.promised) for t in totals.values()]
        ).T
        return Trials(list(totals), np.arange(len(totals)), counts, counts - covered, counts - promised)

    def _horizons(self) -> dict[str, _Totals]:
        ordered = sorted(self.by_horizon.rounded().items(), key=_in_order)
        return {name: _Totals(*sums) for name, sums in ordered if sums[0] > 0}


def _part(horizon: str) -> Part:
    return f"horizon={horizon}", COVERAGE


def _in_order(item: tuple[str, object]) -> tuple[float, str]:
    """By the number in a name, so that 2 comes before 10, and 12h before 1d."""
    found = re.search(r"(-?\d+(?:\.\d+)?(?:e-\d+)?) ?([a-z]*)", item[0].lower())
    return (float(found[1]) * _HOURS.get(found[2], 1) if found else np.inf), item[0]
