"""Leaving a model alone while only the clock could change it, so that a quiet fleet costs little."""

from monitor.common.clock import Moment
from monitor.common.units import MINUTE, SECOND
from monitor.model.analysis import LifecycleHooks
from monitor.model.monitor import ModelMonitor

# So the quiet models of a fleet are visited five a second in all, and a lone model on every turn.
_FOR_EACH_MODEL = SECOND // 5
_LONGEST = MINUTE
_LONGEST_UNTIL_IDLE = 5 * SECOND


def rest_for(model: ModelMonitor, fleet_size: int, moment: Moment) -> int:
    """For a model that has followed its sources and has no work left. Events and requests end a rest."""
    if model.analyses.has(LifecycleHooks.poll):
        return 0
    settings = model.settings
    is_idle = all(model.watermarks[side].idle for side in model.sides)
    mutes = [int(mute.until * SECOND) - moment.wall for mute in model.context.alerts.mutes]
    longest = min(_LONGEST, settings.idle_after, settings.step // 5)
    longest = longest if is_idle else min(longest // 10, _LONGEST_UNTIL_IDLE)
    return min([(fleet_size - 1) * _FOR_EACH_MODEL, longest, *mutes])
