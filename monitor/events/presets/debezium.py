"""Debezium's change events. The row after the change is the message."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import structlog

from monitor.config.layout import Layout
from monitor.events.errors import Refusal, shown
from monitor.events.formats.documents import Document, Parser
from monitor.events.formats.plain import to_decimal
from monitor.events.mapping.paths import describe, opened, parse_path

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_ROW_OPERATIONS = ("c", "u", "r")
_PLACEHOLDER = "__debezium_unavailable_value"
_PLACEHOLDER_BYTES = b64encode(_PLACEHOLDER.encode()).decode()
# What stands for a large value that an update did not change, in a column of each type.
_PLACEHOLDERS: dict[type, tuple[Any, ...]] = {
    str: (_PLACEHOLDER, _PLACEHOLDER_BYTES, f'{{"{_PLACEHOLDER}":"{_PLACEHOLDER}"}}'),
    list: ([_PLACEHOLDER], [_PLACEHOLDER_BYTES], list(_PLACEHOLDER.encode())),
    dict: ({_PLACEHOLDER: _PLACEHOLDER},),
}
_MAX_WARNINGS = 100
# As days this reaches the year 2243. As epoch seconds it would end on 2 January 1970.
_MAX_DAYS = 100_000

log = structlog.get_logger()


class ChangeOpener:
    """Deletes are left out: old rows get purged, and that does not make their labels untrue."""

    def __init__(self, parse: Parser, layout: Layout) -> None:
        self._parse = parse
        self._decimals = layout.decimals
        paths = [layout.timestamp] if isinstance(layout.timestamp, str) else layout.timestamp or []
        self._time_columns = {step for path in paths for step in parse_path(path).steps[-1:]}
        self._warned: set[str] = set()

    def __call__(self, document: Document, value: bytes) -> bool:
        change = self._parse(value, document.envelope)
        scales: Mapping[str, Any] = self._decimals
        if isinstance(change, dict) and "payload" in change and "op" not in change:
            scales = {**scales, **_scales_in(change.get("schema"))}
            if (change := change["payload"]) is None:
                return False
        if not isinstance(change, dict) or "op" not in change:
            advice = "rows that the connector has already flattened need no preset"
            raise Refusal(
                "bad_envelope", f"not a change event, having no op: it {describe(change)}; {advice}"
            )
        document.event = change
        if change["op"] not in _ROW_OPERATIONS:
            return False
        row = opened(change.get("after"))  # MongoDB's connector writes it as text
        if not isinstance(row, dict):
            raise Refusal("bad_envelope", f"the change has no row: `after` {describe(row)}")
        document.body = document.message = {
            name: None if self._is_left_out(name, cell) else _with_decimals(cell, scales.get(name))
            for name, cell in row.items()
        }
        for name in self._time_columns & row.keys():
            document.body[name] = _days_as_date(document.body[name])
        return True

    def _is_left_out(self, column: str, cell: Any) -> bool:
        if cell not in _PLACEHOLDERS.get(type(cell), ()):
            return False
        if column not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(column)
            log.warning(
                "Debezium left out a large value that an update did not change, so it is read as missing; "
                "if the model needs it, set REPLICA IDENTITY FULL on the table",
                column=shown(column),
            )
        return True


def _days_as_date(timestamp: Any) -> Any:
    """Debezium writes a DATE as its days since 1970. Its other times are epoch numbers or text."""
    if type(timestamp) is int and 0 < timestamp < _MAX_DAYS:
        return (date(1970, 1, 1) + timedelta(timestamp)).isoformat()
    return timestamp


def _scales_in(schema: Any) -> dict[str, Any]:
    """The scale of each column of decimals or of arrays of decimals, from a Kafka Connect schema."""
    try:
        (after,) = (part for part in schema["fields"] if part["field"] == "after")
        types = {column["field"]: column.get("items", column) for column in after["fields"]}
        return {
            name: kind["parameters"]["scale"] for name, kind in types.items() if kind.get("name") == _DECIMAL
        }
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def _with_decimals(cell: Any, scale: Any) -> Any:
    if isinstance(cell, list):
        return [_with_decimals(item, scale) for item in cell]
    encoded = cell
    if isinstance(cell, dict) and cell.keys() == {"scale", "value"}:  # a VariableScaleDecimal
        encoded, scale = cell["value"], cell["scale"]
    if scale is None or not isinstance(encoded, str):
        return cell
    try:
        return to_decimal(b64decode(encoded, validate=True), int(scale))
    except (ValueError, TypeError, OverflowError):
        return cell
