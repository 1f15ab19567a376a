"""Faults in a model's outputs as a whole: their absence, and a threshold that is not the model's own."""

from collections.abc import Iterator

import numpy as np
import structlog

from detectors.column import Array
from monitor.model.context import Context
from monitor.reference.drift import DriftReference
from monitor.tasks.binary import explain_conflicts
from monitor.tasks.interface import Outputs

log = structlog.get_logger()


def count_output_faults(context: Context, outputs: Outputs, kept: Array) -> None:
    """`kept` masks the predictions that are not duplicates."""
    counts, threshold = context.counts, context.settings.threshold
    if None in outputs.payloads:
        counts.without_output += int((kept & np.array([each is None for each in outputs.payloads])).sum())
    if outputs.conflicts is not None and (conflicts := int((kept & outputs.conflicts).sum())):
        before = counts.conflicts.get(threshold, 0)
        counts.conflicts = {threshold: before + conflicts}
        if not before and not context.backtest:
            log.warning(explain_conflicts(conflicts, threshold), model=context.name)


def lacks_every_output(context: Context, reference: DriftReference | None) -> bool:
    return (
        _expects_outputs(context, reference)
        and context.counts.without_output == context.counts.predictions > 0
    )


def output_note(context: Context, reference: DriftReference | None) -> str | None:
    return " ".join(_sentences(context, reference)) or None


def _sentences(context: Context, reference: DriftReference | None) -> Iterator[str]:
    counts, settings = context.counts, context.settings
    fields = " or ".join(context.task.output_fields[: 1 if context.task.reads_traffic else None])
    if lacks_every_output(context, reference):
        yield (
            f"None of the {counts.predictions:,} predictions has an output that can be read ({fields}), "
            "so performance is not measured."
        )
    elif _expects_outputs(context, reference) and 100 * counts.without_output > counts.predictions:
        yield f"{counts.without_output:,} of {counts.predictions:,} predictions have no usable {fields}."
    if settings.decision == "threshold" and (conflicts := counts.conflicts.get(settings.threshold)):
        yield explain_conflicts(conflicts, settings.threshold) + "."


def _expects_outputs(context: Context, reference: DriftReference | None) -> bool:
    """A model may be watched by its features alone."""
    sent = context.counts.invalid_values.keys() & context.task.prediction_fields
    return bool(sent or (reference and reference.outputs))
