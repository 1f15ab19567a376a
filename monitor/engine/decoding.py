"""Decoding a topic, such that a fault of ours in reading one message costs only that message."""

from collections.abc import Sequence
from dataclasses import replace

import structlog

from monitor.common.errors import ServiceError
from monitor.config.schema import Config
from monitor.events.batch import Decoded, Events, Reject
from monitor.events.decoder import Decoder, Subscription
from monitor.events.records import Records

log = structlog.get_logger()
_MAY_QUOTE_FEATURES = {"malformed", "bad_envelope", "bad_rows", "bad_features", "missing_fields"}
_WITHHELD = (
    "the details are withheld, since the message may hold private values; `tidegauge check` shows them"
)


class TopicDecoder:
    def __init__(self, decoder: Decoder, subscriptions: Sequence[Subscription], config: Config) -> None:
        self._decoder = decoder
        self._is_private = any(config.models[each.model].private for each in subscriptions)
        models = {each.model for each in subscriptions}
        self._only_model = models.pop() if len(models) == 1 else ""
        self._has_logged = False

    def decode(self, records: Records, now: int) -> list[Decoded]:
        """Usually one part. After an error, the records are halved until the ones that cause it are found."""
        parts = self._decode(records, 0, len(records), now)
        for part in parts if self._is_private else ():
            part.rejects = [
                replace(each, detail=_WITHHELD) if each.reason in _MAY_QUOTE_FEATURES else each
                for each in part.rejects
            ]
        return parts

    def _decode(self, records: Records, start: int, stop: int, now: int) -> list[Decoded]:
        try:
            if stop - start == len(records):
                return [self._decoder.decode(records, now)]
            part = slice(start, stop)
            some = replace(
                records,
                values=records.values[part],
                partitions=records.partitions[part],
                envelopes=[records.envelopes[place] for place in range(start, stop)],
            )
            return [_moved(self._decoder.decode(some, now), start)]
        except ServiceError:
            raise
        except Exception as error:
            if not self._has_logged:
                log.error("an unexpected error in decoding a message", topic=records.topic, exc_info=error)
                self._has_logged = True
            if stop - start <= 1:
                detail = f"reading it raised an unexpected {type(error).__name__}, whose trace is in the log"
                return [Decoded(rejects=[Reject(self._only_model, "malformed", detail, start)])]
        middle = (start + stop) // 2
        return self._decode(records, start, middle, now) + self._decode(records, middle, stop, now)


def _moved(decoded: Decoded, start: int) -> Decoded:
    """As if the records had been decoded in their place in the whole batch."""

    def move(events: Events) -> Events:
        return replace(events, records=events.records + start)

    return replace(
        decoded,
        events={key: move(events) for key, events in decoded.events.items()},
        rejects=[
            replace(each, record=each.record + start) if each.record >= 0 else each
            for each in decoded.rejects
        ],
    )
