"""Made-up snapshots with every part filled in."""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from detectors.performance.report import ReliabilityBin, Report
from monitor.config.analyses.registry import ANALYSES
from sinks.incidents import FiringIncident
from sinks.snapshot import (
    AlertCause,
    AlertView,
    ColumnView,
    Counts,
    DaemonView,
    Distribution,
    DriftView,
    ModelSnapshot,
    PerformanceView,
    ReferenceView,
    Snapshot,
    SparkView,
)

NOW = 1_750_000_000.0
SENTENCE = "distance: 94% of values are above 2,475, normally 10%"
CAUSE = AlertCause("distance", SENTENCE, NOW - 600)
ALERT_KINDS = {
    "input_drift": "warning",
    "prediction_drift": "warning",
    "performance": "critical",
    "calibration": "critical",
    "performance_trend": "warning",
    "data_quality": "warning",
    "drift_threshold": "warning",
    "performance_threshold": "warning",
    "concept_drift": "warning",
    "score_drift": "warning",
    "multivariate_drift": "warning",
    "new_version": "warning",
    "segment_drift": "warning",
    "segment_performance": "critical",
    "late_predictions": "warning",
    "orphaned_outcomes": "warning",
    "rejected_events": "warning",
    "unreadable_predictions": "warning",
    "no_outcomes": "critical",
    "reference": "critical",
    "spark": "critical",
    "model_fault": "warning",
}
METRICS = (
    "tp fp fn tn accuracy precision recall specificity fpr f1 roc_auc average_precision brier log_loss ece"
)
SCORES = "missing_share psi kl js ks ks_p wasserstein wasserstein_scaled"


def figures(names):
    return {name: 1 / (3 + position) for position, name in enumerate(names.split())}


def column_view(role="feature"):
    return ColumnView(role, figures(SCORES), Distribution(("low", "high"), (0.5, 0.5), (0.4, 0.6)))


def alerts(**causes):
    """Every kind, firing where causes are given."""
    evidence = {"input_drift": {"x0": 0.25}}
    return tuple(
        AlertView(kind, level, tuple(causes.get(kind, ())), evidence=evidence.get(kind, {}))
        for kind, level in ALERT_KINDS.items()
    )


def sample_views():
    """Each analysis's view with everything filled in."""
    modules = {
        name: f"tests.support.views.{name}" for name in ("versions", *(each.name for each in ANALYSES))
    }
    return {
        name: import_module(module).sample_view() for name, module in modules.items() if find_spec(module)
    }


def rich_model(name="flights", columns=3, tick=1, **changes):
    """Counters grow with `tick`."""
    names = ["distance", *(f"feature_{number}" for number in range(1, columns))]
    report = Report(
        metrics=figures(METRICS),
        classes={label: figures("support precision recall f1 roc_auc") for label in "01"},
        horizons={"24h": figures("pairs pinball coverage")},
        quantiles={"0.9": figures("pairs pinball observed_share")},
        confusion={"0": {"0": 890, "1": 60}, "1": {"0": 10, "1": 40}},
        reliability=tuple(
            ReliabilityBin(n / 10, (n + 1) / 10, 100, n / 10 + 0.05, n / 11) for n in range(10)
        ),
    )
    model = ModelSnapshot(
        analyses=sample_views(),
        name=name,
        task="binary",
        status="monitoring",
        window_seconds=3600,
        labels={"team": "ops"},
        counts=Counts(
            predictions=1000 * tick,
            outcomes=900 * tick,
            matched=800 * tick,
            duplicates=7 * tick,
            late=5 * tick,
            orphaned=3 * tick,
            rejected={"bad_json": tick, "no_id": 0},
            invalid_values={"distance": 2 * tick},
            changes={("ddm", "warning"): tick, ("ddm", "drift"): 0},
        ),
        watermarks={"predictions": NOW - 5, "outcomes": NOW - 9},
        pending=200,
        label_coverage=0.8,
        label_delay_seconds={50: 5400.0, 90: 9000.0, 99: 20000.0},
        reference=ReferenceView(2, "reference.csv", 27902, figures(METRICS)),
        drift=DriftView(NOW - 3600, NOW, 1000, {column: column_view() for column in names}),
        performance=PerformanceView(NOW - 90000, NOW - 3600, 1100, 1000, report, column_view("label")),
        alerts=alerts(input_drift=[CAUSE]),
        firing_incidents=(FiringIncident("input_drift", 1, ""),),
        spark=SparkView(NOW - 10, 500),
    )
    return replace(model, **changes)


def weighted_model(name="amounts", tick=1):
    model = rich_model(name, tick=tick, unweighted=("data_quality",))
    drift, performance = replace(model.drift, effective=640.5), replace(model.performance, effective=610.5)
    return replace(model, drift=drift, performance=performance)


def rich_snapshot(*models, tick=1, **daemon_changes):
    daemon = DaemonView(
        connected=True,
        lag={("predictions", 0): 12, ("outcomes", 0): 0},
        data_losses={("predictions", "retention"): 0},
        lost_offsets={"predictions": 0},
        last_commit=NOW + tick,
        commit_seconds=0.02,
        state_bytes=5_000_000,
        last_read=NOW,
        state_created=NOW - 86_400,
        writes={200: 5 * tick, 429: 0},
    )
    return Snapshot(
        version="0.1.0",
        public_url="https://monitor.example",
        taken=NOW + tick,
        models=models or (rich_model(tick=tick),),
        ignored={"predictions": 4 * tick},
        unattributed_rejects={"bad_json": tick},
        daemon=replace(daemon, **daemon_changes),
    )
