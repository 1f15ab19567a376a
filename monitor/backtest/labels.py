"""Labels that come in a table of their own, joined to the predictions by id."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.config.columns import Columns, named_columns
from monitor.drafting.draft import chosen_abilities, reading_settings
from monitor.drafting.features import ID_WORDS
from monitor.drafting.groups import GroupRecogniser
from monitor.drafting.recognition import flag, recognise_columns
from monitor.drafting.timing import NO_TIME
from monitor.events.times import to_micros
from monitor.files.cells import Cells
from monitor.files.gathering import read_labels, with_json_labels
from monitor.files.names import LABEL_TIME, Roles, find_column, list_names
from monitor.files.table import Table
from monitor.files.usual_names import words
from monitor.tasks.interface import Abilities
from monitor.tasks.registry import TASKS

_OUTCOME_FIELDS = {field for task in TASKS.values() for field in task.outcome_fields} - {"labels"}


def read_ids(cells: Cells) -> Array:
    return cells.texts(cells.is_whole_floats())


class LabelTable:
    def __init__(self, labels: Table, predictions: Table, chosen: Mapping[str, Any]) -> None:
        self._settings, given = reading_settings(chosen), dict(chosen.get("columns") or {})
        groups = GroupRecogniser(predictions, self._settings, given, chosen_abilities(chosen))
        several = groups.multilabel(labels) or {}
        if listed := several.get("labels"):
            given = {field: name for field, name in given.items() if field != "label"} | {"labels": listed}
        wanted = ("id", LABEL_TIME, *(["labels"] if listed else _OUTCOME_FIELDS))
        own = {field: name for field, name in given.items() if field in wanted}
        for name in named_columns(own | {"id": None}):
            if find_column(labels.columns, str(name)) is None:
                raise InputError(f"{labels.path} has no column {name!r}; {list_names(labels.columns)}")
        # The table has no outputs, so none of its columns may be taken for scores or quantiles.
        columns = recognise_columns(labels, self._settings, own, Abilities())
        roles = Roles.of(labels.columns, _OUTCOME_FIELDS, (), columns)
        self._id, label_id = _id_columns(labels, predictions, given.get("id") or roles.fields.get("id"))
        found = {field: column for field, column in roles.fields.items() if field in wanted[1:]}
        rest = [column for column in roles.features.values() if column != label_id]
        if not listed and not found.keys() & _OUTCOME_FIELDS:
            if len(rest) != 1:
                raise InputError(
                    f"{labels.path}: name the label with {flag('label')}; {list_names(labels.columns)}"
                )
            found["label"] = rest[0]
        if LABEL_TIME not in found and LABEL_TIME not in given and (column := roles.fields.get("timestamp")):
            # The predictions' table may use the same name for its own times.
            labels = _renamed(labels, column, LABEL_TIME)
            found[LABEL_TIME] = LABEL_TIME
        self._ids = read_ids(Cells(labels, label_id, self._settings.files))
        if (column := found.get("labels")) and (scores := several.get("scores")):
            files, scored = self._settings.files, groups.scored_labels(scores)
            # Every row here is an outcome, so an empty cell can only say that no label applies.
            lists = read_labels(labels, column, files, scored, sign=label_id)
            labels = with_json_labels(labels, column, lists)
        self._values = [name for field, name in found.items() if field != LABEL_TIME]
        self._values += roles.groups.get("labels", {}).values()
        self._table, self._found = labels.select([*found.values(), *self._values]), found
        named = {"id": self._id} | found
        self.columns: Columns = given | {field: column for field, column in named.items() if column != field}
        """The model's `columns`, for the joined table."""

    def joined_to(self, predictions: Table) -> Table:
        """With each prediction's latest label beside it."""
        order = np.arange(len(self._table))
        if column := self._found.get(LABEL_TIME):
            values = Cells(self._table, column, self._settings.files).column.to_pylist()
            order = to_micros(values, self._settings.timezone, self._settings.timestamp_format)[0].argsort(
                kind="stable"
            )
        latest = dict(zip(self._ids[order], order.tolist(), strict=True))
        latest.pop(None, None)
        ids = read_ids(Cells(predictions, self._id, self._settings.files))
        rows = pa.array(map(latest.get, ids), pa.int64())
        if rows.null_count == len(rows):
            raise InputError(
                f"no id in {self._table.path} is among those of {predictions.path}: one has "
                f"{self._ids[0]!r}, and the other {ids[0]!r}"
            )
        joined = predictions.with_columns(
            {name: each.take(rows) for name, each in self._table.columns.items()}
        )
        return replace(joined, untyped=joined.untyped | (self._table.untyped & self._table.columns.keys()))

    def events(self, ids: Array, times: Array, reference: Table | None) -> tuple[Table, Array, Array]:
        """Every label, corrections too, with its id and its prediction's time.

        `reference` holds the predictions that became the reference. Their labels went with them.
        """
        predicted = dict(zip(ids[::-1], times[::-1].tolist(), strict=True))
        taken = (
            set() if reference is None else set(read_ids(Cells(reference, self._id, self._settings.files)))
        )
        values = [Cells(self._table, name, self._settings.files) for name in self._values]
        wanted = np.array([name in predicted or name not in taken for name in self._ids])
        rows = np.flatnonzero(wanted & np.any([cells.has_values() for cells in values], axis=0))
        # A label that has no prediction comes last, and is counted as an orphan.
        last = int(times.max(initial=NO_TIME))
        own = self._ids[rows]
        return self._table.take(rows), own, np.array([predicted.get(name, last) for name in own], np.int64)


def _renamed(table: Table, old: str, new: str) -> Table:
    untyped = table.untyped | ({new} if old in table.untyped else set())
    return replace(table, columns=table.columns | {new: table.columns[old]}, untyped=untyped)


def _id_columns(labels: Table, predictions: Table, name: str | None) -> tuple[str, str]:
    """The column of ids among the predictions, and among the labels."""
    shared = [column for column in labels.columns if find_column(predictions.columns, column)]
    named = [column for column in shared if words(column)[-1] in ID_WORDS]
    if name is None and len(named) == 1:
        name = named[0]
    first, second = (
        name and (find_column(table.columns, name) or find_column(table.columns, "id"))
        for table in (predictions, labels)
    )
    if not first or not second:
        raise InputError(
            f"{predictions.path} and {labels.path} need a column of ids to join them; name it with "
            f"{flag('id')}. They share {', '.join(map(repr, shared)) or 'no column'}"
        )
    return first, second
