"""Rows of a CSV or Parquet file as JSON messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
from monitor.files.gathering import gather
from monitor.files.names import (
    ENVELOPE,
    LABEL_TIME,
    VERBATIM,
    Roles,
    is_numeric_field,
    is_unnamed,
    list_names,
)
from monitor.files.outputs import find_roles
from monitor.files.reference import event_fields
from monitor.files.source import Source
from monitor.files.table import Table
from monitor.files.vectors import as_lists, holds_vectors

# A "verbatim" column is text that is never changed, so version 1.0 stays "1.0". None means to infer the kind.
_Kind = Literal["numeric", "categorical", "vector", "verbatim"] | None
_encode = msgspec.json.Encoder(enc_hook=str).encode
log = structlog.get_logger()


def table_messages(source: Source, side: Side, config: Config) -> Iterator[tuple[Array, list[bytes]]]:
    models = _readers_of(side, config).values()
    encoding = next((each.files.encoding for each in models if each.files.encoding), None)
    flatten = any(getattr(each, side) == Layout() for each in models)
    return to_messages(read_tables(source, encoding, flatten), side, config)


def _readers_of(side: Side, config: Config) -> dict[str, ModelSettings]:
    models = config.models
    return {
        name: each for name, each in models.items() if side == "predictions" or each.has_outcomes
    } or models


def to_messages(tables: Iterable[Table], side: Side, config: Config) -> Iterator[tuple[Array, list[bytes]]]:
    """Blocks of line numbers and messages. A bad row is sent as its error text, so the decoder rejects it."""
    writers = {name: _MessageWriter(settings, side) for name, settings in _readers_of(side, config).items()}
    default = next(iter(writers.values()))
    for table in tables:
        lines = [np.array([row.line for row in table.bad_rows], np.int64)]
        messages = [f"bad row: {row.problem}".encode() for row in table.bad_rows]
        parts = _by_model(table, default.settings) if len(writers) > 1 else [(None, table)]
        for model, part in parts:
            written, own = writers.get(model or "", default).write(part)
            lines.append(written)
            messages += own
        numbers = np.concatenate(lines)
        # One part is in order already, and that may be the order of its times rather than of its lines.
        order = numbers.argsort() if table.bad_rows or len(parts) > 1 else np.arange(len(numbers))
        yield numbers[order], [messages[row] for row in order.tolist()]


def _by_model(table: Table, settings: ModelSettings) -> list[tuple[str | None, Table]]:
    if not len(table) or not (
        column := Roles.of(table.columns, (), (), settings.columns).fields.get("model")
    ):
        return [(None, table)]
    groups = group_rows(Cells(table, column, FileSettings()).texts().tolist())
    return [(model, table.take(rows)) for model, rows in groups.items()]


class _MessageWriter:
    """Turns rows into one model's messages.

    The first block in which a column has values decides its type for the rest of the file.
    """

    def __init__(self, settings: ModelSettings, side: Side) -> None:
        self.settings, self._side = settings, side
        self._layout: Layout = getattr(settings, side)
        self.mapped = self._layout != Layout()
        task = settings.create_task()
        self._fields = event_fields(settings)
        self._outputs = task.output_fields
        own = (
            task.prediction_fields if side == "predictions" else task.outcome_fields
        ) + settings.extra_fields(side)
        self._own = tuple(name for name in own if name in self._fields)
        self._extra = set(self._fields) - {*task.prediction_fields, *task.outcome_fields}
        self._declared: Mapping[str, _Kind] = settings.features or {}
        self._started = False
        self._readers: dict[str, Callable[[Cells], Array]] = {}

    def write(self, table: Table) -> tuple[Array, list[bytes]]:
        """The lines that gave a message, and their messages."""
        if self.mapped:
            message = self._flat(table)
        else:
            table, roles = find_roles(table, self._fields, self._declared, self.settings.columns)
            message = self._default(table, roles)
            if self._side == "outcomes" and any(map(roles.place, self._outputs)):
                return self._labelled_rows(table, message)
        return table.lines, list(map(_encode, _objects(message, len(table))))

    def _labelled_rows(self, table: Table, message: dict[str, list[Any]]) -> tuple[Array, list[bytes]]:
        """In a table that also holds the predictions, a row without a label is no outcome, and no fault."""
        own = [message[name] for name in self._own if name in message]
        rows = [row for row in range(len(table)) if not own or any(each[row] is not None for each in own)]
        objects = _objects(message, len(table))
        return table.lines[rows], [_encode(objects[row]) for row in rows]

    def _default(self, table: Table, roles: Roles) -> dict[str, list[Any]]:
        gathered = gather(table, roles, self.settings, self._own)
        message = gathered | {
            name: self._field(table, column, name)
            for name, column in roles.fields.items()
            if (name in ENVELOPE or name in self._own) and name not in gathered
        }
        if self._side == "outcomes" and (column := roles.fields.get(LABEL_TIME)):
            labelled, predicted = (
                self._values(table, column, "verbatim"),
                message.get("timestamp", repeat(None)),
            )
            message["timestamp"] = [own or other for own, other in zip(labelled, predicted, strict=False)]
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
            return list(Cells(table, column, self.settings.files).verbatim(name).tolist())
        return self._values(table, column, self._kind_of_field(name))

    def _kind_of_field(self, name: str) -> _Kind:
        if name in self._extra:
            return None
        if is_numeric_field(name, self.settings.abilities):
            return "numeric"
        return "verbatim" if name in ("version", "model", "timestamp") else "categorical"

    def _values(self, table: Table, column: str, kind: _Kind) -> list[Any]:
        cells = Cells(table, column, self.settings.files)
        if column not in table.untyped or not cells.present:
            return list(cells.column.to_pylist(maps_as_pydicts="lossy" if cells.is_nested else None))
        if column not in self._readers:
            self._readers[column] = _reader(cells, kind)
        return list(self._readers[column](cells).tolist())


def _reader(cells: Cells, kind: _Kind) -> Callable[[Cells], Array]:
    if kind == "vector" or (kind is None and holds_vectors(cells)):
        return as_lists
    if kind == "numeric" or (kind is None and cells.holds_numbers()):
        cells.checked_numbers()
        return partial(Cells.json_numbers, keep_codes=kind is None)
    return partial(Cells.texts, whole_floats=kind == "categorical" and cells.is_whole_floats())


def _objects(columns: dict[str, list[Any]], count: int) -> list[Any]:
    rows = zip(*columns.values(), strict=True) if columns else repeat((), count)
    return list(map(dict, map(zip, repeat(list(columns)), rows)))
