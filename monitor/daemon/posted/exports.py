"""Shares a posted OTLP export among the models that read it. Each gets only its own rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.daemon.posted.request import PostedRequest, TooManyLines
from monitor.engine.routes import fields_of, topics_of
from monitor.events.formats.documents import Document
from monitor.events.mapping.mapped import Documents, FieldMap, MappedRows
from monitor.events.mapping.routing import for_side
from monitor.events.otlp.rows import Row, is_evaluation
from monitor.events.presets.opentelemetry import ROW_HEADER

# A row repeats its resource and its texts, and several models may take it, so rows outgrow their export.
MAX_SHARED_BYTES = 48 << 20
_HEADERS = ((ROW_HEADER, b""),)
_MOST_NAMED = 5


@dataclass
class Shares:
    parts: list[tuple[PostedRequest, list[int]]] = field(default_factory=list)
    """Each request, with the place in the export of each of its lines."""
    warnings: list[str] = field(default_factory=list)
    size: int = 0

    def add(self, model: str, side: Side, rows: list[Row], places: list[int], sender: str) -> None:
        lines = []
        for place in places:
            lines.append(msgspec.json.encode(rows[place]))
            self.size += len(lines[-1])
            if self.size > MAX_SHARED_BYTES:
                limit = f"{MAX_SHARED_BYTES >> 20} MiB"
                raise TooManyLines(
                    f"written out one by one, the spans are over {limit}; send smaller batches"
                )
        request = PostedRequest(model, side, b"\n".join(lines), sender, is_lines=True, headers=_HEADERS)
        self.parts.append((request, places))


def share_out(rows: list[Row], models: Mapping[str, ModelSettings], sender: str) -> Shares:
    """`models` are those that the sender may write to. Raises `InputError` if none reads OTLP."""
    shares = Shares()
    readers = _readers(models, shares)
    documents = Documents.of([Document(place, None, row, row) for place, row in enumerate(rows)])
    taken = np.zeros(len(rows), bool)
    for name, settings, side in readers:
        if len(own := _own_rows(documents, name, settings, side)):
            shares.add(name, side, rows, own.tolist(), sender)
            taken[own] = True
    if rest := np.flatnonzero(~taken).tolist():
        # Any reader's decoder leaves these out too, and counts them as ignored.
        shares.add(readers[0][0], readers[0][2], rows, rest, sender)
    if calls := sum(not is_evaluation(rows[place]) for place in rest):
        shares.warnings.append(
            f"no model's `where` and `model` take {calls:,} of the calls to language models"
        )
    return shares


def _readers(models: Mapping[str, ModelSettings], shares: Shares) -> list[tuple[str, ModelSettings, Side]]:
    """As on a topic that several models share, a model that has no way to tell its own spans gets none."""
    readers = [(name, settings, side) for name, settings in models.items() for side in _sides(settings)]
    if not readers:
        raise InputError("no model that this token may write to has a layout with preset: opentelemetry")
    if len({name for name, _, _ in readers}) == 1:
        return readers
    choosing = {name for name, settings, side in readers if _chooses(settings, side)}
    if others := sorted({name for name, _, _ in readers} - choosing):
        named = ", ".join(others[:_MOST_NAMED])
        sentence = (
            f"several models read OTLP, and nothing says which spans are for {named}; "
            "give each a `where` or a `model` in its layout, or a token of its own"
        )
        if not choosing:
            raise InputError(sentence)
        shares.warnings.append(sentence)
    return [reader for reader in readers if reader[0] in choosing]


def _sides(settings: ModelSettings) -> Iterator[Side]:
    for side, _ in () if settings.spark else topics_of(settings):
        if getattr(settings, side).preset == "opentelemetry":
            yield side


def _chooses(settings: ModelSettings, side: Side) -> bool:
    """The predictions decide. A filter on outcomes mostly picks a kind of evaluation, and not a model."""
    layout = getattr(settings, side)
    return side == next(_sides(settings)) and (bool(layout.where) or layout.model is not None)


def _own_rows(documents: Documents, name: str, settings: ModelSettings, side: Side) -> Array:
    names = fields_of(settings, settings.create_task(), side)
    fields = FieldMap(getattr(settings, side), names)
    wanted = documents.passing(fields)
    for named, places in documents.groups(fields.choices["model"]).items():
        if named not in (None, name):
            wanted[places] = False
    rows = MappedRows(documents.records, documents.readable, fields).take(np.flatnonzero(wanted))
    own: Array = rows.records[for_side(rows, side, names)]
    return own
