"""One model's share of a batch of records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from detectors.column import Array
from monitor.common.clock import Moment
from monitor.common.values import Side
from monitor.config.model import ModelSettings
from monitor.engine.routes import fields_of
from monitor.events.batch import Events, Reject
from monitor.model.arrivals import usable_outcomes
from monitor.model.monitor import ModelMonitor


@dataclass(frozen=True, slots=True)
class Arrival:
    """Events of one side, and the rejects among the same records."""

    side: Side = "predictions"
    events: Events | None = None
    partitions: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    rejects: list[Reject] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.partitions) + len(self.rejects)


def add_arrival(model: ModelMonitor, arrival: Arrival, moment: Moment) -> list[Reject]:
    """Returns the outcomes that the model cannot use, which it has counted."""
    if (events := arrival.events) is None:
        model.add_rejects(arrival.side, arrival.rejects)
        return []
    if absent := set(fields_of(model.settings, model.context.task, arrival.side)).difference(events.fields):
        # They were decoded under earlier settings.
        events = replace(events, fields={name: [None] * len(events) for name in absent} | dict(events.fields))
    rejects: list[Reject] = []
    if arrival.side == "predictions":
        model.add_predictions(events, arrival.partitions, moment)
    else:
        rejects = model.add_outcomes(events, arrival.partitions, moment)
    model.add_rejects(arrival.side, arrival.rejects + rejects)
    return rejects


def unusable_outcomes(name: str, settings: ModelSettings, arrivals: Iterable[Arrival]) -> Iterator[Reject]:
    """The rejects that the model will find among the outcomes, without the model."""
    for each in arrivals:
        if each.side == "outcomes" and each.events:
            yield from usable_outcomes(name, settings.create_task(), each.events)[2]
