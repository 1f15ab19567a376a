"""The cases sent to people."""

from collections.abc import Iterator
from dataclasses import dataclass

from sinks.prometheus.declaration import Metric, declare

SENT = declare("review_cases_total", "model reason", "Cases sent for review, as random or as worst.")
SET_ASIDE = declare("review_set_aside_total", "model", "Outcomes kept out of the figures.")
WAITING = declare("review_waiting_cases", "model", "Cases that wait to be labelled on the page.")
ANSWERED = declare("review_answered_total", "model", "Cases that were labelled on the page.")
DROPPED = declare(
    "review_dropped_total", "model", "Cases that left the page's queue unanswered, for age or lack of room."
)


@dataclass(frozen=True, slots=True)
class ShownCase:
    id: str
    time: float
    value: float
    texts: dict[str, str]


@dataclass(frozen=True, slots=True)
class QueueView:
    waiting: int
    answered: int
    dropped: int


@dataclass(frozen=True, slots=True)
class ReviewView:
    random_share: float
    signal: str | None
    """None if only the random part is sent."""
    sent_random: int
    sent_worst: int
    set_aside: int
    shown: tuple[ShownCase, ...]
    """Empty unless the config asks for them."""
    queue: QueueView | None = None
    """The cases to label on the page, as they are now, whatever the period."""

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        yield SENT, (model, "random"), self.sent_random
        yield SENT, (model, "worst"), self.sent_worst
        yield SET_ASIDE, (model,), self.set_aside
        if self.queue is not None:
            yield WAITING, (model,), self.queue.waiting
            yield ANSWERED, (model,), self.queue.answered
            yield DROPPED, (model,), self.queue.dropped
