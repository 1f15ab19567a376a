"""The periods that a spell's evidence covers. They are made of whole windows."""

from typing import NamedTuple

from monitor.model.incidents.spells import LABEL_ALERTS, Spell
from monitor.model.monitor import ModelMonitor


class Periods(NamedTuple):
    before: tuple[int, int]
    """It leaves out any earlier break, and is empty if the trouble had begun by then."""
    during: tuple[int, int]
    """While the spell is open, its end may lie in the future."""


def of_rows(model: ModelMonitor, spell: Spell) -> Periods:
    """Short enough that its windows are all still kept when the last one closes."""
    span = model.incidents.span
    return _periods(model, spell, spell.start - span, spell.start - 2 * span)


def of_outcomes(model: ModelMonitor, spell: Spell) -> Periods:
    """It may reach back to the oldest cohort that was kept when the spell started."""
    settings = model.settings
    oldest = spell.start - max(settings.history, settings.outcome_horizon + settings.window)
    return _periods(model, spell, oldest, oldest)


def _periods(model: ModelMonitor, spell: Spell, earliest_onset: int, oldest: int) -> Periods:
    window, lateness, span = model.settings.window, model.settings.lateness, model.incidents.span
    onset = max(min(spell.since, spell.start - lateness - 1), earliest_onset)
    end = min(spell.start + span, spell.end) - lateness
    first = onset - onset % window
    # The windows at the edges hold healthy rows too, so they are left out if a closed one remains.
    during = onset + -onset % window, end - end % window
    if during[0] >= min(during[1], model.drift.history.closed):
        during = first, max(end + -end % window, first + window)
    breaks = (each for each in model.incidents.spells if each.critical and each.alert not in LABEL_ALERTS)
    start = max([first - span, oldest, *(each.end for each in breaks if each.end <= onset)])
    # The days before a slow rise is noticed are part of it, and would make it look small.
    began = min(spell.since, spell.finding.onset + model.incidents.slack) if spell.finding else spell.since
    start = first if began < max(spell.since, earliest_onset) else min(start + -start % window, first)
    return Periods((start, first), during)
