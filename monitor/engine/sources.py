"""Moving a model's watermarks by how far its topics and senders have been read."""

from collections.abc import Iterable, Mapping
from functools import partial

from monitor.common.clock import Moment
from monitor.common.values import Side
from monitor.engine.routes import topics_of
from monitor.engine.runner import ModelRunner
from monitor.model.monitor import ModelMonitor


class Sources:
    def __init__(self) -> None:
        self._was_out, self._followed_at = False, 0

    def follow(
        self,
        runners: Iterable[ModelRunner],
        topics: Mapping[str, Mapping[int, int | None]],
        senders: Mapping[tuple[str, Side], Mapping[int, int | None]],
        moment: Moment,
    ) -> None:
        """Resting models are passed over, except at both ends of an outage, since that is no silence."""
        follow = partial(follow_sources, topics, senders, moment)
        is_out = any(not each or None in each.values() for each in topics.values())
        was_out, self._was_out = self._was_out, is_out
        before, self._followed_at = self._followed_at, moment.uptime
        for runner in runners:
            is_resting = runner.rests_until > moment.uptime
            if was_out and not is_out and runner.rests_until > before:
                runner.use_here(partial(follow, is_behind=True), moment.wall)
            if runner.is_free and not runner.settings.spark and (is_out != was_out or not is_resting):
                runner.use_here(partial(follow, is_behind=not runner.is_current), moment.wall)
                runner.has_followed = runner.is_current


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
