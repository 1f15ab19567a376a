"""A warning for a reload that makes a model share its topic."""

from collections.abc import Iterator, Mapping

from monitor.config.model import ModelSettings
from monitor.engine.routes import topics_of


def newly_shared(before: Mapping[str, ModelSettings], after: Mapping[str, ModelSettings]) -> Iterator[str]:
    """A topic's only model takes the events that name none. With a second model, those are rejected."""
    readers_before, readers_after = _readers(before), _readers(after)
    for name in sorted(before.keys() & after.keys()):
        for side, topic in topics_of(after[name]):
            layout, others = getattr(after[name], side), readers_after[topic] - {name}
            if (
                readers_before.get(topic) == {name}
                and others
                and layout.model is not False
                and not layout.where
            ):
                yield (
                    f"{name} now shares the topic {topic} with {', '.join(sorted(others))}, "
                    f"so its {side} will be rejected as missing_model unless they name their model; "
                    "if they do not, give each model its "
                    f"own {side}_topic, or tell them apart with {side}.where"
                )


def _readers(models: Mapping[str, ModelSettings]) -> dict[str, set[str]]:
    readers: dict[str, set[str]] = {}
    for name, settings in models.items():
        for _, topic in topics_of(settings):
            readers.setdefault(topic, set()).add(name)
    return readers
