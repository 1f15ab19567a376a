"""Checking the weights of a weighted model's reference and messages."""

from detectors.column import Array
from detectors.weights import WeightSums
from monitor.checking.findings import CheckOutput
from monitor.config.model import ModelSettings
from monitor.events.batch import Events
from monitor.events.errors import shown
from monitor.model.weights import explain_weights
from monitor.reference.data import Rows
from monitor.tasks.weights import VALID_WEIGHT, WEIGHT, read_weights


def check_weights(
    report: CheckOutput, settings: ModelSettings, predictions: Events | None, reference: Rows | None
) -> None:
    report.fact("weights", explain_weights(settings.unweighted))
    if reference is not None and reference.event_weights is not None:
        report.fact("", f"in the reference: {_described(reference.event_weights)}")
    if not predictions:
        return
    sent = predictions.fields[WEIGHT]
    weights = read_weights(sent)
    if (usable := ~(weights.missing | weights.invalid)).any():
        report.fact("", f"in the sample: {_described(weights.values[usable])}")
    if count := int(weights.missing.sum()):
        text = f"{count:,} of {len(sent):,} predictions have no weight; send one, or set predictions.weight"
        report.fault(text, count, len(sent))
    if count := int(weights.invalid.sum()):
        example = shown(sent[int(weights.invalid.argmax())])
        report.fault(
            f"{count:,} of {len(sent):,} weights, such as {example}, are not {VALID_WEIGHT}", count, len(sent)
        )


def _described(weights: Array) -> str:
    worth = f"{len(weights):,} rows are worth {WeightSums.of(weights).effective_rows:,.0f} of equal weight"
    return f"from {weights.min():.3g} to {weights.max():.3g}; {worth}"
