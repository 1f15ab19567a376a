"""Picking the events that a scorer is given."""

from collections.abc import Iterator, Sequence

import numpy as np

from detectors.column import Array
from monitor.analyses.scorers.pairing import Case
from monitor.analyses.scorers.sampling import id_hashes, in_sample
from monitor.events.batch import Events

_SAMPLE_SEED, _KEY_SEED = 1, 2


def event_name(events: Events, row: int) -> str:
    """Without an id, an event's content stands in."""
    if (name := events.ids[row]) is not None:
        return name
    return repr((int(events.times[row]), [values[row] for values in events.fields.values()]))


def score_keys(predictions: Sequence[tuple[str, str]]) -> Array:
    return id_hashes([f"{name}\0{version}" for name, version in predictions], _KEY_SEED)


def sampled_cases(
    events: Events, wanted: Array, fields: Sequence[str], share: float
) -> Iterator[tuple[int, Case]]:
    rows = np.flatnonzero(wanted)
    hashes = id_hashes([event_name(events, row) for row in rows.tolist()], _SAMPLE_SEED)
    for row in rows[in_sample(hashes, share)].tolist():
        yield row, {field: events.fields[field][row] for field in fields}


def has_any(events: Events, fields: Sequence[str]) -> Array:
    present: Array = np.any([[value is not None for value in events.fields[field]] for field in fields], 0)
    return present
