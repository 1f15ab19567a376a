"""The kinds of break in a vector feature, whose values are lists."""

from collections.abc import Callable
from typing import Any

import numpy as np

from detectors.column import Array
from detectors.vectors.neighbours import directions
from monitor.common.vectors import lengths, pack, stack, usual_length
from monitor.drill.kinds import Kind, Target
from monitor.state.frame import boxed

_CHANGED_SHARE = 0.3
_TOPIC_SHARE = 0.1


def _on_vectors(change: Callable[[Array, np.random.Generator], Array]) -> Callable[[Target], list[Any]]:
    """`change` takes the vectors of the usual length, as a matrix. The other rows stay as they are."""

    def apply(target: Target) -> list[Any]:
        values: list[Any] = target.values.tolist()
        packed = boxed(list(map(pack, values)))
        if dimensions := usual_length(packed):
            rows = np.flatnonzero(lengths(packed) == dimensions)
            before = stack(packed[rows], dimensions)
            for row, old, new in zip(rows.tolist(), before, change(before, target.random), strict=True):
                values[row] = values[row] if np.array_equal(old, new) else new.tolist()
        return values

    return apply


def _other_model(vectors: Array, random: np.random.Generator) -> Array:
    """Shuffled dimensions keep the norms and angles, and lead to another part of the space."""
    return vectors[:, random.permutation(vectors.shape[1])]


def _new_subject(vectors: Array, random: np.random.Generator) -> Array:
    chosen = random.random((len(vectors), 1)) < _CHANGED_SHARE
    return np.where(chosen, _other_model(vectors, random), vectors)


def _new_mix(vectors: Array, random: np.random.Generator) -> Array:
    """Half of the rows are drawn from the tenth that is most like one row."""
    units = directions(vectors)[0]
    alike = (units @ random.choice(units)).argsort()[-max(1, round(_TOPIC_SHARE * len(units))) :]
    rows = np.where(random.random(len(units)) < 0.5, random.choice(alike, len(units)), np.arange(len(units)))
    mixed: Array = vectors[rows]
    return mixed


VECTOR_KINDS = tuple(
    Kind(name, title, "vector", _on_vectors(change))
    for name, title, change in (
        ("zeros", "zero vectors", lambda vectors, _: np.zeros_like(vectors)),
        ("cached", "one vector in every row", lambda vectors, _: vectors[[0] * len(vectors)]),
        ("norm", "norms doubled", lambda vectors, _: 2 * vectors),
        ("length", "half of the dimensions", lambda vectors, _: vectors[:, : vectors.shape[1] // 2]),
        ("model", "another embedding model", _other_model),
        ("subject", "a new subject in 30% of the rows", _new_subject),
        ("mix", "one topic in half of the rows", _new_mix),
    )
)
