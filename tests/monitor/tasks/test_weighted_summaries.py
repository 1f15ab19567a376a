"""Every task's summary under real weights."""

import numpy as np
import pytest
from sklearn import metrics as sk

from detectors import codec
from detectors.intervals import intervals
from detectors.performance.weighted import WeightedSummary
from monitor.config.model import ModelSettings
from monitor.tasks.registry import TASKS
from monitor.tasks.weights import summarise
from tests.support.engine import assert_same

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SIZE = 120
RNG = np.random.default_rng(0)
WEIGHTS = np.append(RNG.lognormal(0, 3, SIZE - 1), 0)
SCORES, NUMBERS = RNG.dirichlet([1, 1, 1], SIZE), RNG.normal(10, 3, (2, SIZE))
CLASSES, TAGS = RNG.integers(0, 3, SIZE), RNG.random((SIZE, 3)) < SCORES
BY_NAME = [dict(zip("abc", row, strict=True)) for row in SCORES.tolist()]
WORDS = [" ".join(RNG.choice(list("abc"), 6)) for _ in range(2 * SIZE)]
FIELDS = {
    "binary": {"score": SCORES[:, 0].tolist(), "label": TAGS[:, 0].tolist()},
    "multiclass": {"scores": BY_NAME, "label": ["abc"[each] for each in CLASSES]},
    "regression": {"prediction": NUMBERS[0].tolist(), "label": NUMBERS[1].tolist()},
    "multilabel": {"scores": BY_NAME, "labels": [np.array(list("abc"))[row].tolist() for row in TAGS]},
    "forecast": {
        "quantiles": [{"0.1": each - 4, "0.5": each, "0.9": each + 4} for each in NUMBERS[0].tolist()],
        "horizon": CLASSES.tolist(),
        "label": NUMBERS[1].tolist(),
    },
    "ranking": {"ranking": [list("abc")] * SIZE, "relevance": [{"abc"[each]: 1} for each in CLASSES]},
    "text": {"text": WORDS[:SIZE], "references": [[each] for each in WORDS[SIZE:]]},
}
every_task = pytest.mark.parametrize("name", FIELDS)


def pairs(name, **changes):
    task = ModelSettings(task=name).create_task()
    task.prepare()
    fields = (
        dict.fromkeys(task.prediction_fields + task.outcome_fields, [None] * SIZE) | FIELDS[name] | changes
    )
    return task, *task.condense(task.read_predictions(fields).payloads, task.read_outcomes(fields))


def weighted(name, weights=WEIGHTS, **changes):
    return summarise(*pairs(name, **changes), np.ones(SIZE, int), weights)


def metrics(summary):
    return summary.report(2.0, None, True).metrics


def test_every_task_is_tried():
    assert FIELDS.keys() == TASKS.keys()


@every_task
def test_whole_weights_are_as_many_rows_however_they_are_scaled(name):
    counts = RNG.integers(0, 9, SIZE)
    task, payloads, outcomes = pairs(name)
    expected, found = (
        metrics(task.summarise(payloads, outcomes, counts)),
        metrics(weighted(name, counts * np.pi)),
    )
    totals = {"tp", "fp", "fn", "tn"} & expected.keys()
    assert expected
    assert_same(found, expected | {key: expected[key] * np.pi for key in totals})


@every_task
def test_order_storage_and_huge_pairs_taken_back_change_no_bit(name):
    task, payloads, outcomes = pairs(name)
    ones = np.ones(SIZE, int)
    parts = [
        summarise(task, payloads[rows], outcomes[rows], ones[rows], WEIGHTS[rows])
        for rows in (slice(70, None), slice(0), slice(70))
    ]
    parts += [summarise(task, payloads, outcomes[::-1], sign * ones, WEIGHTS * 1e7) for sign in (1, -1)]
    stored = [codec.decode(codec.encode(part), WeightedSummary[task.summary_type]) for part in parts]
    merged, whole = stored[3].merged([stored[place] for place in (0, 1, 4, 2)]), weighted(name)
    assert merged.report(2.0, None, True) == whole.report(2.0, None, True)
    assert merged.weights == whole.weights


def test_figures_equal_scikit_learn():
    guesses, (p, y), w = SCORES.argmax(1), NUMBERS, {"sample_weight": WEIGHTS}
    expected = {
        "multiclass": {
            "accuracy": sk.accuracy_score(CLASSES, guesses, **w),
            "f1_macro": sk.f1_score(CLASSES, guesses, average="macro", **w),
            "f1_weighted": sk.f1_score(CLASSES, guesses, average="weighted", **w),
            "log_loss": sk.log_loss(CLASSES, SCORES, **w),
            "roc_auc": sk.roc_auc_score(CLASSES, SCORES, multi_class="ovr", **w),
        },
        "regression": {
            "mae": sk.mean_absolute_error(y, p, **w),
            "rmse": sk.root_mean_squared_error(y, p, **w),
            "mape": sk.mean_absolute_percentage_error(y, p, **w),
            "r2": sk.r2_score(y, p, **w),
        },
        "multilabel": {
            "f1_micro": sk.f1_score(TAGS, SCORES >= 0.5, average="micro", **w),
            "f1_macro": sk.f1_score(TAGS, SCORES >= 0.5, average="macro", **w),
            "hamming_loss": sk.hamming_loss(TAGS, SCORES >= 0.5, **w),
            "subset_accuracy": sk.accuracy_score(TAGS, SCORES >= 0.5, **w),
            "roc_auc": sk.roc_auc_score(TAGS, SCORES, **w),
        },
        "forecast": {
            "pinball": np.mean(
                [sk.mean_pinball_loss(y, p + by, alpha=q, **w) for q, by in ((0.1, -4), (0.5, 0), (0.9, 4))]
            ),
            "coverage": np.average(np.abs(y - p) <= 4, weights=WEIGHTS),
        },
    }
    for name, figures in expected.items():
        found = metrics(weighted(name))
        assert {key: found[key] for key in figures} == pytest.approx(figures, rel=1e-9), name


def test_r2_keeps_its_digits_far_from_zero():
    p, y = NUMBERS + 1e9
    found = metrics(weighted("regression", prediction=p.tolist(), label=y.tolist()))
    assert found["r2"] == pytest.approx(sk.r2_score(y - 1e9, p - 1e9, sample_weight=WEIGHTS), rel=1e-9)
    assert "r2" not in metrics(weighted("regression", label=[0.3] * SIZE))


def test_one_class_alone_has_no_area_under_the_curve():
    assert "roc_auc" not in metrics(weighted("multiclass", label=["a"] * SIZE))
    assert "roc_auc" not in metrics(weighted("binary", label=[1] * SIZE))


@pytest.mark.parametrize("name", ["binary", "multiclass", "regression"])
def test_intervals_go_by_the_effective_rows(name):
    task, payloads, outcomes = pairs(name)
    few = task.summarise(payloads[:40], outcomes[:40], np.ones(40, int))
    summary = weighted(name, np.where(np.arange(SIZE) < 40, 1000.5, 0))
    assert_same(intervals(summary, metrics(summary)), intervals(few, metrics(few)), 1e-7)
