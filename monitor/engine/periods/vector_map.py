"""A vector feature's reference and a period's sampled rows, on one plane."""

import numpy as np

from detectors.column import Array
from detectors.vectors.neighbours import directions
from detectors.vectors.plane import to_plane
from monitor.common.vectors import TOPIC, lengths, stack
from monitor.engine.periods.drift import Comparison
from monitor.reference.drift import pick
from monitor.reference.rows import RowFrame
from sinks.figures import MapLabel, MapPoint, VectorMap

_MOST_POINTS = 400
_FAR_SHARE = 0.05
_FEWEST_IN_TOPIC = 5
Samples = list[tuple[int, RowFrame]]


def vector_map(comparison: Comparison, name: str, period: Samples, other: Samples | None) -> VectorMap | None:
    """With `other`, that period stands in for the reference. None if there is nothing to draw.

    The plane is fitted to both sides, since the reference's own axes would hide a new subject.
    """
    vector = comparison.inputs.vectors[name]
    if vector.problem or vector.space is None:
        return None
    frame, column = _usable(period, name, vector.dimensions)
    now = directions(stack(column, vector.dimensions))[0]
    before = vector.space.directions[:_MOST_POINTS]
    if other is not None:
        before = directions(stack(_usable(other, name, vector.dimensions)[1], vector.dimensions))[0]
    if not len(before):
        return None
    places, shown = to_plane(np.vstack([before, now]))
    first, second = np.split(places.round(4), [len(before)])
    parts, limit = vector.measure(column), _far_limit(comparison, name)
    fields = (frame.id.tolist(), *second.T.tolist(), parts[""].tolist(), parts[TOPIC].tolist())
    topics = vector.space.clusters.of(before)
    labels = tuple(
        MapLabel(f"topic {topic + 1}", *np.median(first[topics == topic], axis=0).tolist())
        for topic in np.flatnonzero(np.bincount(topics) >= _FEWEST_IN_TOPIC).tolist()
    )
    return VectorMap(
        vector.dimensions,
        tuple((x, y) for x, y in first.tolist()),
        tuple(MapPoint(*point) for point in zip(*fields, strict=True)),
        labels,
        shown,
        limit,
    )


def _usable(samples: Samples, name: str, dimensions: int) -> tuple[RowFrame, Array]:
    """Some rows that have a direction, and their packed vectors."""
    nothing = RowFrame(np.empty(0, np.int64), {"id": np.empty(0, object), "key": np.empty(0, np.uint64)})
    frame = RowFrame.concat([sample for _, sample in samples] or [nothing])
    column = pick(frame.features, {name: None}, len(frame))[name]
    rows = np.flatnonzero(lengths(column) == dimensions)
    rows = rows[stack(column[rows], dimensions).any(1)]
    # By a second hash, since quiet windows keep higher keys than busy ones.
    rows = rows[frame.key[rows].byteswap().argsort(kind="stable")[:_MOST_POINTS]]
    return frame.take(rows), column[rows]


def _far_limit(comparison: Comparison, name: str) -> float:
    values = comparison.before.values(name)
    if not len(values.values):
        return 2.0
    return float(np.quantile(values.values, 1 - _FAR_SHARE, weights=values.counts, method="inverted_cdf"))
