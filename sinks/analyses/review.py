"""The cases sent to people."""

from collections.abc import Iterator
from dataclasses import dataclass

from sinks.prometheus.declaration import Metric, declare

SENT = declare("review_cases_total", "model reason", "Cases sent for review, as random or as worst.")
SET_ASIDE = declare("review_set_aside_total", "model", "Outcomes kept out of the figures.")


@dataclass(frozen=True, slots=True)
class ShownCase:
    id: str
    time: float
    value: float
    texts: dict[str, str]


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

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        yield SENT, (model, "random"), self.sent_random
        yield SENT, (model, "worst"), self.sent_worst
        yield SET_ASIDE, (model,), self.set_aside
