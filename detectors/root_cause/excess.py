"""How far a figure of each row, such as its loss, is above normal, and in which rows."""

from typing import NamedTuple

import numpy as np

from detectors.column import Array
from detectors.root_cause.bins import BINS, Bins, in_group
from detectors.root_cause.sample import Sample, effective_rows

_PRIOR_ROWS = 5
# A change is confined to some rows if they differ from the others by this many standard errors,
_CERTAIN = 3.5
# and the others changed by at most this share of their change.
_ELSEWHERE = 0.3
_SEGMENTS_TRIED = 5


class Part(NamedTuple):
    """How some of a period's rows, such as one segment, differ from the rest."""

    share: float  # of the excess
    traffic: float  # their share of the rows
    now: float
    normal: float
    certainty: float  # standard errors between these rows and the others
    holds_change: bool


class Excess:
    """A figure on recent rows, less what the reference has at the same time of day."""

    def __init__(self, reference: Sample, normal: Array, recent: Sample, values: Array) -> None:
        usual = reference.by_hour_of_day(reference.timeline.sum(normal))[:, 0]
        self._reference, self._recent, self.values = reference, recent, values
        self._past = normal - usual[reference.hours_of_day]
        self._weighted_past = reference.weights * self._past
        self.residuals = values - usual[recent.hours_of_day]

    def against_segment(self, column: str) -> Array:
        """The residuals, less what is normal for each row's own segment."""
        known, found = self._reference.segments.get(column), self._recent.segments[column]
        if known is None:
            return self.residuals
        offsets = dict(zip(known.names, self._offsets(known.codes, len(known.names)).tolist(), strict=True))
        own: Array = self.residuals - np.array([offsets.get(name, 0.0) for name in found.names])[found.codes]
        return own

    def clumping(self, rows: Array) -> float:
        """How much the figure of these reference rows varies from hour to hour, beyond sampling noise."""
        if not rows.any():
            return 0.0
        timeline, past = self._reference.timeline, self._past
        past = (past - np.average(past[rows], weights=self._reference.weights[rows])) * rows
        weight = timeline.sum(rows)
        beyond = timeline.sum(past) ** 2 - timeline.sum(past**2 * self._reference.weights)
        return max(0.0, float(beyond.sum() / (weight**2).sum()))

    def segments(self, column: str, period: Array) -> dict[str, Part]:
        """The values of a segment column that have the most excess."""
        found, own = self._recent.segments[column], self.against_segment(column)
        rises, _ = self._rises(found.codes, len(found.names), own, period)
        likely = sorted(
            np.flatnonzero(rises > 0).tolist(), key=lambda code: (-rises[code], found.names[code])
        )
        return {
            found.names[code]: self.part(own, period, found.codes == code)
            for code in likely[:_SEGMENTS_TRIED]
        }

    def slice(self, column: str, bins: Bins, period: Array) -> tuple[list[int], Part] | None:
        """The bins of a column that have the most excess."""
        found = self._recent.bins[column]
        own = self.residuals - self._offsets(self._reference.bins[column], BINS).take(found)
        rises, empty = self._rises(found, BINS, own, period)
        if rises.max() <= 0:
            return None
        group = bins.group(rises, empty)
        return group, self.part(own, period, in_group(found, group))

    def part(self, own: Array, period: Array, rows: Array) -> Part:
        weights, own, rows = self._recent.weights[period], own[period], rows[period]
        inside, outside = weights * rows, weights * ~rows
        traffic = float(inside.sum() / weights.sum())
        now, here = (float(each @ inside / inside.sum()) for each in (self.values[period], own))
        elsewhere = certainty = 0.0
        if not rows.all():
            elsewhere = float(own @ outside / outside.sum())
            error = np.sqrt(1 / effective_rows(inside) + 1 / effective_rows(outside))
            certainty = float((here - elsewhere) / (own.std() * error + 1e-9))
        total = max(self.residuals[period] @ weights / weights.sum(), here * traffic, 1e-12)
        holds = certainty >= _CERTAIN and elsewhere <= _ELSEWHERE * here and here > 0
        return Part(max(0.0, float(here * traffic / total)), traffic, now, now - here, certainty, holds)

    def _offsets(self, codes: Array, size: int) -> Array:
        weights, codes = self._reference.weights, codes.astype(np.intp)
        sums, totals = np.bincount(codes, self._weighted_past, size), np.bincount(codes, weights, size)
        offsets: Array = sums / (totals + _PRIOR_ROWS * totals.sum() / len(weights))
        return offsets

    def _rises(self, codes: Array, size: int, own: Array, period: Array) -> tuple[Array, Array]:
        """For each code, a number in proportion to its excess in standard errors, and whether it is empty."""
        codes = codes[period].astype(np.intp)
        rows = np.bincount(codes, minlength=size)
        return np.bincount(codes, own[period], size) / np.sqrt(np.maximum(rows, 1)), rows == 0
