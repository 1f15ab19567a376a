"""Each task's metrics against scikit-learn on the raw rows. Run with -s to see the worst errors."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from monitor.tasks.binary import BinaryTask
from monitor.tasks.multiclass import MulticlassTask
from monitor.tasks.regression import RegressionTask
from tests.support.data import dataset, outside
from tests.support.tasks import report_of, summary_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TOLERANCES = {"roc_auc": 0.001, "average_precision": 0.005}


def ece(confidences, hits):
    bins = np.minimum((confidences * 10).astype(int), 9)
    return sum(abs((hits[bins == b] - confidences[bins == b]).sum()) for b in range(10)) / len(hits)


def binary_metrics(scores, labels):
    scores, labels = np.array(scores), np.array(labels, int)
    predicted = scores >= 0.5
    tn, fp, fn, tp = sk.confusion_matrix(labels, predicted, labels=[0, 1]).ravel()
    options = {"y_true": labels, "y_pred": predicted, "zero_division": np.nan}
    specificity = sk.recall_score(**options, pos_label=0)
    return {"tn": tn, "fp": fp, "fn": fn, "tp": tp} | {
        "accuracy": sk.accuracy_score(labels, predicted),
        "precision": sk.precision_score(**options),
        "recall": sk.recall_score(**options),
        "specificity": specificity,
        "fpr": 1 - specificity,
        "f1": sk.f1_score(**options),
        "f_beta": sk.fbeta_score(**options, beta=2),
        "roc_auc": sk.roc_auc_score(labels, scores),
        "average_precision": sk.average_precision_score(labels, scores) if labels.any() else np.nan,
        "brier": sk.brier_score_loss(labels, scores, labels=[0, 1]),
        "log_loss": sk.log_loss(labels, scores, labels=[0, 1]),
        "ece": ece(scores, labels),
    }


def multiclass_metrics(scores, labels):
    names = np.array(sorted({*labels}.union(*scores)))
    scores = np.array([[row.get(name, 0) for name in names] for row in scores])
    labels, predicted = np.array(labels), names[scores.argmax(axis=1)]
    options = {"y_true": labels, "y_pred": predicted, "zero_division": 0}
    aucs = [sk.roc_auc_score(labels == name, scores[:, index]) for index, name in enumerate(names)]
    return {f"f1_{how}": sk.f1_score(**options, average=how) for how in ("macro", "weighted", "micro")} | {
        "accuracy": sk.accuracy_score(labels, predicted),
        "f_beta": sk.fbeta_score(**options, average="macro", beta=2),
        "precision_macro": sk.precision_score(**options, average="macro"),
        "recall_macro": sk.recall_score(**options, average="macro"),
        "roc_auc": pd.Series(aucs).mean(),
        "log_loss": sk.log_loss(labels, scores, labels=names),
        "brier": sk.brier_score_loss(labels, scores, labels=names, scale_by_half=False),
        "ece": ece(scores.max(axis=1), predicted == labels),
    }


def regression_metrics(predictions, labels):
    predictions, labels = np.array(predictions), np.array(labels, float)
    mae = sk.mean_absolute_error(labels, predictions)
    return {
        "mae": mae,
        "mse": sk.mean_squared_error(labels, predictions),
        "rmse": sk.root_mean_squared_error(labels, predictions),
        "mape": sk.mean_absolute_percentage_error(labels, predictions),
        "wmape": mae / np.abs(labels).mean(),
        "r2": sk.r2_score(labels - labels[0], predictions - labels[0]),
        "bias": (predictions - labels).mean(),
        "mase": mae / 4,
    }


BINARY = (BinaryTask(), "score", binary_metrics)
MULTICLASS = (MulticlassTask(), "scores", multiclass_metrics)
REGRESSION = (RegressionTask(), "prediction", regression_metrics)


def check(name, kind, windows):
    task, field, independent = kind
    worst = defaultdict(float)
    for outputs, labels in windows:
        found = report_of(summary_of(task, labels, **{field: outputs}), beta=2, naive_error=4).metrics
        expected = {key: value for key, value in independent(outputs, labels).items() if not np.isnan(value)}
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert found[key] == pytest.approx(value, rel=1e-9, abs=TOLERANCES.get(key, 1e-15)), key
            group, scale = (key, 1) if key in TOLERANCES else ("sums", abs(value) or 1)
            worst[group] = max(worst[group], abs(found[key] - value) / scale)
    print(f"\n{name}:", {key: f"{error:.2g}" for key, error in worst.items()})


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("flights", BINARY),
        outside("flights_delay", BINARY),
        outside("flights_status", MULTICLASS),
        outside("bike_sharing", REGRESSION),
    ],
)
def test_real_hours_days_and_whole_streams(name, kind):
    predictions, outcomes = (
        pd.read_json(dataset(name) / f"{side}.jsonl.gz", lines=True, precise_float=True)
        for side in ("predictions", "outcomes")
    )
    pairs = predictions.merge(outcomes[["id", "label"]])
    windows = [pairs]
    for period in ("h", "D"):
        groups = list(pairs.groupby(pairs["timestamp"].dt.floor(period)).indices.values())
        windows += [pairs.iloc[rows] for rows in groups[:: len(groups) // 8]]
    check(name, kind, [(rows[kind[1]].tolist(), rows["label"].tolist()) for rows in windows])


def rare(rng, size):
    return np.where(rng.random(size) < 0.99, rng.beta(0.5, 5, size) / 100, rng.random(size))


CHANCES = {
    "even": lambda rng, size: rng.random(size),
    "99% below 0.01": rare,
    "99% above 0.99": lambda rng, size: 1 - rare(rng, size),
    "tied": lambda rng, size: rng.random(size).round(1),
    "half tied": lambda rng, size: np.where(rng.random(size) < 0.5, 0.3, rng.random(size)),
    "heavy-tailed logits": lambda rng, size: expit(rng.standard_cauchy(size)),
}
DISTORTIONS = (lambda p: p, lambda p: 0.5 + (p - 0.5) / 1e4, lambda p: p**8)


@pytest.mark.parametrize("shape", CHANCES)
@pytest.mark.slow
def test_generated_scores(shape):
    rng = np.random.default_rng(2)
    windows = []
    for size in (5000, 50_000):
        chances = CHANCES[shape](rng, size)
        labels = (rng.random(size) < chances).tolist()
        windows += [(distort(chances).tolist(), labels) for distort in DISTORTIONS]
    check(shape, BINARY, windows)


@pytest.mark.parametrize(("classes", "shown"), [(3, 3), (100, 100), (40, 3)])
def test_generated_class_scores_whole_or_only_the_top_few(classes, shown):
    rng = np.random.default_rng(2)
    chances = rng.dirichlet(np.full(classes, 0.3), 4000)
    labels = [f"c{index}" for index in rng.multinomial(1, chances).argmax(axis=1)]
    scores = [{f"c{index}": float(row[index]) for index in row.argsort()[-shown:]} for row in chances]
    check(f"{shown} of {classes} classes", MULTICLASS, [(scores, labels)])


def test_generated_regression():
    rng = np.random.default_rng(2)
    shapes = [rng.standard_cauchy(20_000), 1e9 + rng.normal(0, 0.01, 20_000), rng.integers(1, 4, 20_000)]
    check(
        "regression", REGRESSION, [((y + rng.normal(0, 0.005, len(y))).tolist(), y.tolist()) for y in shapes]
    )


def test_curves_and_reliability_bins():
    rng = np.random.default_rng(0)
    scores = rng.random(1500).round(3)
    labels = rng.random(1500) < scores
    report = report_of(summary_of(BinaryTask(), labels.tolist(), score=scores.tolist()))
    false_rate, true_rate, _ = sk.roc_curve(labels, scores, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(labels, scores)
    assert set(report.roc) <= set(zip(false_rate, true_rate, strict=True))
    assert set(report.precision_recall) <= set(zip(recall, precision, strict=True))
    assert (report.roc[0], report.roc[-1]) == ((0, 0), (1, 1))
    assert 90 < len(report.roc) <= 101
    assert 90 < len(report.precision_recall) <= 101
    assert len(report.reliability) == 10
    for each in report.reliability:
        inside = (scores >= each.lower) & ((scores < each.upper) | (each.upper == 1))
        assert each.count == inside.sum()
        assert (each.mean_score, each.observed_rate) == pytest.approx(
            (scores[inside].mean(), labels[inside].mean())
        )


WORKED = {
    "one class": (
        BINARY,
        [0.1, 0.2, 0.3, 0.6],
        [0, 0, 0, 0],
        {"tn": 3, "fp": 1, "brier": 0.125, "log_loss": 0.400367, "roc_auc": None, "recall": None},
    ),
    "confusion": (
        BINARY,
        [1] * 100 + [0] * 900,
        [1] * 40 + [0] * 60 + [1] * 10 + [0] * 890,
        {"accuracy": 0.93, "precision": 0.4, "recall": 0.8, "f1": 0.53333, "specificity": 0.93684},
    ),
    "ROC AUC": (BINARY, [0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1], {"roc_auc": 0.75}),
    "average precision": (BINARY, [0.9, 0.8, 0.7, 0.6, 0.5], [1, 0, 1, 1, 0], {"average_precision": 0.80556}),
    "regression": (
        REGRESSION,
        [110, 180, 330, 40],
        [100, 200, 300, 50],
        {"mae": 17.5, "rmse": 19.365, "mape": 0.125},
    ),
    "labels not in yet": (REGRESSION, [2, 9, 6], [1, None, 4], {"mse": 2.5, "mase": None}),
    "a label of zero": (REGRESSION, [1, 3], [0, 2], {"mape": 0.5, "wmape": 1}),
    "all labels zero": (REGRESSION, [1, 3], [0, 0], {"mae": 2, "mape": None, "wmape": None, "r2": None}),
    "constant labels": (REGRESSION, [1, 2, 3], [0.1] * 3, {"r2": None}),
}


@pytest.mark.parametrize("case", WORKED)
def test_known_values(case):
    (task, field, _), outputs, labels, expected = WORKED[case]
    found = report_of(summary_of(task, labels, **{field: outputs})).metrics
    defined = {key: value for key, value in expected.items() if value is not None}
    assert {key: found[key] for key in expected.keys() & found} == pytest.approx(defined, rel=1e-5)
