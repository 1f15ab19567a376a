"""Follows a stream, and says which of its columns are broken."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Self

import msgspec
import numpy as np

from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.breaks.baseline import Baseline, Day
from detectors.breaks.evidence import AFTER_LEAP, PARTIAL, SIGNS, TESTS, Weights, count_signs, tests_of
from detectors.breaks.norms import LOOK_BACK, Norms
from detectors.breaks.rule import LEAST_ROWS_IN_DAY, NEVER, BreakRule, plan_looks, read_columns
from detectors.breaks.sample import SLOT, Sample, category_code, thin
from detectors.breaks.signs import Sign, find_signs
from detectors.breaks.thresholds import thresholds
from detectors.breaks.wording import Finding, describe
from detectors.column import Array, Categories, Column

_STRICTNESS = {"low": 1.4, "normal": 1.0, "high": 0.8}
_RECENT_ROWS = 64
_MOST_NAMES = 4_000
_LONGEST_NAME = 60
_LEAST_CALM, _MOST_CALM = 20 * MINUTE, 6 * HOUR
_RELATIONS = tests_of(Sign.REVERSED, Sign.OVER, Sign.UNDER)


class Break(msgspec.Struct):
    """A broken column. It stays so until no sign has shown for both some time and some rows."""

    cause: Cause
    last_shown: int
    time_needed: int
    rows_needed: int
    calm_rows: int = 0

    def is_over(self, showing: bool, now: int, rows: int, rows_a_day: float) -> bool:
        if showing:
            # A break that shows only now and then must stay away for longer.
            self.rows_needed = max(self.rows_needed, min(3 * self.calm_rows, int(rows_a_day / 2)))
            self.last_shown, self.calm_rows = now, 0
            return False
        self.calm_rows += rows
        return self.calm_rows >= self.rows_needed and now - self.last_shown >= self.time_needed


class Change(NamedTuple):
    time: int
    causes: list[Cause]
    """All that stand from then on."""


class WatchState(msgspec.Struct):
    """What changes with every look. The baseline changes once a day, and is stored apart."""

    evidence: Array
    onsets: Array
    """When each test's evidence last rose from zero."""
    stream_days: Array
    """How many days of the stream each column has learned."""
    waiting: Sample
    recent: Sample
    slots: tuple[int, int] = (NEVER // SLOT, NEVER // SLOT)
    """The last two slots that had rows."""
    looked: int = NEVER
    today: Day | None = None
    yesterday: Day | None = None
    """It joins the baseline a day late, in case a break began in it."""
    breaks: dict[int, Break] = {}
    excluded: list[tuple[int, int]] = []
    names: dict[int, str] = {}
    """The names of recent rows' categories, for sentences."""

    @classmethod
    def empty(cls, columns: int) -> Self:
        shape = (len(TESTS), columns)
        return cls(
            np.zeros(shape),
            np.zeros(shape, np.int64),
            np.zeros(columns, np.int64),
            Sample.empty(columns),
            Sample.empty(columns),
        )


class BreakWatch:
    """Give it rows in order of time with `add`, and call `advance` as time passes.

    What it says depends on the rows alone: not on how they are cut, nor on when `advance` is called.
    It keeps about 20 KB for each column, whatever the traffic.
    """

    def __init__(
        self,
        rule: BreakRule,
        baseline: Baseline,
        state: WatchState | None = None,
        sensitivity: Sensitivity = "normal",
        strictness: float = 1.0,
        private: Collection[str] = (),
    ) -> None:
        """No value of a `private` column is put in a sentence."""
        self._private = private
        self.rule = rule
        self.baseline = baseline
        self.state = state or WatchState.empty(len(rule.names))
        self.baseline_changed = False
        """Set when the baseline needs storing again. The caller clears it."""
        self._strictness = strictness * _STRICTNESS[sensitivity]

    def add(self, times: Array, keys: Array, columns: Mapping[str, Column]) -> None:
        state, rule = self.state, self.rule
        if not len(times):
            return
        # The last slot may have come in part before, and is thinned again as a whole.
        before, last = state.slots
        is_open = int(times.min()) // SLOT == last
        cut = int(state.waiting.times.searchsorted(last * SLOT)) if is_open else len(state.waiting)
        old = state.waiting[cut:]
        all_times, all_keys = np.concatenate([old.times, times]), np.concatenate([old.keys, keys])
        kept = thin(all_times, all_keys, rule.rate, before if is_open else last)
        is_new = kept >= len(old)
        rows = kept[is_new] - len(old)
        chosen = {name: columns[name][rows] for name in rule.names}
        values = np.empty((len(kept), len(rule.names)), np.float32)
        values[is_new], values[~is_new] = read_columns(chosen), old.values[kept[~is_new]]
        state.waiting = state.waiting[:cut] + Sample(all_times[kept], all_keys[kept], values)
        state.slots = tuple(sorted({before, last, *(times // SLOT).tolist()})[-2:])  # type: ignore[assignment]
        self._note_names(chosen)

    def next_look(self) -> int | None:
        """When the waiting rows will be looked at, unless more come."""
        return next(plan_looks(self.state.waiting.times, self.state.looked), (0, None))[1]

    def advance(self, until: int) -> list[Change]:
        """No more rows will come before `until`. Returns each change in the broken columns, in order."""
        state = self.state
        due = list(takewhile(lambda look: look[1] <= until, plan_looks(state.waiting.times, state.looked)))
        if not due:
            return []
        firsts, ends = [0, *(stop for stop, _ in due)], [end for _, end in due]
        rows, state.waiting = state.waiting, state.waiting[firsts[-1] :]
        changes: list[Change] = []
        first = 0
        while first < len(ends):
            date = (ends[first] - 1) // DAY
            stop = first + sum((end - 1) // DAY == date for end in ends[first:])
            today = self._day_at(date * DAY)
            own = rows[firsts[first] : firsts[stop]]
            changes += self._look(
                today, own, [row - firsts[first] for row in firsts[first : stop + 1]], ends[first:stop]
            )
            first = stop
        state.looked = ends[-1]
        return changes

    def exclude(self, periods: list[tuple[int, int]]) -> None:
        """Keep these periods, each a start and an end, out of the baseline, whether past or to come."""
        if periods != self.state.excluded:
            self.state.excluded = list(periods)
            for period in periods:
                self.baseline.forget(*period)
            self._refit()

    def causes(self) -> list[Cause]:
        return [each.cause for each in self.state.breaks.values()]

    def ratios(self) -> dict[str, float]:
        """For each column, 0 when calm and 1 where it is called broken."""
        ratios = np.minimum((self.state.evidence / self._needed).max(0), 1)
        ratios[list(self.state.breaks)] = 1
        return dict(zip(self.rule.names, ratios.tolist(), strict=True))

    @cached_property
    def _norms(self) -> Norms:
        return self.baseline.norms(self.rule.numeric)

    @cached_property
    def _weights(self) -> Weights:
        shares = self.baseline.shares()
        return Weights.of(shares, np.maximum(shares, self.baseline.latest_shares()), self._norms)

    @cached_property
    def _needed(self) -> Array:
        return (
            thresholds(
                self.baseline, self._norms, self._weights, self.rule.timed_days, self.state.stream_days
            )
            * self._strictness
        )

    def _note_names(self, columns: Mapping[str, Column]) -> None:
        state = self.state
        for name, column in columns.items():
            if isinstance(column, Categories) and name not in self._private:
                for code in set(column.codes.tolist()) - {-1}:
                    state.names[category_code(column.names[code])] = column.names[code][:_LONGEST_NAME]
        if len(state.names) > _MOST_NAMES:
            self.forget_names()

    def forget_names(self) -> None:
        """Keep only the names that a sentence may still need."""
        state = self.state
        held = set((state.recent + state.waiting).values[:, ~self.rule.numeric].ravel().tolist())
        state.names = {code: name for code, name in state.names.items() if code in held}

    def _day_at(self, start: int) -> Day:
        state = self.state
        ended = state.today
        if ended is not None and (ended.end > start or ended.rows < LEAST_ROWS_IN_DAY):
            ended.end = start + DAY
            return ended
        if state.yesterday is not None:
            self._learn(state.yesterday)
        state.yesterday = ended
        if ended is not None and not state.stream_days.any():
            # The first day shows how the stream differs from a file, and some tests wait for that.
            self._learn(ended)
            state.yesterday = None
        state.today = Day.empty(start, len(TESTS), len(self.rule.names))
        state.today.end = start + DAY
        return state.today

    def _learn(self, day: Day) -> None:
        state = self.state
        if any(start < day.end and day.start < end for start, end in state.excluded):
            return
        # A test that was off has gathered evidence against norms that could not be trusted.
        state.evidence[np.isinf(self._needed)] = 0
        self.baseline.learn(day)
        state.stream_days += day.healthy
        self._refit()

    def _refit(self) -> None:
        self.baseline_changed = True
        for name in ("_norms", "_weights", "_needed"):
            self.__dict__.pop(name, None)

    def _look(self, today: Day, rows: Sample, firsts: list[int], ends: list[int]) -> Iterator[Change]:
        state, needed = self.state, self._needed
        measured = self.rule.measure(rows.values, state.recent.values)
        counts = count_signs(find_signs(measured, self._norms), firsts[:-1])
        today.add(rows.keys, measured)
        today.counts += counts.sum(0)[:2]
        seen, evidence = state.recent + rows, state.evidence
        leaps = counts[:, 0, Sign.LEAP] > 0
        for look, gain in enumerate(self._weights.gains(counts)):
            calm = evidence == 0
            state.onsets[calm] = rows.times[firsts[look]]
            gain[AFTER_LEAP] *= leaps[look] | ~calm[AFTER_LEAP]
            evidence += gain
            np.maximum(evidence, 0, out=evidence)
            if state.breaks or (evidence >= needed).any():
                before, stop = set(state.breaks), firsts[look + 1]
                self._judge(today, seen[: len(state.recent) + stop], ends[look], gain, stop - firsts[look])
                if before != set(state.breaks):
                    yield Change(ends[look], self.causes())
            np.maximum(today.peaks, evidence, out=today.peaks)
        state.recent = seen[-_RECENT_ROWS - LOOK_BACK :]

    def _judge(self, today: Day, seen: Sample, now: int, gain: Array, rows: int) -> None:
        state, needed = self.state, self._needed
        evidence, features = state.evidence, ~self.rule.outputs
        if (evidence >= needed)[:, features].any() or features[list(state.breaks)].any():
            # While a feature is broken, the output cannot be expected to follow the features.
            evidence *= ~_RELATIONS
        np.minimum(evidence, 1.2 * needed, out=evidence)
        showing = ((gain > 0) & (evidence >= 0.5 * needed)).any(0)
        for column, held in list(state.breaks.items()):
            if held.is_over(bool(showing[column]), now, rows, self.baseline.rows_a_day[column]):
                del state.breaks[column]
                evidence[:, column] = 0
            else:
                today.healthy[column] = False
        firing = evidence >= needed
        for column in np.flatnonzero(firing.any(0)).tolist():
            if column not in state.breaks:
                test = int(firing[:, column].argmax())
                since = int(state.onsets[test, column])
                least_rows = max(
                    np.clip(self.baseline.rows_a_day[column] / 2, 24, 60) if PARTIAL[test, 0] else 6,
                    4 * self._weights.clump[column],
                )
                calm = min(max(now - since, _LEAST_CALM), _MOST_CALM)
                state.breaks[column] = Break(
                    self._cause(column, test, seen, since), now, calm, int(least_rows)
                )
                today.healthy[column] = False
                if state.yesterday is not None and since < state.yesterday.end + 3 * HOUR:
                    state.yesterday.healthy[column] = False

    def _cause(self, column: int, test: int, seen: Sample, since: int) -> Cause:
        first = max(int(seen.times.searchsorted(since)), len(seen) - _RECENT_ROWS)
        measured = self.rule.measure(seen.values[first:], seen.values[:first])
        name = self.rule.names[column]
        finding = Finding(
            column,
            Sign(SIGNS[test]),
            measured.values,
            find_signs(measured, self._norms)[..., column],
            self.baseline.shares()[:, column],
        ).from_onset()
        if len(finding.values) < len(measured.values):
            since = int(seen.times[-len(finding.values)])
        sentence = describe(
            finding, self.rule, self._norms, None if name in self._private else self.state.names
        )
        return Cause(name, f"{name}: {sentence}", since, True, 1000.0)
