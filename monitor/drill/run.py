"""The drill of one model: every kind of break in every column, and the untouched data at each sensitivity."""

import math
from collections.abc import Iterator
from typing import get_args

from detectors.alerting.cause import Sensitivity
from monitor.common.errors import InputError
from monitor.common.units import DAY, HOUR, format_duration, format_time
from monitor.drill.kinds import KINDS
from monitor.drill.rehearsal import Notice, Rehearsal, pages, sightings
from monitor.drill.task_kinds import kinds_for
from monitor.drill.trials import Trial
from monitor.drill.vector_kinds import VECTOR_KINDS
from sinks.results import Result


def run_drill(rehearsal: Rehearsal, seed: int) -> Iterator[Result]:
    """Yields a `drill_untouched` result for each sensitivity, then a `drill` result for each break."""
    planner, times = rehearsal.planner(seed), rehearsal.recording.predictions.times
    span, periods = int(times[-1] - times[0]), len(list(planner.periods()))
    if not periods:
        advice = "; raise --rows, or give it a sample of the ids" if rehearsal.recording.cut else ""
        learning = "" if rehearsal.settings.reference else " after learn_for"
        raise InputError(
            f"{rehearsal.name}: a drill needs four days of predictions{learning}, with eight or more a day, "
            f"and these {len(times):,} span {format_duration(span // HOUR * HOUR)}{advice}"
        )
    untouched = {}
    for sensitivity in get_args(Sensitivity):
        untouched[sensitivity] = notices = rehearsal.replay(sensitivity=sensitivity)
        yield {
            "kind": "drill_untouched",
            "model": rehearsal.name,
            "sensitivity": sensitivity,
            "configured": sensitivity == rehearsal.settings.sensitivity,
            "predictions": len(times),
            "never_alert_on": list(rehearsal.settings.never_alert_on),
            "days": round(span / DAY, 1),
            "critical": len(pages(notices)),
            "warnings": sum(not notice.critical for notice in notices),
            "pages": list(map(_fields, pages(notices))),
        }
    wishes = planner.every_break(KINDS + VECTOR_KINDS + kinds_for(rehearsal.settings.abilities))
    # Features are judged one by one, so as many are broken together as it takes to need few replays.
    at_once = math.ceil(1.5 * len(wishes) / max(periods - 4, 1))
    while wishes:
        if trials := planner.plan(wishes, at_once):
            notices = rehearsal.replay(trials)
            for trial in trials:
                seen = sightings(trial, notices, untouched[rehearsal.settings.sensitivity])
                yield _outcome(rehearsal, trial, seen)


def _outcome(rehearsal: Rehearsal, trial: Trial, seen: list[Notice]) -> Result:
    paged = next((notice for notice in seen if notice.critical), None)
    column = trial.columns[0] if trial.columns else None
    return {
        "kind": "drill",
        "model": rehearsal.name,
        "break": trial.kind.name,
        "part": "feature" if trial.columns else trial.kind.part,
        "column": column,
        "swapped_with": trial.columns[1] if len(trial.columns) > 1 else None,
        "start": format_time(trial.start),
        "caught": bool(seen),
        "critical": paged is not None,
        "delay_hours": round((seen[0].time - trial.start) / HOUR, 2) if seen else None,
        "alert": _fields(paged or seen[0]) if seen else None,
    }


def _fields(notice: Notice) -> dict[str, str]:
    return {"time": format_time(notice.time), "name": notice.alert, "summary": notice.summary}
