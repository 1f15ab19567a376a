"""Which incident a spell belongs to.

Alerts that overlap are one incident, except that a new break starts its own. Otherwise a warning that lasts
a season would swallow every later break. The choice for a spell rests only on what was known at its start,
so it does not depend on the order in which rows and outcomes were worked through.
"""

from collections.abc import Iterable

from monitor.model.incidents.spells import LABEL_ALERTS, SETUP_ALERTS, Spell


def group(spells: Iterable[Spell], last_number: int, slack: int, reach: int) -> dict[int, list[Spell]]:
    """The spells of each incident in order, by its number. New incidents count on from `last_number`.

    Onsets within `slack` are taken for the same. Labels can reopen an incident for as long as `reach`.
    """
    incidents: dict[int, list[Spell]] = {}
    for spell in sorted(spells, key=lambda each: (each.incident is None, each.order)):
        number = spell.incident or _choose(spell, incidents, slack, reach)
        if number is None:
            number = last_number = last_number + 1
        incidents.setdefault(number, []).append(spell)
    return {number: sorted(incidents[number], key=lambda each: each.order) for number in sorted(incidents)}


def _choose(spell: Spell, incidents: dict[int, list[Spell]], slack: int, reach: int) -> int | None:
    is_setup = spell.alert in SETUP_ALERTS
    reach = reach if spell.alert in LABEL_ALERTS else slack
    near = {
        number: own
        for number, own in sorted(incidents.items(), reverse=True)
        if (own[0].alert in SETUP_ALERTS) == is_setup and _can_join(spell, own, reach)
    }
    if is_setup:
        return next((number for number, own in near.items() if own[0].alert == spell.alert), None)
    is_break = spell.critical and spell.alert not in LABEL_ALERTS
    if not is_break:
        # What begins during a break is most likely its effect.
        for number, own in near.items():
            if any(each.critical and each.since - slack <= spell.since < each.end for each in own):
                return number
    if spell.critical:
        return next((number for number, own in near.items() if spell.since <= own[0].start + slack), None)
    without_break = (number for number, own in near.items() if not any(each.critical for each in own))
    return next(without_break, next(iter(near), None))


def _can_join(spell: Spell, incident: list[Spell], reach: int) -> bool:
    """An alert that fires after the incident has ended still joins it, if its evidence began before then."""
    end = max(each.end for each in incident)
    return spell.start <= end or (spell.since < end and spell.start <= end + reach)
