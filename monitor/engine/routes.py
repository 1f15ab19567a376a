"""Which model reads what from which topic."""

from collections.abc import Iterator

from monitor.common.values import Side
from monitor.config.layout import Layout
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.events.decoder import Subscription
from monitor.tasks.interface import Task


def topics_of(settings: ModelSettings) -> Iterator[tuple[Side, str]]:
    yield "predictions", settings.predictions_topic
    if settings.outcomes_topic is not None:
        yield "outcomes", settings.outcomes_topic


def fields_of(settings: ModelSettings, task: Task, side: Side) -> tuple[str, ...]:
    """What the task and the analyses read of an event, beside its id, time, version and features."""
    own = task.prediction_fields if side == "predictions" else task.outcome_fields
    return tuple(dict.fromkeys(own + settings.extra_fields(side)))


def side_of(settings: ModelSettings, topic: str) -> Side:
    """The side that a topic's rejects count against. On a topic with both, it is the predictions."""
    return "predictions" if topic == settings.predictions_topic else "outcomes"


def subscriptions(config: Config) -> dict[str, list[Subscription]]:
    by_topic: dict[str, list[Subscription]] = {}
    for name, settings in config.models.items():
        task = settings.create_task()
        for side, topic in topics_of(settings):
            predictions = side == "predictions"
            by_topic.setdefault(topic, []).append(
                Subscription(
                    model=name,
                    side=side,
                    fields=fields_of(settings, task, side),
                    layout=settings.predictions if predictions else settings.outcomes,
                    needs_id=settings.has_outcomes,
                    timezone=settings.timezone,
                    timestamp_format=settings.timestamp_format,
                    max_future=settings.max_future,
                )
            )
    return by_topic


def for_files(config: Config, *, with_outcomes: bool) -> Config:
    """The same models, reading the files that are named after the two sides instead of their topics."""
    models = {
        name: settings.model_copy(
            update={
                "spark": None,
                "predictions": as_json(settings.predictions),
                "outcomes": as_json(settings.outcomes),
                "predictions_topic": "predictions",
                "outcomes_topic": "outcomes" if with_outcomes and settings.has_outcomes else None,
            }
        )
        for name, settings in config.models.items()
    }
    return config.model_copy(update={"models": models})


def as_json(layout: Layout) -> Layout:
    """A file's rows and posted events are read as JSON, whatever the topic holds."""
    return layout.model_copy(update={"format": "json"})
