"""A model's spells of the last year."""

from collections.abc import Callable, Sequence

import msgspec

from detectors.alerting.cause import Cause
from monitor.common.units import DAY, END_OF_TIME, HOUR, has_begun
from monitor.config.model import ModelSettings
from monitor.model.incidents.grouping import group
from monitor.model.incidents.spells import SETUP_ALERTS, Finding, Spell
from monitor.state.store import Space
from monitor.state.stored import Stored
from sinks.incidents import IncidentHeading

KEPT_FOR = 366 * DAY
MAX_SPELLS = 2_000
_WITH_EVIDENCE = 5  # of the causes that begin together
_LONGEST_EVIDENCE = 7 * DAY
_SAME_ONSET = 12 * HOUR
_STATE = b"state"


class IncidentsState(msgspec.Struct):
    spells: list[Spell] = []
    last_serial: int = 0
    last_number: int = 0


class IncidentLog:
    def __init__(self, space: Space, settings: ModelSettings, *, backtest: bool) -> None:
        self._state = Stored(space, _STATE, IncidentsState, IncidentsState)
        self._settings, self._backtest = settings, backtest
        self._evidence = space.child("evidence")
        self._grouped: dict[int, list[Spell]] | None = None
        self.headings: tuple[IncidentHeading, ...] | None = None
        """The engine's cache, which every change empties."""
        self.keep_evidence: Callable[[], None] = lambda: None
        """Set by the engine, whose queries gather the evidence. Call it before any history is dropped."""
        self.slack = max(_SAME_ONSET, settings.window)
        self.span = max(min(_LONGEST_EVIDENCE, settings.history // 4), settings.window)
        """How far a spell's evidence reaches. Three such spans must fit into the history."""

    @property
    def spells(self) -> Sequence[Spell]:
        return self._state.peek.spells

    @property
    def incidents(self) -> dict[int, list[Spell]]:
        if self._grouped is None:
            reach = self._settings.outcome_horizon + self.slack
            self._grouped = group(self.spells, self._state.peek.last_number, self.slack, reach)
        return self._grouped

    def follow(
        self, alert: str, causes: Sequence[Cause], time: int, *, critical: bool, muted: Sequence[str] = ()
    ) -> None:
        """Take an alert's causes as they now stand. With `critical`, every one of them is."""
        state = self._changing()
        standing = {(cause.column, critical or cause.broken, cause.version): cause for cause in causes}
        for spell in state.spells:
            if (
                spell.alert == alert
                and spell.is_open
                and not standing.pop((spell.column, spell.critical, spell.version), None)
            ):
                spell.end, spell.muted = max(time, spell.start), spell.column in muted
        ranked = sorted(standing.items(), key=lambda each: not each[0][1])
        for rank, ((column, is_critical, _), cause) in enumerate(ranked if has_begun(time) else ()):
            state.last_serial += 1
            since = min(cause.since, time) if has_begun(cause.since) else time
            spell = Spell(state.last_serial, alert, column, is_critical, cause.summary, since, time, rank)
            spell.version = cause.version
            spell.awaits_rows = rank < _WITH_EVIDENCE and alert not in SETUP_ALERTS
            spell.awaits_harm = spell.awaits_rows and self._settings.has_outcomes
            state.spells.append(spell)
        if alert in SETUP_ALERTS and standing:
            # Event time may never reach the wall clock's, so these cannot wait for their numbers.
            self._number_until(END_OF_TIME)

    def explain(self, alert: str, column: str, finding: Finding, time: int) -> None:
        """Later findings know more, until they are about later things than the spell's beginning."""
        spells = (each for each in reversed(self.spells) if (each.alert, each.column) == (alert, column))
        if (spell := next(spells, None)) and (spell.finding is None or time <= spell.start + self.span):
            self._changing()
            spell.finding = finding

    def evidence_space(self, spell: Spell) -> tuple[Space, bytes]:
        return self._evidence, str(spell.serial).encode()

    def mark_changed(self) -> None:
        self._changing()

    def save(self, settled: int) -> None:
        """No alert will be raised before `settled`."""
        if any(spell.incident is None and spell.start < settled for spell in self.spells):
            self._number_until(settled)
        self._drop_old(settled)
        self._state.save()

    def _changing(self) -> IncidentsState:
        self._grouped = self.headings = None
        return self._state.value

    def _number_until(self, time: int) -> None:
        incidents, state = self.incidents, self._changing()
        for number, spells in incidents.items():
            for spell in spells:
                if spell.start < time:
                    spell.incident, state.last_number = number, max(number, state.last_number)

    def _drop_old(self, now: int) -> None:
        """Past the limit, the ended warnings go first, the oldest first. A spell that is open stays."""
        oldest, excess = now - KEPT_FOR, len(self.spells) - MAX_SPELLS
        gone: list[Spell] = []
        if not self._backtest and any(spell.end < oldest for spell in self.spells):
            ended = (own for own in self.incidents.values() if all(spell.end < oldest for spell in own))
            gone = [spell for own in ended for spell in own]
        if not gone and excess > 0:
            ended_spells = (spell for spell in self.spells if not spell.is_open)
            gone = sorted(ended_spells, key=lambda spell: (spell.critical, spell.order))[:excess]
        if serials := {spell.serial for spell in gone}:
            state = self._changing()
            state.spells = [spell for spell in state.spells if spell.serial not in serials]
            for spell in gone:
                space, key = self.evidence_space(spell)
                space.delete(key)
