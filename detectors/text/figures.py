"""Figures from statistics, which add up: the same function scores one sentence and a whole corpus."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

from detectors.performance.ratios import ratio

Statistics: TypeAlias = dict[str, list[float]]
"""One pair's statistics, by metric."""

AGAINST_REFERENCES = (
    "bleu", "chrf", "ter", "rouge1", "rouge2", "rouge_l", "gleu", "meteor", "cider", "wer", "cer",
)  # fmt: skip
COMPUTED = (*AGAINST_REFERENCES, "hter")
LABEL_MEAN, TRUNCATED = "label_mean", "truncated_share"
EDIT_RATES = {"ter": 100, "hter": 100, "wer": 1, "cer": 1}
"""Lower is better for these. Each has its scale."""


def figure(metric: str, statistics: Sequence[float], *, sentence: bool = False) -> float | None:
    """All but BLEU and chrF have two statistics, a numerator and a denominator.

    >>> figure("ter", [3, 6])
    50.0
    """
    if metric in ("bleu", "chrf"):
        scorer = _sacrebleu(metric, sentence)
        # sacrebleu takes whole counts. Sums of weights are first made so large that rounding loses nothing.
        scale = 2.0**50 / max(statistics) if any(each % 1 for each in statistics) else 1
        return float(scorer._compute_score_from_stats([round(each * scale) for each in statistics]).score)
    part, whole = statistics
    return ratio(EDIT_RATES.get(metric, 1) * part, whole)


@cache
def _sacrebleu(metric: str, sentence: bool) -> Any:
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

    return BLEU(effective_order=sentence) if metric == "bleu" else CHRF()
