"""How a column is cut into 13 bins, and the 26 shares of them that are watched."""

from functools import cached_property
from typing import Self, TypeAlias

import msgspec
import numpy as np

from detectors.alerting.cause import number
from detectors.alerting.timeline import Timeline
from detectors.column import Array, Categories

BINS = 13
SHARES = 2 * BINS  # 13 shares, then their complements
MISSING = 12  # the last bin and share of either kind
OUTER = 11  # the share of numbers in the outer fifth
_OTHER, _UNSEEN = 10, 11
_KNOWN_NAMES = 2000
_LEVELS = np.array([0.01, *np.arange(1, 10) / 10, 0.99])
_TAIL_LEVELS = np.array([0.001, 0.003, 0.01, 0.025, 0.05, 0.5, 0.95, 0.975, 0.99, 0.997, 0.999])


def _shares(members: Array) -> Array:
    """The matrices that turn bin counts into k and n. Only the missing share counts missing values."""
    among = np.ones((BINS, BINS))
    among[MISSING, :MISSING] = 0
    members[MISSING] = members[:, MISSING] = 0
    members[MISSING, MISSING] = 1
    return np.array([np.hstack([members, among - members]), np.hstack([among, among])], np.float32)


def _numeric_members() -> Array:
    members = np.triu(np.ones((BINS, BINS)))  # at most each cut
    members[2:10, OUTER] = 0
    return members


_NUMERIC_SHARES = _shares(_numeric_members())
_CATEGORY_SHARES = _shares(np.eye(BINS))


class NumericBins(msgspec.Struct, frozen=True, tag="numeric"):
    """Cuts at the deciles, and one beyond each end of the usual range.

    Counts in these bins are stored, and are sent by Spark jobs, so the cuts must keep their meaning.
    """

    cuts: Array

    @classmethod
    def fit(cls, values: Array, timeline: Timeline) -> Self:
        cuts = timeline.quantiles(values, _LEVELS)
        present = ~np.isnan(values)
        with np.errstate(over="ignore", invalid="ignore"):
            usual = np.where(present, np.clip(values, cuts[0], cuts[-1]) - cuts[5], 0)
            sums, sizes = (timeline.rolling_days(timeline.sum(part)) for part in (usual, present))
            daily_means = sums[sizes > 1e-6] / sizes[sizes > 1e-6]
            # A column whose days differ much, such as temperature, soon leaves the range of a few weeks.
            margin = np.fmax(0.1 * (cuts[-1] - cuts[0]), 6 * daily_means.std() if len(daily_means) else 0)
            cuts[0], cuts[-1] = np.nextafter(cuts[0] - margin, -np.inf), cuts[-1] + margin
        # A value that fills several deciles gets a cut on each side of it.
        for index in range(1, 9):
            if cuts[index - 1] < cuts[index] == cuts[index + 1]:
                below = values.max(where=values < cuts[index], initial=cuts[index - 1])
                cuts[index] = below if below > cuts[index - 1] else cuts[index]
        return cls(cuts)

    @property
    def shares(self) -> Array:
        return _NUMERIC_SHARES

    @property
    def unfamiliar(self) -> list[int]:
        """The shares of values unlike any in the reference."""
        return [0, BINS + 10]

    def of(self, values: Array) -> Array:
        bins: Array = (values > self.cuts[:, None]).view(np.uint8).sum(0, dtype=np.uint8)
        bins[np.isnan(values)] = MISSING
        return bins

    def phrase(self, share: int) -> tuple[str, bool]:
        """What the values in a share are, and whether those words describe its complement."""
        cut, complement = share % BINS, share >= BINS
        if cut == OUTER:
            low, high = number(self.cuts[1]), number(self.cuts[9])
            inside, outside = f"above {low} and at most {high}", f"at most {low} or above {high}"
            return inside if complement else outside, False
        if cut == 0:  # this cut is a hair below its figure
            return f"below {number(np.nextafter(self.cuts[0], np.inf) + 0)}", complement
        return f"{'above' if complement else 'at most'} {number(self.cuts[cut])}", False


class TailBins(NumericBins, frozen=True, tag="tails"):
    """Cuts within the lowest and the highest tenth, where a model's output often matters most."""

    @classmethod
    def fit(cls, values: Array, timeline: Timeline) -> Self:
        cuts = timeline.quantiles(values, _TAIL_LEVELS).astype(float)
        cuts[0] = np.nextafter(cuts[0], -np.inf)
        return cls(cuts)

    @property
    def unfamiliar(self) -> list[int]:
        return []


class DecisionBins(msgspec.Struct, frozen=True, tag="decision"):
    """Scores below a classifier's threshold, and the rest."""

    threshold: float

    @property
    def shares(self) -> Array:
        return _CATEGORY_SHARES

    @property
    def unfamiliar(self) -> list[int]:
        return []

    def of(self, values: Array) -> Array:
        return np.where(np.isnan(values), MISSING, values >= self.threshold).astype(np.uint8)

    def phrase(self, share: int) -> tuple[str, bool]:
        """What the values in a share are, and whether those words describe its complement."""
        return f"positive decisions (at least {number(self.threshold)})", share in (0, BINS + 1)


class CategoryBins(msgspec.Struct, frozen=True, dict=True, tag="categorical"):
    """The ten commonest categories, the other known ones, and the rest."""

    names: list[str]  # commonest first

    @classmethod
    def fit(cls, values: Categories, timeline: Timeline) -> Self:
        size = len(values.names) + 1
        weight = np.bincount(values.codes + 1, timeline.weights, size)[1:]
        # Categories seen once, or on one day only, stand in for those not seen yet (Good-Turing).
        if timeline.short:
            repeated = np.flatnonzero(np.bincount(values.codes + 1, minlength=size)[1:] > 1)
        else:
            repeated = np.flatnonzero(timeline.spans(values.codes + 1, size)[1:] > 24)
        ranked = sorted(repeated.tolist(), key=lambda code: (-weight[code], values.names[code]))
        return cls([values.names[code] for code in ranked[:_KNOWN_NAMES]])

    @cached_property
    def _bin_of(self) -> dict[str, int]:
        return {name: min(rank, _OTHER) for rank, name in enumerate(self.names)}

    @property
    def shares(self) -> Array:
        return _CATEGORY_SHARES

    @property
    def unfamiliar(self) -> list[int]:
        """The shares of values unlike any in the reference."""
        return [_UNSEEN]

    def of(self, values: Categories) -> Array:
        bins = [self._bin_of.get(name, _UNSEEN) for name in values.names]
        return np.array([*bins, MISSING], np.uint8).take(values.codes)

    def phrase(self, share: int) -> tuple[str, bool]:
        """What the values in a share are, and whether those words describe its complement."""
        rank, complement = share % BINS, share >= BINS
        if rank < min(_OTHER, len(self.names)):
            return f'"{self.names[rank][:60]}"', complement
        return "new categories" if rank == _UNSEEN else "outside the ten commonest categories", complement


Bins: TypeAlias = NumericBins | TailBins | DecisionBins | CategoryBins


def add_counts(one: Array, other: Array) -> Array:
    """The sum of two steps' counts. Those made by an earlier release lack the last groups of bins."""
    if len(one) == len(other):
        total: Array = one + other
        return total
    size = max(len(one), len(other))
    return add_counts(np.pad(one, (0, size - len(one))), np.pad(other, (0, size - len(other))))
