"""Champions against challengers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from detectors.comparison.bootstrap import Difference
from detectors.comparison.sequence import Interval, McNemar
from sinks.prometheus.declaration import Metric, Rank, declare

Verdict: TypeAlias = Literal["undecided", "challenger_better", "champion_better"]
_PAIR = "model champion challenger"
VERDICT = declare(
    "comparison_verdict", _PAIR, "1 if the challenger is better, -1 if worse, 0 if undecided.", Rank.HEADLINE
)
LABELLED = declare(
    "comparison_labelled", f"{_PAIR} design", "The challenger's pairs compared.", Rank.HEADLINE
)
LOSS = declare(
    "comparison_loss_difference",
    f"{_PAIR} bound",
    "The challenger's mean loss less the champion's, with bounds that hold at all times.",
    Rank.HEADLINE,
)
MCNEMAR = declare("comparison_mcnemar_p_value", _PAIR, "McNemar's test, valid for one look.", Rank.SCORE)
DIFFERENCE = declare(
    "comparison_difference",
    f"{_PAIR} metric bound",
    "The challenger's metric less the champion's, with bootstrap bounds.",
    Rank.DETAIL,
)
_SIGNS: dict[Verdict, int] = {"undecided": 0, "challenger_better": 1, "champion_better": -1}


@dataclass(frozen=True, slots=True)
class TrialView:
    champion: str
    challenger: str
    since: float
    design: Literal["shadow", "canary"]
    labelled: Mapping[str, int]
    """By role."""
    verdict: Verdict
    loss_difference: Interval | None
    mcnemar: McNemar | None
    differences: Mapping[str, Difference]


@dataclass(frozen=True, slots=True)
class ComparisonView:
    trials: tuple[TrialView, ...]
    loss_name: str

    def series(self, model: str) -> Iterator[tuple[Metric, tuple[str, ...], float]]:
        for trial in self.trials:
            labels = (model, trial.champion, trial.challenger)
            yield VERDICT, labels, _SIGNS[trial.verdict]
            yield LABELLED, (*labels, trial.design), trial.labelled["challenger"]
            if trial.loss_difference:
                yield from _bounds(LOSS, labels, trial.loss_difference)
            if trial.mcnemar:
                yield MCNEMAR, labels, trial.mcnemar.p
            for name, difference in trial.differences.items():
                yield from _bounds(DIFFERENCE, (*labels, name), difference)


def _bounds(
    metric: Metric, labels: tuple[str, ...], interval: Interval
) -> list[tuple[Metric, tuple[str, ...], float]]:
    return [(metric, (*labels, bound), getattr(interval, bound)) for bound in ("lower", "estimate", "upper")]
