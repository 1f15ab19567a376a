"""Which of a table's other columns are features, and of what kind."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from detectors.column import Array
from monitor.common.limits import MAX_COLUMN_NAME_LENGTH
from monitor.common.units import DAY
from monitor.common.vectors import MAX_DIMENSIONS, too_long
from monitor.config.model import ModelSettings
from monitor.drafting.recognition import flag, holds_dates
from monitor.files.cells import Cells
from monitor.files.table import Table
from monitor.files.usual_names import CLASS_COLUMN, hinted_field, plain_name, usual_field, words
from monitor.files.vectors import ABBREVIATED, holds_vectors, is_abbreviated, length_in
from monitor.reference.data import ColumnKind, FeatureKind

ID_WORDS = {"id", "uuid", "guid", "key"}
PERIODS = {"reference", "analysis", "current"}
"""The values of a column that marks which rows are the reference, as in NannyML's tables."""
_MOST_NAMED_IDS = 100
_MOST_BANDS = 20
_MOST_WORDS = 0.1
_YEARLY_WORDS = {"year", "yr", "month", "mnth", "quarter", "season", "week", "doy", "dayofyear", "weekofyear"}
_CYCLE_WORDS = {"hour", "hr", "day", "weekday", "dow", "dayofweek", "weekend", "workingday"}
_SEASONAL_SHARE = 0.4


@dataclass(frozen=True)
class Feature:
    kind: FeatureKind | None
    """None for a column that is left out."""
    remark: str = ""
    """Why it is left out, or what the user should check."""


def draft_feature(
    table: Table, name: str, column: str, settings: ModelSettings, filled: Collection[str]
) -> Feature:
    """`filled` holds the fields that already have a column."""
    cells = Cells(table, column, settings.files)
    if len(name) <= MAX_COLUMN_NAME_LENGTH and not usual_field(name) and holds_vectors(cells):
        if (length := length_in(cells)) > MAX_DIMENSIONS:
            return Feature(None, f"it holds {too_long(length)}")
        return Feature("vector", f"{length:,} dimensions")
    if reason := _why_unusable(table, name, column, cells, settings, filled):
        return Feature(None, reason)
    is_band = cells.holds_amounts() and len(cells.column.unique()) <= _MOST_BANDS
    is_mixed = cells.holds_numbers() and cells.share_of_words() > _MOST_WORDS
    numeric = cells.holds_numbers() and not is_band and not is_mixed
    values = cells.numbers()[0] if numeric else cells.texts()
    if reason := _why_uninformative(name, values, cells):
        return Feature(None, reason)
    if is_mixed:
        return Feature("categorical", "many of its values are not numbers")
    if numeric and (words(name)[-1] in ID_WORDS or cells.has_leading_zeros()):
        return Feature("categorical", "numbers that look like codes")
    if not numeric and cells.looks_numeric() and not is_band and column not in table.categorical:
        return Feature("categorical", "numbers stored as text; write numeric if they are amounts")
    kind: ColumnKind = "numeric" if numeric else "categorical"
    if (field := hinted_field(name)) and field not in filled and _could_be(field, values):
        return Feature(kind, f"if this is the {field}, name it with {flag(field, name)}")
    return Feature(kind)


def _could_be(field: str, values: Array) -> bool:
    return field != "score" or (values.dtype != object and not ((values < 0) | (values > 1)).any())


def _why_unusable(
    table: Table, name: str, column: str, cells: Cells, settings: ModelSettings, filled: Collection[str]
) -> str | None:
    if not cells.present:
        return "it has no values"
    if is_abbreviated(cells):
        return ABBREVIATED
    if cells.is_nested or cells.holds_json:
        return "it holds lists or objects"
    if len(name) > MAX_COLUMN_NAME_LENGTH:
        return "its name is too long"
    if name in ("score", "prediction") and name in filled:
        return "its name is that of the model's output; rename it"
    if field := usual_field(name):
        return f"it is named like a {field}"
    if (match := CLASS_COLUMN.fullmatch(name)) and "prob" in match[1].lower() and "score" in filled:
        return "it is named like a score"
    if holds_dates(table, column, settings):
        advice = (
            "" if "timestamp" in filled else f"; if they are the predictions', give {flag('timestamp', name)}"
        )
        return f"it holds times{advice}"
    if is_period_column(name, cells):
        return "it marks the reference's rows"
    return None


def is_period_column(name: str, cells: Cells) -> bool:
    return plain_name(name) in ("period", "partition") and set(cells.texts().tolist()) <= PERIODS


def _why_uninformative(name: str, values: Array, cells: Cells) -> str | None:
    is_text = values.dtype == object
    present = list(filter(None, values.tolist())) if is_text else values[~np.isnan(values)].tolist()
    distinct = len(set(present))
    if not present:
        # Numbers in another notation are kept, so that reading them raises the error which explains it.
        return None if not is_text and cells.looks_numeric() else "it has no values"
    if words(name)[-1] in ID_WORDS and (distinct > _MOST_NAMED_IDS or distinct == len(present)):
        return "it looks like an id"
    if is_text and distinct > max(20, len(present) / 2):
        return "most of its values occur once, as ids and free text do"
    if not is_text and len(present) > 20 and set(np.diff(present).tolist()) in ({1}, {-1}):
        return "it numbers the rows"
    return None


def cyclic_features(names: Collection[str]) -> list[str]:
    """Those that follow the clock or the week."""
    return [name for name in names if _CYCLE_WORDS.intersection(words(name)) and _is_calendar(name)]


def yearly_features(names: Collection[str]) -> list[str]:
    """Those that the calendar moves further than a reference of a few weeks can show."""
    cyclic = cyclic_features(names)
    return [name for name in names if name not in cyclic and _is_calendar(name)]


def seasonal_features(features: Mapping[str, Array], times: Array | None) -> Iterator[str]:
    """Those that move from day to day, as weather does."""
    return (
        name for name, values in features.items() if not _is_calendar(name) and _varies_by_day(values, times)
    )


def _is_calendar(name: str) -> bool:
    """As order_month and day_of_week are, and spend_last_month is not."""
    spans = {"per", "last", "past", "prev", "previous", "this"}
    return words(name)[-1] in _YEARLY_WORDS | _CYCLE_WORDS and not spans.intersection(words(name))


def _varies_by_day(values: Array, times: Array | None) -> bool:
    """Whether the day explains much of a column's variance, beyond what chance would."""
    if times is None or values.dtype == object:
        return False
    present = ~np.isnan(values)
    values = values[present]
    _, days, counts = np.unique(times[present] // DAY, return_inverse=True, return_counts=True)
    if not 5 <= len(counts) <= len(values) / 5 or not values.var():
        return False
    within = values - (np.bincount(days, values) / counts)[days]
    return bool(1 - within.var(ddof=len(counts)) / values.var(ddof=1) > _SEASONAL_SHARE)
