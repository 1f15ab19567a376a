"""A model's events, decoded once and kept in memory, so that they can be changed and replayed many times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.clock import read_clocks
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.engine.routes import subscriptions
from monitor.events.batch import Events
from monitor.events.decoder import Decoder
from monitor.files.events import EventFile
from monitor.state.frame import boxed
from monitor.state.store import Space

_CHUNK = 5_000


@dataclass(slots=True)
class Recording:
    """Each side is in order of time."""

    predictions: Events
    outcomes: Events | None
    cut: bool = False
    """Whether the file had more predictions than were kept."""
    _columns: dict[str, Array] = field(default_factory=dict)

    def feature(self, name: str) -> Array:
        """Its values as they came, with None where a prediction lacks it."""
        if name not in self._columns:
            self._columns[name] = boxed([row.get(name) for row in self.predictions.features])
        return self._columns[name]

    def sending(self, name: str, rows: slice) -> Array:
        """The places of those of some predictions whose version has a feature, since no other can break."""
        versions, features = self.predictions.versions[rows], self.predictions.features[rows]
        having = {version for version, row in zip(versions, features, strict=True) if name in row}
        places: Array = rows.start + np.flatnonzero([not each or each in having for each in versions])
        return places

    def outcomes_of(self, rows: slice) -> Array:
        """The places of the outcomes of some predictions."""
        ids = set(self.predictions.ids[rows])
        return np.flatnonzero([name in ids for name in self.outcomes.ids] if self.outcomes else [])

    def changed(self, changes: Sequence["Change"]) -> "Recording":
        """A copy that shares every row that is not changed."""
        predictions = replace(self.predictions, fields=_copied(self.predictions))
        predictions.features = features = list(predictions.features)
        outcomes = replace(self.outcomes, fields=_copied(self.outcomes)) if self.outcomes else None
        for change in changes:
            side = outcomes if change.part == "label" and outcomes else predictions
            for row, value in zip(change.rows.tolist(), change.values, strict=True):
                if change.part == "feature":
                    features[row] = features[row] | {change.name: value}
                else:
                    side.fields[change.name][row] = value
        return Recording(predictions, outcomes)

    def chunks(self, *, with_outcomes: bool) -> Iterator[tuple[Side, Events]]:
        """Both sides in step, as a live stream would bring them."""
        outcomes, done = self.outcomes if with_outcomes else None, 0
        for first in range(0, len(self.predictions), _CHUNK):
            events = self.predictions.take(list(range(first, min(first + _CHUNK, len(self.predictions)))))
            yield "predictions", events
            if outcomes and (due := int(outcomes.times.searchsorted(events.times[-1]))) > done:
                yield "outcomes", outcomes.take(list(range(done, due)))
                done = due
        if outcomes and done < len(outcomes):
            yield "outcomes", outcomes.take(list(range(done, len(outcomes))))


@dataclass(frozen=True, slots=True)
class Change:
    part: str
    """`feature`, `output` or `label`."""
    name: str
    rows: Array
    values: Sequence[Any]


def record(
    config: Config, files: dict[Side, EventFile], space: Space, most_rows: int
) -> tuple[dict[str, Recording], int]:
    """Each model's first `most_rows` predictions with their outcomes, and the number of rejects."""
    found: dict[tuple[str, Side], list[Events]] = {}
    counts = dict.fromkeys(config.models, 0)
    ids: dict[str, set[str | None]] = {name: set() for name in config.models}
    rejected = 0
    for side, file in files.items():
        decoder = Decoder(subscriptions(config)[side], config.schema_registry, space.child(side))
        for records in file.chunks(_CHUNK):
            decoded = decoder.decode(records, read_clocks().wall)
            rejected += len(decoded.rejects)
            for (name, _), events in decoded.events.items():
                if side == "predictions":
                    kept = events.take(list(range(min(len(events), most_rows - counts[name]))))
                    counts[name] += len(events)
                    ids[name].update(kept.ids)
                else:
                    kept = events.take([row for row, each in enumerate(events.ids) if each in ids[name]])
                if len(kept):
                    found.setdefault((name, side), []).append(kept)
            if side == "predictions" and min(counts.values()) > most_rows:
                break
    joined = {key: _in_order(parts) for key, parts in found.items()}
    return {
        name: Recording(joined[name, "predictions"], joined.get((name, "outcomes")), counts[name] > most_rows)
        for name in config.models
        if (name, "predictions") in joined
    }, rejected


def _in_order(parts: list[Events]) -> Events:
    times = np.concatenate([part.times for part in parts])
    events = Events(
        list(chain.from_iterable(part.ids for part in parts)),
        times,
        np.zeros(len(times), np.int64),
        list(chain.from_iterable(part.versions for part in parts)),
        list(chain.from_iterable(part.features for part in parts)),
        {name: list(chain.from_iterable(part.fields[name] for part in parts)) for name in parts[0].fields},
    )
    return events.take(times.argsort(kind="stable").tolist())


def _copied(events: Events) -> dict[str, list[Any]]:
    return {name: list(values) for name, values in events.fields.items()}
