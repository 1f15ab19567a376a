"""False pages and delays of the `score_drift` rule, on simulated scores with a daily cycle.

python -m benchmarks.scorers [--months N]
"""

import argparse
from collections.abc import Callable

import numpy as np

from detectors.alerting.timeline import HOUR
from detectors.column import Array
from detectors.scorers.standard import Better, Standard
from detectors.scorers.topics import unit

HOURLY, LEARNED, MONTH = 50, 168, 720
CENTRES = np.random.default_rng(0).normal(size=(6, 32))
Draw = Callable[[np.random.Generator, Array, bool], Array]


def number(random: np.random.Generator, cycle: Array, broken: bool) -> Array:
    return random.normal(0.3 * cycle - broken)


def verdict(random: np.random.Generator, cycle: Array, broken: bool) -> Array:
    return (random.random(len(cycle)) > 0.1 + 0.02 * cycle + 0.15 * broken).astype(float)


def vector(random: np.random.Generator, cycle: Array, broken: bool) -> Array:
    subjects = np.where(random.random(len(cycle)) < 0.1 + 0.1 * cycle, 0, random.integers(5, size=len(cycle)))
    subjects[random.random(len(cycle)) < 0.3 * broken] = 5
    return unit(CENTRES[subjects] + random.normal(size=(len(cycle), 32)))


def hours_to_page(draw: Draw, better: Better, seed: int, broken: bool) -> float:
    random = np.random.default_rng(seed)
    hours = random.permutation(np.repeat(np.arange(LEARNED), HOURLY))
    values = draw(random, np.sin(hours * np.pi / 12), False)
    standard = Standard.fit("it", values, hours * HOUR, np.ones(len(hours)), better, "UTC")
    evidence = standard.start()
    for hour in range(LEARNED, LEARNED + MONTH):
        columns = standard.columns(draw(random, np.full(HOURLY, np.sin(hour * np.pi / 12)), broken))
        if standard.judge(evidence, columns, hour * HOUR, (hour + 1) * HOUR, "normal"):
            return hour + 1 - LEARNED
    return np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--months", type=int, default=100)
    months = parser.parse_args().months
    cases: list[tuple[Draw, Better]] = [
        (number, "higher"),
        (number, "neither"),
        (verdict, "higher"),
        (vector, "neither"),
    ]
    for draw, better in cases:
        pages = sum(hours_to_page(draw, better, seed, False) < np.inf for seed in range(months))
        delay = np.median([hours_to_page(draw, better, seed, True) for seed in range(21)])
        print(
            f"{draw.__name__:8}{better:8} {pages} of {months} healthy months page; median delay {delay:g} h"
        )


if __name__ == "__main__":
    main()
