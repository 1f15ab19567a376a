"""The drift rule for a model that has vector features: their columns get bins and bands of their own."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from detectors.alerting.band import Band, Margins
from detectors.alerting.bins import BINS, MISSING, SHARES, Bins, CategoryBins, NumericBins
from detectors.alerting.drift import DriftRule, Outputs
from detectors.alerting.timeline import Timeline
from detectors.column import Array, Column
from monitor.common.vectors import NORM, STATUS, TOPIC
from monitor.reference.vectors import FAULTS, USABLE

# A new subject adds far vectors, so the cuts crowd towards the far end.
_DISTANCE_LEVELS = np.array([0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99])
# Narrower than other columns', since only one direction is watched, and since the reference's own distances
# already allow for subjects that come and go. Real subjects overlap, and would stay inside the usual band.
_DISTANCE_MARGINS = Margins(points=0.01, deviations=0.06, days=3.0)
_ASSUMED_VARIATION = 0.1
_FURTHER = slice(BINS + 1, BINS + 11)


def fit_rule(
    columns: Mapping[str, Column],
    times: Array | None,
    weights: Array | None,
    timezone: str,
    outputs: Outputs,
    vectors: Collection[str],
    known_bins: Mapping[str, Bins] | None = None,
) -> DriftRule:
    """Without vectors, it is the plain rule."""
    if not vectors or not (rows := max(map(len, columns.values()))):
        return DriftRule.fit(columns, times, weights, timezone, outputs, known_bins)
    timeline = (
        Timeline.in_row_order(rows, weights) if times is None else Timeline(rows, times, weights, timezone)
    )
    distances: dict[str, Any] = {name: columns[name] for name in vectors}
    bins: dict[str, Bins] = {name: _distance_bins(values, timeline) for name, values in distances.items()}
    # The rule can then name a fault that the reference never had. Any other status is a length.
    bins |= {name + STATUS: CategoryBins([*FAULTS, USABLE]) for name in vectors}
    rule = DriftRule.fit(columns, times, weights, timezone, outputs, {**bins, **(known_bins or {})})
    for name, values in distances.items():
        _watch_further_vectors(rule, name, values, timeline)
        topic, norm, status = (
            rule.watch.band.edge[:, _shares(rule, name + part)] for part in (TOPIC, NORM, STATUS)
        )
        # The status tells of missing values, and only more of a fault is news.
        topic[:, MISSING::BINS] = norm[:, MISSING::BINS] = status[:, BINS:] = status[:, len(FAULTS)] = 1
    return rule


def _shares(rule: DriftRule, column: str) -> slice:
    first = rule.names.index(column) * SHARES
    return slice(first, first + SHARES)


def _distance_bins(values: Array, timeline: Timeline) -> NumericBins:
    cuts = NumericBins.fit(values, timeline).cuts
    cuts[1:-1] = timeline.quantiles(values, _DISTANCE_LEVELS)
    return NumericBins(cuts)


def _watch_further_vectors(rule: DriftRule, name: str, values: Array, timeline: Timeline) -> None:
    """Vectors that lie closer to the reference than its own did are no news."""
    bins: Any = rule.column_bins[name]
    k, n = timeline.sum(None, bins.of(values), BINS) @ bins.shares
    own = Band.fit(k, n, timeline, _DISTANCE_MARGINS, _ASSUMED_VARIATION)
    band, shares = rule.watch.band, _shares(rule, name)
    band.edge[:, shares] = 1
    band.edge[:, shares][:, _FURTHER] = own.edge[:, _FURTHER]
    band.hourly_overdispersion[:, shares] = own.hourly_overdispersion
