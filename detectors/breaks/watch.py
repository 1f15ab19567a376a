"""Follows a stream, and says which of its columns are broken."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.breaks.baseline import Baseline, Day
from detectors.breaks.evidence import AFTER_LEAP, PARTIAL, SIGNS, TESTS, Weights, count_signs, tests_of
from detectors.breaks.looks import NEVER, Looks
from detectors.breaks.norms import LOOK_BACK, Norms
from detectors.breaks.rule import LEAST_ROWS_IN_DAY, BreakRule, read_columns
from detectors.breaks.sample import Sample, category_code, thin
from detectors.breaks.signs import Sign, find_signs
from detectors.breaks.state import Break, WatchState
from detectors.breaks.thresholds import UNMISTAKABLE, thresholds
from detectors.breaks.wording import Finding, describe
from detectors.column import Array, Categories, Column

_STRICTNESS = {"low": 1.4, "normal": 1.0, "high": 0.8}
_RECENT_ROWS = 64
_MOST_NAMES, _LONGEST_NAME = 4_000, 60
_LEAST_CALM, _MOST_CALM = 20 * MINUTE, 6 * HOUR
_MUCH_DENSER = 4
_FEW_LOOKS = 4
_STRENGTH = 1000.0  # above that of any drift, so that breaks are listed first
_RELATIONS = tests_of(Sign.REVERSED, Sign.OVER, Sign.UNDER)


class Change(NamedTuple):
    time: int
    causes: list[Cause]
    """All that stand from then on."""


class BreakWatch:
    """Give it rows in order of time with `add`, and call `advance` as time passes.

    What it says depends on the rows alone: not on how they are cut, nor on when `advance` is called.
    It stores about 25 KB for each column, whatever the traffic.

    >>> times, keys = np.arange(2000) * 10 * MINUTE, np.arange(2000, dtype=np.uint64)
    >>> distances = np.random.default_rng(0).integers(100, 2500, 2000).astype(float)
    >>> watch = BreakWatch(*BreakRule.fit({"distance": distances}, times))
    >>> watch.add(times[:12] + 14 * DAY, keys[:12], {"distance": np.zeros(12)})
    >>> watch.advance(15 * DAY)[0].causes[0].summary
    'distance: 100% of values are 0, normally 0%; this looks like a default fill'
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
        self.rule = rule
        self.baseline = baseline
        self.state = state or WatchState.empty(len(rule.names))
        self.baseline_changed = False
        """Set when the baseline needs storing again. The caller clears it."""
        self._strictness = strictness * _STRICTNESS[sensitivity]
        self._private = private

    def add(self, times: Array, keys: Array, columns: Mapping[str, Column]) -> None:
        """`keys` are uniform hashes, by which rows are sampled and those of equal time are ordered."""
        if len(times):
            self.state.waiting.add(times, keys, partial(self._read, columns))
        if len(self.state.names) > _MOST_NAMES:
            self.forget_names()

    def advance(self, until: int) -> list[Change]:
        """No more rows will come before `until`. Returns each change in the broken columns, in order."""
        return [change for looks in self.state.waiting.take(until) for change in self._look(looks)]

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
        if not self.state.evidence.any() and not self.state.breaks:
            return dict.fromkeys(self.rule.names, 0.0)
        ratios = np.minimum((self.state.evidence / self._needed).max(0), 1)
        ratios[list(self.state.breaks)] = 1
        return dict(zip(self.rule.names, ratios.tolist(), strict=True))

    def forget_names(self) -> None:
        """Keep only the names that a sentence may still need."""
        state = self.state
        held = set((state.recent + state.waiting.rows).values[:, ~self.rule.numeric].ravel().tolist())
        state.names = {code: name for code, name in state.names.items() if code in held}

    @cached_property
    def _norms(self) -> Norms:
        return self.baseline.norms(self.rule.numeric)

    @cached_property
    def _weights(self) -> Weights:
        shares = self.baseline.shares()
        return Weights.of(shares, np.maximum(shares, self.baseline.latest_shares()), self._norms)

    @cached_property
    def _needed(self) -> Array:
        days = self.rule, self.state.stream_days
        return self._strictness * thresholds(self.baseline, self._norms, self._weights, *days)

    @cached_property
    def _unprecedented(self) -> Array:
        """The tests with no record to beat, for which the density of the reference does not matter."""
        never: Array = UNMISTAKABLE & ~PARTIAL & (self.baseline.shares()[SIGNS] == 0)
        return never

    def _refit(self) -> None:
        self.baseline_changed = True
        for name in ("_norms", "_weights", "_needed", "_unprecedented"):
            self.__dict__.pop(name, None)

    def _read(self, columns: Mapping[str, Column], rows: Array) -> Array:
        chosen = {name: columns[name][rows] for name in self.rule.names}
        for name, column in chosen.items():
            if isinstance(column, Categories) and name not in self._private:
                for code in set(column.codes.tolist()) - {-1}:
                    self.state.names[category_code(column.names[code])] = column.names[code][:_LONGEST_NAME]
        return read_columns(chosen, len(rows))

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
        state.today = Day.empty(start, start + DAY, len(TESTS), len(self.rule.names))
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

    def _look(self, looks: Looks) -> Iterator[Change]:
        state, today = self.state, self._day_at(looks.day)
        # Thinned to the reference's density, a run of rows lasts as long here as it did there.
        kept = thin(looks.rows.times, looks.rows.keys, self.rule.rate, looks.earlier_slot)
        rows, edges = looks.rows[kept], kept.searchsorted(looks.edges).tolist()
        measured = self.rule.measure(rows.values, state.recent.values)
        counts = count_signs(find_signs(measured, self._norms), edges[:-1])
        today.add(rows.keys, measured)
        today.counts += counts.sum(0)[:2]
        gains, leaps = self._weights.gains(counts), counts[:, 0, Sign.LEAP] > 0
        # Weather may well have leapt over a night without rows.
        times = np.concatenate([state.recent.times[-1:] if len(state.recent) else [NEVER], rows.times])
        leaps &= (np.maximum.reduceat(np.diff(times), edges[:-1]) <= 2 * HOUR)[:, None]
        dense = np.diff(looks.edges) >= _MUCH_DENSER * np.diff(edges)
        for look in np.flatnonzero(dense).tolist():
            every_row = looks.rows.values[looks.edges[look] : looks.edges[look + 1]]
            signs = find_signs(self.rule.measure(every_row, every_row[:0]), self._norms)
            gains[look][self._unprecedented] = self._weights.gains(count_signs(signs, [0]))[0][
                self._unprecedented
            ]

        seen, evidence = state.recent + rows, state.evidence
        for look in range(self._pass_calm_looks(looks, gains, leaps, today), len(gains)):
            gain, now = gains[look], looks.times[look]
            calm = evidence == 0
            state.onsets[calm] = looks.rows.times[looks.edges[look]]
            gain[AFTER_LEAP] *= leaps[look] | ~calm[AFTER_LEAP]
            evidence += gain
            np.maximum(evidence, 0, out=evidence)
            if state.breaks or (evidence >= self._needed).any():
                before, latest = set(state.breaks), seen[: len(state.recent) + edges[look + 1]]
                self._end_breaks(gain, now, edges[look + 1] - edges[look])
                for column, test in self._newly_firing():
                    in_full = dense[look] and self._unprecedented[test, column]
                    shown = looks.rows[looks.edges[look] : looks.edges[look + 1]] if in_full else latest
                    self._begin_break(column, test, shown, now)
                today.healthy[list(state.breaks)] = False
                if before != set(state.breaks):
                    yield Change(now, self.causes())
            np.maximum(today.peaks, evidence, out=today.peaks)
        state.recent = seen[-_RECENT_ROWS - LOOK_BACK :]

    def _pass_calm_looks(self, looks: Looks, gains: Array, leaps: Array, today: Day) -> int:
        """Take at once the first looks in which nothing is broken or fires, and return their number."""
        state = self.state
        if state.breaks or len(gains) < _FEW_LOOKS:
            return 0
        path = np.empty((len(gains) + 1, *state.evidence.shape))
        path[0], path[1:] = state.evidence, gains
        leaping = leaps.any() or state.evidence[AFTER_LEAP].any()
        path[1:, AFTER_LEAP] *= leaping
        for look, (before, after) in enumerate(pairwise(path)):
            if leaping:
                after[AFTER_LEAP] *= leaps[look] | (before[AFTER_LEAP] != 0)
            after += before
            np.maximum(after, 0, out=after)
        firing = (path[1:] >= self._needed).any((1, 2))
        if count := int(firing.argmax()) if firing.any() else len(gains):
            calm = path[count - 1 :: -1] == 0
            starts = looks.rows.times[looks.edges[count - 1 :: -1]]
            np.copyto(state.onsets, starts[calm.argmax(0)], where=calm.any(0))
            np.maximum(today.peaks, path[1 : count + 1].max(0), out=today.peaks)
            state.evidence[:] = path[count]
        return count

    def _end_breaks(self, gain: Array, now: int, rows: int) -> None:
        state, needed, features = self.state, self._needed, ~self.rule.outputs
        if (state.evidence >= needed)[:, features].any() or features[list(state.breaks)].any():
            # While a feature is broken, the output cannot be expected to follow the features.
            state.evidence *= ~_RELATIONS
        # Capped, so that a long break ends as soon as a short one.
        np.minimum(state.evidence, 1.2 * needed, out=state.evidence)
        showing = (gain > 0) & (state.evidence >= 0.5 * needed)
        for column, held in list(state.breaks.items()):
            if held.is_over(bool(showing[:, column].any()), now, rows, self.baseline.rows_a_day[column]):
                del state.breaks[column]
                state.evidence[:, column] = 0

    def _newly_firing(self) -> list[tuple[int, int]]:
        """Each such column, with the first of its tests that fire."""
        firing = self.state.evidence >= self._needed
        columns = np.flatnonzero(firing.any(0)).tolist()
        return [
            (column, int(firing[:, column].argmax())) for column in columns if column not in self.state.breaks
        ]

    def _begin_break(self, column: int, test: int, seen: Sample, now: int) -> None:
        state = self.state
        since = int(state.onsets[test, column])
        rows = np.clip(self.baseline.rows_a_day[column] / 2, 24, 60) if PARTIAL[test, 0] else 6
        state.breaks[column] = Break(
            self._cause(column, Sign(SIGNS[test]), seen, since),
            now,
            time_needed=min(max(now - since, _LEAST_CALM), _MOST_CALM),
            rows_needed=int(max(rows, 4 * self._weights.clump[column])),
        )
        if state.yesterday is not None and since < state.yesterday.end + 3 * HOUR:
            state.yesterday.healthy[column] = False

    def _cause(self, column: int, sign: Sign, seen: Sample, since: int) -> Cause:
        first = max(int(seen.times.searchsorted(since)), len(seen) - _RECENT_ROWS)
        measured = self.rule.measure(seen.values[first:], seen.values[:first])
        signs = find_signs(measured, self._norms)[..., column]
        finding = Finding(
            column, sign, measured.values, signs, self.baseline.shares()[:, column]
        ).from_onset()
        if len(finding.values) < len(signs):
            since = int(seen.times[-len(finding.values)])
        name = self.rule.names[column]
        sentence = describe(
            finding, self.rule, self._norms, None if name in self._private else self.state.names
        )
        return Cause(name, f"{name}: {sentence}", since, True, _STRENGTH)
