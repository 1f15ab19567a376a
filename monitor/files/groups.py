"""Fields that a table spreads over a group of columns: one for each quantile, or one for each label."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import TypeAlias

from monitor.files.usual_names import USUAL_NAMES, plain_name
from monitor.tasks.levels import LEVEL, parse_level

Group: TypeAlias = dict[str, str]
"""Columns by level, or by label."""

_FORECAST_WORDS = r"pred|preds|predicted|prediction|forecast|fcst|yhat|y_hat"
_QUANTILE = re.compile(
    rf"(?P<stem>.*?[_./ -])??(?P<level>(?P<mark>quantiles?|percentile|q|p)[_. ]?(?:{LEVEL})|0[.,]\d+|[\d.]+%)"
    r"(?P<tail>[_ ]\D.*)?",
    re.IGNORECASE,
)
_PERCENTILE = re.compile(rf"((?:y_)?(?:{_FORECAST_WORDS})[_. ])(\d\d?)", re.IGNORECASE)
_BOUND = re.compile(r"(?:(.*?)[_. -])??(lo|lower|hi|upper)[_. -]?([1-9]\d(?:\.\d+)?)%?", re.IGNORECASE)
_LABEL = re.compile(r"labels?[_.](.+)", re.IGNORECASE | re.DOTALL)


def quantile_groups(columns: Collection[str]) -> dict[str, Group]:
    """Columns whose names differ only in a level, by the rest of their name. The largest group is first.

    >>> quantile_groups(["q90", "q10", "age", "ETS-lo-80", "ETS", "ETS-hi-80"])
    {'ETS': {'0.1': 'ETS-lo-80', '0.5': 'ETS', '0.9': 'ETS-hi-80'}, '': {'0.1': 'q10', '0.9': 'q90'}}
    """
    groups: dict[tuple[str, str], dict[float | None, str]] = {}
    for name in columns:
        if found := _BOUND.fullmatch(name.strip()):
            stem, half = found[1] or "", Decimal(found[3]) / 200
            group = groups.setdefault((stem, "bounds"), {})
            group[float(Decimal("0.5") + (-half if found[2][0] in "lL" else half))] = name
            middle = [each for each in (f"{stem}-median", stem) if stem and each in columns]
            group |= {0.5: middle[0]} if middle else {}
        elif found := _QUANTILE.fullmatch(name.strip()):
            stem = (found["stem"] or "") + (found["tail"] or "")
            groups.setdefault((stem, (found["mark"] or "").lower()), {})[parse_level(found["level"])] = name
        elif found := _PERCENTILE.fullmatch(name.strip()):
            groups.setdefault((found[1], ""), {})[parse_level(f"p{found[2]}")] = name
    named: dict[str, Group] = {}
    for (stem, _), group in sorted(groups.items(), key=lambda item: -len(item[1])):
        if levels := sorted(level for level in group if level is not None):
            named.setdefault(stem, {repr(level): group[level] for level in levels})
    return named


def names_a_forecast(column: str) -> bool:
    """Whether a quantile's column says that it is the model's output. `p90` may well be a feature."""
    return bool(re.search(rf"(^|[_. -])({_FORECAST_WORDS})([_. -]|$)|^quantile|-(lo|hi)-\d", column, re.I))


def usual_group(field: str, columns: Collection[str]) -> Group:
    """The columns that hold `quantiles` or `labels` without being named in the config."""
    if field == "quantiles":
        return quantile_groups(columns).get("", {})
    times = {name for group in USUAL_NAMES["label_timestamp"] for name in group}
    matches = ((_LABEL.fullmatch(name.strip()), name) for name in columns if plain_name(name) not in times)
    return {found[1]: name for found, name in matches if found}
