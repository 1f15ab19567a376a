"""Which series a snapshot holds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from sinks.page.health import main_metric
from sinks.prometheus import metrics as m
from sinks.prometheus.declaration import Metric, Rank
from sinks.snapshot import DaemonView, DriftView, ModelSnapshot, PerformanceView, Snapshot

Series: TypeAlias = tuple[Metric, tuple[str, ...], float | None]
"""A metric, the values of its labels, and its value. A series whose value is None is left out."""

MAX_SUMMARY_CHARACTERS = 400
MAX_DESCRIBED_CAUSES = 50
_NOTABLE_EVIDENCE = 0.5
_NO_INVALID_VALUES = replace(m.INVALID_VALUES, rank=Rank.DETAIL)
_PSI = replace(m.DRIFT_SCORE, rank=Rank.MAIN)
_MAIN_METRIC = replace(m.PERFORMANCE, rank=Rank.MAIN)


def collect_model(model: ModelSnapshot) -> Iterator[Series]:
    """Within a rank, the series that come last are the first to be dropped."""
    name = model.name
    yield _with_own_labels(m.MODEL_INFO, model), (name, model.task, *model.labels.values()), 1
    for status in ("learning", "monitoring", "disabled"):
        yield m.MODEL_STATUS, (name, status), int(status == model.status)
    yield m.WINDOW, (name,), model.window_seconds
    yield m.OUTCOMES_EXPECTED, (name,), int(model.has_outcomes)
    yield from _traffic(model)
    yield from _alerts(model)
    if model.unweighted:
        yield from _weights(model)
    if model.spark:
        yield m.SPARK_LAST_BATCH, (name,), model.spark.last_batch
        yield m.SPARK_LAG, (name,), model.spark.lag
    if model.performance:
        yield from _performance(name, model.performance, main_metric(model))
    if model.reference:
        yield m.REFERENCE_VERSION, (name,), model.reference.version
        yield m.REFERENCE_ROWS, (name,), model.reference.rows
        yield from _each(m.REFERENCE_PERFORMANCE, model.reference.metrics, name)
    # Where even these must be cut, the evidence that is furthest from an alert goes first.
    evidence = [
        (m.ALERT_EVIDENCE, (name, alert.name, column), ratio)
        for alert in model.alerts
        for column, ratio in alert.evidence.items()
    ]
    evidence.sort(key=lambda series: -series[2])
    notable = sum(series[2] >= _NOTABLE_EVIDENCE for series in evidence)
    yield from evidence[:notable]
    if model.drift:
        yield from _drift(name, model.drift)
    yield from evidence[notable:]
    for view in model.analyses.values():
        yield from view.series(name)


def collect_shared(snapshot: Snapshot) -> Iterator[Series]:
    """The series that belong to no model."""
    yield m.BUILD_INFO, (snapshot.version,), 1
    if snapshot.public_url:
        yield m.SERVER_INFO, (snapshot.public_url,), 1
    yield m.SNAPSHOT_TIME, (), snapshot.taken
    yield from _each(m.IGNORED, snapshot.ignored)
    yield from _each(m.REJECTED, snapshot.unattributed_rejects, "")
    if snapshot.daemon:
        yield from _daemon(snapshot.daemon)


def _each(metric: Metric, values: Mapping[str, float], *labels: str) -> list[Series]:
    return [(metric, (*labels, key), value) for key, value in values.items()]


def _with_own_labels(metric: Metric, model: ModelSnapshot) -> Metric:
    return replace(metric, labels=(*metric.labels, *model.labels))


def _traffic(model: ModelSnapshot) -> Iterator[Series]:
    name, counts = model.name, model.counts
    yield m.PREDICTIONS, (name,), counts.predictions
    yield m.OUTCOMES, (name,), counts.outcomes
    yield m.MATCHED, (name,), counts.matched
    yield m.DUPLICATES, (name,), counts.duplicates
    yield m.LATE, (name,), counts.late
    yield m.CARRIED, (name,), counts.carried
    yield m.ORPHANED, (name,), counts.orphaned
    yield from _each(m.REJECTED, counts.rejected, name)
    yield from _each(m.INVALID_VALUES, counts.invalid_values, name)
    # A series that first appears above zero has no increase(). Every column has one, so these may go.
    clean = [
        column
        for column in (model.drift.columns if model.drift else ())
        if column not in counts.invalid_values
    ]
    yield from _each(_NO_INVALID_VALUES, dict.fromkeys(clean, 0), name)
    for (detector, level), signals in counts.changes.items():
        yield m.CHANGES, (name, detector, level), signals
    yield m.WATERMARK, (name,), model.watermarks.get("predictions")
    yield m.OUTCOME_WATERMARK, (name,), model.watermarks.get("outcomes")
    yield m.PENDING, (name,), model.pending
    yield m.LABEL_COVERAGE, (name,), model.label_coverage
    for percentile, seconds in model.label_delay_seconds.items():
        yield m.LABEL_DELAY, (name, str(percentile)), seconds


def _weights(model: ModelSnapshot) -> Iterator[Series]:
    yield m.WITHOUT_WEIGHT, (model.name,), model.counts.without_weight
    yield m.DRIFT_EFFECTIVE, (model.name,), model.drift.effective if model.drift else None
    yield m.PERFORMANCE_EFFECTIVE, (model.name,), model.performance.effective if model.performance else None
    yield from _each(m.UNWEIGHTED, dict.fromkeys(model.unweighted, 1), model.name)


def _alerts(model: ModelSnapshot) -> Iterator[Series]:
    for each in model.firing_incidents:
        yield m.ALERT_INCIDENT, (model.name, each.alert, each.cause[:MAX_SUMMARY_CHARACTERS]), each.id
    start = _with_own_labels(m.ALERT_CAUSE_START, model)
    for alert in model.alerts:
        yield m.ALERT_FIRING, (model.name, alert.name, alert.severity), int(bool(alert.causes))
        for column in dict.fromkeys(cause.column for cause in alert.causes):
            yield m.ALERT_CAUSE, (model.name, alert.name, column), 1
        # Of too many causes the newest are kept, so that a new one always reaches Alertmanager.
        newest = sorted(alert.causes, key=lambda cause: cause.since)[-MAX_DESCRIBED_CAUSES:]
        began = {(cause.column, cause.summary[:MAX_SUMMARY_CHARACTERS]): cause.since for cause in newest}
        for described, since in began.items():
            yield start, (model.name, alert.name, alert.severity, *described, *model.labels.values()), since


def _drift(name: str, drift: DriftView) -> Iterator[Series]:
    yield m.DRIFT_PREDICTIONS, (name,), drift.count
    yield m.DRIFT_END, (name,), drift.end
    for column, view in drift.columns.items():
        for method, score in view.scores.items():
            if method == "missing_share":
                yield m.MISSING, (name, column), score
            else:
                yield _PSI if method == "psi" else m.DRIFT_SCORE, (name, column, method), score


def _performance(name: str, performance: PerformanceView, main: str | None) -> Iterator[Series]:
    report = performance.report
    yield m.PERFORMANCE_PREDICTIONS, (name,), performance.predictions
    yield m.PERFORMANCE_LABELLED, (name,), performance.labelled
    yield m.PERFORMANCE_END, (name,), performance.end
    for metric, value in report.metrics.items():
        yield _MAIN_METRIC if metric == main else m.PERFORMANCE, (name, metric), value
    if performance.label_drift:
        scores = {
            key: score for key, score in performance.label_drift.scores.items() if key != "missing_share"
        }
        yield from _each(m.LABEL_DRIFT_SCORE, scores, name)
    for label, figures in report.classes.items():
        yield from _each(m.CLASS_PERFORMANCE, figures, name, label)
    for level, figures in report.quantiles.items():
        yield from _each(m.QUANTILE_PERFORMANCE, figures, name, level)
    for horizon, figures in report.horizons.items():
        yield from _each(m.HORIZON_PERFORMANCE, figures, name, horizon)
    for scored in report.reliability:
        labels = (name, f"{scored.upper:g}")
        yield m.RELIABILITY_PAIRS, labels, scored.count
        yield m.RELIABILITY_PREDICTED, labels, scored.mean_score
        yield m.RELIABILITY_OBSERVED, labels, scored.observed_rate
    for label, row in report.confusion.items():
        yield from _each(m.CONFUSION, row, name, label)


def _daemon(daemon: DaemonView) -> Iterator[Series]:
    yield m.BROKER_CONNECTED, (), int(daemon.connected) if daemon.uses_kafka else None
    for status, requests in daemon.writes.items():
        yield m.HTTP_WRITES, (str(status),), requests
    yield m.REGISTRY_CONNECTED, (), int(not daemon.paused_topics)
    for topic in daemon.lost_offsets:
        yield m.TOPIC_PAUSED, (topic,), int(topic in daemon.paused_topics)
    for (topic, partition), offsets in daemon.lag.items():
        yield m.LAG, (topic, str(partition)), offsets
    for topic in daemon.missing_topics:
        yield m.TOPIC_MISSING, (topic,), 1
    for topic_and_reason, losses in daemon.data_losses.items():
        yield m.DATA_LOSSES, topic_and_reason, losses
    yield from _each(m.LOST_OFFSETS, daemon.lost_offsets)
    yield m.LAST_COMMIT, (), daemon.last_commit
    yield m.COMMIT_DURATION, (), daemon.commit_seconds
    yield m.STATE_CREATED, (), daemon.state_created
    yield m.LAST_READ, (), daemon.last_read
    yield m.LONGEST_PAUSE, (), daemon.longest_pause_seconds
    yield m.STATE_SIZE, (), daemon.state_bytes
    yield m.OUTPUT_BACKLOG, (), daemon.output_backlog
    yield m.OUTPUT_DROPPED, (), daemon.output_dropped
    yield m.CONFIG_RELOAD, (), int(daemon.config_reload_ok)
