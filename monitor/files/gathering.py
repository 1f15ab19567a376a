"""A table's quantiles and sets of labels, as events carry them."""

import re
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any, cast

import msgspec
import numpy as np
import pyarrow as pa
import structlog

from detectors.performance.multilabel import MAX_LABELS
from monitor.common.errors import InputError
from monitor.common.values import category_name
from monitor.config.columns import GROUPED_FIELDS
from monitor.config.files import FileSettings
from monitor.config.model import ModelSettings
from monitor.events.errors import shown
from monitor.files.cells import Cells
from monitor.files.groups import Group
from monitor.files.names import LABEL_TIME, Roles
from monitor.files.printed import is_printed, parse_printed
from monitor.files.table import Table
from monitor.tasks.fields import with_none
from monitor.tasks.forecast import ForecastKeys

log = structlog.get_logger()
TRUTH = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "0.0", "false", "f", "no", "n"), False
)


def gather(
    table: Table, roles: Roles, settings: ModelSettings, fields: Collection[str]
) -> dict[str, list[Any]]:
    """Each row's value of those `fields` that are the task's `quantiles` or `labels`, and in the table."""
    task, found = settings.task_type, {}
    own = {*task.prediction_fields, *task.outcome_fields}.intersection(fields, GROUPED_FIELDS)
    if task.abilities.predicts_labels and len(roles.classes) > MAX_LABELS:
        raise InputError(
            f"{table.path} has scores for {len(roles.classes):,} labels; the limit is {MAX_LABELS:,}"
        )
    if "quantiles" in own and (place := roles.place("quantiles")):
        found["quantiles"] = _quantiles(table, place, settings)
    if "labels" in own and (place := roles.place("labels")):
        times = roles.fields.get(LABEL_TIME)
        found["labels"] = read_labels(table, place, settings.files, list(roles.classes), times)
        _refuse_other_names(table, found["labels"], roles.classes)
    return found


def read_labels(
    table: Table, place: str | Group, files: FileSettings, scored: Sequence[str], sign: str | None = None
) -> list[Any]:
    """Each row's true labels, or None if they are unknown.

    `sign` is a column that has a value wherever a row is labelled, such as that of the labels' times.
    """
    if isinstance(place, dict):
        return _from_flags(table, place, files)
    cells = Cells(table, place, files)
    values = cells.column.to_pylist(maps_as_pydicts="lossy" if cells.is_nested else None)
    if cells.is_nested:
        return _named(values, scored)
    values = [value if has else None for value, has in zip(values, cells.has_values().tolist(), strict=True)]
    texts, known = {value for value in values if isinstance(value, str)}, set(scored)
    printed = {text for text in texts if is_printed(text) and text not in known}
    parsed = {text: parse_printed(text) if text in printed else _split(text, known) for text in texts}
    rows = [parsed.get(value, value) if value != "" else None for value in values]
    if printed or not texts or None not in rows:
        return _named(rows, scored)
    # Without brackets, an empty cell is the only way to say that no label applies.
    if sign is not None:
        labelled = Cells(table, sign, files).has_values().tolist()
        return [[] if row is None and has else row for row, has in zip(rows, labelled, strict=True)]
    log.warning(
        "an empty cell is read as no label applying; if it means unlabelled, write lists in brackets",
        file=str(table.path),
        column=shown(place),
    )
    return [[] if row is None else row for row in rows]


def with_json_labels(table: Table, column: str, labels: Sequence[Any]) -> Table:
    """How a cell is read may depend on the rest of its column, so a table is settled before it is cut up."""
    texts = [
        None if row is None else msgspec.json.encode(_listed(row), enc_hook=str).decode() for row in labels
    ]
    return table.with_columns({column: pa.array(texts, pa.string())})


def label_names(row: Any) -> set[str]:
    names = [name for name, value in row.items() if value] if isinstance(row, dict) else _listed(row)
    return set(filter(None, map(category_name, names)))


def _listed(row: Any) -> Any:
    return row if isinstance(row, list | dict) else [row]


def _quantiles(table: Table, place: str | Group, settings: ModelSettings) -> list[Any]:
    if isinstance(place, dict):
        columns = [with_none(Cells(table, name, settings.files).checked_numbers()) for name in place.values()]
        rows = zip(*columns, strict=True)
        return [dict(zip(place, row, strict=True)) if row.count(None) < len(row) else None for row in rows]
    cells = Cells(table, place, settings.files)
    values = list(
        map(parse_printed, cells.column.to_pylist(maps_as_pydicts="lossy" if cells.is_nested else None))
    )
    lists = [value for value in values if isinstance(value, list)]
    levels = cast(ForecastKeys, settings).quantile_levels
    if 2 * len(lists) > len(values) and not levels:
        raise InputError(
            f"{table.path}: column {shown(place)} holds lists of {len(lists[0]):,} values, which do not "
            "say their levels; set quantile_levels, as in [0.1, 0.5, 0.9]"
        )
    return values


def _from_flags(table: Table, columns: Group, files: FileSettings) -> list[Any]:
    """From a column of 0 and 1 for each label. A row with any value in them is labelled."""
    flags, labelled, unreadable = [], np.zeros(len(table), bool), np.zeros(len(table), bool)
    for name in columns.values():
        cells = Cells(table, name, files)
        texts = cells.texts(whole_floats=True).tolist()
        truth = {text: TRUTH.get(text.lower(), np.nan) for text in set(texts) - {None}} | {None: -1}
        read = np.fromiter(map(truth.__getitem__, texts), float, len(texts))
        table.report_bad_values(name, np.isnan(read), cells.present, "which is not 0, 1, true or false")
        flags.append(read == 1)
        labelled |= read >= 0
        unreadable |= np.isnan(read)
    rows = zip(np.transpose(flags), (labelled & ~unreadable).tolist(), strict=True)
    return [list(compress(columns, row.tolist())) if known else None for row, known in rows]


def _split(text: str, scored: Collection[str]) -> list[str]:
    if text in scored:
        return [text]
    if separator := next((mark for mark in "|;," if mark in text), None):
        return [name for part in text.split(separator) if (name := part.strip())]
    words = re.split(r"\s+", text)
    return words if all(word in scored for word in words) else [text]


def _named(rows: list[Any], scored: Sequence[str]) -> list[Any]:
    """Lists of 0 and 1, as scikit-learn's binarizer makes, hold a flag for each of the scores in turn."""
    given = [row for row in rows if row is not None]
    if not given or not all(isinstance(row, list) and len(row) == len(given[0]) for row in given):
        return rows
    if any(flag not in (0, 1) for row in given for flag in row) or all(len(set(r)) == len(r) for r in given):
        return rows
    names = scored if len(scored) == len(given[0]) else list(map(str, range(len(given[0]))))
    return [None if row is None else list(compress(names, row)) for row in rows]


def _refuse_other_names(table: Table, labels: Sequence[Any], scored: Collection[str]) -> None:
    """If labels and scores are spelled differently, every prediction would count as wrong."""
    listed = [names for row in labels[:5_000] if row is not None and (names := label_names(row))]
    known = set(map(category_name, scored))
    if scored and len(listed) >= 20 and all(map(known.isdisjoint, listed)):
        raise InputError(
            f"{table.path}: no true label has a score. The labels are like {shown(min(listed[0]))}, and the "
            f"scores are for ones like {shown(next(iter(scored)))}; give each score's label under "
            "columns.scores, as in --column scores.LABEL=COLUMN"
        )
