import numpy as np
import pytest

from monitor.engine.periods import period_figures
from tests.support.engine import HOUR, START, Bench, assert_same, at, by_id, prediction, write_reference

RATE = 120


def draw(random, size):
    x, noise, z = random.normal(size=(3, size))
    return {"x": x, "y": 0.8 * x + 0.6 * noise, "z": z, "score": random.random(size)}


def stream(change, hours=14, start=2):
    """`change` applies to y for six hours."""
    columns, times = draw(np.random.default_rng(1), hours * RATE), np.arange(hours * RATE) * HOUR // RATE
    columns["y"] = np.where((times // HOUR - start) // 6 == 0, change(columns["y"]), columns["y"])
    return [
        prediction(row, int(time), {name: columns[name][row] for name in "xyz"}, score=columns["score"][row])
        for row, time in enumerate(times)
    ]


def open_bench(folder, **settings):
    folder.mkdir(exist_ok=True)
    reference = write_reference(folder, **draw(np.random.default_rng(0), 3000))
    return Bench(folder, **{"reference": reference, "outcomes_topic": None, "step": "30m"} | settings)


def test_a_flipped_correlation_alerts_alone_and_clears(tmp_path):
    bench = open_bench(tmp_path).play(stream(np.negative))
    firing, resolved = bench.lines("alert")
    assert (firing["name"], firing["severity"], firing["columns"]) == (
        "multivariate_drift",
        "warning",
        ["x", "y"],
    )
    assert (firing["since"], firing["time"]) == (at(2 * HOUR), at(5 * HOUR + 300))
    assert firing["summary"].startswith("x: its correlation with y is -0.")
    assert (resolved["state"], resolved["time"]) == ("resolved", at(11 * HOUR + 300))
    [relation, *_] = bench.lines("multivariate", start=at(3 * HOUR))[0]["relations"]
    assert relation["normal"] == pytest.approx(6 / np.pi * np.arcsin(0.4), abs=0.02)
    assert bench.snapshot().analyses["multivariate"].furthest[0].distance < 1


def test_a_column_that_input_drift_names_is_not_named_again(tmp_path):
    bench = open_bench(tmp_path).play(stream(lambda y: 3 - y))
    names = {line["name"] for line in bench.lines("alert")}
    assert "input_drift" in names
    assert "multivariate_drift" not in names


@pytest.mark.parametrize("settings", [{"never_alert_on": ["y"]}, {"multivariate": False}])
def test_settings_silence_it(tmp_path, settings):
    assert not open_bench(tmp_path, **settings).play(stream(np.negative, 7)).lines("alert")


def test_a_new_reference_ends_the_alert(tmp_path):
    bench = open_bench(tmp_path).play(stream(np.negative, 7))
    bench.restart(reference=write_reference(tmp_path, "new.csv", **draw(np.random.default_rng(5), 1000)))
    assert [line["state"] for line in bench.lines("alert")] == ["firing", "resolved"]


@pytest.mark.parametrize("settings", [{"window": "30m"}, {"reference": None, "learn_for": "5h"}])
def test_results_do_not_depend_on_cuts_or_restarts(tmp_path, settings):
    events = stream(np.negative, start=6)
    whole = open_bench(tmp_path / "whole", **settings).play(events)
    cut = open_bench(tmp_path / "cut", **settings).play(events, seed=3, restarts=4)
    assert whole.lines("alert", name="multivariate_drift")
    assert_same(by_id(cut.results), by_id(whole.results))


def test_a_past_period_still_shows_the_relation_that_changed(tmp_path):
    bench = open_bench(tmp_path).play(stream(np.negative))
    [furthest, *_] = period_figures(bench.model).sections["multivariate"].view.furthest
    assert furthest.distance == max(line["relations"][0]["distance"] for line in bench.lines("multivariate"))
    before = period_figures(bench.model, None, (START + 2 * HOUR) * 1_000_000).sections["multivariate"]
    assert before.view.furthest[0].distance < 1 < furthest.distance
