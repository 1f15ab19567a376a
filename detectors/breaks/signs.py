"""The signs of a break. Each is a yes-or-no question about one value, and in a break most values say yes."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from detectors.breaks.norms import LOOK_BACK, WHOLE, Norms, precision
from detectors.column import Array

_RARE, _UNCOMMON = 0.03, 0.1


class Sign(IntEnum):
    """The numbers are stored."""

    MISSING = 0
    RESPELLED = 1  # a known category in another letter case or spacing
    WRONG_SIGN = 2
    FAR = 3  # several times larger than any usual value, or many times smaller
    ZERO = 4
    STUCK = 5  # equal to the row before
    FROZEN = 6  # the same, at an uncommon value that is neither end of the range
    ECHO = 7  # a rare value that one of the last few rows also had
    MUCH_FINER = 8  # with two more decimal places than usual
    FINER = 9
    WHOLE = 10
    COARSER = 11  # rounded more than usual
    UNSEEN = 12  # a value that has not occurred lately, though it is within the range
    SPIKE = 13  # far from each of the last few rows
    OUTSIDE = 14  # beyond the usual range
    HIGH = 15  # above the 90th percentile
    LOW = 16
    ABOVE = 17  # the median
    BELOW = 18
    MIDDLE = 19  # between the quartiles
    UNRELATED = 20  # far from what the features imply
    OVER = 21  # above what the features imply
    UNDER = 22
    REVERSED = 23  # low where the features imply high, or the other way round
    REMOTE = 24  # further from the usual range than any season goes
    BEYOND = 25  # outside the usual range, however slightly
    LEAP = 26  # the same, and very far from each of the last few rows
    FRESH = 27  # unlike each of the last few rows. It is no sign of a break, but tells how rows clump.


@dataclass(frozen=True, slots=True)
class Measured:
    """Arrays of shape (rows, columns), which need no norms."""

    values: Array
    repeats: Array
    jumps: Array
    """The distance to the nearest of the last `LOOK_BACK` values."""
    expected: Array
    """What the features imply, in standard deviations from the mean; NaN where that is not known."""
    residuals: Array


def measure(values: Array, earlier: Array, standardised: Array, expected: Array) -> Measured:
    """`earlier` holds the `LOOK_BACK` rows before these."""
    rows = np.concatenate([earlier, values])
    places = np.arange(LOOK_BACK)[:, None] + np.arange(len(values))
    distances = np.abs(rows[places] - values)
    return Measured(values, distances[-1] == 0, np.fmin.reduce(distances), expected, standardised - expected)


def find_signs(rows: Measured, norms: Norms) -> Array:
    """Booleans of shape (rows, 3, signs, columns).

    They say whether the sign shows, whether the row could have shown it, and whether it shows in a value
    that none of the last few rows had.
    """
    # With each column's values side by side in memory, a comparison with its norm is several times quicker.
    rows = Measured(*(np.asfortranarray(getattr(rows, name)) for name in Measured.__slots__))
    x, fresh = rows.values, rows.jumps != 0
    missing, nonzero = np.isnan(x), x != 0
    share = norms.share_of(x)
    unseen = (share == 0) & ~missing
    places = np.where(missing, np.nan, precision(x))
    width = norms.most - norms.least
    beyond = np.maximum(norms.least - x, x - norms.most)
    residuals = rows.residuals - norms.residual
    finer = places - np.maximum(norms.finest_precision, WHOLE)

    found = np.empty((3, len(Sign), *x.shape[::-1]), bool).transpose(3, 0, 1, 2)
    shows, asked = found[:, 0], found[:, 1]
    shows[:, Sign.MISSING] = missing
    shows[:, Sign.RESPELLED] = norms.has_other_spelling(x, unseen)
    # A value that creeps across zero, as a temperature does, has no usual value for its mirror image.
    mirrored = (-x >= norms.low) & (-x <= norms.most + width) | (x == -1)
    shows[:, Sign.WRONG_SIGN] = mirrored & ((x < 0) & (norms.least >= 0) | (x > 0) & (norms.most <= 0))
    shrunk = nonzero & (50 * np.abs(x) < norms.least) & (norms.least > 0.01 * width)
    shows[:, Sign.FAR] = (beyond > 3 * norms.size) | shrunk
    shows[:, Sign.ZERO] = ~nonzero & norms.numeric
    shows[:, Sign.STUCK] = rows.repeats
    at_end = (x == norms.least) | (x == norms.most) | (beyond > 0) & (beyond < 0.1 * width)
    shows[:, Sign.FROZEN] = rows.repeats & (share < _UNCOMMON) & ~at_end
    shows[:, Sign.ECHO] = ~fresh & (share < _RARE)
    shows[:, Sign.MUCH_FINER] = finer > 2
    shows[:, Sign.FINER] = finer > 0
    shows[:, Sign.WHOLE] = (places <= WHOLE) & (norms.usual_precision > WHOLE)
    shows[:, Sign.COARSER] = places < norms.usual_precision
    shows[:, Sign.UNSEEN] = unseen & ~(beyond > 0)
    shows[:, Sign.SPIKE] = rows.jumps > norms.jump
    shows[:, Sign.OUTSIDE] = beyond > 0.25 * width
    tiny = (10 * np.abs(x) < norms.least) & (norms.least > 0.25 * width)
    shows[:, Sign.REMOTE] = (beyond > 1.5 * width) | tiny
    shows[:, Sign.BEYOND] = beyond > 0
    shows[:, Sign.LEAP] = (beyond > 0) & (rows.jumps > 4 * norms.jump)
    shows[:, Sign.HIGH] = x > norms.high
    shows[:, Sign.LOW] = x < norms.low
    shows[:, Sign.ABOVE] = x > norms.median
    shows[:, Sign.BELOW] = x < norms.median
    shows[:, Sign.MIDDLE] = (x > norms.lower_quartile) & (x < norms.upper_quartile)
    shows[:, Sign.UNRELATED] = np.abs(residuals) > 3 * norms.leeway
    shows[:, Sign.OVER] = residuals > norms.leeway
    shows[:, Sign.UNDER] = residuals < -norms.leeway
    clear = np.abs(rows.expected) > 0.5
    shows[:, Sign.REVERSED] = clear & ((rows.expected + rows.residuals) * np.sign(rows.expected) < -0.2)
    shows[:, Sign.FRESH] = fresh & ~missing

    asked[:] = ~missing[:, None]
    asked[:, Sign.MISSING] = True
    asked[:, Sign.REVERSED] &= clear
    # Zero has no sign and every precision, so it says nothing about either.
    asked[:, Sign.WRONG_SIGN] = asked[:, Sign.FINER] = asked[:, Sign.MUCH_FINER] = nonzero & ~missing
    # Nor does a round value that was common all along say anything about rounding.
    for sign in (Sign.WHOLE, Sign.COARSER):
        asked[:, sign] &= ~shows[:, sign] | (share < _UNCOMMON)
        shows[:, sign] &= asked[:, sign]
    np.logical_and(shows, shows[:, Sign.FRESH, None], out=found[:, 2])
    return found
