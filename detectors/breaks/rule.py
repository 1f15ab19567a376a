"""The half of the rule that is fitted on a reference."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Self

import msgspec
import numpy as np

from detectors.alerting.timeline import DAY, HOUR
from detectors.breaks.baseline import DAYS, Baseline, Day
from detectors.breaks.evidence import AFTER_LEAP, TESTS, Weights, count_signs
from detectors.breaks.looks import NEVER, ROWS_IN_LOOK, plan_looks
from detectors.breaks.norms import LOOK_BACK
from detectors.breaks.relation import Relation
from detectors.breaks.sample import MOST_ROWS_AN_HOUR, SLOT, Sample, as_values, category_code, scrambled, thin
from detectors.breaks.signs import Measured, find_signs, measure
from detectors.column import Array, Categories, Column

LEAST_ROWS_IN_DAY = 16
_LEAST_RATE = 12
_FOLDS = 4
_MOST_UNTIMED_ROWS = 20_000


class BreakRule(msgspec.Struct, frozen=True):
    names: list[str]
    numeric: Array
    outputs: Array
    rate: int
    """The rows read in a busy hour of the reference."""
    relation: Relation | None
    timed_days: int
    """How many of the baseline's first days are real days, and not just parts of the reference."""

    @classmethod
    def fit(
        cls,
        columns: Mapping[str, Column],
        times: Array | None,
        outputs: Collection[str] = (),
        *,
        relate: bool = True,
    ) -> tuple[Self, Baseline]:
        """The rule, and the baseline that it starts from.

        With `relate`, the outputs are also held against what the features imply.
        """
        count = max(map(len, columns.values()), default=0)
        numeric = np.array([not isinstance(column, Categories) for column in columns.values()], bool)
        keys, rate = scrambled(np.arange(count)), MOST_ROWS_AN_HOUR
        if times is not None and count:
            hourly = np.unique(times // HOUR, return_counts=True)[1]
            rate = int(np.clip(np.quantile(hourly, 0.95), _LEAST_RATE, rate))
        rows, edges, timed = _days(times, keys, rate)
        values = read_columns({name: column[rows] for name, column in columns.items()}, len(rows))
        is_output = np.array([name in outputs for name in columns], bool)
        relation = Relation.fit(values, numeric, is_output) if relate and len(rows) else None
        rule = cls(list(columns), numeric, is_output, rate, relation, timed * (len(edges) - 1))
        moments = times[rows] if times is not None and timed else np.arange(len(rows)) * SLOT // ROWS_IN_LOOK
        return rule, rule._first_baseline(Sample(moments, keys[rows], values), edges)

    def measure(self, values: Array, earlier: Array) -> Measured:
        """`earlier` holds the rows before these, as many as there are."""
        earlier = earlier[-LOOK_BACK:]
        if lacking := LOOK_BACK - len(earlier):
            earlier = np.concatenate([np.full((lacking, len(self.names)), np.nan, np.float32), earlier])
        compared = (
            self.relation.compare(values)
            if self.relation
            else np.full((2, *values.shape), np.nan, np.float32)
        )
        return measure(values, earlier, *compared)

    def _first_baseline(self, sample: Sample, edges: list[int]) -> Baseline:
        """Each quarter of the reference is judged by the other three, as new days will be by old ones."""
        baseline = Baseline.empty(len(TESTS), len(self.names))
        parts = [slice(*pair) for pair in pairwise(edges)]
        measured = [self.measure(sample.values[part], sample.values[: part.start]) for part in parts]
        for part, rows in zip(parts, measured, strict=True):
            day = Day.empty(0, 0, len(TESTS), len(self.names))
            day.add(sample.keys[part], rows)
            baseline.learn(day)
        looks = []
        for fold in np.array_split(np.arange(len(parts)), _FOLDS):
            others = np.setdiff1d(np.arange(len(parts)), fold) if len(parts) > 1 else fold
            norms = baseline.norms(self.numeric, others)
            for place in fold.tolist():
                firsts = [0, *(stop for stop, _ in plan_looks(sample.times[parts[place]], NEVER))]
                looks.append(count_signs(find_signs(measured[place], norms), firsts[:-1]))
                baseline.counts[place] = looks[-1].sum(0)[:2]
        weights = Weights.of(baseline.shares(), baseline.shares(), baseline.norms(self.numeric))
        evidence = np.zeros(weights.hit.shape)
        for place, counts in enumerate(looks):
            sums = evidence + weights.gains(counts).cumsum(0)
            path = sums - np.minimum(np.minimum.accumulate(sums), 0)
            baseline.peaks[place], evidence = path.max(0), path[-1]
        baseline.peaks[:, AFTER_LEAP] = 0
        return baseline


def read_columns(columns: Mapping[str, Column], rows: int) -> Array:
    numbers = []
    for column in columns.values():
        if isinstance(column, Categories):
            numbers.append(np.array([*map(category_code, column.names), np.nan])[column.codes])
        else:
            numbers.append(column)
    return as_values(numbers, rows)


def _days(times: Array | None, keys: Array, rate: int) -> tuple[Array, list[int], bool]:
    """The reference's rows to read, the edges of its days among them, and whether they are real days."""
    rows = np.arange(len(keys))
    if times is not None and len(keys):
        kept = thin(times, keys, rate, int(times.min()) // SLOT - DAY // SLOT)
        edges = [0]
        for edge in [*(np.flatnonzero(np.diff(times[kept] // DAY)) + 1).tolist(), len(kept)]:
            if edge - edges[-1] >= LEAST_ROWS_IN_DAY:
                edges.append(edge)
        edges = edges[-DAYS - 1 :]
        # Dates alone do not show how a day goes. Two times of day allow for daylight saving.
        dates_only = len(np.unique(times % DAY)) <= 2 and len(np.unique(times)) < len(times)
        if len(edges) > 5 and not dates_only:
            return kept[edges[0] : edges[-1]], [edge - edges[0] for edge in edges], True
        rows = np.argsort(times, kind="stable")
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_UNTIMED_ROWS)).astype(int)]
    parts = min(DAYS, -(-len(rows) // 64))
    return rows, np.linspace(0, len(rows), parts + 1).astype(int).tolist(), False
