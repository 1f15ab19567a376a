"""The kinds of break that only a forecast or a multi-label model can have."""

from collections import Counter
from statistics import median
from typing import Any

from monitor.drill.kinds import Kind, Target, amounts_in, like, with_amounts
from monitor.tasks.interface import Abilities


def _narrowed(target: Target) -> list[Any]:
    def narrow(quantiles: Any) -> Any:
        middle = median(amounts_in(quantiles) or [0])
        return with_amounts(quantiles, lambda value: like((value + middle) / 2, value))

    return target.each(narrow)


def _label_lost(target: Target) -> list[Any]:
    """The label that is likely most often gets a score of 0."""
    rows = [row for row in target.whole.tolist() if isinstance(row, dict)]
    likely = Counter(
        name for row in rows for name, score in row.items() if max(amounts_in(score), default=0) >= 0.5
    )
    lost = {name: 0.0 for name, _ in likely.most_common(1)}
    return target.each(lambda row: row | lost if isinstance(row, dict) and row.keys() >= lost.keys() else row)


_NARROWED = Kind("narrowed", "intervals half as wide", "output", _narrowed)
_LABEL_LOST = Kind("label_lost", "one label never predicted", "output", _label_lost)
TASK_KINDS = (_NARROWED, _LABEL_LOST)


def kinds_for(abilities: Abilities) -> tuple[Kind, ...]:
    return (_NARROWED,) * abilities.predicts_quantiles + (_LABEL_LOST,) * abilities.predicts_labels
