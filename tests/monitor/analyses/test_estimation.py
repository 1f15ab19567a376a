import numpy as np
import pytest
from scipy.special import expit, softmax

from benchmarks import estimation as benchmark
from monitor.analyses.estimation.classifier import Classifier
from tests.support.data import FLIGHTS
from tests.support.engine import (
    DAY,
    HOUR,
    Bench,
    assert_same,
    at,
    by_id,
    outcome,
    prediction,
    write_reference,
)

TASKS = ("binary", "multiclass", "regression")
MAIN = {"binary": "accuracy", "multiclass": "accuracy", "regression": "mae"}
WINDOWS = {"window": "6h", "step": "6h", "detectors": {}, "outcome_horizon": "12h"}


def draw(task, size, seed, shift=0.0, concept=0.0):
    """The feature, outputs and labels of an overconfident or heteroscedastic model."""
    random = np.random.default_rng(seed)
    x = random.normal(shift, 1, size)
    if task == "binary":
        return x, {"score": expit(2.5 * x - 1)}, (random.random(size) < expit(1.5 * x - 1 + concept)) * 1
    if task == "regression":
        guess = random.normal(size=size)
        return x, {"prediction": guess}, guess + random.normal(0, np.exp(x / 2 + concept))
    logits = np.outer(x, [1.5, 0, -1]) + random.normal(size=(size, 3))
    noisy = logits + random.gumbel(size=(size, 3)) + np.array([0, 2 * concept, 0])
    scores = dict(zip(("score_a", "score_b", "score_c"), softmax(2 * logits, 1).T, strict=True))
    return x, scores, np.array(list("abc"))[noisy.argmax(1)]


def reference(folder, task, labelled=True, size=6000, name="reference.csv", **world):
    folder.mkdir(exist_ok=True)
    x, outputs, labels = draw(task, size, 0, **world)
    times = [at(int(second)) for second in np.linspace(-14 * DAY, 0, size, endpoint=False)]
    labels = {"label": labels} if labelled else {}
    return write_reference(folder, name, timestamp=times, x=x, **outputs, **labels)


def stream(task, size, days, first_day=0, **world):
    x, outputs, labels = draw(task, size, 1 + first_day, **world)
    predictions, outcomes = [], []
    for row in range(size):
        name, second = f"{first_day}-{row}", int((first_day + days * row / size) * DAY)
        fields = {key: float(column[row]) for key, column in outputs.items()}
        if task == "multiclass":
            fields = {"scores": {key[-1]: value for key, value in fields.items()}}
        predictions.append(prediction(name, second, {"x": float(x[row])}, **fields))
        outcomes.append(outcome(name, second + HOUR, label=labels[row].item()))
    return predictions, outcomes


@pytest.fixture
def bench(tmp_path):
    made = []

    def make(task, labelled=True, **settings):
        folder = tmp_path / str(len(made))
        file = {} if labelled is None else {"reference": reference(folder, task, labelled)}
        made.append(Bench(folder, task=task, **file | WINDOWS | settings))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.mark.parametrize("task", TASKS)
def test_a_change_of_inputs_is_followed_and_is_not_concept_drift(bench, task):
    model = bench(task).play(*stream(task, 4000, 4, shift=1.0))
    view, totals = model.snapshot().analyses["estimation"], model.finish()
    realised, normal = totals["metrics"], model.model.performance.alerter.baseline.metrics
    assert len(totals["estimated_metrics"]) == (2 if task == "regression" else 5)
    assert totals["estimated_metrics"] == pytest.approx(
        {name: realised[name] for name in totals["estimated_metrics"]}, rel=0.06
    )
    main = MAIN[task]
    assert abs(totals["estimated_metrics"][main] - realised[main]) < abs(normal[main] - realised[main]) / 2
    assert [line["start"] for line in model.lines("estimate")] == [at(6 * HOUR * n) for n in range(16)]
    assert not model.lines("alert", name="concept_drift")
    assert (view.count, view.gap.metric) == (1000, main)
    assert view.gap.realised == pytest.approx(view.gap.estimated, rel=0.1)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_a_new_concept_warns_and_clears_however_the_input_is_cut(bench, task):
    parts = stream(task, 1600, 2, concept=2.0), stream(task, 2400, 4, first_day=2)
    events = [first + second for first, second in zip(*parts, strict=True)]
    whole, cut = bench(task).play(*events), bench(task).play(*events, seed=1, cuts=8, restarts=3)
    firing, resolved = whole.lines("alert", name="concept_drift")
    assert (firing["state"], firing["severity"], resolved["state"]) == ("firing", "warning", "resolved")
    assert firing["time"] < at(2 * DAY) < resolved["time"]
    assert "imply" in firing["summary"]
    whole.finish(), cut.finish()
    assert_same(by_id(cut.results), by_id(whole.results))


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize("labelled", [None, False])
def test_with_labels_learned_from_the_stream_every_later_window_is_estimated(bench, task, labelled):
    events = stream(task, 1500, 3)
    whole = bench(task, labelled, learn_for="1d").play(*events)
    cut = bench(task, labelled, learn_for="1d").play(*events, seed=2, cuts=8, restarts=2)
    whole.finish(), cut.finish()
    assert [line["start"] for line in whole.lines("estimate")] == [at(6 * HOUR * n) for n in range(4, 12)]
    assert_same(by_id(cut.lines("estimate")), by_id(whole.lines("estimate")))
    if task == "regression":
        assert whole.model.analyses.running["estimation"]._fit.method.features == {"x": "numeric"}


def test_never_alert_on_silences_it(bench):
    model = bench("binary", never_alert_on=["label"]).play(*stream("binary", 1600, 2, concept=2.0))
    assert not model.lines("alert", name="concept_drift")


def test_it_needs_no_outcomes_and_can_be_turned_off(bench):
    predictions, _ = stream("binary", 200, 1)
    alone, off = bench("binary", outcomes_topic=None), bench("binary", estimate_performance=False)
    assert len(alone.play(predictions).lines("estimate")) == 3
    assert "concept_drift" not in [alert.name for alert in alone.snapshot().alerts]
    assert not off.play(predictions).lines("estimate")


def test_rows_without_a_usable_output_are_left_out(bench):
    odd = [{}, {"prediction": "a"}, {"scores": {"z": 1.0}}]
    model = bench("multiclass").play([prediction(n, n, {"x": 0}, **fields) for n, fields in enumerate(odd)])
    model.finish()
    [line] = model.lines("estimate")
    assert (line["count"], line["metrics"]) == (3, {})


def test_a_restart_fits_nothing_and_a_new_reference_or_threshold_does(bench, monkeypatch):
    fits, fit = [], Classifier.fit
    monkeypatch.setattr(Classifier, "fit", lambda rows: fits.append(1) or fit(rows))
    model = bench("binary").play(*stream("binary", 1600, 2, concept=2.0)).restart()
    assert len(fits) == 1
    model.restart(reference=reference(model.folder, "binary", name="new.csv", concept=2.0))
    assert model.lines("alert", name="concept_drift")[-1]["state"] == "resolved"
    model.restart(threshold=0.1).play(*stream("binary", 2000, 1, first_day=2, concept=2.0))
    assert len(fits) == 3
    model.finish()
    realised = model.lines("performance")[-1]["metrics"]["recall"]
    assert model.lines("estimate")[-1]["metrics"]["recall"] == pytest.approx(realised, abs=0.04)


def test_a_regression_model_without_error_is_estimated_to_have_none(tmp_path):
    file = write_reference(tmp_path, prediction=range(50), label=range(50))
    model = Bench(tmp_path, task="regression", reference=file).play([prediction(1, 0, prediction=7)])
    assert model.finish()["estimated_metrics"] == {"mae": 0, "rmse": 0}
    model.close()


@pytest.mark.slow
def test_on_tilted_flights_it_errs_under_half_as_much_as_assuming_no_change():
    errors = benchmark.errors(
        FLIGHTS / "reference.csv.gz", benchmark.tilted(benchmark.read_stream(FLIGHTS), 0)
    )
    assert errors["tidegauge"] < errors["no change"] / 2
