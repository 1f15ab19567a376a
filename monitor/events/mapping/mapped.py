"""Layouts other than the default one: fields are found by path, in parsed documents."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from detectors.column import Array
from monitor.common.values import canonical_text
from monitor.config.layout import Layout
from monitor.events.errors import Refusal
from monitor.events.formats.documents import Document, check_rows
from monitor.events.mapping.paths import ABSENT, Path, key_path, opened, parse_path
from monitor.events.mapping.rows import IDENTITY, group_rows, pick

Choices: TypeAlias = tuple[Path, ...]
"""Paths to try in turn."""
_PRESET_PLACES: dict[str | None, dict[str, Any]] = {
    None: {},
    "opentelemetry": {},
    "cloudevents": {"id": ["id", "$event.id"], "timestamp": ["timestamp", "$event.time"]},
    "kserve": {"id": "$event.id", "timestamp": "$event.time", "model": "$event.inferenceservicename"},
    # The later outcome wins, so the default is the time of the change, which every update advances.
    "debezium": {"timestamp": ["$event.source.ts_us", "$event.source.ts_ms", "$event.ts_ms"]},
}
_ROW_PLACES = {name: [name, f"$.{name}"] for name in IDENTITY}
_COMPONENT = "$event.component"


def first_found(choices: Choices, document: Document) -> Any:
    for path in choices:
        value = path.find(document)
        if value is not ABSENT and value is not None:
            return value
    return None


@dataclass
class Documents:
    """A batch of parsed messages. Layouts that share it also share the work of filtering and routing."""

    readable: list[Document]
    refused: list[Document]
    records: Array
    _groups: dict[Choices, dict[str | None, Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, documents: list[Document]) -> Self:
        readable = [document for document in documents if document.refusal is None]
        refused = [document for document in documents if document.refusal is not None]
        return cls(readable, refused, np.array([document.record for document in readable], np.int64))

    def groups(self, choices: Choices) -> dict[str | None, Array]:
        if choices not in self._groups:
            self._groups[choices] = group_rows([first_found(choices, each) for each in self.readable])
        return self._groups[choices]

    def passing(self, fields: "FieldMap") -> Array:
        """A mask of the readable documents that pass a layout's `where`."""
        wanted = np.ones(len(self.records), bool)
        for choices, accepted in fields.where:
            groups, passing = self.groups(choices), np.zeros_like(wanted)
            for value in groups.keys() & accepted:
                passing[groups[value]] = True
            wanted &= passing
        return wanted

    def split(self, path: Path) -> tuple[Self, list[int]]:
        """A document for each row, and the records that hold an empty list."""
        rows, empty = list(self.refused), []
        for whole in self.readable:
            items = opened(path.find(whole))
            try:
                if not isinstance(items, list):
                    raise Refusal("bad_rows", f"rows: {path.explain(whole)}")
                check_rows(len(items))
            except Refusal as refusal:
                rows.append(replace(whole))
                rows[-1].refuse(refusal)
                continue
            if not items:
                empty.append(whole.record)
            rows += (
                Document(whole.record, whole.envelope, item, whole.message, whole.event, row, len(items))
                for row, item in enumerate(items)
            )
        return self.of(rows), empty


class FieldMap:
    """A layout's paths, with the defaults filled in."""

    def __init__(self, layout: Layout, fields: Iterable[str]) -> None:
        self._layout = layout
        stated = layout.places()
        places = (_ROW_PLACES if layout.rows else {}) | _PRESET_PLACES[layout.preset] | stated
        where = dict(layout.where)
        if layout.preset == "kserve":
            if _COMPONENT not in where:
                where[_COMPONENT] = ["predictor", None]
            if stated.keys() <= {*IDENTITY, "features"}:
                places["prediction"] = ["prediction", "output"]
        self.has_span_ids = layout.preset == "opentelemetry" and layout.id is None
        self.where = [(_choices(path), accepted) for path, accepted in where.items()]
        self.choices: dict[str, Choices] = {}
        self._parts: dict[str, dict[str, Choices]] = {}
        for name in (*IDENTITY, *fields):
            place = places.get(name)
            if isinstance(place, dict):
                self._parts[name] = {part: _choices(paths) for part, paths in place.items()}
                self.choices[name] = tuple(path for paths in self._parts[name].values() for path in paths)
            else:
                self.choices[name] = (key_path(name),) if place is None else _choices(place)
        # An amount at stake that is named as the weight stays a feature too.
        shared = ("features", "weight") if "weight" in places else ("features",)
        others = [paths for name, paths in self.choices.items() if name not in shared]
        self._other_paths = [
            path for paths in (*others, *(paths for paths, _ in self.where)) for path in paths
        ]

    def column(self, name: str, documents: list[Document]) -> list[Any]:
        choices = self.choices[name]
        if name in self._parts:
            return [_put_together(self._parts[name], document) for document in documents]
        if name == "features":
            return self._features(documents)
        if name == "id":
            return [_row_id(choices, document) for document in documents]
        values = [first_found(choices, document) for document in documents]
        if name == "scores":
            return [_named(opened(value), self._layout.class_names) for value in values]
        return values

    def _features(self, documents: list[Document]) -> list[Any]:
        column: list[Any] = [None] * len(documents)
        for path in self.choices["features"]:
            taken = self._keys_taken(path)
            for row, document in enumerate(documents):
                if column[row] is None and (value := opened(path.find(document))) is not ABSENT:
                    if not isinstance(value, list | dict):
                        value = _named(value, self._layout.feature_names)
                    elif isinstance(value, list):
                        value = self._name_features(value)
                    elif taken and isinstance(value, dict):
                        value = {key: item for key, item in value.items() if key not in taken}
                    column[row] = value
        return column

    def _name_features(self, values: list[Any]) -> Any:
        if self._layout.feature_names is None and self._layout.preset == "kserve":
            return {str(position): value for position, value in enumerate(values)}
        return _named(values, self._layout.feature_names)

    def _keys_taken(self, features: Path) -> set[str]:
        """Keys beside the features that hold other fields, as in a flat message."""
        depth = len(features.steps)
        same_body = not self._layout.rows and self._layout.preset != "kserve"
        roots = {"body", "message"} if same_body and features.root in ("body", "message") else {features.root}
        return {
            path.steps[depth]
            for path in self._other_paths
            if path.root in roots and path.steps[:depth] == features.steps and len(path.steps) > depth
        }


@dataclass(slots=True)
class MappedRows:
    records: Array
    documents: list[Document]
    fields: FieldMap

    def take(self, rows: Array) -> Self:
        return replace(self, records=self.records[rows], documents=pick(self.documents, rows))

    def column(self, field: str) -> list[Any]:
        return self.fields.column(field, self.documents)

    def aliases(self) -> list[str | None] | None:
        """An evaluation may name its prediction by the span's id, although the span has a response id."""
        if not self.fields.has_span_ids:
            return None
        spans = (document.body for document in self.documents)
        return [span["span_id"] if span["span_id"] != span["id"] else None for span in spans]

    def explain(self, field: str, row: int) -> str:
        paths = self.fields.choices[field][:3]
        return "; ".join(path.explain(self.documents[row]) for path in paths) or "the layout sets it to false"

    def lacks(self, fields: Sequence[str], row: int) -> bool:
        paths = [path for name in fields for path in self.fields.choices[name]]
        return bool(paths) and all(path.find(self.documents[row]) is ABSENT for path in paths)


def _choices(place: Any) -> Choices:
    return tuple(map(parse_path, [place] if isinstance(place, str) else place or ()))


def _put_together(parts: dict[str, Choices], document: Document) -> dict[str, Any] | None:
    found = {name: first_found(choices, document) for name, choices in parts.items()}
    return {name: value for name, value in found.items() if value is not None} or None


def _named(value: Any, names: list[str] | None) -> Any:
    """An object, if the value is a list or a row of CSV with an item for each name."""
    if names is None:
        return value
    items = _csv_cells(value) if type(value) in (str, int, float) else value
    return (
        dict(zip(names, items, strict=True))
        if isinstance(items, list) and len(items) == len(names)
        else value
    )


def _csv_cells(row: str | float) -> list[Any] | None:
    """As SageMaker captures the body of a CSV request. Cells that spell numbers become numbers."""
    try:
        cells = next(csv.reader([str(row).rstrip("\r\n")], skipinitialspace=True))
    except csv.Error:
        return None
    return [number if type(number := opened(cell)) in (int, float) else cell or None for cell in cells]


def _row_id(choices: Choices, document: Document) -> Any:
    """An id that several rows share gets each row's position added, or they would be duplicates."""
    for path in choices:
        if (value := first_found((path,), document)) is not None:
            shared = document.rows > 1 and not path.varies_by_row
            return f"{text}:{document.row}" if shared and (text := canonical_text(value)) else value
    return None
