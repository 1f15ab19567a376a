"""What needs attention, and in what order."""

import math
from collections import Counter
from collections.abc import Collection, Iterable

from sinks import blind_spots
from sinks.incidents import IncidentHeading
from sinks.page.wording import duration, plural
from sinks.snapshot import AlertView, DaemonView, ModelSnapshot

STATES = {
    "critical": "Critical",
    "off": "Switched off",
    "disabled": "Disabled",
    "warning": "Warning",
    "past": "Had alerts",
    "busy": "Busy",
    "silent": "Silent",
    "starting": "Starting",
    "waiting": "No data yet",
    "learning": "Learning",
    "quiet": "No alerts",
}
"""Worst first."""

_HEADLINES = (
    "pinball", "coverage", "interval_width",
    "accuracy", "roc_auc", "f1", "f1_macro", "ece", "mae", "rmse", "bias", "r2", "hamming_loss",
    "ndcg_at_k", "mrr_at_k", "recall_at_k", "hit_rate_at_k", "chrf", "bleu", "hter", "label_mean",
    "rouge_l", "wer",
)  # fmt: skip
_MOST_HEADLINES = 4


def firing(model: ModelSnapshot) -> list[AlertView]:
    """Critical first."""
    alerts = (alert for alert in model.alerts if alert.causes)
    return sorted(alerts, key=lambda alert: alert.severity != "critical")


def since(alert: AlertView) -> float:
    return min(cause.since for cause in alert.causes) if alert.since is None else alert.since


def state(model: ModelSnapshot, live: bool = True) -> str:
    """A report is not `live`: it speaks for the whole run, so alerts that have ended count too."""
    alerts = firing(model)
    if model.status == "disabled":
        return "off" if any(alert.name == "model_fault" for alert in alerts) else "disabled"
    if alerts:
        return alerts[0].severity
    if not live and (model.incidents or model.alert_history):
        return "past"
    if model.busy_seconds:
        return "busy"
    if not model.counts.predictions:
        return "waiting"
    if is_silent(model):
        return "silent"
    return "learning" if model.status == "learning" else "quiet"


def is_silent(model: ModelSnapshot) -> bool:
    return bool(model.counts.predictions) and model.silent_seconds >= model.window_seconds


def state_text(model: ModelSnapshot, live: bool = True) -> str:
    """A quiet model must not look wholly watched if it is not."""
    name = state(model, live)
    if name == "silent":
        return f"Silent for {duration(model.silent_seconds)}"
    if name == "past" and model.incidents:
        return f"Had {plural(len(model.incidents), 'incident')}"
    if name != "quiet":
        return STATES[name]
    blind = sum(len(alert.blind_spots) for alert in model.alerts)
    parts = [STATES[name], blind and plural(blind, "blind spot"), model.mutes and f"{len(model.mutes)} muted"]
    return ", ".join(str(part) for part in parts if part)


def cautions(model: ModelSnapshot) -> list[str]:
    """Why the figures are standing still. An alert would hide these in the model's state."""
    sentences = []
    if model.busy_seconds:
        sentences.append(
            f"It has been busy for {duration(model.busy_seconds)}, as when it fits a reference. "
            "Its events wait, and its figures are that old."
        )
    if is_silent(model):
        sentences.append(f"No prediction has arrived for {duration(model.silent_seconds)}.")
    return sentences


def is_unweighted(model: ModelSnapshot, view: object) -> bool:
    """Whether an analysis's figures ignore the weights of a weighted model."""
    return view is not None and any(model.analyses.get(name) is view for name in model.unweighted)


def worst_incident(model: ModelSnapshot) -> IncidentHeading | None:
    """Of the critical ones if there are any, the longest."""

    def rank(incident: IncidentHeading) -> tuple[bool, float]:
        return incident.severity == "critical", (incident.end or math.inf) - incident.start

    return max(model.incidents, key=rank, default=None)


def blind_spot_sentences(model: ModelSnapshot) -> list[str]:
    return blind_spots.sentences(blind_spots.by_alert(model.alerts))


def worst_first(models: Iterable[ModelSnapshot], live: bool = True) -> list[ModelSnapshot]:
    order = list(STATES)
    return sorted(models, key=lambda each: (order.index(state(each, live)), -len(firing(each)), each.name))


def tally(models: Iterable[ModelSnapshot], live: bool = True) -> Counter[str]:
    return Counter(state(model, live) for model in models)


def main_metric(model: ModelSnapshot) -> str | None:
    for point in reversed(model.performance_history):
        if point.metrics:
            return next(iter(point.metrics))
    return next(iter(_usual_metrics(model)), None)


def headline_metrics(model: ModelSnapshot) -> list[str]:
    """The main metric and a few more, where its performance has them."""
    metrics = model.performance.report.metrics if model.performance else {}
    names = dict.fromkeys([main_metric(model), *_usual_metrics(model)])
    return [name for name in names if name in metrics][:_MOST_HEADLINES]


def _usual_metrics(model: ModelSnapshot) -> list[str]:
    return usual_metrics(model.performance.report.metrics if model.performance else {})


def usual_metrics(names: Collection[str]) -> list[str]:
    return [name for name in _HEADLINES if name in names] or list(names)


def daemon_problems(daemon: DaemonView) -> list[str]:
    """Reasons not to trust the figures, or to look at the monitor itself."""
    problems = [f"The topic {topic} does not exist." for topic in daemon.missing_topics]
    if daemon.uses_kafka and not daemon.connected:
        problems.insert(0, "Kafka cannot be reached, so these figures are not advancing.")
    problems += [
        f"The topic {topic} is paused until the schema registry answers." for topic in daemon.paused_topics
    ]
    if not daemon.config_reload_ok:
        problems.append("The last config reload was refused; the previous config is in use.")
    problems += [
        f"Input on {topic} was lost before it was read ({reason.replace('_', ' ')})."
        for (topic, reason), times in daemon.data_losses.items()
        if times
    ]
    if daemon.output_dropped:
        problems.append(f"Output messages dropped from a full backlog: {daemon.output_dropped:,}.")
    return problems
