"""Runs the rule for broken columns on a model's rows, and keeps its state."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping

from detectors.alerting.cause import Cause
from detectors.breaks.baseline import Baseline
from detectors.breaks.rule import BreakRule
from detectors.breaks.state import WatchState
from detectors.breaks.watch import BreakWatch, Change
from detectors.column import Array, Column
from monitor.common.units import DAY, END_OF_TIME, HOUR
from monitor.config.model import ModelSettings
from monitor.model.alerts import Alerts
from monitor.model.drift.vectors import as_features, columns_for_breaks, ratios_by_feature
from monitor.model.pages import LatestBreak
from monitor.reference.data import Rows
from monitor.reference.drift import DriftReference, Vectors
from monitor.reference.vectors import VectorReference
from monitor.state.store import Space

_RULE, _BASELINE, _STATE, _VECTORS = b"rule", b"baseline", b"state", b"vectors"
_ONSET_ERROR = 6 * HOUR


class StoredWatch:
    """A `BreakWatch` that survives restarts. Until `fit` is called, it sees nothing."""

    def __init__(
        self, space: Space, settings: ModelSettings, alerts: Alerts, strictness: float = 1.0
    ) -> None:
        self._space = space
        self._settings = settings
        self._alerts = alerts
        self._strictness = strictness
        self._watch: BreakWatch | None = None
        self._used = False
        self._next_look: int | None = None
        self._ratios: dict[str, float] | None = None
        self._vectors = space.load(_VECTORS, dict[str, VectorReference]) or {}
        rule, baseline = space.load(_RULE, BreakRule), space.load(_BASELINE, Baseline)
        if rule and baseline:
            self._start(rule, baseline, space.load(_STATE, WatchState))

    @property
    def is_fitted(self) -> bool:
        return self._watch is not None

    def fit(
        self,
        columns: Mapping[str, Column],
        times: Array | None,
        outputs: Collection[str],
        *,
        relate: bool,
        vectors: Vectors | None = None,
    ) -> None:
        self.clear()
        if vectors:
            self._vectors = {name: each.without_space() for name, each in vectors.items()}
            self._space.save(_VECTORS, self._vectors)
            columns = columns_for_breaks(columns, vectors)
        if max(map(len, columns.values()), default=0):
            rule, baseline = BreakRule.fit(columns, times, outputs, relate=relate)
            self._space.save(_RULE, rule)
            self._space.save(_BASELINE, baseline)
            self._start(rule, baseline, None)

    def clear(self) -> None:
        self._watch = self._ratios = self._next_look = None
        self._vectors = {}
        for key in (_RULE, _BASELINE, _STATE, _VECTORS):
            self._space.delete(key)

    def add(self, times: Array, keys: Array, columns: Mapping[str, Column]) -> None:
        if self._watch:
            self._used = True
            self._watch.add(times, keys, columns_for_breaks(columns, self._vectors))
            self._next_look = self._watch.state.waiting.next_look()

    def advance(self, until: int) -> list[Change]:
        if self._watch is None:
            return []
        self._watch.exclude(self._alerts.excluded_periods)
        if self._next_look is None or self._next_look > until:
            return []
        self._used, self._ratios = True, None
        changes = self._watch.advance(until)
        self._next_look = self._watch.state.waiting.next_look()
        return [Change(time, self._as_features(causes)) for time, causes in changes]

    def next_look(self) -> int | None:
        return self._next_look

    def causes(self) -> list[Cause]:
        return self._as_features(self._watch.causes()) if self._watch else []

    def causes_until(self, until: int) -> list[Cause]:
        """Advance, and return the breaks that stand, with any that began and ended on the way."""
        before = self.causes()
        passing = [cause for change in self.advance(until) for cause in change.causes if cause not in before]
        return first_of_each([*self.causes(), *passing])

    def ratios(self) -> dict[str, float]:
        if self._ratios is None:
            ratios = self._watch.ratios() if self._watch else {}
            self._ratios = ratios_by_feature(ratios, self._vectors, self._settings.never_alert_on)
        return self._ratios

    def save(self) -> None:
        if self._watch and (self._used or self._watch.baseline_changed):
            self._watch.forget_names()
            self._space.save(_STATE, self._watch.state)
            if self._watch.baseline_changed:
                self._space.save(_BASELINE, self._watch.baseline)
            self._watch.baseline_changed = self._used = False

    def _as_features(self, causes: list[Cause]) -> list[Cause]:
        return as_features(causes, self._vectors, self._settings.never_alert_on)

    def _start(self, rule: BreakRule, baseline: Baseline, state: WatchState | None) -> None:
        settings, self._ratios = self._settings, None
        private = {name for name in rule.names if settings.is_private(name)}
        self._watch = BreakWatch(rule, baseline, state, settings.sensitivity, self._strictness, private)
        self._next_look = self._watch.state.waiting.next_look()


class Breaks:
    """The whole model's broken columns, as of the last step that has closed."""

    def __init__(self, space: Space, settings: ModelSettings, alerts: Alerts) -> None:
        self.watch = StoredWatch(space, settings, alerts)
        self._latest = alerts.latest_breaks
        self._ahead: deque[Change] = deque()
        """Changes in steps that are about to close. Looking at many steps in one go is far cheaper."""
        self.is_confirmed: Callable[[str, int], bool] = lambda column, time: True
        """A second opinion on a column's break, without which it raises no alert."""

    def clear(self) -> None:
        self.watch.clear()
        self._latest.clear()
        self._ahead.clear()

    def fit(self, inputs: DriftReference, rows: Rows | None) -> None:
        if rows is not None:
            columns = reference_columns(inputs, rows)
            self.watch.fit(columns, rows.times, inputs.outputs, relate=True, vectors=inputs.vectors)

    def add(self, times: Array, keys: Array, columns: Mapping[str, Column], complete_until: int) -> None:
        """The caller must `close` up to `complete_until` before the next `save`."""
        self.watch.add(times, keys, columns)
        self._ahead += self.watch.advance(complete_until)

    def next_change(self) -> int | None:
        """The earliest time at which the broken columns may change without more rows."""
        return self._ahead[0].time if self._ahead else self.watch.next_look()

    def close(self, time: int) -> bool:
        """Returns whether the broken columns have changed."""
        self._ahead += self.watch.advance(time)
        if not self._ahead or self._ahead[0].time > time:
            return False
        latest = self._latest
        while self._ahead and self._ahead[0].time <= time:
            change = self._ahead.popleft()
            standing = {cause.column: cause for cause in change.causes}
            for column, each in latest.items():
                if each.ended == END_OF_TIME and column not in standing:
                    each.ended = change.time
            latest |= {column: LatestBreak(cause) for column, cause in standing.items()}
        return True

    def with_drift(self, drift: Iterable[Cause], start: int, end: int) -> list[Cause]:
        """The causes for a step: its breaks, then the drift that no break explains."""
        latest = self._latest
        broken = [each.cause for each in latest.values() if each.ended > end or each.cause.since >= start]
        broken = [cause for cause in broken if self.is_confirmed(cause.column, end)]
        # The drift rule takes longer to see that a break is over.
        unexplained = [
            cause
            for cause in drift
            if (each := latest.get(cause.column)) is None
            or cause.since < each.cause.since - _ONSET_ERROR
            or end - DAY > each.ended
        ]
        return first_of_each([*broken, *unexplained])

    def save(self) -> None:
        self.watch.save()


def reference_columns(inputs: DriftReference, rows: Rows) -> dict[str, Column]:
    return inputs.convert(inputs.raw_features(rows.features, len(rows)) | rows.outputs)[0]


def first_of_each(causes: Iterable[Cause]) -> list[Cause]:
    """One cause for each column."""
    first: dict[str, Cause] = {}
    for cause in causes:
        first.setdefault(cause.column, cause)
    return list(first.values())
