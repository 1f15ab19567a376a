"""Simulated traffic. Every value is a function of a standard normal whose mean moves from hour to hour."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr, ndtri

from detectors.alerting.bins import BINS, CategoryBins, DecisionBins
from detectors.alerting.drift import DriftRule, Outputs
from detectors.alerting.timeline import HOUR, MINUTE
from detectors.column import Array, Categories, Column

STEP = LATENESS = 5 * MINUTE
STEPS_AN_HOUR = HOUR // STEP
REFERENCE_HOURS, MONTH_HOURS = 14 * 24, 30 * 24
# Rows an hour in a reference. Beyond this, its sampling error is under 1% of the band's width.
REFERENCE_RATE = 1000
Reference = Literal["full", "200 rows an hour", "240 rows a day", "one day", "untimed"]
NUMERIC = [f"x{index}" for index in range(16)]
CATEGORICAL = [f"c{index}" for index in range(4)]
FEATURES = NUMERIC + CATEGORICAL
# The drift rule watches the last numeric column as a classifier's score, with 2.3% positive decisions.
_COLUMNS = {"score" if name == NUMERIC[-1] else name: name for name in FEATURES}
_OUTPUTS = Outputs(("score",), threshold=np.e)
_NAMES = list("abcdef")
_CATEGORY_CUTS = ndtri([0.35, 0.6, 0.8, 0.92, 0.98])
_SCORE_CUTS = np.linspace(-3.5, 3.5, 39)
SCORES = expit(-2.85 + 1.4 * np.linspace(-3.6, 3.6, 40))  # calibrated, with about 10% errors


@dataclass(eq=False)
class Traffic:
    """A reference of 14 days, then a month."""

    rng: np.random.Generator
    means: Array  # (hours, features), in sigmas

    @classmethod
    def draw(cls, seed: list[int], cyclic: bool) -> "Traffic":
        rng = np.random.default_rng(seed)
        hours = np.arange(REFERENCE_HOURS + MONTH_HOURS)[:, None]
        daily = 0.3 * np.sin(2 * np.pi * (hours / 24 + rng.random(len(FEATURES))))
        weekend = 0.1 * ((hours // 24 + rng.integers(7)) % 7 >= 5)
        shocks = rng.normal(0, 0.1, daily.shape)
        shocks[1:] *= np.sqrt(1 - 0.9**2)
        return cls(rng, cyclic * (daily + weekend + lfilter([1], [1, -0.9], shocks, axis=0)))

    def times(self, rate: int, first_hour: int = 0, hours: int = REFERENCE_HOURS) -> Array:
        return first_hour * HOUR + np.arange(hours * rate) * HOUR // rate

    def latent(self, name: str, times: Array) -> Array:
        values: Array = self.means[:, FEATURES.index(name)].take(times // HOUR)
        return values + self.rng.standard_normal(len(times), np.float32)

    def column(self, name: str, times: Array) -> Column:
        return observed(name, self.latent(name, times))

    def columns(self, times: Array) -> dict[str, Column]:
        return {column: self.column(name, times) for column, name in _COLUMNS.items()}

    def rule(self, rate: int, reference: Reference = "full") -> DriftRule:
        rows, first_hour, hours = reference_extent(rate, reference)
        times = self.times(rows, first_hour, hours)
        if reference == "untimed":  # in no order, which leaves the rule the least to go on
            self.rng.shuffle(times)
        stamps, weights = times_and_weights(times, rate / rows, reference)
        return DriftRule.fit(self.columns(times), stamps, weights, outputs=_OUTPUTS)

    def hourly_counts(self, name: str, cuts: Array, rate: int) -> Array:
        return self.rng.multinomial(rate, _chances(cuts, self.means[REFERENCE_HOURS:, FEATURES.index(name)]))

    def counts(self, rule: DriftRule, rate: int, first_hour: int, hours: int, step: int = STEP) -> Array:
        """What `rule.count` would give for each step, drawn from each bin's exact probability."""
        means = self.means[first_hour : first_hour + hours]
        chances = np.zeros((hours, len(rule.names), BINS))
        for index, (name, bins) in enumerate(zip(rule.names, rule.bins, strict=True)):
            own = means[:, FEATURES.index(_COLUMNS[name])]
            if isinstance(bins, CategoryBins):
                places = bins.of(Categories(np.arange(len(_NAMES)), _NAMES))
                chances[:, index] = _chances(_CATEGORY_CUTS, own) @ np.eye(BINS)[places]
            else:
                cuts = np.array([bins.threshold]) if isinstance(bins, DecisionBins) else bins.cuts
                chances[:, index, : len(cuts) + 1] = _chances(2 * np.log(np.maximum(cuts, 1e-9)), own)
        rows = self.rng.poisson(rate * step / HOUR, (hours, HOUR // step, 1))
        counts = self.rng.multinomial(rows, chances[:, None])
        return counts.reshape(rows.size, -1).astype(np.int32)

    def cohorts(self, rate: int, first_hour: int, hours: int, flipped: float = 0.0) -> tuple[Array, Array]:
        """Each hour's negatives and positives at each of `SCORES`, with a share of the labels flipped."""
        chances = _chances(_SCORE_CUTS, self.means[first_hour : first_hour + hours, 0])
        rows = self.rng.multinomial(self.rng.poisson(rate, hours), chances)
        positives = self.rng.binomial(rows, SCORES + flipped * (1 - 2 * SCORES))
        return rows - positives, positives


def reference_extent(rate: int, reference: Reference) -> tuple[int, int, int]:
    """A reference's rows an hour, first hour and hours."""
    rows = {"200 rows an hour": 200, "240 rows a day": 10}.get(reference, REFERENCE_RATE)
    hours = 24 if reference == "one day" else REFERENCE_HOURS
    return min(rate, rows), REFERENCE_HOURS - hours, hours


def times_and_weights(times: Array, weight: float, reference: Reference) -> tuple[Array | None, Array]:
    return None if reference == "untimed" else times, np.full(len(times), weight)


def observed(name: str, latent: Array) -> Column:
    """Numeric features are log-normal, as amounts and distances are."""
    if name in NUMERIC:
        return np.exp(latent / 2)
    return Categories((latent > _CATEGORY_CUTS[:, None]).sum(0, dtype=np.int32), _NAMES)


def _chances(cuts: Array, means: Array) -> Array:
    return np.diff(ndtr(cuts - means[:, None]), prepend=0, append=1)
