"""The core metrics; importing this also declares those of the analyses. The docs list the same ones."""

from importlib import import_module

from sinks.analyses import MODULES
from sinks.prometheus.declaration import METRICS as METRICS  # Complete once this module is imported.
from sinks.prometheus.declaration import Rank, declare

# Models
MODEL_INFO = declare("model_info", "model task", "Always 1. Also carries the model's own labels.")
MODEL_STATUS = declare(
    "model_status",
    "model status",
    "1 for the model's present status (learning, monitoring or disabled), and 0 for the others.",
)
WINDOW = declare("window_seconds", "model", "Length of the drift window.")
OUTCOMES_EXPECTED = declare("outcomes_expected", "model", "1 if the model has an outcomes topic.")

# Traffic
PREDICTIONS = declare("predictions_total", "model", "Predictions accepted.")
OUTCOMES = declare("outcomes_total", "model", "Outcomes accepted.")
MATCHED = declare("matched_total", "model", "Predictions joined with an outcome.")
DUPLICATES = declare("duplicates_total", "model", "Repeated predictions and outcomes.")
LATE = declare("late_total", "model", "Predictions left out of drift for coming too far out of order.")
CARRIED = declare("carried_total", "model", "Predictions counted in a later step, since theirs had closed.")
ORPHANED = declare("orphaned_total", "model", "Outcomes that never met a prediction.")
REJECTED = declare("rejected_total", "model reason", "Messages rejected. The model is empty if unknown.")
INVALID_VALUES = declare("invalid_values_total", "model column", "Unreadable values, counted as missing.")
IGNORED = declare("ignored_total", "topic", "Events of models that are not configured.")
WATERMARK = declare("watermark_timestamp_seconds", "model", "Event time that predictions have reached.")
OUTCOME_WATERMARK = declare(
    "outcome_watermark_timestamp_seconds", "model", "Event time that outcomes have reached."
)
PENDING = declare("pending_predictions", "model", "Predictions within the horizon that await an outcome.")
LABEL_COVERAGE = declare("label_coverage_ratio", "model", "Share of predictions that have an outcome.")
LABEL_DELAY = declare(
    "label_delay_seconds",
    "model percentile",
    "Time from a prediction to its outcome, at the percentiles 50, 90 and 99.",
    Rank.HEADLINE,
)

# Alerts
ALERT_FIRING = declare(
    "alert_firing",
    "model alert severity",
    "1 while the alert fires, otherwise 0. Each alert has one series, at its present severity.",
)
ALERT_CAUSE = declare("alert_cause", "model alert column", "1 for each column behind a firing alert.")
ALERT_EVIDENCE = declare(
    "alert_evidence_ratio",
    "model alert column",
    "How close an alert is on a column: 0 when calm, and 1 where it fires.",
    Rank.MAIN,
)
ALERT_INCIDENT = declare(
    "alert_incident_id",
    "model alert root_cause",
    "The incident that a firing alert belongs to. The root cause is empty until it has been searched for.",
)
ALERT_CAUSE_START = declare(
    "alert_cause_start_timestamp_seconds",
    "model alert severity column summary",
    "When each of an alert's newest 50 causes began. Also carries the model's own labels.",
)
CHANGES = declare(
    "changes_total",
    "model detector level",
    "Signals of DDM, Page-Hinkley and the other sequential detectors.",
)

# Drift
DRIFT_PREDICTIONS = declare("drift_window_predictions", "model", "Predictions in the drift window.")
DRIFT_END = declare("drift_window_end_timestamp_seconds", "model", "End of the drift window.")
MISSING = declare("missing_ratio", "model column", "Share of missing values in the window.", Rank.HEADLINE)
DRIFT_SCORE = declare(
    "drift_score", "model column method", "The drift window against the reference.", Rank.SCORE
)
LABEL_DRIFT_SCORE = declare(
    "label_drift_score", "model method", "Labels of mature cohorts against the reference's.", Rank.SCORE
)

# Performance
PERFORMANCE = declare(
    "performance", "model metric", "Quality of the mature cohorts in the quality window.", Rank.HEADLINE
)
PERFORMANCE_PREDICTIONS = declare(
    "performance_window_predictions", "model", "Predictions in the mature cohorts of the quality window."
)
PERFORMANCE_LABELLED = declare(
    "performance_window_labelled", "model", "Matched pairs in the mature cohorts of the quality window."
)
PERFORMANCE_END = declare(
    "performance_window_end_timestamp_seconds", "model", "End of the mature cohorts of the quality window."
)
CLASS_PERFORMANCE = declare(
    "class_performance",
    "model class metric",
    "The support, precision, recall, f1 and roc_auc of one class, or of one label of a multi-label model.",
    Rank.DETAIL,
)
HORIZON_PERFORMANCE = declare(
    "horizon_performance", "model horizon metric", "A forecast's quality at one horizon.", Rank.DETAIL
)
QUANTILE_PERFORMANCE = declare(
    "quantile_performance",
    "model level metric",
    "One quantile's pairs, pinball loss, and observed_share: the share of labels at or below it.",
    Rank.DETAIL,
)
CONFUSION = declare("confusion_pairs", "model actual predicted", "A cell of the confusion matrix.", Rank.CELL)
RELIABILITY_PAIRS = declare(
    "reliability_pairs", "model bin", "Matched pairs in a score bin, named by its upper edge.", Rank.CELL
)
RELIABILITY_PREDICTED = declare(
    "reliability_predicted_ratio", "model bin", "The mean score in a score bin.", Rank.CELL
)
RELIABILITY_OBSERVED = declare(
    "reliability_observed_ratio", "model bin", "The true rate in a score bin.", Rank.CELL
)

# Weights
WITHOUT_WEIGHT = declare(
    "without_weight_total", "model", "A weighted model's predictions whose weight was missing or invalid."
)
DRIFT_EFFECTIVE = declare(
    "drift_window_effective_predictions",
    "model",
    "What the weighted predictions of the drift window are worth.",
)
PERFORMANCE_EFFECTIVE = declare(
    "performance_window_effective_labelled",
    "model",
    "What the weighted pairs of the quality window are worth.",
)
UNWEIGHTED = declare(
    "unweighted_info",
    "model analysis",
    "1 for each analysis or check of a weighted model that ignores weights.",
)

# Spark
SPARK_LAST_BATCH = declare(
    "spark_last_batch_timestamp_seconds",
    "model",
    "When the Spark job began the last batch that was taken in; 0 before any.",
)
SPARK_LAG = declare(
    "spark_lag_offsets", "model", "Offsets that the Spark job had left to read at its last batch."
)

# Reference
REFERENCE_VERSION = declare("reference_version", "model", "Version of the reference in use.")
REFERENCE_ROWS = declare("reference_rows", "model", "Rows in the reference.")
REFERENCE_PERFORMANCE = declare(
    "reference_performance", "model metric", "Quality on the reference.", Rank.HEADLINE
)

# The daemon
BUILD_INFO = declare("build_info", "version", "Always 1.")
SERVER_INFO = declare("server_info", "public_url", "Always 1, if `server.public_url` is set.")
SNAPSHOT_TIME = declare("snapshot_timestamp_seconds", "", "When these figures were taken.")
SERIES_DROPPED = declare("series_dropped", "", "Series left out to stay within max_series.")
BROKER_CONNECTED = declare(
    "broker_connected", "", "1 while the Kafka broker can be reached; absent without Kafka."
)
HTTP_WRITES = declare("http_writes_total", "code", "Requests to write since the process started, by status.")
REGISTRY_CONNECTED = declare("registry_connected", "", "0 while a schema registry cannot be reached.")
TOPIC_PAUSED = declare("topic_paused", "topic", "1 while a topic waits for the schema registry.")
LAG = declare("lag_offsets", "topic partition", "Offsets not yet read.")
TOPIC_MISSING = declare("topic_missing", "topic", "1 for each configured topic that does not exist.")
DATA_LOSSES = declare("data_losses_total", "topic reason", "Times that input was lost before being read.")
LOST_OFFSETS = declare("lost_offsets_total", "topic", "Offsets lost before being read.")
LAST_COMMIT = declare("last_commit_timestamp_seconds", "", "When state was last saved.")
COMMIT_DURATION = declare("last_commit_duration_seconds", "", "How long the last save of the state took.")
STATE_CREATED = declare("state_created_timestamp_seconds", "", "When the state was begun from nothing.")
LAST_READ = declare(
    "last_read_timestamp_seconds", "", "When a record was last taken in. Absent until one has been."
)
LONGEST_PAUSE = declare(
    "longest_pause_seconds", "", "The longest time between two reads from Kafka since the start."
)
STATE_SIZE = declare("state_bytes", "", "Size of the state on disk.")
OUTPUT_BACKLOG = declare("output_backlog_messages", "", "Messages waiting for an output topic.")
OUTPUT_DROPPED = declare("output_dropped_total", "", "Messages dropped from a full output backlog.")
CONFIG_RELOAD = declare("config_last_reload_successful", "", "0 if the last reload was refused.")

for _module in MODULES:
    import_module(_module)

RESERVED_LABELS = frozenset({
    "actual", "alert", "alertname", "alertstate", "bin", "bound", "challenger", "champion", "check", "choice",
    "class", "column", "design", "detector", "direction", "instance", "job", "le", "level", "method",
    "metric", "model", "new_break", "partition", "percentile", "pod", "predicted", "quantile", "reason",
    "scorer", "segment", "segment_column", "severity", "shape", "state", "status", "summary", "task",
    "timing", "topic", "version",
})  # fmt: skip
"""Names that a model's own labels may not take. It cannot grow, since that would refuse configs that work.

So a series that carries a model's own labels may have no other label than these.
"""
