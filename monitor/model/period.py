"""A period of a model's history, as the analyses are asked about it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.model.performance.cohorts import PairTotals


@dataclass(frozen=True, slots=True)
class Period:
    """The windows that begin from `start` up to but not including `end`."""

    start: int
    end: int
    pairs: PairTotals[Any]
    """Its cohorts, added up."""
    open_window: int | None
    """The start of the window that is still taking rows, if the period holds it."""
    is_everything: bool
    """Whether it covers all that is kept, so that figures which have no time of their own belong to it."""
