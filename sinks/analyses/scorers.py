"""Scores from a field, a model or a plug-in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sinks.prometheus.declaration import Metric, Rank, declare

CASE_STATES = ("scored", "missing", "failed", "skipped", "lost")
OVER_BUDGET = "over_budget"

MEAN = declare("scorer_mean", "model scorer", "A score's mean in the quality window.", Rank.HEADLINE)
NORMAL = declare("scorer_reference_mean", "model scorer", "A score's mean in its reference.", Rank.HEADLINE)
DRIFT = declare("scorer_drift", "model column method", "A score's distance from its reference.", Rank.SCORE)
CASES = declare(
    "scorer_cases_total",
    "model scorer state",
    "Cases by what became of them: scored, missing, failed, skipped, lost or over_budget.",
)
BACKLOG = declare("scorer_backlog_cases", "model scorer", "Cases that wait for the worker.", Rank.HEADLINE)
DEATHS = declare("scorer_worker_deaths_total", "model", "Times the worker died or hung.")
USED = declare(
    "scorer_budget_used_ratio",
    "model scorer resource",
    "The share of today's budget of `calls` or `tokens` that is used.",
    Rank.HEADLINE,
)
SPENT = declare("scorer_budget_spent", "model scorer", "1 while today's budget has no room for a request.")
KAPPA = declare(
    "scorer_kappa", "model scorer", "Cohen's kappa of its grades and people's labels.", Rank.HEADLINE
)
COMPARED = declare("scorer_labelled_cases_total", "model scorer", "The cases behind `scorer_kappa`.")


@dataclass(frozen=True, slots=True)
class BudgetView:
    """Of the current UTC day."""

    calls: int
    max_calls: int
    tokens: int
    max_tokens: int
    spent: bool


@dataclass(frozen=True, slots=True)
class AgreementView:
    cases: int
    """Those with both a grade and a person's label."""
    agreed: int
    unusable_labels: int
    """Labels that are not among the scorer's grades."""
    kappa: float | None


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
    budget: BudgetView | None = None
    agreement: AgreementView | None = None
    problem: str | None = None
    """Why the endpoint's latest case failed, if it did."""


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
            if budget := scorer.budget:
                yield USED, (model, name, "calls"), budget.calls / budget.max_calls
                yield USED, (model, name, "tokens"), budget.tokens / budget.max_tokens
                yield SPENT, (model, name), int(budget.spent)
            if scorer.agreement:
                yield KAPPA, (model, name), scorer.agreement.kappa
                yield COMPARED, (model, name), scorer.agreement.cases
            for state, count in scorer.cases.items():
                yield CASES, (model, name, state), count
            for column, scores in scorer.drift.items():
                for method, score in scores.items():
                    yield DRIFT, (model, column, method), score
