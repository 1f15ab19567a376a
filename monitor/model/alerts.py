"""One alert for each model and kind, which stands for as long as it has causes."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from detectors.alerting.cause import Cause
from monitor.common.units import SECOND, format_time
from monitor.common.values import fold_name
from monitor.model.analysis import AlertHooks
from monitor.model.dispatcher import Dispatcher
from monitor.model.pages import LatestBreak, Page, page_once
from monitor.model.results import Reporter
from monitor.reference.private import hide_numbers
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


class Alerts:
    def __init__(
        self, state: AlertsState, reporter: Reporter, analyses: Dispatcher, private: Sequence[str] = ()
    ) -> None:
        self._private = private
        self._state = state
        self._reporter = reporter
        self._analyses = analyses
        self.muted = False
        """Set when the input ends, since that raises no alert."""
        self._gauges: dict[str, list[Callable[[], Mapping[str, float]]]] = {}
        self._blind_spots: dict[str, list[Callable[[], Mapping[str, str]]]] = {}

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
        before = self._state.standing.get(name)
        if self.muted or (before is None and not causes):
            return
        causes = [cause for cause in causes if not self.is_muted(cause.column, time)]
        if self._private:
            causes = list(map(self._without_private_numbers, causes))
        causes = page_once(self._state.pages, name, causes, time)
        if before is not None and not causes:
            del self._state.standing[name]
            # The caller's event time may not have begun, as for an alert about the reference.
            self._report(name, before.causes, max(time, before.since), firing=False)
            return
        known = {cause.column: cause for cause in before.causes} if before else {}
        new = [c for c in causes if c.column not in known or c.broken != known[c.column].broken]
        if not new and len(causes) == len(known):
            return
        # A cause keeps its first sentence, since a changed one would notify again.
        renewed = {cause.column for cause in new}
        standing = (*new, *(known[c.column] for c in causes if c.column not in renewed))
        self._state.standing[name] = FiringAlert(before.since if before else time, standing)
        if new or (before and _severity(name, before.causes) != _severity(name, standing)):
            self._report(name, standing, time, firing=True)

    def standing(self) -> list[str]:
        return list(self._state.standing)

    def causes(self, name: str) -> tuple[Cause, ...]:
        """Empty unless the alert is firing."""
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
        return evidence | {cause.column: 1.0 for cause in self.causes(name)}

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
        )
        self._analyses.send(AlertHooks.on_alert, name, causes if firing else (), time)


def _severity(name: str, causes: Sequence[Cause]) -> Severity:
    return "critical" if name in _ALWAYS_CRITICAL or any(cause.broken for cause in causes) else "warning"


def plain_cause(column: str, sentence: str, since: int, *, critical: bool = False) -> Cause:
    return Cause(column=column, summary=f"{column}: {sentence}", since=since, broken=critical, strength=0.0)
