"""The weights of a model with `weighted: true`, as its predictions arrive and as they are explained."""

import numpy as np
import structlog

from detectors.column import Array
from monitor.events.batch import Events
from monitor.model.context import Context
from monitor.model.pairs import PairFrame
from monitor.reference.drift import DriftReference
from monitor.reference.rows import EVENT_WEIGHT
from monitor.tasks.weights import VALID_WEIGHT, WEIGHT, read_weights

log = structlog.get_logger()


def weight_column(context: Context, events: Events, kept: Array) -> dict[str, Array]:
    """Also counts the weights that are missing or invalid. `kept` masks those that are not duplicates."""
    weights, counts = read_weights(events.fields[WEIGHT]), context.counts
    if invalid := int((weights.invalid & kept).sum()):
        counts.count_invalid(WEIGHT, invalid)
    if lacking := invalid + int((weights.missing & kept).sum()):
        if not counts.without_weight and not context.backtest:
            log.warning(f"a weight is missing or is not {VALID_WEIGHT}, and counts as 1", model=context.name)
        counts.without_weight += lacking
    return {EVENT_WEIGHT: weights.values}


def weight_tags(events: Events) -> dict[str, list[float]]:
    """A weight waits in the join among its prediction's tags."""
    return {WEIGHT: read_weights(events.fields[WEIGHT]).values.tolist()}


def restore_weights(pairs: PairFrame) -> None:
    pairs.columns[EVENT_WEIGHT] = np.array([tags[WEIGHT] for tags in pairs.tags.tolist()], float)


def weight_notes(context: Context, reference: DriftReference | None) -> dict[str, str]:
    """`weights` says what is weighted, and `weight_faults` where weights are lacking."""
    settings, counts = context.settings, context.counts
    if not settings.weighted:
        return {}
    faults = []
    if counts.without_weight:
        faults.append(
            f"{counts.without_weight:,} of {counts.predictions:,} predictions had no weight, or one that is "
            f"not {VALID_WEIGHT}. Each of those counts with a weight of 1."
        )
    if reference is not None and not reference.weighted:
        faults.append("The reference has no weights, so each of its rows counts the same.")
    return {"weights": explain_weights(settings.unweighted), "weight_faults": " ".join(faults)}


def explain_weights(unweighted: tuple[str, ...]) -> str:
    names = ", ".join(name.replace("_", " ") for name in unweighted)
    return f"Drift and performance use each prediction's weight. These count each row once: {names}."
