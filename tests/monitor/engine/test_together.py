"""Weights, vectors, versions, segments and private columns in one model, for each kind of task."""

import json

import numpy as np
import pytest

from monitor.engine.incidents import incident
from monitor.engine.periods import period_figures
from monitor.engine.periods.columns import column_detail
from monitor.engine.periods.rows import sampled_rows
from monitor.engine.views import final_snapshot
from sinks.figures_json import figures_as_json
from sinks.page.render import render_report
from sinks.prometheus.collector import collect_model
from sinks.row_files import encode_rows
from sinks.snapshot import Snapshot
from tests.support.engine import DAY, NOW, Bench, assert_same, at, by_id, outcome

pytestmark = pytest.mark.slow
SUBJECTS = np.random.default_rng(0).normal(size=(3, 12))


def binary(signal, random):
    score = 1 / (1 + np.exp(-signal))
    return {"score": score}, {"label": int(random.random() < score)}


def regression(signal, random):
    return {"prediction": signal}, {"label": signal + random.normal()}


def multilabel(signal, random):
    scores = {name: 1 / (1 + np.exp(shift - signal)) for shift, name in enumerate("abc")}
    return {"scores": scores}, {"labels": [name for name in scores if random.random() < scores[name]]}


def forecast(signal, random):
    quantiles = {"0.1": signal - 1.2816, "0.5": signal, "0.9": signal + 1.2816}
    return {"quantiles": quantiles, "horizon": int(random.integers(1, 4))}, {
        "label": signal + random.normal()
    }


def rows(task, seed, first_day, days, canary):
    """Each row's features, the rest of its prediction, and its outcome. A canary has `tenure` for `age`."""
    random = np.random.default_rng(seed)
    for number, second in enumerate(np.sort(random.uniform(first_day, first_day + days, 500 * days)) * DAY):
        version, (amount, own) = "v2" if random.random() < canary else "v1", random.normal(size=2)
        features = {
            "amount": amount,
            "age" if version == "v1" else "tenure": own,
            "region": str(random.choice(["north", "south"])),
            "employer": str(random.choice(["Initech", "Globex"])),
            "text": (random.choice(SUBJECTS) + 0.3 * random.normal(size=12)).tolist(),
        }
        outputs, labels = task(amount + own, random)
        about = {"id": f"{seed}-{number}", "timestamp": at(second), "version": version}
        weight = float(random.lognormal(0, 0.5))
        yield features, about | outputs | {"weight": weight}, outcome(about["id"], second + 600, **labels)


def bench(folder, task):
    folder.mkdir()
    for name, canary in (("v1", 0), ("v2", 1)):
        lines = (
            json.dumps(features | answer | own)
            for features, own, answer in rows(task, canary, -14, 14, canary)
        )
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    kinds = {"amount": "numeric", "region": "categorical", "employer": "categorical", "text": "vector"}
    return Bench(
        folder,
        task=task.__name__,
        reference="v1.jsonl",
        features=kinds | {"age": "numeric"},
        versions={"v2": {"reference": "v2.jsonl", "features": kinds | {"tenure": "numeric"}}},
        weighted=True,
        segments=["region"],
        private=["employer"],
        window="6h",
        outcome_horizon="12h",
    )


@pytest.mark.parametrize("task", [binary, regression, multilabel, forecast])
def test_only_the_broken_canary_is_named_however_the_events_come(tmp_path, task):
    predictions, outcomes = [], []
    for features, own, answer in rows(task, 2, 0, 4, 0.3):
        if own["version"] == "v2" and own["timestamp"] > at(3 * DAY):
            features["text"] = [0.0] * 12
        predictions.append(own | {"features": features})
        outcomes.append(answer)
    run = bench(tmp_path / "whole", task).play(predictions, outcomes)
    cut = bench(tmp_path / "cut", task).play(predictions, outcomes, seed=1, restarts=3)
    assert run.finish()["matched"] == cut.finish()["matched"] == len(predictions)

    firing = run.lines("alert", state="firing")
    assert [(each["name"], each["columns"], each["versions"]) for each in firing] == [
        ("input_drift", ["text"], ["v2"])
    ]
    assert firing[0]["time"] > at(3 * DAY)
    assert_same(by_id(cut.results), by_id(run.results))

    snapshot, figures = run.snapshot(), figures_as_json(period_figures(run.model))
    assert (figures["predictions"], figures["labelled"]) == (len(predictions),) * 2
    assert_same(figures["metrics"], run.results[-1]["metrics"])
    assert "version=v2" in incident(run.model, snapshot.incidents[0].id).segments
    shown = [
        json.dumps([figures, run.results]),
        repr([*collect_model(snapshot), column_detail(run.model, "text")]),
        encode_rows(sampled_rows(run.model), "csv").decode(),
        render_report(Snapshot("1", NOW.wall / 1e6, (final_snapshot(run.model),))),
    ]
    assert not any("Initech" in each for each in shown)
