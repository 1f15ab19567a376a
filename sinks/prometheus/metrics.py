"""Every metric of our own. docs/metrics.md lists the same ones."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal


class Rank(IntEnum):
    """Under `max_series`, the highest rank is dropped first and `ESSENTIAL` never."""

    ESSENTIAL = 0
    HEADLINE = 1
    SCORE = 2
    DETAIL = 3
    CELL = 4


@dataclass(frozen=True, slots=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge"]
    labels: tuple[str, ...]
    help: str
    rank: Rank


METRICS: list[Metric] = []


def _declare(name: str, labels: str, text: str, rank: Rank = Rank.ESSENTIAL) -> Metric:
    kind: Literal["counter", "gauge"] = "counter" if name.endswith("_total") else "gauge"
    METRICS.append(Metric(f"tidegauge_{name}", kind, tuple(labels.split()), text, rank))
    return METRICS[-1]


# Models
MODEL_INFO = _declare("model_info", "model task", "Always 1. Also carries the model's own labels.")
MODEL_STATUS = _declare("model_status", "model status", "1 for the model's present status, otherwise 0.")
WINDOW = _declare("window_seconds", "model", "Length of the drift window.")
OUTCOMES_EXPECTED = _declare("outcomes_expected", "model", "1 if the model has an outcomes topic.")

# Traffic
PREDICTIONS = _declare("predictions_total", "model", "Predictions accepted.")
OUTCOMES = _declare("outcomes_total", "model", "Outcomes accepted.")
MATCHED = _declare("matched_total", "model", "Predictions joined with an outcome.")
DUPLICATES = _declare("duplicates_total", "model", "Repeated predictions and outcomes.")
LATE = _declare("late_total", "model", "Predictions that arrived after their step had closed.")
ORPHANED = _declare("orphaned_total", "model", "Outcomes that never met a prediction.")
REJECTED = _declare("rejected_total", "model reason", "Messages rejected. The model is empty if unknown.")
INVALID_VALUES = _declare("invalid_values_total", "model column", "Unreadable values, counted as missing.")
IGNORED = _declare("ignored_total", "topic", "Events of models that are not configured.")
WATERMARK = _declare("watermark_timestamp_seconds", "model", "Event time that predictions have reached.")
OUTCOME_WATERMARK = _declare(
    "outcome_watermark_timestamp_seconds", "model", "Event time that outcomes have reached."
)
PENDING = _declare("pending_predictions", "model", "Predictions within the horizon that await an outcome.")
LABEL_COVERAGE = _declare("label_coverage_ratio", "model", "Share of predictions that have an outcome.")
LABEL_DELAY = _declare(
    "label_delay_seconds", "model percentile", "Time from a prediction to its outcome.", Rank.HEADLINE
)

# Alerts
ALERT_FIRING = _declare("alert_firing", "model alert severity", "1 while the alert fires, otherwise 0.")
ALERT_CAUSE = _declare("alert_cause", "model alert column", "1 for each column behind a firing alert.")
ALERT_CAUSE_START = _declare(
    "alert_cause_start_timestamp_seconds",
    "model alert severity column summary",
    "When a cause began. Also carries the model's own labels.",
)
CHANGES = _declare("changes_total", "model detector level", "Signals of sequential detectors.")

# Drift
DRIFT_PREDICTIONS = _declare("drift_window_predictions", "model", "Predictions in the drift window.")
DRIFT_END = _declare("drift_window_end_timestamp_seconds", "model", "End of the drift window.")
MISSING = _declare("missing_ratio", "model column", "Share of missing values in the window.", Rank.HEADLINE)
DRIFT_SCORE = _declare(
    "drift_score", "model column method", "The drift window against the reference.", Rank.SCORE
)
LABEL_DRIFT_SCORE = _declare(
    "label_drift_score", "model method", "Labels of mature cohorts against the reference's.", Rank.SCORE
)

# Performance
PERFORMANCE = _declare(
    "performance", "model metric", "Quality of the mature cohorts in the quality window.", Rank.HEADLINE
)
PERFORMANCE_PREDICTIONS = _declare("performance_window_predictions", "model", "Predictions in those cohorts.")
PERFORMANCE_LABELLED = _declare("performance_window_labelled", "model", "Matched pairs in those cohorts.")
PERFORMANCE_END = _declare("performance_window_end_timestamp_seconds", "model", "End of those cohorts.")
CLASS_PERFORMANCE = _declare("class_performance", "model class metric", "Quality of one class.", Rank.DETAIL)
CONFUSION = _declare(
    "confusion_pairs", "model actual predicted", "A cell of the confusion matrix.", Rank.CELL
)
RELIABILITY_PAIRS = _declare(
    "reliability_pairs", "model bin", "Matched pairs in a score bin, named by its upper edge.", Rank.CELL
)
RELIABILITY_PREDICTED = _declare("reliability_predicted_ratio", "model bin", "A bin's mean score.", Rank.CELL)
RELIABILITY_OBSERVED = _declare("reliability_observed_ratio", "model bin", "A bin's true rate.", Rank.CELL)

# Reference
REFERENCE_VERSION = _declare("reference_version", "model", "Version of the reference in use.")
REFERENCE_ROWS = _declare("reference_rows", "model", "Rows in the reference.")
REFERENCE_PERFORMANCE = _declare(
    "reference_performance", "model metric", "Quality on the reference.", Rank.HEADLINE
)

# Data quality
COLUMN_QUALITY = _declare(
    "column_quality", "model column check", "A data-quality figure of one column.", Rank.DETAIL
)
STREAM_QUALITY = _declare(
    "stream_quality", "model check", "A data-quality figure of the whole stream.", Rank.HEADLINE
)
NEW_COLUMNS = _declare("new_columns", "model", "Columns that arrive but are not in the reference.")
VANISHED_COLUMNS = _declare("vanished_columns", "model", "Columns of the reference that no longer arrive.")

# The daemon
BUILD_INFO = _declare("build_info", "version", "Always 1.")
SNAPSHOT_TIME = _declare("snapshot_timestamp_seconds", "", "When these figures were taken.")
SERIES_DROPPED = _declare("series_dropped", "", "Series left out to stay within max_series.")
BROKER_CONNECTED = _declare("broker_connected", "", "1 while the Kafka broker can be reached.")
REGISTRY_CONNECTED = _declare("registry_connected", "", "0 while a schema registry cannot be reached.")
LAG = _declare("lag_offsets", "topic partition", "Offsets not yet read.")
TOPIC_MISSING = _declare("topic_missing", "topic", "1 for each configured topic that does not exist.")
DATA_LOSSES = _declare("data_losses_total", "topic reason", "Times that input was lost before being read.")
LOST_OFFSETS = _declare("lost_offsets_total", "topic", "Offsets lost before being read.")
LAST_COMMIT = _declare("last_commit_timestamp_seconds", "", "When state was last saved.")
COMMIT_DURATION = _declare("last_commit_duration_seconds", "", "How long that took.")
STATE_SIZE = _declare("state_bytes", "", "Size of the state on disk.")
OUTPUT_BACKLOG = _declare("output_backlog_messages", "", "Messages waiting for an output topic.")
OUTPUT_DROPPED = _declare("output_dropped_total", "", "Messages dropped from a full output backlog.")
CONFIG_RELOAD = _declare("config_last_reload_successful", "", "0 if the last reload was refused.")

_PROMETHEUS_LABELS = {"job", "instance", "alertname", "alertstate", "le", "quantile"}
_RULE_LABELS = {"new_break", "pod"}  # The alert rules add the first and remove the second.

RESERVED_LABELS = frozenset(_PROMETHEUS_LABELS.union(_RULE_LABELS, *(metric.labels for metric in METRICS)))
"""Names that a model's own labels may not take."""
