"""A confidence sequence for the challenger's mean loss less the champion's.

Each cohort gives a score whose mean is its weight times that difference. On shared ids the score sums the
paired differences. On split traffic it compares the versions within each stratum of time, as Cochran,
Mantel and Haenszel do, so a rollout that happens to grow during a bad hour is not blamed for it. The bound
on the sum of scores is Robbins's normal mixture with an estimated variance, and so is asymptotic.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detectors.column import Array

ALPHA = 0.05
_TUNING = 200.0  # The bound is tightest at about ten times this weight.
_PENDING_DEVIATIONS = 3.0


@dataclass(frozen=True, slots=True)
class Interval:
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True, slots=True)
class McNemar:
    only_champion_wrong: int
    only_challenger_wrong: int
    chi2: float
    p: float


class Terms(NamedTuple):
    """One cohort's part. Every field adds up across cohorts, and their order is a stored format."""

    weight: float = 0.0
    score: float = 0.0
    pooled_variance: float = 0.0
    separate_variance: float = 0.0
    weight_squared: float = 0.0
    weight_by_score: float = 0.0
    score_squared: float = 0.0
    champion_pending: float = 0.0
    """The weight times the share of labels still to come."""
    challenger_pending: float = 0.0
    champions: float = 0.0
    challengers: float = 0.0
    shared: float = 0.0
    champion_worse: float = 0.0
    challenger_worse: float = 0.0


def arm_moments(losses: Array) -> Array:
    """What to sum over one version's pairs in a stratum."""
    return np.array([np.ones(len(losses)), losses, losses**2])


def shared_moments(differences: Array) -> Array:
    """What to sum over the ids that both versions predicted."""
    return np.vstack([arm_moments(differences), differences < 0, differences > 0])


def cohort_terms(strata: Array, shared: Array, expected: Array) -> Terms:
    """`strata` is (strata, champion and challenger, 3 moments); `expected` is each version's final count."""
    counts = strata[:, :, 0].sum(0)
    if not counts.all():
        return Terms()
    if 2 * shared[0] >= counts.min():
        weight, score, squares, *worse = shared.tolist()
        variances, tallies = [squares, squares], [weight, weight, weight, *worse]
    else:
        n, sums, squares = strata[(strata[:, :, 0] > 0).all(1)].T
        size = n.sum(0)
        mean, weights = sums.sum(0) / size, n.prod(0) / size
        spread = np.maximum(squares - 2 * mean * sums + n * mean**2, 0) * size / (size - 1)
        weight, score = weights.sum(), (sums[1] - n[1] * mean).sum()
        variances = [weights @ (spread.sum(0) / size), ((n[::-1] / size) ** 2 * spread).sum()]
        tallies = n.sum(1).tolist()
    pending = weight * np.where(expected > 0, 1 - counts / np.maximum(expected, 1e-9), 0)
    sums = [weight, score, *variances, weight**2, weight * score, score**2, *pending, *tallies]
    return Terms(*map(float, sums))


def loss_difference(total: Terms, *, binary: bool) -> Interval | None:
    """Bounds that hold at every look at once, with probability 1 - `ALPHA`."""
    weight = total.weight
    if weight <= 0:
        return None
    estimate = total.score / weight
    # The largest of three variances is used. The pooled one is right for rare errors, the separate one for
    # outliers, and this one where the errors within a cohort are correlated.
    between_cohorts = (
        total.score_squared - 2 * estimate * total.weight_by_score + estimate**2 * total.weight_squared
    )
    within = max(total.pooled_variance, total.separate_variance, 0)
    mixed = weight + _TUNING
    bound = max(within, between_cohorts) / weight * mixed * math.log(mixed / _TUNING / ALPHA**2)
    # Labels do not arrive in random order, so all those still to come may favour one version.
    reach = 1.0 if binary else _PENDING_DEVIATIONS * math.sqrt(within / weight)
    radius = (math.sqrt(bound) + reach * max(total.champion_pending, total.challenger_pending, 0)) / weight
    limit = 1.0 if binary else math.inf
    return Interval(estimate, max(estimate - radius, -limit), min(estimate + radius, limit))


def mcnemar(only_champion_wrong: int, only_challenger_wrong: int) -> McNemar:
    """With the continuity correction.

    >>> test = mcnemar(30, 15)
    >>> round(test.chi2, 4), round(test.p, 5)
    (4.3556, 0.03689)
    """
    discordant = only_champion_wrong + only_challenger_wrong
    chi2 = max(abs(only_champion_wrong - only_challenger_wrong) - 1, 0) ** 2 / max(discordant, 1)
    return McNemar(only_champion_wrong, only_challenger_wrong, chi2, math.erfc(math.sqrt(chi2 / 2)))
