"""Names a break: what its rows show, what is normal, and what that looks like.

The test that fired first is often not the clearest sign, so the rows are examined afresh.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from detectors.alerting.cause import number, percent
from detectors.breaks.norms import Norms
from detectors.breaks.rule import BreakRule
from detectors.breaks.signs import Sign
from detectors.column import Array

_UNITS, _NOISE = "a change of units", "noise"
_FILL, _STALE, _OUTPUT = "a default fill", "a stuck value", "a fault in serving"
# For each sign: what its values are, and what that looks like.
_PHRASES = {
    Sign.MISSING: ("are missing", "a failed lookup or a renamed field"),
    Sign.RESPELLED: ("are known categories spelled another way", "a change of format"),
    Sign.WRONG_SIGN: ("have the wrong sign", "a flipped sign"),
    Sign.ZERO: ("are 0", _FILL),
    Sign.STUCK: ("equal the one before", _STALE),
    Sign.FROZEN: ("repeat an uncommon one", _STALE),
    Sign.ECHO: ("repeat a rare one from the last few rows", "a default fill or a stale cache"),
    Sign.MUCH_FINER: ("have more decimal places than usual", "a new calculation or added noise"),
    Sign.FINER: ("have more decimal places than usual", "a new calculation or a change of units"),
    Sign.WHOLE: ("are whole numbers", "rounding"),
    Sign.COARSER: ("are rounder than usual", "rounding"),
    Sign.UNSEEN: ("have not been seen lately", "a recoding"),
    Sign.SPIKE: ("are far from the rows before them", _NOISE),
    Sign.REVERSED: ("are on the other side of average from what the features imply", _OUTPUT),
    Sign.UNRELATED: ("are far from what the features imply", _OUTPUT),
    Sign.OVER: ("are higher than the features imply", _OUTPUT),
    Sign.UNDER: ("are lower than the features imply", _OUTPUT),
}
_SHARP = 0.75


@dataclass(frozen=True, slots=True)
class Finding:
    """A column that has just been found broken, with the latest rows that show it."""

    column: int
    sign: Sign
    values: Array
    """Of every column."""
    signs: Array
    """Of this column: whether each row shows each sign, and whether it could have."""
    usual: Array
    """Each sign's usual share."""

    def from_onset(self) -> "Finding":
        """Without the healthy rows that came first, where the break began in the middle of a look."""
        shown, asked = self.signs[::-1, :2, self.sign].T.astype(int)
        rows = int((2 * shown - asked).cumsum().argmax()) + 1
        if shown[:rows].sum() < max(2, 0.8 * shown.sum()):
            return self
        return replace(self, values=self.values[-rows:], signs=self.signs[-rows:])

    def share(self, sign: Sign) -> float:
        shown, asked = self.signs[:, :2, sign].sum(0)
        return float(shown / max(asked, 1))

    def is_sharp(self, sign: Sign) -> bool:
        return self.share(sign) >= _SHARP and self.usual[sign] < 0.5


def describe(finding: Finding, rule: BreakRule, norms: Norms, names: Mapping[int, str] | None) -> str:
    """`names` spells out the codes of categories. With None, no value is given: it is private."""
    column, sign = finding.column, finding.sign
    values = finding.values[:, column]
    values = values[~np.isnan(values)]
    if names is None and sign not in _PHRASES:
        return _sentence(finding.share(sign), "are at an unusual level", finding.usual[sign], _UNITS)
    if names is None or sign == Sign.MISSING or not len(values):
        return _share_sentence(finding, norms, sign)
    if not norms.numeric[column] and sign in (Sign.RESPELLED, Sign.UNSEEN):
        shown = finding.values[finding.signs[:, 0, sign], column]
        name = names.get(int(_commonest(shown)[0])) if len(shown) else None
        return _share_sentence(finding, norms, sign, f' (such as "{name}")' if name else "")
    if sentence := _one_value(finding, values, norms, names):
        return sentence
    if (other := _swapped_with(finding, norms)) is not None:
        return f"{_medians(values, norms, column)}; this looks like a swap with {rule.names[other]}"
    for clearer in (Sign.WRONG_SIGN, Sign.WHOLE):
        if finding.is_sharp(clearer) and not finding.is_sharp(Sign.FAR):
            return _share_sentence(finding, norms, clearer)
    beyond = any(map(finding.is_sharp, (Sign.FAR, Sign.REMOTE, Sign.BEYOND)))
    if (beyond and finding.signs[:, 0, sign].sum() > 1) or (
        sign not in _PHRASES and finding.share(sign) >= _SHARP and sign != Sign.MIDDLE
    ):
        median, usual = float(np.median(values)), float(norms.median[column])
        cause = _UNITS if abs(median - usual) > 0.25 * abs(usual) else "an offset or another source"
        cause = _OUTPUT if rule.outputs[column] else cause
        return f"{_medians(values, norms, column)}; this looks like {cause}"
    return _share_sentence(finding, norms, sign)


def _share_sentence(finding: Finding, norms: Norms, sign: Sign, example: str = "") -> str:
    column = finding.column
    if sign in _PHRASES:
        words, cause = _PHRASES[sign]
    elif sign == Sign.MIDDLE:
        ends = (number(norms.lower_quartile[column]), number(norms.upper_quartile[column]))
        words, cause = "are between {} and {}".format(*ends), "clipping or averaging"
    elif sign in (Sign.HIGH, Sign.ABOVE):
        words, cause = (
            f"are above {number((norms.high if sign == Sign.HIGH else norms.median)[column])}",
            _UNITS,
        )
    elif sign in (Sign.LOW, Sign.BELOW):
        words, cause = (
            f"are below {number((norms.low if sign == Sign.LOW else norms.median)[column])}",
            _UNITS,
        )
    else:
        ends = (number(norms.least[column]), number(norms.most[column]))
        words, cause = "are well outside the range of {} to {}".format(*ends), "corrupt values or mixed units"
    return _sentence(finding.share(sign), words + example, finding.usual[sign], cause)


def _sentence(share: float, words: str, usual: float, cause: str) -> str:
    return f"{percent(share)} of values {words}, normally {percent(usual)}; this looks like {cause}"


def _medians(values: Array, norms: Norms, column: int) -> str:
    return f"the median is {number(np.median(values))}, normally {number(norms.median[column])}"


def _commonest(values: Array) -> tuple[float, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()]), int(counts.max())


def _one_value(finding: Finding, values: Array, norms: Norms, names: Mapping[int, str]) -> str | None:
    """The sentence for a break that puts one value in many rows."""
    column, is_run = finding.column, finding.sign in (Sign.STUCK, Sign.FROZEN, Sign.ZERO)
    shown = finding.values[finding.signs[:, 0, finding.sign], column]
    if not len(shown):
        return None
    value, count = _commonest(shown)
    typical_fill = value in (0, -1) or set(f"{abs(value):g}") == {"9"}
    # Where rows share values anyway, a few equal ones may just be one observation.
    by_chance = finding.usual[Sign.FRESH] < 0.5 * norms.fresh_by_chance[column] or count < 3
    if count < 0.8 * len(shown) or (by_chance and not is_run and not typical_fill):
        return None
    row = np.full((1, len(norms.numeric)), value, np.float32)
    usual = float(norms.share_of(row)[0, column])
    if norms.numeric[column]:
        text = number(value)
    else:
        text = f'"{names[int(value)]}"' if int(value) in names else "the same"
    cause = _FILL if typical_fill else "a stuck value or a default fill"
    return _sentence(float((values == value).mean()), f"are {text}", usual, cause)


def _swapped_with(finding: Finding, norms: Norms) -> int | None:
    """Another column, if each of the two now lies in the other's usual range and mostly out of its own."""
    values, own = finding.values[:, :, None], finding.column
    inside = ((values >= norms.least) & (values <= norms.most)).mean(0)
    at_home = inside.diagonal()
    fit = np.minimum(inside[own], inside[:, own])
    swapped = (fit >= _SHARP) & (np.maximum(at_home, at_home[own]) < 1 - _SHARP)
    return int((fit * swapped).argmax()) if swapped.any() else None
