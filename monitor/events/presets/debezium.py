"""Debezium's change events. The row after the change is the message."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from monitor.events.errors import Refusal
from monitor.events.formats.documents import Document, Parser
from monitor.events.formats.plain import to_decimal
from monitor.events.mapping.paths import describe, opened

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_ROW_OPERATIONS = ("c", "u", "r")


def open_change(parse: Parser, decimals: Mapping[str, int], document: Document, value: bytes) -> bool:
    """Deletes are left out: old rows get purged, and that does not make their labels untrue."""
    change = parse(value, document.envelope)
    scales: Mapping[str, Any] = decimals
    if isinstance(change, dict) and "payload" in change and "op" not in change:
        scales = {**decimals, **_scales_in(change.get("schema"))}
        if (change := change["payload"]) is None:
            return False
    if not isinstance(change, dict) or "op" not in change:
        advice = "rows that the connector has already flattened need no preset"
        raise Refusal("bad_envelope", f"not a change event, having no op: it {describe(change)}; {advice}")
    document.event = change
    if change["op"] not in _ROW_OPERATIONS:
        return False
    row = opened(change.get("after"))  # MongoDB's connector writes it as text
    if not isinstance(row, dict):
        raise Refusal("bad_envelope", f"the change has no row: `after` {describe(row)}")
    document.body = document.message = {name: _cell(cell, scales.get(name)) for name, cell in row.items()}
    return True


def _scales_in(schema: Any) -> dict[str, Any]:
    """The scale of each decimal column, from a Kafka Connect schema."""
    try:
        (after,) = (part for part in schema["fields"] if part["field"] == "after")
        decimals = (column for column in after["fields"] if column.get("name") == _DECIMAL)
        return {column["field"]: column["parameters"]["scale"] for column in decimals}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _cell(cell: Any, scale: Any) -> Any:
    encoded = cell
    if isinstance(cell, dict) and cell.keys() == {"scale", "value"}:  # a VariableScaleDecimal
        encoded, scale = cell["value"], cell["scale"]
    if scale is None or not isinstance(encoded, str):
        return cell
    try:
        return to_decimal(b64decode(encoded, validate=True), int(scale))
    except (ValueError, TypeError, OverflowError):
        return cell
