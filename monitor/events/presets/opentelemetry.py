"""OTLP messages as documents: one for each inference span and each evaluation."""

from monitor.common.extras import OTLP_ADVICE, has_otlp
from monitor.events.errors import Refusal
from monitor.events.formats.documents import Document, raw_headers, read_each
from monitor.events.formats.json import parse_json
from monitor.events.otlp.items import Resource
from monitor.events.otlp.json import read_json
from monitor.events.otlp.rows import rows_of
from monitor.events.records import Records

ROW_HEADER = "tidegauge.otlp_row"
"""Marks a message that is one row as JSON. A posted export is opened once, and its rows are shared out."""
# The tag of an export's only field.
_PROTOBUF_START = b"\n"


def read_exports(records: Records, now: int) -> tuple[list[Document], list[int]]:
    """A message with neither an inference span nor an evaluation is ignored."""
    exports, ignored = read_each(records, _open)
    documents = []
    for export in exports:
        if export.refusal:
            documents.append(export)
        else:
            documents += (Document(export.record, export.envelope, row, row) for row in export.body)
    return documents, ignored


def _open(document: Document, value: bytes) -> bool:
    is_row = ROW_HEADER in raw_headers(document.envelope)
    document.body = [parse_json(value)] if is_row else rows_of(_resources(value))
    return bool(document.body)


def _resources(value: bytes) -> list[Resource]:
    """The Collector's Kafka exporter does not say which encoding it used."""
    if not value.startswith(_PROTOBUF_START):
        return read_json(value)
    # That tag is also a line break, and the length that follows it may happen to be a brace.
    if value[:64].lstrip().startswith(b"{"):
        try:
            return read_json(value)
        except Refusal as refusal:
            if refusal.reason != "malformed":
                raise
    if not has_otlp():
        raise Refusal("malformed", f"{OTLP_ADVICE}, or set the exporter's encoding to otlp_json")
    from monitor.events.otlp.protobuf import read_protobuf

    return read_protobuf(value, None)
