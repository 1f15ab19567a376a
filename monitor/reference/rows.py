"""Predictions as a frame. Its columns are typed by their values alone, so they need no reference."""

from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from monitor.state.frame import Frame, FrameColumn

# Prefixes keep users' column names apart from `key`, `id` and `version`.
FEATURE = "f:"
OUTPUT = "o:"
UNWATCHED = "u:"
"""Of a field that is no feature of the model, rows keep only a mark of whether they had it."""
EVENT_WEIGHT = "event_weight"


class PredictionFrame(Frame):
    """The columns by which a prediction is sampled and named."""

    key = FrameColumn()
    """A uniform hash of the id and version. A sample keeps the rows with the lowest keys."""
    id = FrameColumn()
    version = FrameColumn()

    @property
    def event_weights(self) -> Array | None:
        """Each prediction's own `weight`, if the model is weighted."""
        return self.columns.get(EVENT_WEIGHT)


class RowFrame(PredictionFrame):
    """Predictions with their features and outputs, as they came."""

    @property
    def features(self) -> dict[str, Array]:
        return _with_prefix(self, FEATURE)

    @property
    def unwatched(self) -> dict[str, Array]:
        return _with_prefix(self, UNWATCHED)

    @property
    def outputs(self) -> dict[str, Array]:
        return _with_prefix(self, OUTPUT)


def _with_prefix(frame: Frame, prefix: str) -> dict[str, Array]:
    return {name[len(prefix) :]: column for name, column in frame.columns.items() if name.startswith(prefix)}


def sample_keys(digests: Sequence[bytes], versions: Sequence[str]) -> Array:
    """A uniform number for each prediction, by which samples choose their rows."""
    keys = np.frombuffer(b"".join(digests), "<u8")[::2].copy()
    if any(versions):
        salts = {version: xxh3_64_intdigest(version.encode()) if version else 0 for version in set(versions)}
        keys ^= np.fromiter(map(salts.__getitem__, versions), np.uint64, len(versions))
    return keys
