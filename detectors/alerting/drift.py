"""The rule for the distributions of a model's inputs and outputs."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from detectors.alerting.band import Band, Margins
from detectors.alerting.bins import BINS, MISSING, SHARES, CategoryBins, NumericBins
from detectors.alerting.cause import Cause, Sensitivity, percent
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum, threshold_for
from detectors.alerting.timeline import Timeline
from detectors.column import Array, Categories, Column

_MARGINS = Margins(points=0.01, deviations=0.08, days=4.0)
_HOURLY_CAP = 300.0
_STEADY = 0.15  # a share that varies more than this between hours, over pq, has weather of its own
_VALUE_SHARES = np.arange(SHARES) % BINS != MISSING
_CALENDAR = re.compile(
    r"(?<![a-z])(hour|hr|dow|weekend|week|month|(week|work|working|holi)?day(ofweek)?)(?![a-z])",
    re.IGNORECASE,
)


class DriftEvidence(Evidence):
    """What a `DriftRule` remembers between steps."""


class DriftRule(msgspec.Struct, frozen=True, dict=True):
    """Fires for each column in which a share of the values stays outside its band.

    >>> rule = DriftRule.fit({"age": np.arange(1000.0)}, times=None, weights=None)
    >>> counts = rule.count({"age": np.full(80, np.nan)}, steps=np.zeros(80, int), step_count=1)
    >>> rule.update(rule.start(), counts[0], 0, 600_000_000, "normal")[0].summary
    'age: 100% of values are missing, normally 0%'
    """

    names: list[str]
    bins: list[NumericBins | CategoryBins]
    watch: ShareCusum
    warning: str | None

    @classmethod
    def fit(
        cls, columns: Mapping[str, Column], times: Array | None, weights: Array | None, timezone: str = "UTC"
    ) -> Self:
        rows = max(map(len, columns.values()), default=0)
        if not rows:
            times = weights = None
        if times is None:
            timeline = Timeline.in_row_order(rows, weights)
        else:
            timeline = Timeline(rows, times, weights, timezone)
        all_bins, bands, muted = [], [], []
        for name, values in columns.items():
            # The order of a column by which the rows were sorted says nothing about time.
            sorted_by = timeline.short and _ascending(values)
            bins, band = _fit_column(
                values, Timeline(rows, None, weights, timezone) if sorted_by else timeline
            )
            # A few days cannot show where the calendar or the weather will take a column.
            restless = times is not None and band.clumping[:, _VALUE_SHARES].max() > _STEADY
            if timeline.short and (restless or _CALENDAR.search(name)):
                band.edge[:, _VALUE_SHARES] = 1
                muted.append(name)
            all_bins.append(bins)
            bands.append(band)
        watch = ShareCusum(
            Band.join(bands), SHARES, threshold_for(SHARES * len(bands)), _HOURLY_CAP, timezone
        )
        warning = _warning(times is not None, muted) if timeline.short else None
        return cls(list(columns), all_bins, watch, warning)

    def start(self) -> DriftEvidence:
        return DriftEvidence.empty(self.watch.shares)

    def count(self, columns: Mapping[str, Column], steps: Array, step_count: int) -> Array:
        """Bin counts of shape (step_count, K), which add up across batches. `steps` is each row's step."""
        counts = np.empty((step_count, len(self.names), BINS), np.int32)
        first_cells = steps.astype(np.intp) * BINS
        for index, (name, bins) in enumerate(zip(self.names, self.bins, strict=True)):
            values: Any = columns[name]
            cells = first_cells + bins.of(values)
            counts[:, index] = np.bincount(cells, minlength=step_count * BINS).reshape(step_count, BINS)
        return counts.reshape(step_count, len(self.names) * BINS)

    def update(
        self, evidence: DriftEvidence, counts: Array, start: int, end: int, sensitivity: Sensitivity
    ) -> tuple[Cause, ...]:
        """Take one closed step's counts, and return the columns now firing, strongest first."""
        shares = counts.astype(np.float32).reshape(-1, 1, BINS) @ self._to_shares
        return self.watch.update(evidence, shares.reshape(2, -1), start, end, sensitivity, self._describe)

    @cached_property
    def _to_shares(self) -> Array:
        matrices = np.array([bins.shares for bins in self.bins], np.float32)
        return np.ascontiguousarray(matrices.reshape(-1, 2, BINS, SHARES).swapaxes(0, 1))

    def _describe(self, reading: FiringShare) -> Cause:
        column, share = divmod(reading.position, SHARES)
        name, bins = self.names[column], self.bins[column]
        words, flipped = ("missing", share > MISSING) if share % BINS == MISSING else bins.phrase(share)
        now, normal = (1 - reading.share, 1 - reading.normal) if flipped else (reading.share, reading.normal)
        summary = f"{name}: {percent(now)} of values are {words}, normally {percent(normal)}"
        return Cause(name, summary, reading.since, self._broken(reading, bins, share), reading.strength)

    def _broken(self, reading: FiringShare, bins: NumericBins | CategoryBins, share: int) -> bool:
        excess = reading.share - reading.normal
        if self.watch.band.clumping[:, reading.position].min() > _STEADY:
            return False
        if share == MISSING:
            return excess >= 0.05
        if share in bins.strange:
            return excess >= (0.3 if isinstance(bins, NumericBins) else 0.5)
        # Gone constant, or squeezed into a corner of its range.
        return share % BINS != MISSING and reading.share >= 0.99 and excess >= 0.3 and reading.events >= 50


def _fit_column(values: Any, timeline: Timeline) -> tuple[NumericBins | CategoryBins, Band]:
    bins = (CategoryBins if isinstance(values, Categories) else NumericBins).fit(values, timeline)
    k, n = timeline.sum(None, bins.of(values), BINS) @ bins.shares
    cyclic = _VALUE_SHARES.copy()
    cyclic[bins.strange] = False
    band = Band.fit(k, n, timeline, _MARGINS, cyclic)
    # Values that come in runs also leave their range, or go missing, in runs, though the reference has none.
    runs = band.clumping[:, _VALUE_SHARES].max(1, keepdims=True)
    np.maximum(band.clumping, runs * (runs > _STEADY) * np.where(_VALUE_SHARES, 1, 0.02), out=band.clumping)
    return bins, band


def _ascending(values: Column) -> bool:
    ranks = values.codes if isinstance(values, Categories) else values
    return bool((ranks[1:] >= ranks[:-1]).all())


def _warning(timed: bool, muted: list[str]) -> str:
    lack = "covers less than a week" if timed else "has no timestamps"
    warning = f"the reference {lack}, so its cycles are unknown: drift bands are widened to stay quiet"
    return warning + (f", and only missing values alert in {', '.join(muted)}" if muted else "")
