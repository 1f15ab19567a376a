"""Muting a column. Each function raises `InputError` with nothing changed, or returns what it did."""

import unicodedata

from monitor.common.errors import InputError
from monitor.common.units import DAY, SECOND, format_duration, parse_duration
from monitor.common.values import fold_name
from monitor.engine.views import alert_names
from monitor.model.monitor import ModelMonitor
from sinks.incidents import Mute

LONGEST_MUTE = 90 * DAY
MAX_MUTES = 100
MAX_TEXT, MAX_NAME = 500, 100
_NAMES_LISTED = 20


def mute_column(model: ModelMonitor, column: str, duration: str, why: str, who: str, now: int) -> Mute:
    """`now` and the duration are on the wall clock. A mute replaces an earlier one of the same column."""
    try:
        length = parse_duration(duration)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not SECOND <= length <= LONGEST_MUTE:
        longest = format_duration(LONGEST_MUTE)
        raise InputError(f"a mute lasts from 1s to {longest}; to mute for good, use never_alert_on")
    name, alerts = _known_column(model, column), model.context.alerts
    why, who = one_line(why, "the reason", MAX_TEXT), one_line(who, "the name", MAX_NAME)
    if sum(each.column != name for each in alerts.mutes) >= MAX_MUTES:
        raise InputError(f"{model.name} has {MAX_MUTES} mutes, which is the limit; lift one first")
    mute = Mute(name, who, why, now // SECOND, (now + length) // SECOND)
    alerts.add_mute(mute, model.alert_time)
    return mute


def lift_mute(model: ModelMonitor, column: str) -> Mute:
    mutes = model.context.alerts.mutes
    matching = [each for each in mutes if fold_name(each.column) == fold_name(column.strip())]
    if (
        mute := next((each for each in matching if each.column == column), next(iter(matching), None))
    ) is None:
        muted = ", ".join(each.column for each in mutes) or "none"
        raise InputError(f"{column} is not muted; the muted columns of {model.name} are: {muted}")
    model.context.alerts.lift_mute(mute.column, model.alert_time)
    return mute


def one_line(text: str, what: str, longest: int) -> str:
    # Half of a surrogate pair cannot be stored, and a control character could pass for other output.
    text = " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())
    if not text or len(text) > longest:
        raise InputError(f"{what} must have from 1 to {longest} characters")
    return text


def _known_column(model: ModelMonitor, column: str) -> str:
    """Anything that an alert can name, such as a feature, a segment or `prediction volume`."""
    names = [*(model.drift.inputs.grid.names if model.drift.inputs else model.settings.features or ())]
    names += (name for view in model.context.alerts.views(alert_names(model)) for name in view.evidence)
    names += (spell.column for spell in model.incidents.spells)
    names = list(dict.fromkeys([*names, "prediction volume"]))
    for name in (column, *names):
        if name in names and fold_name(name) == fold_name(column.strip()):
            return name
    listed = ", ".join(names[:_NAMES_LISTED]) + (", ..." if names[_NAMES_LISTED:] else "")
    raise InputError(f"no alert of {model.name} can name {column[:MAX_NAME]}; its columns are {listed}")
