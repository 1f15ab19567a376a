"""Reading the messages that are posted for one side of one model, rather than to a topic."""

from dataclasses import dataclass, replace

from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.engine.routes import as_json, subscriptions
from monitor.events.batch import Reject
from monitor.events.decoder import Decoder
from monitor.state.store import Space

POSTED_TOPIC = "http"
"""What logs, dead letters and metrics give as the topic of posted events."""


@dataclass(frozen=True, slots=True)
class Taken:
    """What one batch added to its model's counts."""

    accepted: int
    duplicates: int
    late: int
    orphaned: int
    ignored: int
    rejects: list[Reject]


def posted_decoders(config: Config, space: Space) -> dict[tuple[str, Side], Decoder]:
    """Each knows only its own model, so a message cannot reach another by naming it."""
    if not config.server.accept_events:
        return {}
    return {
        (each.model, each.side): Decoder(
            [replace(each, layout=as_json(each.layout))], space=space.child(each.model).child(each.side)
        )
        for readers in subscriptions(config).values()
        for each in readers
    }
