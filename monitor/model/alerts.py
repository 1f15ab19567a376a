"""One alert for each model and kind, which stands for as long as it has causes."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from detectors.alerting.cause import Cause
from monitor.common.units import END_OF_TIME, SECOND, format_time
from monitor.common.values import fold_name
from monitor.model.analysis import AlertHooks
from monitor.model.dispatcher import Dispatcher
from monitor.model.incidents.log import IncidentLog
from monitor.model.incidents.spells import Finding
from monitor.model.pages import LatestBreak, Page, page_once
from monitor.model.results import Reporter
from monitor.reference.private import hide_numbers
from sinks.incidents import Mute, Note
from sinks.snapshot import AlertCause, AlertEvent, AlertView, Severity

_ALWAYS_CRITICAL = {"performance", "calibration", "no_outcomes", "reference", "spark"}
_SENTENCES_IN_SUMMARY = 3
_EVENTS_KEPT = 200


class FiringAlert(msgspec.Struct):
    since: int
    causes: tuple[Cause, ...]


class AlertsState(msgspec.Struct):
    standing: dict[str, FiringAlert] = {}
    events: list[AlertEvent] = []
    pages: dict[str, Page] = {}
    latest_breaks: dict[str, LatestBreak] = {}
    muted_until: dict[str, int] = {}
    """By column, in event time."""
    excluded_periods: list[tuple[int, int]] = []
    mutes: list[Mute] = []
    held_back: dict[str, tuple[Cause, ...]] = {}
    """By alert: the causes that are muted, which fire again when their mute ends."""
    notes: list[Note] = []
    last_note: int = 0
    by_version: dict[str, dict[str, tuple[Cause, ...]]] = {}
    """For an alert that versions take part in: each one's causes, and the model's own."""
    absent: list[tuple[str, bool]] = []
    """The versions that have no predictions of late (False), or no labels (True)."""

    def without_sentences(self) -> "AlertsState":
        """Only what people have asked for."""
        return msgspec.structs.replace(
            self, standing={}, events=[], pages={}, latest_breaks={}, held_back={}, by_version={}
        )


class Alerts:
    def __init__(
        self,
        state: AlertsState,
        reporter: Reporter,
        analyses: Dispatcher,
        private: Sequence[str] = (),
        incidents: IncidentLog | None = None,
    ) -> None:
        self._incidents = incidents
        self._private = private
        self._state = state
        self._reporter = reporter
        self._analyses = analyses
        self.muted = False
        """Set when the input ends, since that raises no alert."""
        self._gauges: dict[str, list[Callable[[], Mapping[str, float]]]] = {}
        self._blind_spots: dict[str, list[Callable[[], Mapping[str, str]]]] = {}
        # These may have fired while there was no log: in an earlier release, or while switched off.
        for name, alert in sorted(state.standing.items(), key=lambda each: each[1].since):
            self._record(name, alert.causes, alert.since)

    def add_gauge(self, name: str, ratios: Callable[[], Mapping[str, float]]) -> None:
        """`ratios` gives each column's evidence, from 0 when calm to 1 where the alert fires.

        It is called for every snapshot, so it must be cheap and must change nothing.
        """
        self._gauges.setdefault(name, []).append(ratios)

    def add_blind_spots(self, name: str, spots: Callable[[], Mapping[str, str]]) -> None:
        """`spots` says, for each column on which the alert cannot fire, why. It is called like a gauge."""
        self._blind_spots.setdefault(name, []).append(spots)

    def mute(self, column: str, until: int) -> None:
        """No alert names the column before that event time. Its evidence is still gathered."""
        self._state.muted_until[column] = until

    def is_muted(self, column: str, time: int) -> bool:
        return column in self._state.muted_until and time < self._state.muted_until[column]

    @property
    def mutes(self) -> Sequence[Mute]:
        return self._state.mutes

    def add_mute(self, mute: Mute, time: int) -> None:
        """It takes effect at once, which is `time` in event time."""
        self._state.mutes = [*(each for each in self.mutes if each.column != mute.column), mute]
        # It ends by the wall clock, however far behind that the events are.
        self.mute(mute.column, END_OF_TIME)
        self._apply_mutes(time)

    def lift_mute(self, column: str, time: int) -> None:
        self._state.mutes = [each for each in self.mutes if each.column != column]
        self._state.muted_until.pop(column, None)
        self._apply_mutes(time)

    @property
    def notes(self) -> Sequence[Note]:
        return self._state.notes

    def new_note_id(self) -> int:
        self._state.last_note += 1
        return self._state.last_note

    def set_notes(self, notes: Iterable[Note]) -> None:
        self._state.notes = sorted(notes, key=lambda note: (note.start, note.id))
        self._state.excluded_periods[:] = [
            (round(note.start * SECOND), round(note.end * SECOND)) for note in self.notes if note.exclude
        ]

    def is_excluded(self, start: int, end: int) -> bool:
        """Whether any part of a period is."""
        return any(first < end and start < last for first, last in self._state.excluded_periods)

    def end_of_learning(self, start: int, length: int) -> int:
        """The time by which that long has passed outside the excluded periods."""
        for first, last in sorted(self._state.excluded_periods):
            if start < last and first < start + length:
                start, length = last, length - max(first - start, 0)
        return start + length

    def explain(self, name: str, column: str, finding: Finding, time: int) -> None:
        """Add what was found about one of an alert's causes to its incident."""
        if self._incidents is not None:
            self._incidents.explain(name, column, finding, time)

    @property
    def excluded_periods(self) -> list[tuple[int, int]]:
        """The starts and ends of periods that no recent baseline may hold. Change it in place."""
        return self._state.excluded_periods

    @property
    def latest_breaks(self) -> dict[str, LatestBreak]:
        """By column. The drift tracker keeps it, so that other alerts need not repeat a break."""
        return self._state.latest_breaks

    def broken_between(self, start: int, end: int) -> set[str]:
        """The columns whose latest break overlaps a period."""
        breaks = self._state.latest_breaks
        return {column for column, each in breaks.items() if each.cause.since < end and each.ended > start}

    def update(self, name: str, causes: Sequence[Cause], time: int) -> None:
        """Reports an alert that starts or ends, and again when it gains a cause or changes severity."""
        self._show(name, causes, time)

    def _show(self, name: str, causes: Sequence[Cause], time: int) -> None:
        before = self._state.standing.get(name)
        if self.muted:
            return
        self._state.held_back.pop(name, None)
        if before is None and not causes:
            return
        if self._private:
            causes = list(map(self._without_private_numbers, causes))
        if held_back := tuple(cause for cause in causes if self._is_held_back(cause, time)):
            self._state.held_back[name] = held_back
            causes = [cause for cause in causes if cause not in held_back]
        causes = page_once(self._state.pages, name, causes, time)
        if before is not None and not causes:
            del self._state.standing[name]
            self._record(name, (), time)
            # The caller's event time may not have begun, as for an alert about the reference.
            self._report(name, before.causes, max(time, before.since), firing=False)
            return
        known = {cause.column: cause for cause in before.causes} if before else {}
        new = [c for c in causes if c.column not in known or _is_news(c, known[c.column])]
        if not new and len(causes) == len(known):
            return
        # A cause keeps its first sentence, since a changed one would notify again.
        renewed = {cause.column for cause in new}
        standing = (*new, *(known[c.column] for c in causes if c.column not in renewed))
        self._state.standing[name] = FiringAlert(before.since if before else time, standing)
        self._record(name, standing, time)
        if new or (before and _severity(name, before.causes) != _severity(name, standing)):
            self._report(name, standing, time, firing=True)

    def standing(self) -> list[str]:
        return list(self._state.standing)

    def causes(self, name: str) -> tuple[Cause, ...]:
        """Those found against the model's own reference. Empty unless the alert is firing."""
        return self.shown(name)

    def shown(self, name: str) -> tuple[Cause, ...]:
        """With those found in versions that have references of their own."""
        alert = self._state.standing.get(name)
        return alert.causes if alert else ()

    def views(self, names: Iterable[str]) -> tuple[AlertView, ...]:
        views = []
        for name in dict.fromkeys([*names, *self._state.standing]):
            alert = self._state.standing.get(name)
            causes = alert.causes if alert else ()
            shown = tuple(AlertCause(cause.column, cause.summary, cause.since / SECOND) for cause in causes)
            since, evidence = alert.since / SECOND if alert else None, self._evidence(name)
            views.append(
                AlertView(name, _severity(name, causes), shown, since, evidence, self.blind_spots(name))
            )
        return tuple(views)

    def blind_spots(self, name: str) -> dict[str, str]:
        return {column: why for spots in self._blind_spots.get(name, ()) for column, why in spots().items()}

    def history(self) -> tuple[AlertEvent, ...]:
        return tuple(sorted(self._state.events, key=lambda event: (event.time, event.name)))

    def _record(self, name: str, causes: Sequence[Cause], time: int) -> None:
        if self._incidents is not None:
            muted = [cause.column for cause in self._state.held_back.get(name, ())]
            self._incidents.follow(name, causes, time, critical=name in _ALWAYS_CRITICAL, muted=muted)

    def _is_held_back(self, cause: Cause, time: int) -> bool:
        """A segment's sentence goes on with the column that moved in it."""
        return any(
            time < until
            and (cause.column == column or cause.summary.startswith(f"{cause.column}: {column}: "))
            for column, until in self._state.muted_until.items()
        )

    def _apply_mutes(self, time: int) -> None:
        for name in dict.fromkeys([*self._state.standing, *self._state.held_back]):
            self._show(name, [*self.shown(name), *self._state.held_back.get(name, ())], time)

    def _without_private_numbers(self, cause: Cause) -> Cause:
        """A segment's cause has the segment as its column, and names the broken feature in its sentence."""
        if any(fold_name(name) in fold_name(cause.summary) for name in self._private):
            sentence = hide_numbers(cause.summary.removeprefix(cause.column))
            return msgspec.structs.replace(cause, summary=cause.column + sentence)
        return cause

    def _evidence(self, name: str) -> dict[str, float]:
        """The highest ratio that any rule gives each column."""
        evidence: dict[str, float] = {}
        for ratios in self._gauges.get(name, ()):
            for column, ratio in ratios().items():
                evidence[column] = round(min(max(evidence.get(column, 0.0), float(ratio)), 1.0), 3)
        return evidence | {cause.column: 1.0 for cause in self.shown(name)}

    def _report(self, name: str, causes: Sequence[Cause], time: int, *, firing: bool) -> None:
        columns = [cause.column for cause in causes]
        sentences = [cause.summary if firing else f"{cause.column}: no longer alerting" for cause in causes]
        summary = "; ".join(sentences[:_SENTENCES_IN_SUMMARY])
        if (more := len(causes) - _SENTENCES_IN_SUMMARY) > 0:
            summary += f"; and {more} more"
        event = AlertEvent(
            time / SECOND, name, "firing" if firing else "resolved", _severity(name, causes), summary
        )
        self._state.events = [*self._state.events, event][-_EVENTS_KEPT:]
        self._reporter.emit(
            "alert",
            (time, name, event.state, event.severity, columns),
            time=format_time(time),
            name=name,
            state=event.state,
            severity=event.severity,
            columns=columns,
            summary=summary,
            since=format_time(min(cause.since for cause in causes)),
            **({"versions": versions} if (versions := sorted({c.version for c in causes} - {""})) else {}),
        )
        self._tell_analyses(name, causes if firing else (), time)

    def _tell_analyses(self, name: str, causes: Sequence[Cause], time: int) -> None:
        self._analyses.send(AlertHooks.on_alert, name, causes, time)


def _is_news(cause: Cause, before: Cause) -> bool:
    """A warning that only follows the traffic into a version is none, unless it named another."""
    has_moved = cause.version != before.version and bool(before.version or cause.broken)
    return cause.broken != before.broken or has_moved


def _severity(name: str, causes: Sequence[Cause]) -> Severity:
    return "critical" if name in _ALWAYS_CRITICAL or any(cause.broken for cause in causes) else "warning"


def plain_cause(column: str, sentence: str, since: int, *, critical: bool = False) -> Cause:
    return Cause(column=column, summary=f"{column}: {sentence}", since=since, broken=critical, strength=0.0)
