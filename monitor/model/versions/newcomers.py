"""Decides, from an undeclared version's first rows, whether it has the model's columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import structlog

from detectors.column import Array
from monitor.common.limits import MAX_COLUMNS
from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.common.values import fold_name
from monitor.config.versions import MAX_VERSIONS
from monitor.model.versions.state import MODEL, Newcomer, Separation, VersionsState
from monitor.reference.features import is_present
from monitor.reference.rows import FEATURE, UNWATCHED, RowFrame
from monitor.state.stored import Stored

if TYPE_CHECKING:
    from monitor.model.monitor import ModelMonitor

log = structlog.get_logger()
NULL_FIELDS = "null_fields"
"""For a newcomer's row, the names of the fields that it sent as null."""
_FEWEST_ROWS, _MOST_ROWS = 10, 60
_CHANCE = 1e-6
# A rarer feature can be missing from `_MOST_ROWS` by chance.
_COMMON = 0.25
# Missing values come in runs, so no feature is taken to be surer than this.
_SUREST = 0.75
_ROWS_COMPARED, _WINDOWS_COMPARED = 100, 48
_VERSIONS_REMEMBERED = 200


class Newcomers:
    def __init__(self, state: Stored[VersionsState], model: ModelMonitor) -> None:
        self._state = state
        self._model = model
        self._settings = model.settings
        self._noted: set[str] = set()

    def among(self, versions: set[str]) -> set[str]:
        """Those that have yet to be compared."""
        state = self._state.peek
        if self._settings.on_new_version == "relearn":
            return set()
        apart = (each.version for each in state.separations if each.until == END_OF_TIME)
        return versions.difference((MODEL,), state.alike, apart)

    def note_fields(self, frame: RowFrame, rows: Array | None = None) -> None:
        """Of rows that are judged against the model's reference."""
        for key in sorted(frame.columns.keys() - self._noted):
            name, known = fold_name(key[len(FEATURE) :]), self._state.peek.fields
            if len(known) >= 2 * MAX_COLUMNS:
                return
            if not key.startswith((FEATURE, UNWATCHED)) or known.get(name, END_OF_TIME) <= frame.times[0]:
                self._noted.add(key)
            elif (valued := is_present(frame[key]) & (True if rows is None else rows)).any():
                first = int(frame.times[valued.argmax()])
                self._state.value.fields[name] = min(first, known.get(name, first))

    def examine(self, frame: RowFrame, newcomers: set[str], apart: Array) -> Array:
        """`frame` is within one window. Returns a mask of the rows that no reference should judge.

        A version that differs is added to the state's `separations`, from just after the row that showed it.
        """
        held, places = np.zeros(len(frame), bool), dict[str, list[int]]()
        names = frame.version.tolist()
        for row in np.lexsort((frame.key, frame.times)).tolist():
            if names[row] in newcomers:
                places.setdefault(names[row], []).append(row)
        settled = ~apart & np.array([name not in newcomers for name in names])
        for version, rows in places.items():
            self.note_fields(frame, settled)
            if self._admit(version, int(frame.times[rows[0]])):
                held[rows] = self._compare(version, frame.take(np.array(rows)))
                settled[rows] = version in self._state.peek.alike
            else:
                settled[rows] = ~apart[rows]
        return held

    def _admit(self, version: str, time: int) -> bool:
        """False for a version that simply belongs to the model."""
        state, window = self._state.value, time - time % self._settings.window
        if version in state.newcomers:
            return True
        count = state.examined[1] if state.examined[0] == window else 0
        if count >= self._settings.max_segments:
            # So many can only be ids.
            return False
        state.examined = window, count + 1
        is_first = not state.alike and all(first > time for first in state.fields.values())
        if not state.separations and (is_first or self._follows_strays(window)):
            # With nothing else to compare, a first version that differs from the reference is a fault.
            self._accept(version)
            return False
        if len(state.newcomers) >= _VERSIONS_REMEMBERED:
            del state.newcomers[next(iter(state.newcomers))]
        state.newcomers[version] = Newcomer(self._usual_shares(window))
        return True

    def _follows_strays(self, window: int) -> bool:
        """A few earlier events, such as a smoke test, do not say what a learning model's columns are."""
        drift = self._model.drift
        return drift.inputs is None and 0 < drift.count(BEFORE_TIME, window) < _FEWEST_ROWS

    def _compare(self, version: str, frame: RowFrame) -> Array:
        state, held = self._state.value, np.zeros(len(frame), bool)
        newcomer, own = state.newcomers[version], set(map(fold_name, self._features()))
        first = frame.take(slice(_MOST_ROWS))
        fields = [
            (name, is_present(column))
            for name, column in sorted(
                [*first.features.items(), *first.unwatched.items()], key=lambda f: f[0]
            )
        ]
        for row, (time, null) in enumerate(
            zip(first.times.tolist(), first.column_or_missing(NULL_FIELDS).tolist(), strict=True)
        ):
            rows = newcomer.rows = newcomer.rows + 1
            for name in [name for name, valued in fields if valued[row]]:
                folded = fold_name(name)
                if folded in newcomer.valued or len(newcomer.valued) < MAX_COLUMNS:
                    newcomer.valued[folded] = newcomer.valued.get(folded, 0) + 1
                    newcomer.spellings.setdefault(folded, name)
            if isinstance(null, list):
                newcomer.null = sorted({*newcomer.null, *map(fold_name, null)} & newcomer.expected.keys())
            new = [
                name
                for name in newcomer.valued
                if name not in own and state.fields.get(name, END_OF_TIME) > time
            ]
            empty = {name: share for name, share in newcomer.expected.items() if name not in newcomer.valued}
            # A field that is sent as null has failed, which is for the model's reference to find.
            dropped = [share for name, share in empty.items() if name not in newcomer.null]
            differs = any(2 * newcomer.valued[name] >= rows for name in new) or any(
                (1 - min(share, _SUREST)) ** rows < _CHANCE for share in dropped
            )
            if differs and rows >= _FEWEST_ROWS and self._has_room(version):
                self._separate(
                    version, time + 1, new, [name for name in empty if empty[name] > 0.5] or [*empty]
                )
                held |= (np.arange(len(frame)) >= row) & (frame.times <= time)
                return held
            if (
                rows >= _MOST_ROWS
                or (rows >= _FEWEST_ROWS and differs)
                or not (dropped or (new and rows < _FEWEST_ROWS))
            ):
                self._accept(version)
                break
            held[row] = bool(new) or max(dropped, default=0) > _SUREST
        return held

    def _has_room(self, version: str) -> bool:
        if sum(each.until == END_OF_TIME for each in self._state.peek.separations) < MAX_VERSIONS:
            return True
        log.warning(
            f"{MAX_VERSIONS} versions have their own references, so this one is judged against the model's",
            model=self._model.name,
            version=version,
        )
        return False

    def _accept(self, version: str) -> None:
        state = self._state.value
        state.newcomers.pop(version, None)
        state.alike = [*state.alike, version][-_VERSIONS_REMEMBERED:]

    def _separate(self, version: str, since: int, added: list[str], lacking: list[str]) -> None:
        state = self._state.value
        newcomer, features = state.newcomers.pop(version), self._features()
        spellings = {name: name for name in lacking} | newcomer.spellings
        spellings |= {fold_name(name): name for name in features}
        kept = [name for name in features or spellings.values() if fold_name(name) not in lacking]
        added, lacking = (sorted(spellings[name] for name in names) for names in (added, lacking))
        own = list(dict.fromkeys(kept + (added if self._settings.features is None else [])))
        state.last_serial += 1
        state.separations.append(
            Separation(
                version,
                state.last_serial,
                since,
                False,
                latest=since,
                features=own,
                added=added,
                lacking=lacking,
            )
        )

    def _features(self) -> list[str]:
        inputs = self._model.drift.inputs
        return inputs.features if inputs else list(self._settings.features or ())

    def _usual_shares(self, window: int) -> dict[str, float]:
        """From the latest windows where it can be, since a feature that every version lacks tells nothing."""
        drift, references = self._model.drift, self._model.context.references
        current = references.current.version if references.current and drift.inputs else None
        samples: list[RowFrame] = []
        for start in reversed(drift.history.windows.between(None, window)[-_WINDOWS_COMPARED:]):
            closed = drift.history.windows.read(start)
            if sum(map(len, samples)) >= _ROWS_COMPARED or closed.reference != current:
                break
            samples += [closed.sample] if closed.sample else []
        columns = RowFrame.concat(samples).features if samples else {}
        if not samples and references.current and (rows := references.rows(references.current)):
            columns = rows.features
        own = set(map(fold_name, self._features() or columns))
        shares = {
            fold_name(name): float(is_present(column).mean()) for name, column in sorted(columns.items())
        }
        return {name: share for name, share in shares.items() if name in own and share >= _COMMON}


def difference(added: list[str], lacking: list[str]) -> str:
    """
    >>> difference(["tenure"], ["age", "region"])
    'adds tenure and lacks age, region'
    """
    parts = [
        f"{verb} {', '.join(names[:5])}" + (f" and {len(names) - 5:,} more" if names[5:] else "")
        for verb, names in (("adds", added), ("lacks", lacking))
        if names
    ]
    return " and ".join(parts)
