"""Rows of a CSV or Parquet file as JSON messages."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import repeat
from typing import Any, Literal

import msgspec
import numpy as np
import structlog

from detectors.column import Array
from monitor.common.values import Side
from monitor.config.files import FileSettings
from monitor.config.layout import Layout
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.events.mapping.paths import parse_path
from monitor.events.mapping.rows import group_rows
from monitor.files.cells import Cells
from monitor.files.formats import read_tables
from monitor.files.names import ENVELOPE, VERBATIM, Roles, is_numeric_field, is_unnamed, list_names
from monitor.files.reference import event_fields
from monitor.files.source import Source
from monitor.files.table import Table

# A "verbatim" column is text that is never changed, so version 1.0 stays "1.0". None means to infer the kind.
_Kind = Literal["numeric", "categorical", "verbatim"] | None
_encode = msgspec.json.Encoder(enc_hook=str).encode
log = structlog.get_logger()


def table_messages(source: Source, side: Side, config: Config) -> Iterator[tuple[Array, list[bytes]]]:
    """Blocks of line numbers and messages. A bad row is sent as its error text, so the decoder rejects it."""
    models = {
        name: settings
        for name, settings in config.models.items()
        if side == "predictions" or settings.has_outcomes
    } or config.models
    writers = {name: _MessageWriter(settings, side) for name, settings in models.items()}
    default = next(iter(writers.values()))
    encoding = next((each.files.encoding for each in models.values() if each.files.encoding), None)
    for table in read_tables(source, encoding, flatten=not all(each.mapped for each in writers.values())):
        lines = [np.array([row.line for row in table.bad_rows], np.int64)]
        messages = [f"bad row: {row.problem}".encode() for row in table.bad_rows]
        for model, part in _by_model(table) if len(writers) > 1 else [(None, table)]:
            lines.append(part.lines)
            messages += writers.get(model or "", default).write(part)
        numbers = np.concatenate(lines)
        order = numbers.argsort()
        yield numbers[order], [messages[row] for row in order.tolist()]


def _by_model(table: Table) -> list[tuple[str | None, Table]]:
    if not len(table) or not (column := Roles.of(table.columns, ()).fields.get("model")):
        return [(None, table)]
    groups = group_rows(Cells(table, column, FileSettings()).texts().tolist())
    return [(model, table.take(rows)) for model, rows in groups.items()]


class _MessageWriter:
    """Turns rows into one model's messages.

    The first block in which a column has values decides its type for the rest of the file.
    """

    def __init__(self, settings: ModelSettings, side: Side) -> None:
        self._settings, self._side = settings, side
        self._layout: Layout = getattr(settings, side)
        self.mapped = self._layout != Layout()
        task = settings.create_task()
        self._fields = event_fields(settings)
        self._outputs = task.prediction_fields
        own = (
            task.prediction_fields if side == "predictions" else task.outcome_fields
        ) + settings.extra_fields(side)
        self._own = tuple(name for name in own if name in self._fields)
        self._extra = set(self._fields) - {*task.prediction_fields, *task.outcome_fields}
        self._declared: Mapping[str, _Kind] = settings.features or {}
        self._started = False
        self._readers: dict[str, Callable[[Cells], Array]] = {}

    def write(self, table: Table) -> list[bytes]:
        message = self._flat(table) if self.mapped else self._default(table)
        return list(map(_encode, _objects(message, len(table))))

    def _default(self, table: Table) -> dict[str, list[Any]]:
        roles = Roles.of(table.columns, self._fields, self._declared)
        message = {
            name: self._field(table, column, name)
            for name, column in roles.fields.items()
            if name in ENVELOPE or name in self._own
        }
        if self._side == "predictions":
            if not self._started and not roles.classes and message.keys().isdisjoint(self._outputs):
                problem = f"no column holds the model's output ({' or '.join(self._outputs)})"
                log.warning(f"{problem}; {list_names(table.columns)}", file=str(table.path))
            self._started = True
            features = {
                name: self._values(table, column, self._declared.get(name))
                for name, column in roles.features.items()
            }
            message["features"] = _objects(features, len(table))
            if roles.classes:
                scores = {
                    name: self._values(table, column, "numeric") for name, column in roles.classes.items()
                }
                message["scores"] = _objects(scores, len(table))
        return message

    def _flat(self, table: Table) -> dict[str, list[Any]]:
        kinds = {name: self._kind_of_field(name) for name in (*ENVELOPE, *self._own)} | dict(self._declared)
        verbatim = {name: name for name in self._own if name in VERBATIM}
        for field, place in self._layout.places().items():
            for name, paths in place.items() if isinstance(place, dict) else [(None, place)]:
                kind = self._declared.get(name or "") if field == "features" else self._kind_of_field(field)
                for path in [paths] if isinstance(paths, str) else paths or ():
                    kinds |= dict.fromkeys(parse_path(path).steps[:1], kind)
                    verbatim |= dict.fromkeys(parse_path(path).steps[:1] if field in VERBATIM else (), field)
        return {
            name: self._field(table, name, verbatim[name])
            if name in verbatim
            else self._values(table, name, kinds.get(name))
            for name in table.columns
            if not is_unnamed(name)
        }

    def _field(self, table: Table, column: str, name: str) -> list[Any]:
        if name in VERBATIM:
            return list(Cells(table, column, self._settings.files).verbatim(name).tolist())
        return self._values(table, column, self._kind_of_field(name))

    def _kind_of_field(self, name: str) -> _Kind:
        if name in self._extra:
            return None
        if is_numeric_field(name, self._settings.task):
            return "numeric"
        return "verbatim" if name in ("version", "model", "timestamp") else "categorical"

    def _values(self, table: Table, column: str, kind: _Kind) -> list[Any]:
        cells = Cells(table, column, self._settings.files)
        if column not in table.untyped or not cells.present:
            return list(cells.column.to_pylist(maps_as_pydicts="lossy" if cells.is_nested else None))
        if column not in self._readers:
            self._readers[column] = _reader(cells, kind)
        return list(self._readers[column](cells).tolist())


def _reader(cells: Cells, kind: _Kind) -> Callable[[Cells], Array]:
    if kind == "numeric" or (kind is None and cells.holds_numbers()):
        cells.checked_numbers()
        return partial(Cells.json_numbers, keep_codes=kind is None)
    return partial(Cells.texts, whole_floats=kind == "categorical" and cells.is_whole_floats())


def _objects(columns: dict[str, list[Any]], count: int) -> list[Any]:
    rows = zip(*columns.values(), strict=True) if columns else repeat((), count)
    return list(map(dict, map(zip, repeat(list(columns)), rows)))
