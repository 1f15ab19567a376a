"""A vector feature's reference, which turns each vector into four plain columns.

They are its distance from the reference, its topic, its norm, and a status that says whether it is usable.
A stored reference holds these in place of its vectors, of which only the anchors are kept.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from detectors.breaks.sample import scrambled
from detectors.column import Array
from detectors.vectors.clusters import Clusters
from detectors.vectors.neighbours import directions, distances
from monitor.common.vectors import (
    LEAST_DIMENSIONS,
    MAX_DIMENSIONS,
    NORM,
    STATUS,
    TOPIC,
    lengths,
    stack,
    too_long,
    usual_length,
)
from monitor.reference.data import ColumnKind, Rows
from monitor.reference.features import is_present
from monitor.state.frame import Frame, boxed

USABLE = "usable"
ZEROS, OTHER_NORM, UNREADABLE = FAULTS = ("all zeros", "another norm", "not a vector")
"""A vector of another length has a status such as `768 dimensions`."""
PART_KINDS: dict[str, ColumnKind] = {
    "": "numeric",
    TOPIC: "categorical",
    NORM: "numeric",
    STATUS: "categorical",
}

_MOST_ANCHORS, _MOST_ANCHOR_VALUES = 1_024, 1 << 20
_BLOCKS = 20
_ROWS_AT_ONCE = 512
# Norms that agree this closely were made equal on purpose, and differ only by rounding.
_FIXED_NORM, _NORM_TOLERANCE = 0.01, 0.03


class VectorSpace(msgspec.Struct, frozen=True, dict=True):
    anchors: Frame
    """Distinct vectors of the reference, with their rows' keys. `forget` finds predictions in a frame."""
    clusters: Clusters

    @cached_property
    def directions(self) -> Array:
        return directions(self.anchors["vector"])[0]


class VectorReference(msgspec.Struct, frozen=True):
    """At most about 4 MB, whatever the size of the reference."""

    dimensions: int
    """0 if the reference had no vector."""
    norm: float | None = None
    """The norm that all of its vectors share, if they do, as normalised embeddings share 1."""
    space: VectorSpace | None = None
    """None if it had no usable vector, and in a copy that only puts alerts into words."""

    @classmethod
    def fit(cls, column: Array, rows: Rows) -> tuple[Self, dict[str, Array]]:
        """Also returns the parts of the reference's own rows, measured as a later vector will be."""
        dimensions = usual_length(column)
        usable, norms = cls(dimensions)._usable(column)
        if not len(usable):
            return cls(dimensions), cls(dimensions).measure(column)
        low, middle, high = np.quantile(norms, [0.01, 0.5, 0.99])
        norm = float(f"{middle:.3g}") if max(high - middle, middle - low) < _FIXED_NORM * middle else None

        keys = np.arange(len(column), dtype=np.uint64) if rows.keys is None else rows.keys.astype(np.uint64)
        times = np.zeros(len(column), np.int64) if rows.times is None else rows.times
        chosen = _distinct(column, usable[scrambled(keys[usable]).argsort(kind="stable")], dimensions)
        anchors = Frame(times[chosen], {"key": keys[chosen], "vector": stack(column[chosen], dimensions)})
        units = directions(anchors["vector"])[0]
        fitted_on = max(1, min(len(chosen) // 2, len(usable) // 3))
        space = VectorSpace(anchors, Clusters.fit(units[:fitted_on]))
        reference = cls(dimensions, norm, space)

        # Rows that are near in time are alike, as the sentences of one document are. A later vector will
        # have no such neighbours among the anchors, so a row is measured without those of its own block.
        blocks = times.argsort(kind="stable").argsort() * _BLOCKS // len(column)
        parts = reference.measure(column, (blocks, blocks[chosen]) if len(chosen) >= 2 * _BLOCKS else None)
        # Clusters suit the rows that they were fitted on too well, so those take their neighbours' topics.
        if len(chosen) >= 2 * _BLOCKS:
            nearest = (units[:fitted_on] @ units[fitted_on:].T).argmax(1)
            parts[TOPIC][chosen[:fitted_on]] = parts[TOPIC][chosen[fitted_on:][nearest]]
        return reference, parts

    @property
    def problem(self) -> str | None:
        """Why the feature's vectors cannot be scored, if they cannot."""
        if self.dimensions > MAX_DIMENSIONS:
            return f"it holds {too_long(self.dimensions)}"
        if self.space is None or not len(self.space.anchors):
            return "the reference has no usable vector to compare with"
        return None

    def without_space(self) -> Self:
        return type(self)(self.dimensions, self.norm)

    def measure(self, column: Array, blocks: tuple[Array, Array] | None = None) -> dict[str, Array]:
        """The four columns, by their suffixes. Only a usable vector has a distance, a topic and a norm.

        `blocks` numbers the rows and the anchors, and a row is not compared with anchors of its number.
        """
        count, own = len(column), lengths(column)
        distance, norm, topic = np.full(count, np.nan), np.full(count, np.nan), np.full(count, -1)
        status = np.where(is_present(column), UNREADABLE, np.array(None))
        status[own > 0] = [f"{length} dimensions" for length in own[own > 0].tolist()]
        for rows, units, norms in self._chunks(column, own):
            usable = norms > 0
            status[rows] = np.where(usable, USABLE, ZEROS)
            rows, units = rows[usable], units[usable]
            norm[rows] = norms[usable]
            if self.space is not None and len(self.space.anchors):
                cosines = units @ self.space.directions.T
                if blocks is not None:
                    cosines[blocks[0][rows, None] == blocks[1]] = -1
                distance[rows], topic[rows] = distances(cosines), self.space.clusters.of(units)
        if self.norm is not None:
            norm[np.abs(norm - self.norm) <= _NORM_TOLERANCE * self.norm] = self.norm
            status[np.abs(norm - self.norm) > 0] = OTHER_NORM
        names = boxed([*(f"topic {number + 1}" for number in range(topic.max(initial=0) + 1)), None])
        return {"": _single(distance), TOPIC: names[topic], NORM: _single(norm), STATUS: status}

    def _usable(self, column: Array) -> tuple[Array, Array]:
        """The places of the usable vectors, and their norms."""
        norms = np.zeros(len(column))
        for rows, _, own in self._chunks(column, lengths(column)):
            norms[rows] = own
        return np.flatnonzero(norms), norms[norms > 0]

    def _chunks(self, column: Array, own: Array) -> Iterator[tuple[Array, Array, Array]]:
        """The vectors of the right length, a few at a time: their places, directions and norms."""
        if LEAST_DIMENSIONS <= self.dimensions <= MAX_DIMENSIONS:
            right = np.flatnonzero(own == self.dimensions)
            for start in range(0, len(right), _ROWS_AT_ONCE):
                rows = right[start : start + _ROWS_AT_ONCE]
                yield rows, *directions(stack(column[rows], self.dimensions))


def is_measured(features: Mapping[str, Array], name: str) -> bool:
    """Whether rows hold a vector's four columns in its place, as those of a stored reference do."""
    return name + STATUS in features and name in features and features[name].dtype != object


def is_invalid(status: Array) -> Array:
    """A mask of the values that are there, and are no vector of the right length."""
    readable = (None, USABLE, ZEROS, OTHER_NORM)
    return np.fromiter((each not in readable for each in status.tolist()), bool, len(status))


def _distinct(column: Array, order: Array, dimensions: int) -> Array:
    """The places of the first distinct vectors, as many as may be anchors."""
    most, found = min(_MOST_ANCHORS, _MOST_ANCHOR_VALUES // dimensions), dict[bytes, int]()
    for row in order.tolist():
        found.setdefault(column[row], row)
        if len(found) == most:
            break
    return np.array(list(found.values()))


def _single(values: Array) -> Array:
    """Rounded to 32 bits, since the last digits of a matrix product depend on the size of the batch."""
    with np.errstate(over="ignore"):
        return np.minimum(values, np.finfo(np.float32).max).astype(np.float32).astype(float)
