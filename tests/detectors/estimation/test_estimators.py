import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from detectors.column import Categories
from detectors.estimation.confidence import Calibrator, ConfidenceEstimator
from detectors.estimation.loss import LossEstimator


def labelled(random, size, shift=0.0, weather=0.0):
    odds = random.normal(shift, 1.5, size)
    return expit(1.5 * odds), random.random(size) < expit(odds + weather)


def fitted(scores, labels, windows=None):
    windows = np.arange(len(scores)) if windows is None else windows
    return Calibrator.fit(scores, scores >= 0.5, labels, np.ones(len(scores)), windows)


def estimate(calibrator, scores):
    estimator = ConfidenceEstimator([calibrator])
    return estimator.estimate(estimator.tally([(scores, scores >= 0.5)]))


def realised(scores, labels):
    names = {"accuracy": "accuracy_score", "precision": "precision_score", "recall": "recall_score"}
    found = {name: getattr(metrics, function)(labels, scores >= 0.5) for name, function in names.items()}
    return found | {
        "f1": metrics.f1_score(labels, scores >= 0.5),
        "roc_auc": metrics.roc_auc_score(labels, scores),
    }


def test_on_the_reference_itself_the_estimates_are_its_metrics():
    scores, labels = labelled(np.random.default_rng(0), 2000)
    found = estimate(fitted(scores, labels), scores)
    assert {name: each.value for name, each in found.items()} == pytest.approx(realised(scores, labels))


def test_the_calibrator_is_isotonic_regression():
    scores, labels = labelled(np.random.default_rng(0), 2000)
    scores, side = scores.round(3), np.ones(2000, bool)
    calibrator = Calibrator.fit(scores, side, labels, np.ones(2000), np.arange(2000))
    expected = IsotonicRegression().fit_transform(scores, labels)
    assert calibrator.rates.take(calibrator.cells(scores, side)) == pytest.approx(expected)


@pytest.mark.parametrize("weather", [0, 0.5])
@pytest.mark.slow
def test_intervals_hold_the_realised_metrics_under_a_shift(weather):
    random, held = np.random.default_rng(1), []
    for _ in range(100):
        windows = np.arange(4000) // 100
        calibrator = fitted(*labelled(random, 4000, 0, random.normal(0, weather, 40)[windows]), windows)
        scores, labels = labelled(random, 1000, -1, random.normal(0, weather))
        found = estimate(calibrator, scores)
        truth = realised(scores, labels)
        assert found.pop("roc_auc")[1:] == (None, None)
        held.append([each.low <= truth[name] <= each.high for name, each in found.items()])
    assert np.mean(held, 0).min() >= 0.88
    assert np.mean(held) < 0.99


def test_the_loss_model_finds_the_columns_that_matter():
    random, size = np.random.default_rng(2), 6000
    group, counter = random.integers(0, 2, size), np.arange(size, dtype=float)
    columns = {"idle": random.random(size), "counter": counter, "group": Categories(group, ["low", "high"])}
    losses = np.abs(random.normal(0, 1 + 2 * group))
    estimator = LossEstimator.fit(columns, losses, np.ones(size), np.arange(size))
    new = {"idle": np.array([0.5, 0.5, 7, 0.5]), "counter": np.full(4, 1e6)}
    places = estimator.locate(new | {"group": Categories.of(["low", "high", "high", "other"])})
    assert estimator.expected(places)[:3] == pytest.approx(np.sqrt(2 / np.pi) * np.array([1, 3, 3]), rel=0.06)
    assert estimator.familiar(places).tolist() == [True, True, False, False]
    assert estimator.estimate(estimator.tally(places[:, 1:3]))["rmse"].value == pytest.approx(3, rel=0.06)
