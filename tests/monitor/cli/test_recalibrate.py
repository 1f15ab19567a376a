import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import expit, logit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss

from detectors.recalibration import METHODS, Map, Scored, choose, validate
from monitor.cli import cli
from tests.support.daemon import Daemon
from tests.support.engine import DAY, START, Bench, at, outcome, prediction
from tests.support.kafka import write

MANUAL = (Path(__file__).parents[3] / "docs/how-to/costs-and-recalibration.md").read_text()
SERVER = {}
exec(re.search(r"```python\n(.*?)```", MANUAL, re.S)[1], SERVER)
SETTINGS = {"window": "1d", "step": "1d", "outcome_horizon": "1d", "history": "12d", "detectors": {}}
ROWS, DAYS = 2000, 20
SECONDS = np.arange(ROWS) * DAYS * DAY // ROWS


def draw(task, size=ROWS, heat=3.0, seed=0):
    """Scores whose logits are `heat` times too large, and labels as column numbers."""
    random = np.random.default_rng(seed)
    if task == "binary":
        odds = random.normal(-0.5, 1, (size, 1))
        return expit(heat * odds), (random.random(size) < expit(odds[:, 0])) * 1
    logits = random.normal(size=(size, 3))
    return softmax(heat * logits, 1), (logits + random.gumbel(size=logits.shape)).argmax(1)


def scored(scores, labels):
    columns = np.arange(3) if scores.shape[1] > 1 else 1
    return Scored(scores, labels[:, None] == columns, np.ones(len(labels)))


def events(task):
    scores, labels = (part.tolist() for part in draw(task))
    fields = [{"score": row[0]} if task == "binary" else {"scores": dict(enumerate(row))} for row in scores]
    return (
        [prediction(n, second, **fields[n]) for n, second in enumerate(SECONDS.tolist())],
        [outcome(n, second + 1, label=labels[n]) for n, second in enumerate(SECONDS.tolist())],
    )


def run(folder, task, *arguments, status=0):
    config = folder / "config.yaml"
    config.write_text(json.dumps({"state_dir": ".", "models": {"m": {"task": task} | SETTINGS}}))
    result = CliRunner().invoke(cli, ["recalibrate", *map(str, (config, *arguments))], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def files(folder, sides):
    arguments = []
    for name, lines in zip(("predictions", "outcomes"), sides, strict=True):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        arguments += [f"--{name}", folder / f"{name}.jsonl"]
    return arguments


def served(document, scores):
    return np.array([SERVER["recalibrated"](document, row) for row in scores])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.slow
def test_the_manuals_lines_reproduce_the_figures_of_every_method(tmp_path, task):
    arguments = files(tmp_path, events(task))
    document = json.loads(run(tmp_path, task, *arguments).stdout)
    assert document["method"] in ("temperature", "platt")
    assert document["fitted_on"] == {"start": at(0), "end": at(DAYS * DAY), "labels": ROWS}
    assert [fold["train"]["end"] for fold in document["folds"]] == [at(n * 4 * DAY) for n in range(1, 5)]
    assert all(fold["train"]["end"] == fold["test"]["start"] for fold in document["folds"])
    assert [point["train"]["labels"] for point in document["learning_curve"]] == [100, 200, 400, 800, 1600]

    # The last fold's maps are those that the first 16 days give.
    scores, labels = draw(task)
    earlier = Bench(tmp_path, backtest=False, task=task, **SETTINGS | {"history": "30d"})
    predictions, outcomes = events(task)
    earlier.play(predictions[:1650], outcomes[:1650]).commit()
    earlier.close()
    for method in METHODS:
        run(tmp_path, task, "m", "--method", method, "--folds", 2, "--output", tmp_path / "map.json")
        mapped = served(json.loads((tmp_path / "map.json").read_text()), scores[1600:]).squeeze()
        figures = document["folds"][-1]["metrics"][method]
        assert figures["log_loss"] == pytest.approx(log_loss(labels[1600:], mapped), rel=1e-5)
        assert figures["brier"] == pytest.approx(brier_score_loss(labels[1600:], mapped), rel=1e-5)


def test_temperature_and_platt_agree_with_scikit_learn():
    scores, labels = draw("multiclass")
    model = LogisticRegression().fit(np.log(scores), labels)
    model.coef_, model.intercept_ = np.eye(3), np.zeros(3)
    theirs = CalibratedClassifierCV(FrozenEstimator(model), method="temperature").fit(np.log(scores), labels)
    ours = Map.fit("temperature", scored(scores, labels))
    assert ours.apply(scores) == pytest.approx(theirs.predict_proba(np.log(scores)), abs=1e-4)
    assert ours.temperature == pytest.approx(3, rel=0.1)

    scores, labels = draw("binary")
    model = LogisticRegression().fit(logit(scores), labels)
    theirs = CalibratedClassifierCV(FrozenEstimator(model)).fit(logit(scores), labels)
    ours = Map.fit("platt", scored(scores, labels)).apply(scores)
    assert ours[:, 0] == pytest.approx(theirs.predict_proba(logit(scores))[:, 1], abs=1e-4)


def test_calibrated_scores_are_left_alone():
    assert choose(validate([scored(*draw("binary", 500, 1.0, seed)) for seed in range(5)], 4)) == "none"


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("binary", [], "there is no state"),
        ("binary", ["other"], "name one of the models"),
        ("regression", [], "needs a classifier"),
        ("binary", ["--from", "soon"], "write --from like"),
        ("binary", ["--predictions", "p"], "both --predictions and --outcomes"),
        ("binary", ["--output", "absent/map.json"], "cannot write the map"),
    ],
)
def test_bad_usage_is_explained(tmp_path, task, arguments, message):
    assert message in run(tmp_path, task, *arguments, status=2).stderr


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_too_few_labels_or_only_one_class_is_refused(tmp_path):
    predictions, outcomes = events("binary")
    arguments = files(tmp_path, (predictions[:600], [each | {"label": 0} for each in outcomes[:600]]))
    assert "is the same" in run(tmp_path, "binary", *arguments, status=2).stderr
    assert "m has 0" in run(tmp_path, "binary", *arguments, "--from", "2026-01-01", status=2).stderr


def test_it_reads_the_state_of_a_running_daemon(tmp_path, broker, topic):
    topics = {"predictions_topic": topic(), "outcomes_topic": topic()}
    for name, side in zip(topics.values(), events("binary"), strict=True):
        write(broker, name, [json.dumps(event).encode() for event in side])
    model = {"task": "binary"} | SETTINGS
    config = {"kafka": {"bootstrap_servers": broker.address} | topics, "models": {"m": model}}
    with Daemon(tmp_path, config) as daemon:
        daemon.wait_until("performance_window_end_timestamp_seconds", START + (DAYS - 1) * DAY)
        result = CliRunner().invoke(cli, ["recalibrate", str(daemon.config_path)], catch_exceptions=False)
        assert json.loads(result.stdout)["fitted_on"]["end"] == at((DAYS - 1) * DAY)
        assert daemon.get("/readyz")
