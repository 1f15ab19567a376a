"""The part of each cohort that belongs to versions with references of their own.

It is kept with its sign reversed, so that adding it to the whole leaves what the model's reference judges.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from detectors.column import Array
from monitor.model.context import Context
from monitor.model.pairs import APART, PairFrame
from monitor.model.performance.cohorts import (
    Cohort,
    CohortAddition,
    CohortContents,
    Cohorts,
    as_negatives,
    merged,
)
from monitor.state.frame import totals_by
from monitor.state.store import Space

CHANCE = "outcome_chance"


class ApartPairs:
    def __init__(self, space: Space, context: Context, covers: Callable[[Array, Array], Array]) -> None:
        """`covers` masks such predictions, given their versions and times."""
        self.reversed = Cohorts(space, context)
        self._window = context.settings.window
        self._covers = covers

    def count_predictions(self, predictions: PairFrame, whole: Cohorts) -> None:
        starts = predictions.times - predictions.times % self._window
        for start, count in totals_by(starts).items():
            if (cohort := whole.table.get(start)) is None:
                continue
            own = self._cohort(cohort)
            own.predictions += count
            for chance in (
                predictions[CHANCE][starts == start].tolist() if CHANCE in predictions.columns else ()
            ):
                own.chances[chance] = own.chances.get(chance, 0) + 1
            if whole.fills_missing:
                rows, task = predictions.take(starts == start), whole.task_at(cohort.threshold)
                negatives = as_negatives(task, rows, np.full(count, -1, np.int64))
                self.reversed.add(own, CohortAddition(unanswered=negatives), 1)

    def gather(self, cohort: Cohort, pairs: PairFrame) -> PairFrame:
        """Returns the same pairs, of which those that are apart will not be sampled."""
        if not (apart := pairs[APART]).any():
            return pairs
        pairs = PairFrame(pairs.times, pairs.columns | {"revision": np.where(apart, 0, pairs.revision)})
        own, rows = self._cohort(cohort), pairs.take(apart)
        own.labelled += int((rows.weight * rows.first).sum())
        self.reversed.gather(
            own, PairFrame(rows.times, rows.columns | {"weight": -rows.weight}), slice(0, len(rows)), 1
        )
        return pairs

    def remainder(
        self, cohort: Cohort, contents: CohortContents[Any] | None
    ) -> tuple[Cohort, CohortContents[Any] | None]:
        """Of a mature cohort."""
        if contents is None or (own := self.reversed.table.get(cohort.start)) is None:
            return cohort, contents
        predictions = cohort.predictions - own.predictions
        labelled = predictions if self.reversed.fills_missing else cohort.labelled - own.labelled
        chances = {chance: count - own.chances.get(chance, 0) for chance, count in cohort.chances.items()}
        cohort = replace(cohort, predictions=max(predictions, labelled), labelled=labelled, chances=chances)
        if labelled <= 0:
            return cohort, None
        less, sample = self.reversed.contents(own) or CohortContents(1), contents.sample
        summary = merged([contents.summary, less.summary, less.unanswered])
        if sample is not None:
            sample = sample.take(~self._covers(sample.version, sample.times))
        return cohort, replace(contents, summary=summary, sample=sample)

    def _cohort(self, whole: Cohort) -> Cohort:
        """Marks it as changed."""
        table = self.reversed.table
        table[whole.start] = own = table.get(whole.start) or Cohort(whole.start, whole.end, whole.threshold)
        return own
