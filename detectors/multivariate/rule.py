"""The rule for relations: a pair's rank correlation stays outside the band of the reference's blocks.

Correlations are compared on the arcsine scale, where their sampling error is at most 1 / sqrt(rows).
Evidence is Page's CUSUM of the distance beyond the band. Healthy correlations wander over weeks, further
than a reference shows, so the band stretches to follow them slowly, by at most its own width.
Memory is about 100 bytes a pair.
"""

from collections.abc import Collection, Mapping
from typing import Self

import msgspec
import numpy as np

from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.timeline import DAY, MINUTE
from detectors.column import Array, Column
from detectors.multivariate.ranks import Ranked, as_numbers, correlate, rank, score_categories

BLOCK_ROWS = 100
"""Consecutive windows make one block as soon as they hold this many rows."""
_MAX_BLOCK_ROWS, _MIN_BLOCKS, _MAX_BLOCKS = 200, 3, 400
_FITTED_VALUES = 2_000_000
_STRONGEST_PAIRS, _PAIRS_REPORTED = 500, 3
_LEAST_ROWS = 20
_TOLERANCE, _TOLERANCE_WITHOUT_CYCLES = 0.2, 0.4
_DEVIATIONS = 4.0
_MOST_EVIDENCE_A_BLOCK, _THRESHOLD = 3.0, 7.0
_WHOLE_BLOCK = 5 * MINUTE  # shorter blocks count in proportion, so that a brief burst cannot fire
_FOLLOWING_TIME, _MOST_FOLLOWED_A_BLOCK = DAY // 2, 0.2
_FACTORS: dict[Sensitivity, float] = {"low": 1.3, "normal": 1.0, "high": 0.85}


class Relation(msgspec.Struct, frozen=True):
    columns: tuple[str, str]
    correlation: float
    normal: float
    distance: float  # from normal, in widths of the band


class RelationEvidence(msgspec.Struct):
    """An item for each pair."""

    sums: Array
    onset: Array
    firing: Array
    worst: Array  # the furthest angle since the onset
    rested: bool = True
    wander: Array | None = None  # how far the angle has lately stood from the reference's, while calm

    def wants_block(self) -> bool:
        """Call once for each block. While there is no sign of change, every other one is passed over."""
        wanted = self.rested or bool(self.sums.any())
        self.rested = not wanted
        return wanted


class RelationRule(msgspec.Struct, frozen=True):
    names: list[str]
    scores: dict[str, dict[str, float]]
    spreads: Array  # each column's least and greatest spread in a block that can be judged
    first: Array
    second: Array
    centre: Array
    width: Array
    variance: Array  # between blocks, beyond sampling

    @classmethod
    def fit(cls, columns: Mapping[str, Column], times: Array | None, window: int) -> Self | None:
        """None if there are too few rows, or no two columns vary within blocks."""
        if len(columns) < 2:
            return None
        size = len(next(iter(columns.values())))
        blocks = _blocks(size, times, window)
        if len(blocks) < _MIN_BLOCKS:
            return None
        some = _evenly(np.arange(size), _FITTED_VALUES // len(columns))
        scores = score_categories({name: column[some] for name, column in columns.items()})
        values = as_numbers(columns, scores)
        ranked = [rank(values.take(block, 1)) for block in blocks]
        first, second = _choose_pairs(ranked)
        correlations, rows = np.array([correlate(each, first, second) for each in ranked]).swapaxes(0, 1)
        usable = rows >= _LEAST_ROWS
        kept = usable.sum(0) >= max(_MIN_BLOCKS, len(blocks) / 2)
        if not kept.any():
            return None
        correlations, rows, usable = correlations[:, kept], rows[:, kept], usable[:, kept]

        angles, count = np.arcsin(correlations), usable.sum(0)
        centre = angles.mean(0, where=usable)
        total = angles.var(0, where=usable, ddof=1)
        noise = (1 - correlations**2) / np.maximum(rows, 1)
        variance = np.maximum(total - noise.mean(0, where=usable), 0)
        # What the reference has shown is normal however rare, such as one hour of each night.
        shown = (np.abs(angles - centre) - 2 * np.sqrt(noise)).max(0, where=usable, initial=0)
        cycles = times is not None and np.ptp(times) >= 6.5 * DAY
        tolerance = _TOLERANCE if cycles else _TOLERANCE_WITHOUT_CYCLES
        width = np.maximum(np.maximum(_DEVIATIONS * np.sqrt(variance), shown), tolerance)
        spreads = np.nan_to_num([each.spread for each in ranked])
        limits = np.quantile(spreads, [0.05, 0.95], 0) * [[0.5], [2]]
        width += 3 * np.sqrt(total / count)
        return cls(list(columns), scores, limits, first[kept], second[kept], centre, width, variance)

    def start(self) -> RelationEvidence:
        pairs = len(self.centre)
        return RelationEvidence(
            np.zeros(pairs), np.zeros(pairs, np.int64), np.zeros(pairs, bool), self.centre.copy()
        )

    def update(
        self,
        evidence: RelationEvidence,
        columns: Mapping[str, Column],
        period: tuple[int, int],
        sensitivity: Sensitivity,
        muted: Collection[str] = (),
    ) -> list[Relation]:
        """Take one block, with columns in the order of `names`. Returns the pairs furthest from normal."""
        ranked, factor = rank(as_numbers(columns, self.scores)), _FACTORS[sensitivity]
        correlations, rows = correlate(ranked, self.first, self.second)
        # Squeezing or stretching a column moves its correlations, but is drift of that column alone.
        steady = (ranked.spread >= self.spreads[0]) & (ranked.spread <= self.spreads[1])
        usable = (rows >= _LEAST_ROWS) & steady[self.first] & steady[self.second]
        angles = np.arcsin(correlations)
        gaps, width = np.abs(angles - self.centre), self.width * factor
        wander = np.zeros(len(angles)) if evidence.wander is None else evidence.wander
        stretch = np.maximum(wander * np.sign(angles - self.centre), 0)
        beyond = (gaps - width - stretch) / np.sqrt(self.variance + 1 / np.maximum(rows, 1))
        gains = (beyond * usable - 0.5).clip(-_MOST_EVIDENCE_A_BLOCK, _MOST_EVIDENCE_A_BLOCK)

        start, end = period
        calm = evidence.sums == 0
        evidence.onset[calm] = start
        np.copyto(evidence.worst, angles, where=calm | (usable & (gaps > abs(evidence.worst - self.centre))))
        sums = (evidence.sums + gains * min(1, (end - start) / _WHOLE_BLOCK)).clip(0, _THRESHOLD * factor)
        if muted:
            silent = np.array([name in muted for name in self.names])
            sums[silent[self.first] | silent[self.second]] = 0
        evidence.sums = sums
        # A pair with any evidence against it is not followed, so that a break never becomes normal.
        pace = min((end - start) / _FOLLOWING_TIME, _MOST_FOLLOWED_A_BLOCK) * (usable & (sums == 0))
        evidence.wander = (wander + pace * (angles - self.centre - wander)).clip(-width, width)
        evidence.firing = (sums >= _THRESHOLD * factor) | (evidence.firing & (sums > 0))
        distances = gaps / (width + stretch) * usable
        furthest = (-distances).argsort(kind="stable")[:_PAIRS_REPORTED].tolist()
        return [self._relation(pair, angles[pair], distances[pair]) for pair in furthest if usable[pair]]

    def causes(self, evidence: RelationEvidence) -> list[Cause]:
        """One for each column of a firing pair. The column with the most change in all comes first."""
        pairs = evidence.firing.nonzero()[0]
        if not len(pairs):
            return []
        distances = np.abs(evidence.worst[pairs] - self.centre[pairs]) / self.width[pairs]
        broken: dict[str, list[tuple[Relation, int]]] = {}
        for distance, pair in sorted(zip(distances.tolist(), pairs.tolist(), strict=True), reverse=True):
            relation = self._relation(pair, evidence.worst[pair], distance)
            for name in relation.columns:
                broken.setdefault(name, []).append((relation, int(evidence.onset[pair])))
        return sorted((_cause(*each) for each in broken.items()), key=lambda cause: -cause.strength)

    def ratios(self, evidence: RelationEvidence, sensitivity: Sensitivity) -> dict[str, float]:
        """For each column, the most evidence against any of its pairs, over the evidence needed."""
        ratios = np.zeros(len(self.names))
        for columns in (self.first, self.second):
            np.maximum.at(ratios, columns, evidence.sums / (_THRESHOLD * _FACTORS[sensitivity]))
        return dict(zip(self.names, ratios.tolist(), strict=True))

    def _relation(self, pair: int, angle: float, distance: float) -> Relation:
        names = self.names[self.first[pair]], self.names[self.second[pair]]
        return Relation(
            names, *(round(float(x), 4) for x in (np.sin(angle), np.sin(self.centre[pair]), distance))
        )


def _cause(name: str, broken: list[tuple[Relation, int]]) -> Cause:
    worst, since = broken[0]
    other = worst.columns[worst.columns[0] == name]
    summary = f"{name}: its correlation with {other} is {worst.correlation:.2f}, normally {worst.normal:.2f}"
    if len(broken) > 1:
        summary += f" (one of {len(broken)} that changed)"
    return Cause(name, summary, since, False, sum(relation.distance for relation, _ in broken))


def _blocks(size: int, times: Array | None, window: int) -> list[Array]:
    """The rows of a reference, cut as the stream will be. Without times, files tend to be in time order."""
    if times is None:
        order, ends = np.arange(size), np.arange(BLOCK_ROWS, size + 1, BLOCK_ROWS)
    else:
        order = np.argsort(times, kind="stable")
        ends = np.unique(times // window, return_counts=True)[1].cumsum()
    blocks, start = [], 0
    for end in ends.tolist():
        if end - start >= BLOCK_ROWS:
            blocks.append(_evenly(order[start:end], _MAX_BLOCK_ROWS))
            start = end
    if times is not None and len(blocks) < _MIN_BLOCKS:
        return [order[block] for block in _blocks(size, None, window)]
    return [blocks[place] for place in _evenly(np.arange(len(blocks)), _MAX_BLOCKS)]


def _evenly(items: Array, most: int) -> Array:
    return items if len(items) <= most else items[np.arange(most) * len(items) // most]


def _choose_pairs(blocks: list[Ranked]) -> tuple[Array, Array]:
    """The strongest relations, and each column's own strongest. Up to 32 columns, that is every pair."""
    products = np.zeros((len(blocks[0].ranks),) * 2)
    for block in blocks:
        products += block.ranks @ block.ranks.T
    scale = np.sqrt(products.diagonal()) + 1e-12
    strength = np.abs(products) / scale / scale[:, None]
    np.fill_diagonal(strength, -1)
    chosen = np.zeros(strength.shape, bool)
    chosen[np.arange(len(strength)), strength.argmax(1)] = True
    first, second = np.triu_indices(len(strength), 1)
    kept = (chosen | chosen.T)[first, second]
    kept[(-strength[first, second]).argsort(kind="stable")[:_STRONGEST_PAIRS]] = True
    return first[kept], second[kept]
