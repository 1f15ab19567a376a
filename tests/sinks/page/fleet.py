"""Made-up models in every state that the page can show."""

from dataclasses import replace

import numpy as np

from sinks.analyses.data_quality import QualityView
from sinks.snapshot import (
    AlertCause,
    AlertEvent,
    Counts,
    Distribution,
    DriftPoint,
    ModelSnapshot,
    PerformancePoint,
)
from tests.support.snapshots import NOW, SENTENCE, alerts, column_view, rich_model

HOUR = 3600
END = NOW // HOUR * HOUR
INCIDENT = (END - 60 * HOUR, END - 36 * HOUR)
HOSTILE = (
    "</script></title><script>window.hacked=1</script>\"'><img src=x onerror=hacked=1>$x$ {{7*191}} &amp; #%s"
)


def with_history(model, windows=240, count=60):
    """`distance` breaks during INCIDENT, `feature_1` always differs, and the rest is sampling noise."""
    random = np.random.default_rng(0)
    names = list(model.drift.columns)
    drift, performance = [], []
    for start in np.arange(END - windows * HOUR, END, HOUR).tolist():
        hour, broken = start // HOUR % 24, INCIDENT[0] <= start < INCIDENT[1]
        if hour in (5, 6, 7):
            continue
        size = 8 if hour == 4 else count
        psi = random.chisquare(9, len(names)) / size
        psi[0] += 4 * broken
        psi[1] += 3
        drift.append(DriftPoint(start, size, dict(zip(names, psi.tolist(), strict=True)) if size > 8 else {}))
        mature = start < END - 3 * HOUR
        metrics = {"accuracy": 0.78 - 0.25 * broken + random.normal(0, 0.03)} if mature else {}
        performance.append(PerformancePoint(start, size, size - 1 if mature else size // 3, mature, metrics))
    deciles = Distribution(tuple(f"≤ {250 * n:,}" for n in range(1, 11)), (0.1,) * 10, (0.05,) * 9 + (0.55,))
    columns = {name: replace(column, distribution=deciles) for name, column in model.drift.columns.items()}
    curve = [n / 20 for n in range(21)]
    report = replace(
        model.performance.report,
        roc=tuple((x, x**0.4) for x in curve),
        precision_recall=tuple((x, 1 - 0.7 * x**2) for x in curve),
    )
    return replace(
        model,
        drift=replace(model.drift, columns=columns),
        performance=replace(model.performance, report=report),
        reference=replace(model.reference, metrics={"accuracy": 0.78, "roc_auc": 0.703}),
        drift_history=tuple(drift),
        performance_history=tuple(performance),
        alert_history=(
            AlertEvent(INCIDENT[0] + HOUR, "input_drift", "firing", "warning", SENTENCE),
            AlertEvent(INCIDENT[0] + 4 * HOUR, "performance", "firing", "critical", "error rate is 47%"),
            AlertEvent(INCIDENT[1] + 2 * HOUR, "input_drift", "resolved", "warning", "back to normal"),
            AlertEvent(INCIDENT[1] + 5 * HOUR, "performance", "resolved", "critical", "back to normal"),
        ),
    )


def binary(name="flights", columns=8, **changes):
    return replace(with_history(rich_model(name, columns)), **changes)


def reporting(model, **changes):
    report = replace(model.performance.report, roc=(), precision_recall=(), **changes)
    return replace(model, performance=replace(model.performance, report=report))


def multiclass(name="status", classes=("early", "on time", "late", "disrupted")):
    return reporting(
        binary(name, task="multiclass", alerts=alerts()),
        classes={each: {"support": 50, "recall": 0.5} for each in classes},
        confusion={actual: {each: 40 if each == actual else 3 for each in classes} for actual in classes},
    )


def regression():
    cause = AlertCause("", "absolute error is 100, normally 45", NOW - 9000)
    model = binary("bikes", task="regression", alerts=alerts(performance=[cause]))
    history = tuple(replace(point, metrics={"mae": 100.0}) for point in model.performance_history)
    model = replace(model, performance_history=history)
    return reporting(model, metrics={"mae": 100.2, "bias": -80.0}, classes={}, confusion={}, reliability=())


def hostile():
    """Every place that holds a user's text holds HOSTILE."""
    model = multiclass(HOSTILE, (HOSTILE, "b"))
    column = replace(column_view(), distribution=Distribution((HOSTILE, "x" * 500), (0.5, 0.5), (1, 0)))
    return replace(
        model,
        labels={HOSTILE: HOSTILE},
        notes=dict.fromkeys(("reference", "drift", "performance"), HOSTILE),
        counts=replace(model.counts, invalid_values={HOSTILE: 1}),
        reference=replace(model.reference, source=HOSTILE),
        drift=replace(model.drift, columns={HOSTILE: column, "y" * 256: column}),
        drift_history=tuple(replace(point, psi={HOSTILE: 1.0}) for point in model.drift_history),
        analyses=model.analyses
        | {"data_quality": QualityView(1, {HOSTILE: {"distinct": 1}}, new_columns=(HOSTILE,))},
        alerts=alerts(input_drift=[AlertCause(HOSTILE, HOSTILE, NOW - 600)] * 5),
        alert_history=(AlertEvent(NOW - 600, "input_drift", "firing", "warning", HOSTILE),),
    )


def every_state():
    bare = ModelSnapshot("empty", "binary", "monitoring", HOUR)
    return (
        bare,
        multiclass(),
        binary("blind", has_outcomes=False, performance=None, performance_history=(), alerts=alerts()),
        replace(bare, name="new", status="learning", counts=Counts(predictions=12)),
        binary(),
        replace(bare, name="broken", status="disabled", notes={"reference": "ref.csv cannot be read"}),
        regression(),
    )
