"""How signs become evidence.

Each test is a Bernoulli CUSUM (Page 1954) on one sign: its usual share against the share that a break
would give.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from detectors.breaks.norms import Norms
from detectors.breaks.signs import Sign
from detectors.column import Array

EVERY, NEARLY_ALL, MOST, SOME = 1 - 1e-9, 0.999, 0.9, 0.25


class Test(NamedTuple):
    sign: Sign
    reach: float
    """In a break, the sign shows in this share of the rows that would not have shown it."""
    least_share: float = 0.001
    """The usual share is taken to be at least this, which limits what one row can prove."""


# Evidence is stored in this order. Of several tests that fire at once, the first names the break.
TESTS = [
    Test(Sign.MISSING, NEARLY_ALL),
    *(Test(sign, MOST) for sign in (Sign.RESPELLED, Sign.WRONG_SIGN, Sign.FAR)),
    Test(Sign.ZERO, EVERY),
    Test(Sign.STUCK, EVERY, 0.02),
    Test(Sign.FROZEN, EVERY, 0.01),
    Test(Sign.REMOTE, MOST, 0.01),
    Test(Sign.BEYOND, MOST, 0.02),
    Test(Sign.MUCH_FINER, MOST),
    Test(Sign.FINER, 0.7, 0.03),
    Test(Sign.WHOLE, EVERY),
    Test(Sign.COARSER, EVERY, 0.1),
    Test(Sign.OUTSIDE, MOST, 0.01),
    Test(Sign.HIGH, NEARLY_ALL, 0.1),
    Test(Sign.LOW, NEARLY_ALL, 0.1),
    Test(Sign.ECHO, NEARLY_ALL, 0.05),
    Test(Sign.UNSEEN, 0.8, 0.02),
    *(Test(sign, EVERY, 0.5) for sign in (Sign.ABOVE, Sign.BELOW, Sign.MIDDLE)),
    Test(Sign.REVERSED, MOST, 0.02),
    Test(Sign.UNRELATED, NEARLY_ALL, 0.05),
    Test(Sign.OVER, NEARLY_ALL, 0.05),
    Test(Sign.UNDER, NEARLY_ALL, 0.05),
    *(
        Test(sign, SOME)
        for sign in (Sign.MISSING, Sign.RESPELLED, Sign.WRONG_SIGN, Sign.FAR, Sign.MUCH_FINER)
    ),
    *(Test(sign, SOME, 0.005) for sign in (Sign.ZERO, Sign.OUTSIDE, Sign.SPIKE, Sign.ECHO)),
]
SIGNS = np.array([test.sign for test in TESTS])
_REACH, _LEAST_SHARES = np.array([test[1:] for test in TESTS]).T[:, :, None]
PARTIAL = _REACH == SOME
"""The tests for a break in only some of the rows."""
AFTER_LEAP = SIGNS.tolist().index(Sign.BEYOND)
"""This test starts only with a leap. Weather too leaves its range, but by degrees."""


@cache
def tests_of(*signs: Sign) -> Array:
    """A mask of shape (tests, 1)."""
    return np.isin(SIGNS, signs)[:, None]


# An odd value that is repeated, as in the lines of one order, is still only one odd value.
_ONCE_A_VALUE = tests_of(Sign.FINER, Sign.WHOLE, Sign.COARSER, Sign.UNSEEN) | (
    tests_of(Sign.FAR, Sign.OUTSIDE, Sign.MUCH_FINER) & PARTIAL
)


@dataclass(frozen=True, slots=True)
class Weights:
    """Log likelihood ratios, of shape (tests, columns)."""

    hit: Array
    """Of a row that shows the sign."""
    repeated_hit: Array
    """The same, where one of the last few rows had that value too."""
    miss: Array
    repeated_miss: Array
    clump: Array
    """For each column, how many rows share one observation, as all flights of an hour share the weather."""

    @classmethod
    def of(cls, shares: Array, usual: Array, norms: Norms) -> Self:
        usual = np.clip(usual[SIGNS], _LEAST_SHARES, 0.999)
        hit = np.log1p(_REACH * (1 / usual - 1))
        clump = np.maximum((norms.fresh_by_chance + 0.003) / (shares[Sign.FRESH] + 0.003), 1)
        # A repeat is news only in a column of few values, which repeat by chance.
        news = (1 - norms.fresh_by_chance) ** 2 * clump**-6 * (shares[Sign.STUCK] < 0.98)
        repeated, miss = np.where(_ONCE_A_VALUE, news, 1), np.log1p(-_REACH)
        return cls(hit, hit * repeated, miss, miss * np.where(PARTIAL, 1, np.maximum(repeated, 0.02)), clump)

    def gains(self, counts: Array) -> Array:
        """The evidence in each look, from the counts of `count_signs`."""
        shown, asked, fresh = counts[:, :, SIGNS].swapaxes(0, 1)
        misses = asked - shown
        fresh_misses = np.minimum(counts[:, 0, Sign.FRESH, None] - fresh, misses)
        gained: Array = fresh * self.hit + (shown - fresh) * self.repeated_hit
        gained += fresh_misses * self.miss + (misses - fresh_misses) * self.repeated_miss
        return gained


def count_signs(signs: Array, firsts: list[int]) -> Array:
    """The sums of `find_signs` over each look's rows."""
    by_row = signs.view(np.uint8).transpose(1, 2, 3, 0)
    # A look nearly always has under 256 rows, and sums that need no conversion are far quicker.
    kind = np.uint8 if max(np.diff([*firsts, len(signs)])) < 256 else np.int16
    return np.add.reduceat(by_row, firsts, 3, kind).transpose(3, 0, 1, 2).astype(np.int16, order="C")
