"""Decides which break goes where and when, and makes the changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from detectors.column import Array
from monitor.common.units import DAY, HOUR
from monitor.common.values import to_numbers
from monitor.common.vectors import parse
from monitor.drill.kinds import Kind, Target
from monitor.drill.recording import Change, Recording
from monitor.state.frame import boxed
from monitor.tasks.interface import Task

LENGTH = DAY
_SPACING = 3 * DAY
_LEAST_ROWS = 8
_LEAST_CHANGED = 0.1
_TRIES = 3


@dataclass(frozen=True, slots=True)
class Trial:
    kind: Kind
    columns: tuple[str, ...]
    """Empty for a break of the output or the labels."""
    start: int
    changes: Sequence[Change] = field(repr=False)

    @property
    def end(self) -> int:
        return self.start + LENGTH


@dataclass(slots=True)
class Wish:
    """A break that is still to be placed."""

    kind: Kind
    column: str | None = None
    """For a feature's break, None leaves the choice to chance."""
    tries: int = 0

    @property
    def stands_alone(self) -> bool:
        """Alerts on the output and the labels would not say which of several breaks they had seen."""
        return self.kind.part in ("output", "label")


class Planner:
    def __init__(
        self, recording: Recording, kinds: Mapping[str, str], task: Task, earliest: int, seed: int
    ) -> None:
        """`kinds` gives the kind of each feature. No break begins before `earliest`."""
        self._recording = recording
        self._kinds = {
            name: kind for name, kind in kinds.items() if kind in ("numeric", "categorical", "vector")
        }
        self._task = task
        self._random = np.random.default_rng(seed)
        self._earliest = earliest

    def columns_for(self, kind: Kind) -> list[str]:
        return [name for name, own in self._kinds.items() if kind.part in ("feature", own)]

    def every_break(self, kinds: Sequence[Kind]) -> list[Wish]:
        """Each kind once for each column that it suits, in random order."""
        wishes = [Wish(kind, column) for kind in kinds for column in self.columns_for(kind)]
        wishes += [wish for kind in kinds if (wish := Wish(kind)).stands_alone]
        return [wishes[place] for place in self._random.permutation(len(wishes))]

    def periods(self) -> Iterator[slice]:
        """A day's rows in every three, beginning at various hours."""
        times, start = self._recording.predictions.times, self._earliest
        while (first := int(times.searchsorted(start + self._random.integers(12) * HOUR))) < len(times):
            if times[first] + LENGTH > times[-1]:
                return
            stop = int(times.searchsorted(times[first] + LENGTH))
            if first and stop - first >= _LEAST_ROWS:
                yield slice(int(times.searchsorted(times[first])), stop)
            start = max(start + _SPACING, int(times[first]) + _SPACING - 12 * HOUR)

    def plan(self, wishes: list[Wish], at_once: int) -> list[Trial]:
        """One replay's trials, with up to `at_once` breaks at a time. Those placed leave `wishes`.

        A break that would change under a tenth of the values, such as rounding whole numbers, is no
        break. It is tried on other days, and then given up.
        """
        trials: list[Trial] = []
        for rows in self.periods():
            placed: list[Trial] = []
            for wish in list(wishes):
                busy = {column for trial in placed for column in trial.columns}
                if placed and (wish.stands_alone or wish.column in busy):
                    continue
                wish.tries += 1
                trial = self._trial(wish, rows, busy)
                if trial or wish.tries >= _TRIES:
                    wishes[:] = [each for each in wishes if each is not wish]
                if trial:
                    placed.append(trial)
                    if wish.stands_alone or len(placed) >= at_once:
                        break
            trials += placed
        return trials

    def _trial(self, wish: Wish, rows: slice, busy: set[str]) -> Trial | None:
        start, places = int(self._recording.predictions.times[rows.start]), np.arange(rows.start, rows.stop)
        if wish.stands_alone:
            changes = list(self._break_fields(wish.kind, rows, places))
            return Trial(wish.kind, (), start, changes) if changes else None
        free = [
            str(name) for name in self._random.permutation(self.columns_for(wish.kind)) if name not in busy
        ]
        for name in [wish.column] if wish.column else free:
            places = self._recording.sending(name, rows)
            if len(places) < _LEAST_ROWS:
                continue
            target = self._target(name, places)
            if wish.kind.apply is not None:
                broken = {name: wish.kind.apply(target)}
            elif other := next(
                (
                    each
                    for each in free
                    if each != name and np.array_equal(places, self._recording.sending(each, rows))
                ),
                None,
            ):
                broken = {name: self._target(other, places).values, other: target.values}
            else:
                continue
            if _differs(target.values, broken[name]):
                changes = [Change("feature", each, places, _plain(values)) for each, values in broken.items()]
                return Trial(wish.kind, tuple(broken), start, changes)
        return None

    def _target(self, name: str, rows: Array) -> Target:
        values = self._recording.feature(name)
        if self._kinds[name] == "vector":
            values = boxed([parse(each) if type(each) is str else each for each in values.tolist()])
        numeric = self._kinds[name] == "numeric"
        return Target(name, to_numbers(values)[0] if numeric else values, rows, False, self._random)

    def _break_fields(self, kind: Kind, rows: slice, places: Array) -> Iterator[Change]:
        events, names = self._recording.predictions, self._task.output_fields
        if kind.part == "label":
            if self._recording.outcomes is None:
                return
            events, names = self._recording.outcomes, self._task.outcome_fields
            places = self._recording.outcomes_of(rows)
        for name in names if len(places) and kind.apply else ():
            target = Target(
                name, boxed(events.fields[name]), places, self._task.abilities.has_numeric_label, self._random
            )
            if any(value is not None for value in target.values) and kind.apply:
                values = kind.apply(target)
                if _differs(target.values, values):
                    yield Change(kind.part, name, places, _plain(values))


def _plain(values: Sequence[object] | Array) -> list[object]:
    """As JSON would have brought them."""
    listed = [value.item() if isinstance(value, np.generic) else value for value in values]
    return [None if value != value else value for value in listed]


def _differs(before: Array, after: Sequence[object] | Array) -> bool:
    changed = sum(old != new for old, new in zip(_plain(before), _plain(after), strict=True))
    return changed >= _LEAST_CHANGED * len(before)
