"""One suite for every task and its summary."""

import math
from itertools import compress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors import codec
from detectors.column import Categories
from detectors.performance.report import Report
from monitor.tasks.binary import BinaryTask
from monitor.tasks.forecast import ForecastTask
from monitor.tasks.multiclass import MulticlassTask
from monitor.tasks.multilabel import MultilabelTask
from monitor.tasks.regression import RegressionTask
from tests.support.tasks import outputs_of, pairs_of, report_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def binary_pairs(rng, size):
    scores = np.where(rng.random(size) < 0.1, np.nan, rng.beta(0.3, 2, size)).tolist()
    labels, guesses = rng.integers(0, 2, (2, size)).tolist()
    return pairs_of(BinaryTask(), labels, score=scores, prediction=guesses)


def multiclass_pairs(rng, size):
    scores = [dict(zip("abc", row, strict=True)) for row in rng.dirichlet([1, 1, 1], size).tolist()]
    scores[::7] = [None] * len(scores[::7])
    labels, guesses = rng.choice(list("abcd"), (2, size)).tolist()
    return pairs_of(MulticlassTask(), labels, scores=scores, prediction=guesses)


def regression_pairs(rng, size):
    labels, predictions = rng.standard_cauchy((2, size)).tolist()
    return pairs_of(RegressionTask(), labels, prediction=predictions)


def multilabel_pairs(rng, size):
    scores = [dict(zip("abc", row, strict=True)) for row in rng.beta(0.5, 1, (size, 3)).tolist()]
    scores[::7], scores[1::11] = [None] * len(scores[::7]), [{}] * len(scores[1::11])
    labels = [list(compress("abcd", row)) for row in (rng.random((size, 4)) < 0.3).tolist()]
    return pairs_of(MultilabelTask(), labels, scores=scores)


def forecast_pairs(rng, size):
    labels, *values = rng.standard_cauchy((4, size)).tolist()
    rows = zip(*values, strict=True)
    quantiles = [dict(zip(("0.1", "0.5", "0.9")[n % 3 :], row, strict=False)) for n, row in enumerate(rows)]
    return pairs_of(
        ForecastTask(), labels, quantiles=quantiles, horizon=rng.choice([1, 2, None], size).tolist()
    )


TASKS = {
    BinaryTask: binary_pairs,
    MulticlassTask: multiclass_pairs,
    RegressionTask: regression_pairs,
    MultilabelTask: multilabel_pairs,
    ForecastTask: forecast_pairs,
}
every_task = pytest.mark.parametrize("task", [kind() for kind in TASKS], ids=lambda task: type(task).__name__)


def summarised(task, payloads, outcomes, weight=1):
    return task.summarise(payloads, outcomes, np.full(len(payloads), weight))


def everything(summary):
    labels, counts = summary.labels()
    labels = (
        [labels.names[code] for code in labels.codes] if isinstance(labels, Categories) else labels.tolist()
    )
    arrays = [counts, *summary.losses(), *(summary.calibration() or ())]
    return report_of(summary), labels, [array.tolist() for array in arrays]


@every_task
@settings(derandomize=True, max_examples=15, deadline=None)
@given(seed=st.integers(0, 2**32), size=st.sampled_from([40, 6000]), parts=st.integers(2, 30))
def test_any_order_of_merging_and_storing_gives_identical_figures(task, seed, size, parts):
    rng = np.random.default_rng(seed)
    payloads, outcomes = TASKS[type(task)](rng, size)
    pile = [
        summarised(task, [payloads[row] for row in rows], [outcomes[row] for row in rows])
        for rows in np.split(rng.permutation(size), np.sort(rng.integers(0, size, parts)))
    ]
    while len(pile) > 1:
        rng.shuffle(pile)
        merged = pile.pop().merged([pile.pop() for _ in range(min(len(pile), rng.integers(4)))])
        pile.append(codec.decode(codec.encode(merged), task.summary_type))
    assert everything(pile[0]) == everything(summarised(task, payloads, outcomes))


@every_task
def test_pairs_taken_back_leave_nothing(task):
    payloads, outcomes = TASKS[type(task)](np.random.default_rng(0), 300)
    taken_back = summarised(task, payloads[3:], outcomes[3:], -1)
    assert report_of(taken_back) == Report()
    rest = taken_back.merged([summarised(task, payloads, outcomes)])
    assert everything(rest) == everything(summarised(task, payloads[:3], outcomes[:3]))


@every_task
def test_a_weight_is_a_repeat(task):
    payloads, outcomes = TASKS[type(task)](np.random.default_rng(0), 50)
    assert everything(summarised(task, payloads, outcomes, 3)) == everything(
        summarised(task, payloads * 3, outcomes * 3)
    )


@every_task
def test_no_pairs_give_no_figures(task):
    empty = summarised(task, [], [])
    assert report_of(empty.merged([empty])) == Report()
    assert len(empty.labels()[0]) == len(empty.losses()[0]) == len(task.errors([], []).losses) == 0


@every_task
def test_size_is_bounded(task):
    part = summarised(task, *TASKS[type(task)](np.random.default_rng(0), 30_000))
    assert len(codec.encode(part.merged([part] * 50))) < 220_000


@every_task
def test_errors_agree_with_the_summary(task):
    pairs = TASKS[type(task)](np.random.default_rng(0), 200)
    errors, summary = task.errors(*pairs), summarised(task, *pairs)
    np.testing.assert_array_equal(
        np.unique(errors.losses[~np.isnan(errors.losses)], return_counts=True), summary.losses()
    )
    if errors.confidences is None:
        assert summary.calibration() is None
    else:
        order = errors.confidences.argsort()[: (~np.isnan(errors.confidences)).sum()]
        expected = errors.confidences[order], np.ones(len(order)), errors.hits[order]
        np.testing.assert_array_equal(summary.calibration(), expected)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.floats(0, 1)
    | st.text("01.aTrue", max_size=4)
)
JSON = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text("ab", max_size=1), SCALARS)


@every_task
@settings(derandomize=True, max_examples=150, deadline=None)
@given(rows=st.lists(st.tuples(JSON, JSON, JSON), min_size=1, max_size=6))
def test_any_value_costs_only_itself(task, rows):
    outputs, guesses, labels = map(list, zip(*rows, strict=True))
    quantiles = [{"0.1": one, "0.5": other} if other else one for one, other, _ in rows]
    fields = {
        "score": outputs,
        "scores": outputs,
        "prediction": guesses,
        "quantiles": quantiles,
        "horizon": labels,
    }
    alone = [
        outputs_of(task, **{name: [values[row]] for name, values in fields.items()})
        for row in range(len(rows))
    ]
    assert outputs_of(task, **fields).payloads == [each.payloads[0] for each in alone]
    pairs = pairs_of(task, labels, **fields)
    summary = summarised(task, *pairs)
    assert all(map(math.isfinite, report_of(summary).metrics.values()))
    assert summary.losses()[1].sum() == np.isfinite(task.errors(*pairs).losses).sum()
