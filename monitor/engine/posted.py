"""Reading the messages that are posted for one side of one model, rather than to a topic."""

from dataclasses import replace

from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.engine.decoding import TopicDecoder
from monitor.engine.routes import as_json, subscriptions
from monitor.events.decoder import Decoder
from monitor.state.store import Space

POSTED_TOPIC = "http"
"""What logs, dead letters and metrics give as the topic of posted events."""


def posted_decoders(config: Config, space: Space) -> dict[tuple[str, Side], TopicDecoder]:
    """Each knows only its own model, so a message cannot reach another by naming it."""
    if not config.server.accept_events:
        return {}
    return {
        (each.model, each.side): TopicDecoder(
            Decoder(
                [replace(each, layout=as_json(each.layout))], space=space.child(each.model).child(each.side)
            ),
            [each],
            config,
        )
        for readers in subscriptions(config).values()
        for each in readers
    }
