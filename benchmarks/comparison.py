"""How often two versions are called different, when looked at every hour for a month.

The base error moves by the hour and worsens over the month, while a canary's share ramps from 1% to 50%.
Run as `python -m benchmarks.comparison [RUNS]`.
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import expit, ndtr

from detectors.column import Array
from detectors.comparison.sequence import Terms, arm_moments, cohort_terms, loss_difference, shared_moments

HOURS, STEPS, EVENTS_A_STEP, MIN_COUNT = 720, 12, 10, 30
CASES = list(product(("shadow", "canary"), ("binary", "real")))


def month(seed: int, design: str, loss: str, worse_by: float, hours: int = HOURS) -> tuple[Array, Array]:
    """Losses, and whether each is seen, of shape (hours, steps, champion and challenger, events)."""
    random, time = np.random.default_rng(seed), np.arange(hours)[:, None, None, None]
    level = 0.6 * np.sin(time * np.pi / 12) + 0.3 * random.normal(size=time.shape) + time / hours - 0.5
    shape = (hours, STEPS, 1, EVENTS_A_STEP)
    # Two versions find the same events hard: a correlation of 0.8.
    own = random.standard_normal((hours, STEPS, 2, EVENTS_A_STEP))
    hardness = np.sqrt(0.8) * random.standard_normal(shape) + np.sqrt(0.2) * own
    scale = np.array([[1], [1 + worse_by]])
    if loss == "binary":
        losses = 1.0 * (ndtr(hardness) < scale * expit(level - 2.3))
    else:
        losses = scale * np.exp(level + 1.5 * hardness)
    if design == "shadow":
        return losses, np.ones(losses.shape, bool)
    routed = random.random(shape) < np.array([0.01, 0.05, 0.25, 0.5])[np.minimum(10 * time // hours, 3)]
    return losses, np.concatenate([~routed, routed], axis=2)


def verdicts(losses: Array, seen: Array, *, binary: bool) -> Iterator[int]:
    """After each hour: 1 if the challenger is worse, -1 if it is better, else 0."""
    moments = np.moveaxis((arm_moments(losses.ravel()).reshape(3, *losses.shape) * seen).sum(-1), 0, -1)
    total, none_pending = np.array(Terms()), np.zeros(2)
    for hour, strata in enumerate(moments):
        shared = shared_moments((losses[hour, :, 1] - losses[hour, :, 0])[seen[hour].all(1)]).sum(1)
        total += cohort_terms(strata, shared, none_pending)
        terms = Terms(*total.tolist())
        found = loss_difference(terms, binary=binary) if terms.challengers >= MIN_COUNT else None
        yield (found.lower > 0) - (found.upper < 0) if found else 0


def first_verdict(seed: int, design: str, loss: str, worse_by: float, hours: int = HOURS) -> tuple[int, int]:
    """Its sign and hour, or zeros."""
    found = verdicts(*month(seed, design, loss, worse_by, hours), binary=loss == "binary")
    return next(((sign, hour) for hour, sign in enumerate(found, 1) if sign), (0, 0))


def plain_test_rejects(losses: Array, seen: Array) -> bool:
    """A 5% z-test on everything so far, every hour; paired where it can be."""
    if seen.all():
        losses, seen = np.diff(losses, axis=2), seen[:, :, :1]
    n, sums, squares = ((seen * losses**power).sum((1, 3)).cumsum(0) for power in range(3))
    n, sums, squares = (each[n.min(1) >= MIN_COUNT] for each in (n, sums, squares))
    means = sums / n
    difference = means[:, -1] - means[:, :-1].sum(1)
    return bool((difference**2 > 1.96**2 * ((squares / n - means**2) / n).sum(1)).any())


def main(runs: int) -> None:
    print(
        "| design | loss | equal: called different | a z-test each hour | 10% worse: found | median hours |"
    )
    for design, loss in CASES:
        false = np.mean([first_verdict(seed, design, loss, 0)[0] != 0 for seed in range(runs)])
        plain = np.mean([plain_test_rejects(*month(seed, design, loss, 0)) for seed in range(runs // 4)])
        signs, hours = np.array([first_verdict(seed, design, loss, 0.1) for seed in range(runs // 4)]).T
        found = f"{np.mean(signs > 0):.0%} | {np.median(hours[signs > 0]):.0f}"
        print(f"| {design} | {loss} | {false:.1%} | {plain:.0%} | {found} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
