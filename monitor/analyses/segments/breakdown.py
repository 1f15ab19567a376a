"""Segments' summaries as figures."""

from collections.abc import Mapping
from typing import Any

from detectors.performance.weighted import unweighted
from detectors.segments import gaps, rates
from monitor.analyses.segments.tracked_values import POOLED, Segment
from monitor.config.model import ModelSettings
from monitor.tasks.interface import CohortSummary
from sinks.analyses.segments import Breakdown, Performance, SegmentGap


def break_down(
    summaries: Mapping[Segment, CohortSummary], settings: ModelSettings, naive_error: float | None
) -> dict[str, Breakdown]:
    columns: dict[str, dict[str, Performance]] = {}
    rows: dict[str, dict[str, Mapping[str, float]]] = {}
    for (column, value), summary in sorted(summaries.items()):
        losses, counts = summary.losses()
        if (total := float(counts.sum())) > 0:
            metrics = summary.report(settings.beta, naive_error, curves=False).metrics
            labelled, counted = int(total), metrics
            if (plain := unweighted(summary)) is not summary:
                labelled = int(plain.losses()[1].sum())
                counted = plain.report(settings.beta, naive_error, curves=False).metrics
            rows.setdefault(column, {})[value] = counted
            if "selection_rate" in (own := rates(metrics, 1, counted)):
                metrics = metrics | {"selection_rate": own["selection_rate"]}
            mean_loss = float(losses @ counts) / total
            columns.setdefault(column, {})[value] = Performance(labelled, mean_loss, metrics)
    return {column: _compare(values, settings.min_count, rows[column]) for column, values in columns.items()}


def as_fields(breakdown: Breakdown) -> dict[str, Any]:
    extras = {"worst": breakdown.worst, "gaps": breakdown.gaps}
    return {"values": breakdown.values} | {name: extra for name, extra in extras.items() if extra}


def _compare(
    values: dict[str, Performance], min_count: int, rows: Mapping[str, Mapping[str, float]]
) -> Breakdown:
    groups = {value: each for value, each in values.items() if each.labelled >= min_count and value != POOLED}
    worst = max(groups, key=lambda value: groups[value].mean_loss) if len(groups) > 1 else None
    found = gaps({value: each.metrics for value, each in groups.items()}, min_count, rows)
    return Breakdown(values, worst, {rate: SegmentGap(*gap) for rate, gap in found.items()})
