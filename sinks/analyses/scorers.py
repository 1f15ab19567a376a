"""Scores from a field, a model or a plug-in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sinks.prometheus.declaration import Metric, Rank, declare

CASE_STATES = ("scored", "missing", "failed", "skipped", "lost")

MEAN = declare("scorer_mean", "model scorer", "A score's mean in the quality window.", Rank.HEADLINE)
NORMAL = declare("scorer_reference_mean", "model scorer", "A score's mean in its reference.", Rank.HEADLINE)
DRIFT = declare("scorer_drift", "model column method", "A score's distance from its reference.", Rank.SCORE)
CASES = declare(
    "scorer_cases_total",
    "model scorer state",
    "Cases by what became of them: scored, missing, failed, skipped or lost.",
)
BACKLOG = declare("scorer_backlog_cases", "model scorer", "Cases that wait for the worker.", Rank.HEADLINE)
DEATHS = declare("scorer_worker_deaths_total", "model", "Times the worker died or hung.")


@dataclass(frozen=True, slots=True)
class ScorerView:
    kind: str
    count: int
    mean: float | None
    drift: Mapping[str, Mapping[str, float]]
    """By column, then method."""
    reference_mean: float | None
    """None while the reference is being learned."""
    cases: Mapping[str, int]
    sample: float | None
    backlog: int | None
    """Like `sample`, None for a score that needs no worker."""


@dataclass(frozen=True, slots=True)
class ScorersView:
    scorers: Mapping[str, ScorerView]
    worker_deaths: int | None

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float | None]]:
        yield DEATHS, (model,), self.worker_deaths
        for name, scorer in self.scorers.items():
            yield MEAN, (model, name), scorer.mean
            yield NORMAL, (model, name), scorer.reference_mean
            yield BACKLOG, (model, name), scorer.backlog
            for state, count in scorer.cases.items():
                yield CASES, (model, name, state), count
            for column, scores in scorer.drift.items():
                for method, score in scores.items():
                    yield DRIFT, (model, column, method), score
