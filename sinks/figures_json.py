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
    period = {"start": rfc3339(figures.start), "end": rfc3339(figures.end)}
    drift, performance = figures.drift, figures.performance
    answer: dict[str, Any] = {
        "model": figures.model,
        **period,
        "predictions": figures.predictions,
        "labelled": figures.labelled,
        "metrics": plain(performance.report.metrics) if performance else {},
        "scored": drift.count if drift else 0,
        "columns": {
            name: plain(column.scores) | plain(figures.spreads.get(name, {}))
            for name, column in (drift.columns if drift else {}).items()
        },
    }
    if performance:
        answer |= {name: value for name, value in plain(performance.report).items() if value}
        if performance.label_drift:
            answer["label_drift"] = plain(performance.label_drift.scores)
    for name, section in figures.sections.items():
        answer[name] = plain(section.view) | period | {"count": section.count, "unit": section.unit}
        if figures.unweighted:
            answer[name]["weighted"] = name not in figures.unweighted
    if figures.unweighted:
        answer["weights"] = {
            "effective_scored": (drift and drift.effective) or 0.0,
            "effective_labelled": (performance and performance.effective) or 0.0,
            "unweighted": list(figures.unweighted),
        }
    if figures.timeline:
        answer["timeline"] = plain(figures.timeline)
    if figures.compared:
        answer["compared"] = figures_as_json(figures.compared)
    if figures.kept:
        answer["kept"] = {"start": rfc3339(figures.kept[0]), "end": rfc3339(figures.kept[1])}
    return answer | {"notes": dict(figures.notes)}


def column_as_json(detail: ColumnDetail) -> dict[str, Any]:
    answer: dict[str, Any] = plain(detail)
    return answer | {"rows": detail.rows.records()}


def rows_as_json(rows: SampledRows) -> dict[str, Any]:
    period = {"start": rfc3339(rows.start), "end": rfc3339(rows.end)}
    return period | {"predictions": rows.predictions, "rows": rows.records()}


def plain(value: Any) -> Any:
    """Records become objects, without their empty fields, and with times in RFC 3339."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if names := _field_names(value):
        fields = ((name, getattr(value, name)) for name in names)
        return {
            name: rfc3339(each) if name in _TIMES else plain(each)
            for name, each in fields
            if each is not None
        }
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _field_names(value: Any) -> tuple[str, ...]:
    if dataclasses.is_dataclass(value):
        return tuple(field.name for field in dataclasses.fields(value))
    return value.__struct_fields__ if isinstance(value, msgspec.Struct) else getattr(value, "_fields", ())


def rfc3339(seconds: float) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")
