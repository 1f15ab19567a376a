"""One ranking against its judgments, with trec_eval's conventions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Scores(NamedTuple):
    precision: float = 0.0
    recall: float = 0.0
    ndcg: float = 0.0
    hit_rate: float = 0.0
    mrr: float = 0.0
    map: float = 0.0


@dataclass(frozen=True, slots=True)
class Measures:
    """An unjudged item has grade 0, and a query with nothing relevant scores 0.

    >>> round(Measures(k=5).score("abcde", {"a": 1, "c": 1, "d": 1}).ndcg, 5)
    0.90603
    """

    k: int = 10
    gain: Literal["linear", "exponential"] = "linear"
    min_grade: float = 1.0
    """The lowest relevant grade. nDCG ignores it, and counts every positive grade."""

    def score(self, ranking: Sequence[str | None], grades: Mapping[str, float]) -> Scores:
        """An item that is repeated keeps its place, and counts only the first time."""
        unshown = {item: grade for item, grade in grades.items() if grade > 0}
        if not unshown:
            return Scores()
        ideal = sorted(unshown.values(), reverse=True)
        shown = [unshown.pop(item or "", 0.0) for item in ranking[: self.k]]
        ndcg = self._dcg(shown, ideal[0]) / self._dcg(ideal[: self.k], ideal[0])
        ranks = [rank for rank, grade in enumerate(shown, 1) if grade >= self.min_grade]
        if not ranks:
            return Scores(ndcg=ndcg)
        relevant = sum(grade >= self.min_grade for grade in ideal)
        precisions = sum(found / rank for found, rank in enumerate(ranks, 1))
        return Scores(
            len(ranks) / self.k, len(ranks) / relevant, ndcg, 1.0, 1 / ranks[0], precisions / relevant
        )

    def _dcg(self, grades: Sequence[float], best: float) -> float:
        """Gains are in proportion to the best grade's, so that none overflows or vanishes."""
        return sum(
            self._gain(grade, best) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1) if grade
        )

    def _gain(self, grade: float, best: float) -> float:
        if self.gain == "linear":
            return grade / best
        return math.exp2(grade - best) * math.expm1(-grade * math.log(2)) / math.expm1(-best * math.log(2))
