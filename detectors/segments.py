"""Comparing groups of predictions, and watching many of them for the price of one."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from detectors.alerting.band import Band
from detectors.alerting.calibration import CalibrationRule
from detectors.alerting.drift import DriftRule
from detectors.alerting.loss import LossRule

Rule = TypeVar("Rule", DriftRule, LossRule, CalibrationRule)
_BUDGET_SHARE = 0.2
_WIDENING = 1.15
_LASTING_CAUTION = 1.4
# One of many segments often has a very bad afternoon, as an airport does in a storm.
_GROSS_CAUTION = 6.0
# For each rate, the cells of the confusion matrix that it counts, and the others that it is out of.
_RATES = {
    "selection_rate": (("tp", "fp"), ("fn", "tn")),
    "tpr": (("tp",), ("fn",)),
    "fpr": (("fp",), ("tn",)),
}


def one_of_many(rule: Rule, rules: int) -> Rule:
    """A stricter rule, so that `rules` of them together page falsely a fifth as often as the original.

    The threshold pays for chance. The wider band pays for the worst fitted of many references.
    """
    watch, band = rule.watch, rule.watch.band
    edge = np.minimum(band.centre + _WIDENING * (band.edge - band.centre), 1)
    threshold = watch.threshold + math.log(rules / _BUDGET_SHARE)
    overdispersion = band.hourly_overdispersion
    if isinstance(rule, CalibrationRule):
        # A bad hour moves every fifth of the scores, though a segment's reference may show it in only one.
        overdispersion = np.broadcast_to(overdispersion.max(1, keepdims=True), edge.shape)
    rule = replace(
        rule, watch=replace(watch, band=Band(band.centre, edge, overdispersion), threshold=threshold)
    )
    if isinstance(rule, DriftRule) and rule.lasting:
        return replace(rule, lasting=rule.lasting.stricter(_LASTING_CAUTION))
    if isinstance(rule, LossRule) and rule.gross:
        return replace(rule, gross=rule.gross.stricter(_GROSS_CAUTION))
    return rule


def rates(
    metrics: Mapping[str, float], min_count: int = 1, rows: Mapping[str, float] | None = None
) -> dict[str, float]:
    """The rates of a binary classifier that rest on at least `min_count` pairs.

    Where `metrics` are weighted, `rows` are the unweighted ones, which count the pairs.

    >>> rates({"tp": 40, "fp": 60, "fn": 10, "tn": 890}, min_count=100)["selection_rate"]
    0.1
    """
    found = {}
    for name, sides in _RATES.items():
        counted, others = (sum(metrics.get(cell, 0) for cell in cells) for cells in sides)
        pairs = sum((rows or metrics).get(cell, 0) for cells in sides for cell in cells)
        if pairs >= min_count and counted + others > 0:
            found[name] = counted / (counted + others)
    return found


def gaps(
    groups: Mapping[str, Mapping[str, float]],
    min_count: int,
    rows: Mapping[str, Mapping[str, float]] | None = None,
) -> dict[str, tuple[float, str, str]]:
    """For each rate: the highest less the lowest among the groups, then the names of those two."""
    by_group = {group: rates(own, min_count, (rows or {}).get(group)) for group, own in groups.items()}
    found = {}
    for name in _RATES:
        ranked = sorted((own[name], group) for group, own in by_group.items() if name in own)
        if len(ranked) > 1:
            (low, lowest), (high, highest) = ranked[0], ranked[-1]
            found[name] = (high - low, highest, lowest)
    return found
