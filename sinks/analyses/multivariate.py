"""The relations between features that are furthest from normal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sinks.prometheus.declaration import Metric, Rank, declare

if TYPE_CHECKING:
    from detectors.multivariate.rule import Relation

DISTANCE = declare(
    "multivariate_distance",
    "model",
    "How far the most changed correlation between features is from normal; above 1 is outside its band.",
    Rank.HEADLINE,
)


@dataclass(frozen=True, slots=True)
class MultivariateView:
    pairs: int
    furthest: tuple["Relation", ...]
    """In the last block of windows; never empty."""

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        yield DISTANCE, (model,), self.furthest[0].distance
