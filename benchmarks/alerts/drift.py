"""The drift rule on simulated traffic."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.alerts.traffic import (
    FEATURES,
    LATENESS,
    MONTH_HOURS,
    REFERENCE_HOURS,
    STEP,
    STEPS_AN_HOUR,
    Traffic,
    observed,
)
from detectors.alerting.band import Band
from detectors.alerting.bins import BINS
from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.drift import DriftRule
from detectors.alerting.lasting import LastingRule
from detectors.alerting.timeline import HOUR, MINUTE
from detectors.column import Array, Categories, Column

Fault = Callable[[Array, Array, np.random.Generator], Column]  # of latent values and the rows to break


def shift(sigmas: float) -> Fault:
    return lambda latent, broken, _: np.exp((latent + sigmas * broken) / 2)


def scale(factor: float) -> Fault:
    return lambda latent, broken, _: np.exp(latent / 2) * factor**broken


def nulls(share: float) -> Fault:
    return lambda latent, broken, rng: np.where(
        broken & (rng.random(len(latent)) < share), np.nan, np.exp(latent / 2)
    )


def new_category(latent: Array, broken: Array, rng: np.random.Generator) -> Column:
    known = observed("c0", latent)
    assert isinstance(known, Categories)
    codes = np.where(broken & (rng.random(len(latent)) < 0.05), len(known.names), known.codes)
    return Categories(codes, [*known.names, "new"])


# Each fault's column, and the hours for which it is followed.
FAULTS: dict[str, tuple[str, Fault, int]] = {
    "all null": ("x0", nulls(1.0), 4),
    "unit change, x1,000": ("x0", scale(1000.0), 4),
    "unit change, /1,000": ("x0", scale(0.001), 4),
    "unit change, x3.28": ("x0", scale(3.28), 4),
    "10% null": ("x0", nulls(0.1), 12),
    "5% new category": ("c0", new_category, 12),
    "1 sigma": ("x0", shift(1.0), 24),
    "0.5 sigma": ("x0", shift(0.5), 120),
    "0.45 sigma for 10 days": ("x0", shift(0.45), 240),
    "1 sigma for 10 days": ("x0", shift(1.0), 240),
}


def steps(
    rule: DriftRule, counts: Array, start: int, sensitivity: Sensitivity, step: int = STEP
) -> Iterator[tuple[Cause, ...]]:
    evidence = rule.start()
    for index, row in enumerate(counts):
        yield rule.update(evidence, row, start + index * step, start + (index + 1) * step, sensitivity)


def false_pages(rules: Sequence[DriftRule], counts: Array, sensitivity: Sensitivity, step: int = STEP) -> int:
    """How many of the rules fire in their month. They run side by side as one, each at its own threshold."""
    watch = msgspec.structs.replace(rules[0].watch, band=Band.join([rule.watch.band for rule in rules]))
    names = [f"{run}:{name}" for run, rule in enumerate(rules) for name in rule.names]
    lasting = [
        msgspec.structs.replace(rule.lasting, positions=rule.lasting.positions + run * rule.watch.shares)
        for run, rule in enumerate(rules)
        if rule.lasting
    ]
    bins = [bins for rule in rules for bins in rule.bins]
    stacked = DriftRule(names, bins, watch, None, lasting=LastingRule.join(lasting))
    firing = steps(stacked, counts, REFERENCE_HOURS * HOUR, sensitivity, step)
    return len({cause.column.split(":")[0] for causes in firing for cause in causes})


def healthy_months(runs: Sequence[Traffic], rules: Sequence[DriftRule], rate: int, step: int) -> Array:
    pairs = zip(runs, rules, strict=True)
    return np.hstack([run.counts(rule, rate, REFERENCE_HOURS, MONTH_HOURS, step) for run, rule in pairs])


class Incident(NamedTuple):
    alert: float  # minutes from the break
    clear: float  # minutes from the repair
    pages: int


def incident(
    run: Traffic, rule: DriftRule, name: str, fault: Fault, hours: int, sensitivity: Sensitivity = "normal"
) -> Incident:
    """Break a column for some hours, from a random moment, at 1,000 rows an hour; then follow it for 12."""
    first_hour = REFERENCE_HOURS + int(run.rng.integers(MONTH_HOURS - hours - 14))
    onset = (first_hour + 1) * HOUR + int(run.rng.integers(HOUR))
    times = run.times(1000, first_hour, hours + 14)
    values = fault(run.latent(name, times), (times >= onset) & (times < onset + hours * HOUR), run.rng)
    index = FEATURES.index(name)
    shares = slice(2 * BINS * index, 2 * BINS * (index + 1))
    band = Band(*(part[:, shares] for part in msgspec.structs.astuple(rule.watch.band)))
    alone = DriftRule([name], [rule.bins[index]], msgspec.structs.replace(rule.watch, band=band), None)
    counts = alone.count({name: values}, (times - times[0]) // STEP, (hours + 14) * STEPS_AN_HOUR)
    causes = list(steps(alone, counts, int(times[0]), sensitivity))
    minutes = (times[0] + np.arange(1, len(counts) + 1) * STEP + LATENESS - onset) / MINUTE
    return Incident(*timings(minutes, np.array(list(map(bool, causes))), hours))


def timings(minutes: Array, firing: Array, hours: int) -> tuple[float, float, int]:
    """Minutes to alert, minutes from the repair to the last resolution, and the number of pages."""
    pages = int((np.diff(firing, prepend=False) & firing).sum())
    if not pages:
        return np.inf, np.nan, 0
    last = minutes[firing][-1] + minutes[1] - minutes[0] - 60 * hours
    return minutes[firing][0], last if last > 0 else np.nan, pages
