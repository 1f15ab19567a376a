"""The limits that users set on drift scores."""

from collections.abc import Mapping

from detectors.alerting.cause import Cause
from monitor.config.model import ModelSettings
from monitor.model.alerts import plain_cause


def breaches(settings: ModelSettings, scores: Mapping[str, Mapping[str, float]], time: int) -> list[Cause]:
    """One cause for each column that crosses a limit, the critical one if it crosses several."""
    thresholds = sorted(
        (each for each in settings.thresholds if each.score), key=lambda each: each.severity == "critical"
    )
    causes = {}
    for name, own in scores.items():
        for threshold in thresholds:
            watched = name in threshold.columns if threshold.columns else not settings.never_alerts_on(name)
            if watched and (breach := threshold.breach(own.get(str(threshold.score)))):
                causes[name] = plain_cause(name, breach, time, critical=threshold.severity == "critical")
    return list(causes.values())
