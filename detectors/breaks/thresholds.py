"""How much evidence is a break.

Real rows come in clumps, so chance alone cannot set a threshold. A test must also clearly beat its record:
the most evidence that it reached on any day of the baseline. Where 28 days are too few to show what a
column can do when healthy, its tests need more still, or are off.
"""

import numpy as np

from detectors.breaks.baseline import Baseline
from detectors.breaks.evidence import PARTIAL, SOME, Weights, tests_of
from detectors.breaks.norms import Norms
from detectors.breaks.rule import BreakRule
from detectors.breaks.signs import Sign
from detectors.column import Array

_BASE, _GROWTH = 11.0, 0.35
_TIMES_THE_RECORD = 3.0
DAYS_TO_KNOW_CYCLES = 7

UNMISTAKABLE = tests_of(Sign.MISSING, Sign.RESPELLED, Sign.WRONG_SIGN, Sign.FAR)
_RUNS = tests_of(Sign.STUCK, Sign.FROZEN)
_SIDES = tests_of(Sign.ABOVE, Sign.BELOW)
_LEVELS = _SIDES | tests_of(Sign.OUTSIDE, Sign.HIGH, Sign.LOW, Sign.MIDDLE)
_EXTREMES = tests_of(Sign.FAR, Sign.REMOTE, Sign.BEYOND)
_SHARED_BY_ROWS = _EXTREMES | tests_of(Sign.FROZEN, Sign.MISSING, Sign.ZERO, Sign.OUTSIDE)
# These can differ between a reference and its stream just because of how and when the file was made.
_AFTER_FIRST_DAY = _RUNS | tests_of(
    Sign.ECHO, Sign.SPIKE, Sign.FINER, Sign.MUCH_FINER, Sign.COARSER, Sign.REMOTE, Sign.BEYOND
)


def thresholds(
    baseline: Baseline, norms: Norms, weights: Weights, rule: BreakRule, stream_days: Array
) -> Array:
    """The evidence at which each test of each column fires; infinite where it is off.

    `stream_days` counts the days that each column has learned from the stream.
    """
    shares, rows, hit, clump = baseline.shares(), baseline.rows_a_day, weights.hit, weights.clump
    # More rows give more chances of a fluke, and make more evidence cheap.
    chance = (_BASE + _GROWTH * np.sqrt(rows)) * np.where(_SHARED_BY_ROWS, clump, 1)
    record = baseline.peaks.max(0)
    needed = np.maximum(chance, _TIMES_THE_RECORD * record)
    off = PARTIAL & (record > chance)
    # A plain shift also puts many values in a row on one side of the median, and is the drift rule's to tell.
    needed = np.maximum(needed, _SIDES * 4 * chance)

    # A column that stays long at one value, or on one side of its median, can stay as long at any level.
    spell = (record / hit)[(_SIDES | _RUNS)[:, 0]].max(0)
    needed = np.maximum(needed, _LEVELS * 2 * spell * hit * np.where(PARTIAL, SOME, 1))
    like_weather = spell > 0.7 * rows
    off |= like_weather & (_LEVELS | tests_of(Sign.UNSEEN) & norms.numeric)
    off |= (tests_of(Sign.ECHO) | tests_of(Sign.ZERO) & PARTIAL) & (like_weather | (clump > 1.15))
    off |= tests_of(Sign.UNSEEN) & (shares[Sign.UNSEEN] > np.where(norms.numeric, 0.05, 0.3))
    off |= tests_of(Sign.BEYOND) & ~like_weather
    needed *= np.where(tests_of(Sign.UNSEEN) & norms.numeric, 2, 1)

    # Rain and fog rest at one value for weeks, which says little about the values of a storm.
    in_spells = like_weather | (clump > 2)
    rests = in_spells & ((norms.median == norms.least) | (norms.median == norms.most))
    off |= rests & (_LEVELS | tests_of(Sign.FROZEN, Sign.SPIKE, Sign.REMOTE, Sign.BEYOND))
    off |= rests & tests_of(Sign.FAR) & (norms.median == norms.least)
    off |= PARTIAL & tests_of(Sign.MISSING) & (clump > 2) & (shares[Sign.MISSING] > 0.01)
    needed *= np.where(rests & tests_of(Sign.FINER), 3, 1)

    # An output with a long tail has its storms too, if the features do.
    tail = np.maximum(norms.most - norms.high, norms.low - norms.least)
    follows_weather = rule.outputs & in_spells[~rule.outputs].any()
    stormy = follows_weather & (tail > norms.high - norms.low)
    off |= follows_weather & _SIDES
    off |= stormy & (tests_of(Sign.SPIKE, Sign.BEYOND) | tests_of(Sign.OUTSIDE, Sign.FAR) & PARTIAL)

    # A rare label's score crowds against zero, so a dip rounds many of its values to the same few.
    crowded = np.minimum(norms.low - norms.least, norms.most - norms.high) < 0.01 * (norms.most - norms.least)
    needed *= np.where(rule.outputs & crowded & tests_of(Sign.ZERO, Sign.ECHO) & PARTIAL, 3, 1)

    # Some signs must last for a part of a day: calm weather repeats itself or rests at zero, and in
    # odd weather the stand-in for the model is wrong for hours.
    days = (in_spells & (shares[Sign.STUCK] > 0.1)) * (0.3 * _RUNS + 0.3 * tests_of(Sign.STUCK))
    days += 0.6 * stormy * (_LEVELS | _EXTREMES)
    near_zero = (norms.least < 0.1 * (norms.most - norms.least)) & (norms.most > 0)
    days += 0.4 * (tests_of(Sign.ZERO) & like_weather & near_zero)
    days += 0.3 * tests_of(Sign.OVER, Sign.UNDER) * in_spells.any()
    needed = np.maximum(needed, days * rows * hit)

    # However long a column's gaps have been, most of a day without any value must not pass in silence.
    limit = np.maximum(np.maximum(0.6 * rows * hit, 1.25 * record), 2 * _BASE)
    needed = np.where(tests_of(Sign.MISSING) & ~PARTIAL, np.minimum(needed, limit), needed)

    # A column whose values nearly all differ has no healthy reason to repeat one.
    always_on = _RUNS & (norms.distinct > 0.8)
    off |= (stream_days < 1) & _AFTER_FIRST_DAY & ~always_on
    young = np.minimum(rule.timed_days + stream_days, baseline.days) < DAYS_TO_KNOW_CYCLES
    zero_fill = tests_of(Sign.ZERO) & ~PARTIAL & (norms.least > 0.01 * (norms.most - norms.least))
    off |= young & ~(UNMISTAKABLE | always_on | zero_fill | tests_of(Sign.UNSEEN) & ~norms.numeric)
    needed *= np.where(young & tests_of(Sign.MISSING) & (shares[Sign.MISSING] > 0.005), 10, 1)
    return np.where(off | (baseline.days == 0), np.inf, needed)
