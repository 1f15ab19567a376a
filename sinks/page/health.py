"""What needs attention, and in what order."""

from collections import Counter
from collections.abc import Iterable

from sinks import blind_spots
from sinks.snapshot import AlertView, DaemonView, ModelSnapshot

STATES = {
    "critical": "Critical",
    "disabled": "Disabled",
    "warning": "Warning",
    "waiting": "No data yet",
    "learning": "Learning",
    "quiet": "No alerts",
}
"""Worst first."""

_HEADLINES = (
    "accuracy", "roc_auc", "f1", "f1_macro", "ece", "mae", "rmse", "bias", "r2",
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


def state(model: ModelSnapshot) -> str:
    if model.status == "disabled":
        return "disabled"
    if alerts := firing(model):
        return alerts[0].severity
    if not model.counts.predictions:
        return "waiting"
    return "learning" if model.status == "learning" else "quiet"


def state_text(model: ModelSnapshot) -> str:
    """A quiet model must not look wholly watched if it is not."""
    blind = sum(len(alert.blind_spots) for alert in model.alerts) if state(model) == "quiet" else 0
    return STATES[state(model)] + (f", {blind:,} blind spot{'s' * (blind > 1)}" if blind else "")


def blind_spot_sentences(model: ModelSnapshot) -> list[str]:
    return blind_spots.sentences(blind_spots.by_alert(model.alerts))


def worst_first(models: Iterable[ModelSnapshot]) -> list[ModelSnapshot]:
    order = list(STATES)
    return sorted(models, key=lambda model: (order.index(state(model)), -len(firing(model)), model.name))


def tally(models: Iterable[ModelSnapshot]) -> Counter[str]:
    return Counter(map(state, models))


def main_metric(model: ModelSnapshot) -> str | None:
    for point in reversed(model.performance_history):
        if point.metrics:
            return next(iter(point.metrics))
    return next(iter(_usual_metrics(model)), None)


def headline_metrics(model: ModelSnapshot) -> list[str]:
    """The main metric and a few more, where the quality window has them."""
    metrics = model.performance.report.metrics if model.performance else {}
    names = dict.fromkeys([main_metric(model), *_usual_metrics(model)])
    return [name for name in names if name in metrics][:_MOST_HEADLINES]


def _usual_metrics(model: ModelSnapshot) -> list[str]:
    metrics = model.performance.report.metrics if model.performance else {}
    return [name for name in _HEADLINES if name in metrics] or list(metrics)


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
