"""Moving a model's watermarks by how far its topics and senders have been read."""

from collections.abc import Mapping

from monitor.common.clock import Moment
from monitor.common.values import Side
from monitor.engine.routes import topics_of
from monitor.model.monitor import ModelMonitor


def follow_sources(
    topics: Mapping[str, Mapping[int, int | None]],
    senders: Mapping[tuple[str, Side], Mapping[int, int | None]],
    moment: Moment,
    model: ModelMonitor,
    *,
    is_behind: bool,
) -> None:
    """`is_behind` says that events are waiting for the model, so that no partition is caught up for it."""
    for side, topic in topics_of(model.settings):
        partitions = topics.get(topic, {})
        # While a topic's partitions are unknown, posted events must not carry time past its own.
        if partitions and senders:
            partitions = {**partitions, **senders.get((model.name, side), {})}
        if is_behind:
            partitions = dict.fromkeys(partitions)
        seed = model.state.predictions.first
        model.watermarks[side].follow_topic(partitions, moment.uptime, moment.wall, seed)
    model.watch_for_outcomes()
