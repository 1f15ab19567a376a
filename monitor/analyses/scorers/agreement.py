"""How a judge's grades compare with people's labels of the same cases."""

from typing import Any

import numpy as np

from detectors.column import Array
from detectors.scorers.kappa import cohens_kappa
from monitor.analyses.scorers.pairing import FieldJoin, Met
from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.common.values import canonical_text
from monitor.config.analyses.scorers import ScorerSettings
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored
from sinks.analyses.scorers import AgreementView

_YES_OR_NO = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}


class Agreement:
    """Counts cases by grade, in rows, and by label. The last column is of labels that are not grades."""

    def __init__(self, scorer: ScorerSettings, field: str, model: ModelView, space: Space) -> None:
        self.field = field
        self._scorer, self._model = scorer, model
        self._size = scorer.scale or 2
        self._join = FieldJoin(space.child("pairing"), model.settings.outcome_horizon)
        self._total: Stored[Array] = Stored(space, b"total", np.ndarray, self._empty)
        self._history: SummaryTable[Array] = SummaryTable(
            space.child("history"), np.ndarray, model.settings.window, np.add.reduce
        )

    def add_score(self, name: str, time: int, score: float) -> None:
        """An expected grade counts as the nearest one, and Q² as whether any claim is unsupported."""
        grade = int(score > 0) if self._scorer.type == "q2" else int(score + 0.5) - bool(self._scorer.scale)
        self._count(self._join.add_prediction(name, time, "", {"grade": grade}))

    def add_label(self, name: str, time: int, label: Any) -> None:
        if label != "":
            self._count(self._join.add_outcome(name, time, {"label": self._column(label)}))

    def expire(self, time: int) -> None:
        self._join.expire(time)

    def forget_windows(self) -> None:
        self._history.drop_before(None)

    def view(self, period: Period | None = None) -> AgreementView:
        """A case counts at the later of its two times. Without a period, all cases so far count."""
        counts = self._total.peek
        if period is not None:
            span = (BEFORE_TIME, END_OF_TIME) if period.is_everything else (period.start, period.end)
            counts = self._empty() if (merged := self._history.merged(*span)) is None else merged
        graded = counts[:, :-1]
        return AgreementView(
            int(graded.sum()), int(graded.trace()), int(counts[:, -1].sum()), cohens_kappa(graded)
        )

    def save(self) -> None:
        self._history.drop_before(self._model.kept_from)
        for part in (self._join, self._total, self._history):
            part.save()

    def _empty(self) -> Array:
        return np.zeros((self._size, self._size + 1), np.int64)

    def _column(self, label: Any) -> int:
        word, scale = canonical_text(label), self._scorer.scale
        is_rating, positive = self.field == "label", self._model.settings.positive_label
        if word is not None and is_rating and positive is not None and not scale:
            word = str(int(word == positive))
        columns = {str(place + 1): place for place in range(scale)} if scale else _YES_OR_NO
        if (column := columns.get(str(word).casefold())) is None:
            return self._size
        # A text's `label` is high for a good text, where these scorers are high for a bad one.
        return self._size - 1 - column if is_rating and self._scorer.good_direction == "lower" else column

    def _count(self, pairs: list[Met]) -> None:
        for time, _, case in pairs:
            counts = self._empty()
            counts[case["grade"], case["label"]] = 1
            self._total.value = self._total.peek + counts
            self._history.add(time, counts)
