"""Segments' summaries as figures."""

from collections.abc import Mapping
from typing import Any

from detectors.segments import gaps, rates
from monitor.analyses.segments.tracked_values import POOLED, Segment
from monitor.config.model import ModelSettings
from monitor.tasks.interface import CohortSummary
from sinks.analyses.segments import Breakdown, Performance, SegmentGap


def break_down(
    summaries: Mapping[Segment, CohortSummary], settings: ModelSettings, naive_error: float | None
) -> dict[str, Breakdown]:
    columns: dict[str, dict[str, Performance]] = {}
    for (column, value), summary in sorted(summaries.items()):
        losses, counts = summary.losses()
        if (labelled := int(counts.sum())) > 0:
            metrics = summary.report(settings.beta, naive_error, curves=False).metrics
            if "selection_rate" in (own := rates(metrics)):
                metrics = metrics | {"selection_rate": own["selection_rate"]}
            mean_loss = float(losses @ counts) / labelled
            columns.setdefault(column, {})[value] = Performance(labelled, mean_loss, metrics)
    return {column: _compare(values, settings.min_count) for column, values in columns.items()}


def as_fields(breakdown: Breakdown) -> dict[str, Any]:
    extras = {"worst": breakdown.worst, "gaps": breakdown.gaps}
    return {"values": breakdown.values} | {name: extra for name, extra in extras.items() if extra}


def _compare(values: dict[str, Performance], min_count: int) -> Breakdown:
    groups = {value: each for value, each in values.items() if each.labelled >= min_count and value != POOLED}
    worst = max(groups, key=lambda value: groups[value].mean_loss) if len(groups) > 1 else None
    found = gaps({value: each.metrics for value, each in groups.items()}, min_count)
    return Breakdown(values, worst, {rate: SegmentGap(*gap) for rate, gap in found.items()})
