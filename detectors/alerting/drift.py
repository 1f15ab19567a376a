"""The rule for the distributions of a model's inputs and outputs."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from detectors.alerting.band import ALL_DAY, Band, Margins
from detectors.alerting.bins import BINS, MISSING, SHARES, CategoryBins, NumericBins
from detectors.alerting.cause import Cause, Sensitivity, percent
from detectors.alerting.timeline import Timeline
from detectors.alerting.watch import Evidence, Reading, Watch, threshold_for
from detectors.column import Array, Categories, Column

_MARGINS = Margins(points=0.01, deviations=0.1, days=4.0)
_HOURLY_CAP = 300.0
_STEADY = 0.15  # a share that varies more than this between hours, over pq, has weather of its own
_VALUE_SHARES = np.arange(SHARES) % BINS != MISSING
_CALENDAR = re.compile(r"(?<![a-z])(hour|day|weekday|dayofweek|dow|weekend|week|month)(?![a-z])", re.I)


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
    watch: Watch
    warning: str | None

    @classmethod
    def fit(
        cls, columns: Mapping[str, Column], times: Array | None, weights: Array | None, timezone: str = "UTC"
    ) -> Self:
        timeline = Timeline(
            max(map(len, columns.values()), default=0),
            times if columns else None,
            weights if columns else None,
            timezone,
        )
        calendar = [name for name in columns if timeline.short and _CALENDAR.search(name)]
        fitted = [_fit_column(values, timeline, name in calendar) for name, values in columns.items()]
        band = Band.join([band for _, band in fitted])
        watch = Watch(band, SHARES, threshold_for(SHARES * len(fitted)), _HOURLY_CAP, timezone)
        return cls(list(columns), [bins for bins, _ in fitted], watch, _warning(timeline, calendar))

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

    def _describe(self, reading: Reading) -> Cause:
        column, share = divmod(reading.index, SHARES)
        name, bins = self.names[column], self.bins[column]
        words, flipped = ("missing", share > MISSING) if share % BINS == MISSING else bins.phrase(share)
        now, normal = (1 - reading.share, 1 - reading.normal) if flipped else (reading.share, reading.normal)
        summary = f"{name}: {percent(now)} of values are {words}, normally {percent(normal)}"
        return Cause(name, summary, reading.since, self._broken(reading, bins, share), reading.strength)

    def _broken(self, reading: Reading, bins: NumericBins | CategoryBins, share: int) -> bool:
        excess = reading.share - reading.normal
        if self.watch.band.clumping[ALL_DAY, reading.index] > _STEADY:
            return False
        if share == MISSING:
            return excess >= 0.05
        if share in bins.strange:
            return excess >= (0.1 if isinstance(bins, NumericBins) else 0.5)
        # Gone constant, or squeezed into a corner of its range.
        return share % BINS != MISSING and reading.share >= 0.99 and excess >= 0.3 and reading.events >= 50


def _fit_column(values: Any, timeline: Timeline, calendar: bool) -> tuple[NumericBins | CategoryBins, Band]:
    bins = (CategoryBins if isinstance(values, Categories) else NumericBins).fit(values, timeline)
    k, n = timeline.sum(1.0, bins.of(values), BINS) @ bins.shares
    cyclic = _VALUE_SHARES.copy()
    cyclic[bins.strange] = False
    band = Band.fit(k, n, timeline, _MARGINS, cyclic)
    if calendar:
        band.edge[:, _VALUE_SHARES] = 1
    # Values that arrive in runs leave the range in runs too, though the reference has none to show it.
    runs = band.clumping[:, _VALUE_SHARES].max(1, keepdims=True)
    band.clumping[:, _VALUE_SHARES] = np.where(runs > _STEADY, runs, band.clumping[:, _VALUE_SHARES])
    return bins, band


def _warning(timeline: Timeline, calendar: list[str]) -> str | None:
    if not timeline.short:
        return None
    lack = "covers less than a week" if timeline.timed else "has no timestamps"
    warning = f"the reference {lack}, so its cycles are unknown: drift bands are widened to stay quiet"
    return warning + (f", and only missing values alert in {', '.join(calendar)}" if calendar else "")
