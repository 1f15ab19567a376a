"""Filtering the fleet by the models' labels, each written as `NAME=VALUE`."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sinks.snapshot import ModelSnapshot

MOST_FILTERS = 40


def labels_of(model: ModelSnapshot) -> list[str]:
    return [f"{name}={value}" for name, value in model.labels.items()]


def matching(models: Iterable[ModelSnapshot], wanted: Sequence[str]) -> list[ModelSnapshot]:
    """Those that have every label wanted."""
    return [model for model in models if set(wanted) <= set(labels_of(model))]


def filters(models: Iterable[ModelSnapshot], wanted: Sequence[str]) -> list[tuple[str, int]]:
    """The commonest labels, and those in force, each with its number of models."""
    counts = Counter(label for model in models for label in labels_of(model))
    offered = {*wanted, *(label for label, _ in counts.most_common(MOST_FILTERS))}
    return [(label, counts[label]) for label in sorted(offered)]
