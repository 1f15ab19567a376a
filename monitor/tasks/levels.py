"""The level of a quantile, as people spell it."""

import re
from decimal import Decimal
from functools import lru_cache

LEVEL = r"\d*[.,]\d+(?:e-\d+)?%?|0_\d+|\d+%?"
_NAMED = re.compile(rf"(quantiles?|percentile|q|p)?[_. ]?({LEVEL})", re.IGNORECASE)


@lru_cache(maxsize=1024)
def parse_level(name: str) -> float | None:
    """A number strictly between 0 and 1, or None if the name is no level.

    >>> [parse_level(name) for name in ("0.10", "p10", "q05", "97.5%", "q975", "q025", "q0_9", "1", "mean")]
    [0.1, 0.1, 0.05, 0.975, 0.975, 0.025, 0.9, None, None]
    """
    name = name.strip()
    if len(name) > 40 or not (found := _NAMED.fullmatch("0" * name.startswith(".") + name)):
        return None
    text = found[2].replace(",", ".").replace("_", ".")
    number = Decimal(text.removesuffix("%"))
    if number > 0 and number.adjusted() < -9:
        return None
    if text.isdigit() and len(text) == 3 and found[1] and number % 100:
        number /= 1000
    elif text.endswith("%") or number > 1 or (number == 1 and found[1] and text.isdigit()):
        number /= 100
    return float(number) if 0 < float(number) < 1 else None
