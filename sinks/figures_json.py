"""A period's figures as plain values, which the JSON routes and the Python API both give."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from sinks.figures import ColumnDetail, PeriodFigures, SampledRows

_TIMES = {"start", "end", "time", "since", "onset"}
"""The names of the views' fields that hold seconds since the epoch."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def figures_as_json(figures: PeriodFigures) -> dict[str, Any]:
    period = {"start": _time(figures.start), "end": _time(figures.end)}
    drift, performance = figures.drift, figures.performance
    answer: dict[str, Any] = {
        "model": figures.model,
        **period,
        "predictions": figures.predictions,
        "labelled": figures.labelled,
        "metrics": _plain(performance.report.metrics) if performance else {},
        "scored": drift.count if drift else 0,
        "columns": {
            name: _plain(column.scores) | _plain(figures.spreads.get(name, {}))
            for name, column in (drift.columns if drift else {}).items()
        },
    }
    if performance:
        answer |= {name: value for name, value in _plain(performance.report).items() if value}
        if performance.label_drift:
            answer["label_drift"] = _plain(performance.label_drift.scores)
    for name, section in figures.sections.items():
        answer[name] = _plain(section.view) | period | {"count": section.count, "unit": section.unit}
    if figures.timeline:
        answer["timeline"] = _plain(figures.timeline)
    if figures.compared:
        answer["compared"] = figures_as_json(figures.compared)
    if figures.kept:
        answer["kept"] = {"start": _time(figures.kept[0]), "end": _time(figures.kept[1])}
    return answer | {"notes": dict(figures.notes)}


def column_as_json(detail: ColumnDetail) -> dict[str, Any]:
    answer: dict[str, Any] = _plain(detail)
    return answer | {"rows": detail.rows.records()}


def rows_as_json(rows: SampledRows) -> dict[str, Any]:
    period = {"start": _time(rows.start), "end": _time(rows.end)}
    return period | {"predictions": rows.predictions, "rows": rows.records()}


def _plain(value: Any) -> Any:
    """Records become objects, without their empty fields, and with times in RFC 3339."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if names := _field_names(value):
        fields = ((name, getattr(value, name)) for name in names)
        return {
            name: _time(each) if name in _TIMES else _plain(each) for name, each in fields if each is not None
        }
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _field_names(value: Any) -> tuple[str, ...]:
    if dataclasses.is_dataclass(value):
        return tuple(field.name for field in dataclasses.fields(value))
    return value.__struct_fields__ if isinstance(value, msgspec.Struct) else getattr(value, "_fields", ())


def _time(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")
