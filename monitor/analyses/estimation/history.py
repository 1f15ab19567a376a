"""Each window's estimate, kept so that any period can be estimated."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np

from detectors.column import Array
from monitor.analyses.estimation.fitting import Identity, Method
from monitor.common.merging import merge_by_key
from monitor.model.view import ModelView
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space

T = TypeVar("T")


class WindowEstimate(msgspec.Struct):
    count: int
    sums: Array

    @staticmethod
    def merge(parts: list["WindowEstimate"]) -> "WindowEstimate":
        return WindowEstimate(sum(part.count for part in parts), np.sum([part.sums for part in parts], 0))


class EstimateHistory:
    """Sums mean something only to the fit that made them, so they are kept by its identity."""

    def __init__(self, space: Space, model: ModelView) -> None:
        self._model, window = model, model.settings.window
        self.estimates: SummaryTable[Mapping[Identity, WindowEstimate]] = SummaryTable(
            space.child("estimates"),
            dict[Identity, WindowEstimate],
            window,
            partial(merge_by_key, merge=WindowEstimate.merge),
        )
        self.compared: SummaryTable[Mapping[Identity, Array]] = SummaryTable(
            space.child("compared"),
            dict[Identity, np.ndarray],
            window,
            partial(merge_by_key, merge=np.add.reduce),
        )
        """What was expected of each mature cohort, and what happened."""

    def drop_before(self, stop: int | None) -> None:
        self.estimates.drop_before(stop)
        self.compared.drop_before(stop)

    def save(self) -> None:
        self.drop_before(self._model.kept_from)
        self.estimates.save()
        self.compared.save()


def newest(
    by_fit: Mapping[Identity, T] | None, method_of: Callable[[Identity], Method | None]
) -> tuple[Method, T] | None:
    """The sums of the newest fit that is still kept, with its method."""
    for identity, sums in sorted((by_fit or {}).items(), key=lambda item: item[0], reverse=True):
        if method := method_of(identity):
            return method, sums
    return None
