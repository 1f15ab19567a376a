"""The evidence on one champion and one challenger."""

import msgspec
import numpy as np

from detectors.column import Array
from detectors.comparison.bootstrap import Difference
from detectors.comparison.sequence import (
    Terms,
    arm_moments,
    cohort_terms,
    loss_difference,
    mcnemar,
    shared_moments,
)
from detectors.performance.sums import Sums
from monitor.analyses.comparison.history import ComparisonHistory
from monitor.analyses.comparison.matching import match
from monitor.analyses.comparison.pairs import VersionPair
from monitor.analyses.comparison.samples import ROLES, SHARED, BootstrapSamples
from monitor.common.units import SECOND
from monitor.model.pairs import PairFrame
from monitor.model.view import ModelView
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.state.table import TimeTable
from sinks.analyses.comparison import TrialView, Verdict

_MOST_STRATA = 60
_GROWTH_TO_REDRAW = 1.05  # A bootstrap takes a third of a second.


class CohortSums(msgspec.Struct):
    """One open cohort. Sums are exact, so a correction leaves nothing behind."""

    predictions: list[int] = msgspec.field(default_factory=lambda: [0, 0])
    arms: dict[tuple[int, int], Sums] = {}
    """By stratum and role."""
    shared: Sums | None = None
    counted: Array | None = None
    """Its part of the total, once it is mature."""


class PairEvidenceState(msgspec.Struct):
    total: Sums = msgspec.field(default_factory=lambda: Sums(np.zeros((len(Terms._fields), 0))))
    verdicts: list[str] = []
    """Those that have been reached so far."""
    differences: dict[str, Difference] = {}
    drawn_at: float = 0.0
    """The challenger's pairs when the bootstrap was last drawn."""


class PairEvidence:
    def __init__(self, space: Space, model: ModelView, pair: VersionPair, history: ComparisonHistory) -> None:
        self._history = history
        self.space = space
        self.pair = pair
        self._model = model
        self._settings = settings = model.settings
        self._width = max(settings.step, settings.window // _MOST_STRATA)
        self.state = Stored(space, b"state", PairEvidenceState, PairEvidenceState)
        self._records = TimeTable(space.child("cohorts"), CohortSums)
        self._samples = BootstrapSamples(space.child("samples"), model)

    def count(self, start: int, role: int, predictions: int) -> None:
        self._record(start).predictions[role] += predictions

    def add(self, pairs: PairFrame) -> None:
        """Pairs of any cohorts and versions, with their `loss`."""
        pairs = pairs.take((pairs.predicted >= self.pair.since) & (pairs.predicted < self.pair.until))
        champion, challenger, shared = match(
            *(pairs.take(pairs.version == each) for each in self.pair.versions)
        )
        window, touched = self._settings.window, set()
        for role, own in enumerate((champion, challenger)):
            self._samples.add(ROLES[role], own)
            strata = own.predicted - own.predicted % window % self._width
            for time in np.unique(strata).tolist():
                rows, start = strata == time, time - time % window
                arms, key = self._record(start).arms, ((time - start) // self._width, role)
                arms[key] = _plus(arms.get(key), arm_moments(own["loss"][rows]), own.weight[rows])
                touched.add(start)
        self._samples.add(SHARED, shared)
        starts = shared.predicted - shared.predicted % window
        for start in np.unique(starts).tolist():
            own, record = shared.take(starts == start), self._record(start)
            record.shared = _plus(record.shared, shared_moments(own["rival_loss"] - own["loss"]), own.weight)
        for start in touched:
            if self._records[start].counted is not None:
                self.weigh(start, final=False)

    def weigh(self, start: int, *, final: bool) -> bool:
        """Add a mature cohort to the total, replacing its earlier part. Returns whether it has evidence."""
        if start not in self._records:
            return False
        record = self._record(start)
        strata = _strata(record)
        shared = np.array(record.shared.rounded() if record.shared else np.zeros(5))
        expected = np.array(record.predictions) * (0 if final else self._settings.expected_coverage)
        terms = cohort_terms(np.array(list(strata.values())).reshape(-1, 2, 3), shared, expected)
        before = np.array(Terms()) if record.counted is None else record.counted
        record.counted = np.array(terms, float)
        self._history.record(start, self.pair, record.counted)
        self.state.value.total = _plus(
            self.state.value.total, np.array([record.counted, before]).T, np.array([1, -1])
        )
        return terms.weight > 0

    def close(self, start: int, *, mature: bool) -> None:
        if mature and self.weigh(start, final=True):
            self._balance(start)
        self._records.drop_before(start + 1)

    def resample(self) -> None:
        """The next view draws its bootstrap again."""
        self.state.value.drawn_at = 0.0

    def view(self, *, bootstrap: bool) -> TrialView:
        total = Terms(*self.state.peek.total.rounded())
        enough = min(total.champions, total.challengers) >= self._settings.min_count
        if bootstrap and enough and total.challengers > _GROWTH_TO_REDRAW * self.state.peek.drawn_at:
            for start in self._records.between():
                if self._records[start].counted is not None:
                    self._balance(start)
            self.state.value.differences = self._samples.differences(paired=_is_paired(total))
            self.state.value.drawn_at = total.challengers
        differences = self.state.peek.differences if bootstrap else {}
        return trial_view(self._model, self.pair.versions, self.pair.since, total, differences)

    def save(self) -> None:
        self._records.save()
        self._samples.save()
        self.state.save()

    def _record(self, start: int) -> CohortSums:
        """For changing."""
        record = self._records[start] = self._records.get(start) or CohortSums()
        return record

    def _balance(self, start: int) -> None:
        counts = {place: moments[:, 0] for place, moments in _strata(self._records[start]).items()}
        self._samples.balance(start, start + self._settings.window, self._width, counts)


def trial_view(
    model: ModelView, versions: tuple[str, str], since: int, total: Terms, differences: dict[str, Difference]
) -> TrialView:
    binary, paired = model.task.loss_is_binary, _is_paired(total)
    enough = min(total.champions, total.challengers) >= model.settings.min_count
    interval = loss_difference(total, binary=binary) if enough else None
    verdict: Verdict = "undecided"
    if interval and not interval.lower <= 0 <= interval.upper:
        verdict = "challenger_better" if interval.upper < 0 else "champion_better"
    discordant = (max(0, int(count)) for count in (total.champion_worse, total.challenger_worse))
    return TrialView(
        *versions,
        since / SECOND,
        "shadow" if paired else "canary",
        {"champion": int(total.champions), "challenger": int(total.challengers)},
        verdict,
        interval,
        mcnemar(*discordant) if paired and binary else None,
        differences if enough else {},
    )


def _is_paired(total: Terms) -> bool:
    return total.shared > 0 and 2 * total.shared >= total.challengers


def _strata(record: CohortSums) -> dict[int, Array]:
    strata: dict[int, Array] = {}
    for (place, role), sums in sorted(record.arms.items()):
        strata.setdefault(place, np.zeros((2, 3)))[role] = sums.rounded()
    return strata


def _plus(sums: Sums | None, terms: Array, weights: Array) -> Sums:
    added = Sums.of(terms, weights)
    return added if sums is None else Sums.merge([sums, added])
