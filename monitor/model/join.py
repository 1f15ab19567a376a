"""The delayed join of predictions and outcomes by id.

Every decision compares event times, so the order in which the two sides arrive changes nothing.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol, TypeAlias, TypeGuard

import msgspec
import numpy as np

from detectors.column import Array
from monitor.common.limits import MAX_OUTCOMES_OF_AN_ID, MAX_VERSIONS_OF_AN_ID
from monitor.model.entries import EntriesState, Entry, StoredOutcome, StoredPrediction
from monitor.tasks.interface import Outcome, Payload

_TIME = itemgetter(0)

Pair: TypeAlias = tuple[int, int, int, str, Payload, Outcome, int, bool, int, Any]
"""Its time (the later of the two), the prediction's time, the row in the batch, the version, the payload,
the outcome, a weight of +1 or -1, whether this is the prediction's first outcome, a revision number
that is highest for the outcome that stands, and the prediction's tags."""


class JoinState(msgspec.Struct):
    entries: EntriesState = msgspec.field(default_factory=EntriesState)
    waiting: dict[int, int] = {}
    """How many outcomes without a prediction become orphans at each deadline."""
    settled: int = -(1 << 62)
    epoch: int = 0
    """Counts resets of the cohorts; a prediction of an earlier epoch still joins, but yields no pair."""


@dataclass(slots=True)
class Joined:
    duplicates: list[int] = field(default_factory=list)
    """Rows of the batch."""
    pairs: list[Pair] = field(default_factory=list)
    matched: int = 0
    orphans: list[int] = field(default_factory=list)
    """Rows that came too late to wait for a prediction."""


class EntryStore(Protocol):
    """Where the join finds and leaves its entries, as in `Entries`."""

    changed: dict[bytes, Entry]

    def fetch(self, digests: Sequence[bytes], times: Array) -> Iterable[tuple[int, bytes]]: ...

    def expire(self, settled: int) -> None: ...


class Join:
    def __init__(self, entries: EntryStore, state: JoinState, window: int, horizon: int) -> None:
        self.state = state
        self.entries = entries
        self._window = window
        self._horizon = horizon

    def deadline(self, time: Any) -> Any:
        return deadline_of(time, self._window, self._horizon)

    def add_predictions(
        self,
        digests: Sequence[bytes],
        times: Array,
        versions: Sequence[str],
        payloads: Sequence[Payload],
        tags: Sequence[Any],
    ) -> Joined:
        joined = Joined()
        entries, epoch, waiting = self.entries.changed, self.state.epoch, self.state.waiting
        pair, horizon, settled = joined.pairs.append, self._horizon, self.state.settled
        listed = times.tolist()
        is_open = (self.deadline(times) > settled).tolist()
        for row, key in self.entries.fetch(digests, times):
            entry = entries.get(key)
            version, predicted = versions[row], listed[row]
            prediction = (version, predicted, payloads[row], epoch, tags[row])
            if entry is None:
                if is_open[row]:
                    entries[key] = ([prediction], [])
                continue
            if not entry[0] and len(entry[1]) == 1:
                # Kept apart for speed: in a backlog, the small outcomes are often read first.
                time, outcome, deadline = entry[1][0]
                if 0 <= time - predicted <= horizon and is_open[row] and deadline and deadline > settled:
                    waiting[deadline] -= 1
                    entry[0].append(prediction)
                    entry[1][0] = (time, outcome, None)
                    pair((time, predicted, row, version, payloads[row], outcome, 1, True, 1, tags[row]))
                    joined.matched += 1
                    continue
            if any(other[0] == version and self._meet(other[1], predicted) for other in entry[0]):
                joined.duplicates.append(row)
            elif is_open[row]:
                self._add_to_known_id(entry, prediction, row, joined)
        return joined

    def add_outcomes(self, digests: Sequence[bytes], times: Array, outcomes: Sequence[Outcome]) -> Joined:
        joined = Joined()
        entries, state, horizon = self.entries.changed, self.state, self._horizon
        listed = times.tolist()
        pair, waiting, deadlines = joined.pairs.append, state.waiting, self.deadline(times).tolist()
        surely_open = state.settled - horizon
        for row, key in self.entries.fetch(digests, times):
            entry = entries.get(key)
            time, outcome = listed[row], outcomes[row]
            if entry is None:
                if (deadline := deadlines[row]) > state.settled:
                    entries[key] = ([], [(time, outcome, deadline)])
                    waiting[deadline] = waiting.get(deadline, 0) + 1
                    continue
                entry = entries[key] = ([], [])
            elif not entry[1] and len(entry[0]) == 1:
                # The usual case, kept apart for speed: one prediction's first outcome, well in time.
                version, predicted, payload, epoch, tags = entry[0][0]
                if 0 <= time - predicted <= horizon and predicted > surely_open and epoch == state.epoch:
                    entry[1].append((time, outcome, None))
                    pair((time, predicted, row, version, payload, outcome, 1, True, 1, tags))
                    joined.matched += 1
                    continue
            self._add_outcome(entry, time, outcome, row, joined)
        return joined

    def settle(self, time: int) -> int:
        """Expire what waited until `time`, and return how many outcomes that orphans."""
        state = self.state
        if time <= state.settled:
            return 0
        state.settled = time
        self.entries.expire(time)
        return sum(state.waiting.pop(deadline) for deadline in list(state.waiting) if deadline <= time)

    def _is_waiting(self, deadline: int | None) -> TypeGuard[int]:
        return deadline is not None and deadline > self.state.settled

    def _meet(self, one: int, other: int) -> bool:
        return bool(max(one, other) < self.deadline(min(one, other)))

    def _add_to_known_id(self, entry: Entry, prediction: StoredPrediction, row: int, joined: Joined) -> None:
        predictions, outcomes = entry
        predictions.append(prediction)
        del predictions[:-MAX_VERSIONS_OF_AN_ID]
        for place, (time, outcome, deadline) in enumerate(outcomes):
            if self._is_waiting(deadline) and self._meet(time, prediction[1]):
                self.state.waiting[deadline] -= 1
                outcomes[place] = (time, outcome, None)
        outcomes.sort(key=_TIME)
        self._revise(prediction, [], outcomes, row, joined)

    def _add_outcome(self, entry: Entry, time: int, outcome: Outcome, row: int, joined: Joined) -> None:
        predictions, outcomes = entry
        outcomes.sort(key=_TIME)
        near = outcomes[self._near(outcomes, time)]
        same = [each[0] for each in near if each[1] == outcome]
        if time in same:
            joined.duplicates.append(row)
            return
        repeats = bool(same) and _merged(near) == _merged([*near, (time, outcome, None)])
        met = [
            each
            for each in predictions
            if self._meet(each[1], time) and self.deadline(each[1]) > self.state.settled
        ]
        deadline = None
        if repeats:
            # Kept all the same, since its time may outrank a correction that has yet to arrive.
            joined.duplicates.append(row)
        elif not met:
            deadline = self.deadline(time)
            if deadline > self.state.settled:
                self.state.waiting[deadline] = self.state.waiting.get(deadline, 0) + 1
            else:
                joined.orphans.append(row)
        before = list(outcomes)
        insort(outcomes, (time, outcome, deadline), key=_TIME)
        if len(outcomes) <= MAX_OUTCOMES_OF_AN_ID:
            for prediction in met:
                self._revise(prediction, before, outcomes, row, joined)
        else:
            self._revise_standing(met, before, outcomes, row, joined)
            _fold_earliest(outcomes)

    def _near(self, outcomes: list[StoredOutcome], time: int) -> slice:
        """Which of the outcomes, in order of time, can meet an event of that time."""
        earliest = (time - self._horizon) // self._window * self._window
        return slice(
            bisect_left(outcomes, earliest, key=_TIME), bisect_left(outcomes, self.deadline(time), key=_TIME)
        )

    def _revise(
        self,
        prediction: StoredPrediction,
        before: list[StoredOutcome],
        after: list[StoredOutcome],
        row: int,
        joined: Joined,
    ) -> None:
        """Take back what a prediction's outcomes said from where it differs, and say it anew.

        The pairs then add up to the same history, in whichever order the outcomes arrived.
        """
        version, predicted, payload, epoch, tags = prediction
        old, new = (_changes(predicted, each[self._near(each, predicted)]) for each in (before, after))
        joined.matched += bool(new) and not old
        if epoch != self.state.epoch or old == new:
            return
        # The last change is always said again, since its revision number tells samples that it stands.
        common = min(len(old), len(new) - 1)
        same = next((place for place in range(common) if old[place] != new[place]), common)
        joined.pairs += [
            (time, predicted, row, version, payload, outcome, sign * weight, first, revision, tags)
            for sign, changes in ((-1, old), (1, new))
            for place, (time, outcome, weight, first) in enumerate(changes[same:], same + 1)
            for revision in [_revision(len(after), place) if sign == weight == 1 else 0]
        ]

    def _revise_standing(
        self,
        predictions: list[StoredPrediction],
        before: list[StoredOutcome],
        after: list[StoredOutcome],
        row: int,
        joined: Joined,
    ) -> None:
        """An id with more outcomes than are kept has no whole history, so only the last word is told."""
        standing: dict[tuple[int, int], tuple[int, Outcome, Outcome]] = {}
        revision = _revision(len(after), 2 * MAX_OUTCOMES_OF_AN_ID)
        for prediction in predictions:
            version, predicted, payload, epoch, tags = prediction
            near = self._near(after, predicted)
            if near.stop - near.start == 1:
                self._revise(prediction, before, after, row, joined)
                continue
            if (key := (near.start, near.stop)) not in standing:
                earlier = before[near.start : near.stop - 1]
                standing[key] = after[near.stop - 1][0], _merged(earlier), _merged(after[near])
            latest, old, new = standing[key]
            if old != new and epoch == self.state.epoch:
                time = max(latest, predicted)
                joined.pairs.append((time, predicted, row, version, payload, old, -1, False, 0, tags))
                joined.pairs.append((time, predicted, row, version, payload, new, 1, False, revision, tags))


def deadline_of(time: Any, window: int, horizon: int) -> Any:
    """When an event stops waiting for the other side: the horizon, from the end of its window."""
    return time - time % window + window + horizon


def _changes(predicted: int, outcomes: list[StoredOutcome]) -> list[tuple[int, Outcome, int, bool]]:
    """What a prediction's outcome was over time: a correction is a -1 and a +1. `outcomes` are in order."""
    changes: list[tuple[int, Outcome, int, bool]] = []
    known: Outcome | None = None
    for time, group in groupby(outcomes, lambda each: max(each[0], predicted)):
        merged = {**(known or {}), **_merged(list(group))}
        if merged != known:
            if known is not None:
                changes.append((time, known, -1, False))
            changes.append((time, merged, 1, known is None))
            known = merged
    return changes


def _revision(outcomes: int, place: int) -> int:
    return outcomes * 2 * MAX_OUTCOMES_OF_AN_ID + place


def _merged(outcomes: list[StoredOutcome]) -> Outcome:
    """Field by field: the later time wins, and a tie goes to the larger encoded value."""
    if len(outcomes) == 1:
        return outcomes[0][1]
    outcomes = sorted(outcomes, key=_TIME)
    merged: dict[str, Any] = {}
    for _, outcome, _ in outcomes:
        merged.update(outcome)
    if len(set(map(_TIME, outcomes))) < len(outcomes):
        for name in merged:
            latest = next(time for time, outcome, _ in reversed(outcomes) if name in outcome)
            tied = [outcome[name] for time, outcome, _ in outcomes if time == latest and name in outcome]
            merged[name] = max(tied, key=msgspec.json.encode)
    return merged


def _fold_earliest(outcomes: list[StoredOutcome]) -> None:
    """Make room without losing a field. The very first outcome stays, since the detectors have seen it."""
    outcomes[1:3] = [(outcomes[2][0], _merged(outcomes[1:3]), outcomes[2][2] or outcomes[1][2])]


def kept_rows(count: int, duplicates: list[int]) -> Array:
    kept = np.ones(count, bool)
    kept[duplicates] = False
    return kept
