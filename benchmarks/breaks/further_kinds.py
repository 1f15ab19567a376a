"""Six kinds of break that were chosen after the rule was tuned, to see how far its signs carry."""

import numpy as np

from monitor.drill.kinds import Kind


def _decimals(target):
    present = target.whole[~np.isnan(target.whole)]
    return next((places for places in range(6) if np.allclose(present.round(places), present, 0, 1e-9)), 6)


def _partly_null(target):
    return [None if target.random.random() < 0.3 else value for value in target.values]


def _recoded(target):
    codes = {name: f"c{place}" for place, name in enumerate(dict.fromkeys(target.whole))}
    return target.each(codes.get)


def _clipped(target):
    return np.minimum(target.values, np.nanquantile(target.whole, 0.5, method="lower"))


def _offset(target):
    """Rounded as the column is, so that only its level gives it away."""
    return (target.values + 3 * np.nanstd(target.whole)).round(_decimals(target))


FURTHER_KINDS = (
    Kind("partly_null", "30% null", "feature", _partly_null),
    Kind("recoded", "categories replaced by codes", "categorical", _recoded),
    Kind("clipped", "clipped at the median", "numeric", _clipped),
    Kind("offset", "3 sigma added, with the same decimals", "numeric", _offset),
    Kind("logarithm", "replaced by its logarithm", "numeric", lambda t: np.log1p(np.abs(t.values))),
    Kind("shuffled", "outputs given to the wrong rows", "output", lambda t: t.random.permutation(t.values)),
)
