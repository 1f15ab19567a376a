import numpy as np
import pytest

from detectors.serving import Served
from monitor.common.errors import InputError
from sinks.page.render import render_report
from tests.support.engine import HOUR, NOW, Bench, assert_same, by_id, prediction, write_reference

SERVING = {"serving": True, "outcomes_topic": None}


def requests(hours, slow_from=None, per_hour=120):
    rng = np.random.default_rng(0)
    events = []
    for row in range(hours * per_hour):
        gaps = rng.exponential(0.02, rng.integers(1, 9))
        first = rng.lognormal(-1, 0.5) * (4 if slow_from and row >= slow_from * per_hour else 1)
        fields = {
            "time_to_first_token": first,
            "latency": first + gaps.sum(),
            "inter_token_latency": gaps.tolist(),
        }
        fields |= {"input_tokens": int(rng.integers(10, 500)), "output_tokens": len(gaps) + 1}
        events.append(prediction(row, row * HOUR // per_hour, score=0.5, error=row % 40 == 0, **fields))
    return events


def test_a_window_agrees_with_numpy(tmp_path):
    events = requests(3)
    bench = Bench(tmp_path, **SERVING | {"serving": {"input_price": 0.5, "output_price": 2}})
    bench.play(events[:130] + events[120:])
    own = {name: [each[name] for each in events[120:240]] for name in events[0]}
    gaps = own["inter_token_latency"]
    timings = {name: own[name] for name in ("latency", "time_to_first_token")}
    timings |= {
        "inter_token_latency": np.concatenate(gaps),
        "time_per_output_token": list(map(np.mean, gaps)),
    }
    given, written = sum(own["input_tokens"]), sum(own["output_tokens"])
    expected = {
        "requests_per_second": 1 / 30,
        "error_share": 0.025,
        "cost": (0.5 * given + 2 * written) / 1000,
    }
    expected["cost_per_1k_tokens"] = 1000 * expected["cost"] / (given + written)
    expected["output_speed_mean"] = np.mean(np.divide(own["output_tokens"], own["latency"]))
    for name, total in (("input_tokens", given), ("output_tokens", written)):
        expected |= {name: total, f"{name}_mean": total / 120, f"{name}_per_second": total / HOUR}
    for name, values in timings.items():
        expected |= {
            f"{name}_p{each}": np.percentile(values, each, method="inverted_cdf") for each in (50, 95, 99)
        }
        expected[f"{name}_mean"] = np.mean(values)
    assert bench.lines("serving")[1]["serving"] == pytest.approx(expected)


def test_percentiles_of_many_values_stay_within_two_percent_in_any_order():
    values = np.random.default_rng(0).lognormal(0, 1.5, 300_000)
    found = []
    for order in (values, np.sort(values)):
        parts = [Served() for _ in range(12)]
        for served, part in zip(parts, np.split(order, 12), strict=True):
            served.spread("x", part)
        found.append(Served.merge(parts).percentiles("x"))
    assert (
        found[0]
        == found[1]
        == pytest.approx({each: np.percentile(values, each) for each in (50, 95, 99)}, rel=0.02)
    )


def test_a_slowdown_alerts_whatever_the_cuts_and_restarts(tmp_path):
    events = requests(14, slow_from=11)
    whole = Bench(tmp_path / "whole", **SERVING, learn_for="6h").play(events)
    cut = Bench(tmp_path / "cut", **SERVING, learn_for="6h").play(events, seed=1, restarts=4)
    whole.finish(), cut.finish()
    assert_same(by_id(cut.results), by_id(whole.results))
    first = whole.lines("alert")[0]
    assert (first["name"], first["time"][:13]) in [
        ("prediction_drift", f"2025-01-01T{hour}") for hour in (11, 12)
    ]
    assert set(first["columns"]) <= {"serving_latency", "serving_time_to_first_token", "serving_output_speed"}


def test_a_reference_file_gives_only_the_columns_that_it_has(tmp_path):
    reference = write_reference(tmp_path, x=[1] * 50, score=[0.5] * 50, latency=[250] * 50)
    bench = Bench(tmp_path, **SERVING | {"serving": {"time_unit": "ms"}}, reference=reference)
    bench.play([prediction(row, row * 60, {"x": 1}, score=0.5, latency=250) for row in range(90)])
    columns = bench.lines("drift")[0]["columns"]
    assert (columns.keys(), columns["serving_latency"]["ks"]) == ({"x", "score", "serving_latency"}, 0)
    view = bench.snapshot().analyses["serving"]
    assert (view.count, view.serving["latency_p50"]) == (60, 0.25)
    assert "<td>250</td>" in render_report(bench.engine.snapshot(NOW.wall))


def test_odd_values_cost_only_themselves(tmp_path):
    fine = [None, False, 0, "", "OK", 200, {}]
    failed = [True, 1, "timeout", 503, {"code": 3}]
    events = [prediction(row, row, error=each) for row, each in enumerate(fine + failed)]
    for event, latency in zip(events, [-1, "slow", [2], "2.5"], strict=False):
        event |= {
            "latency": latency,
            "time_to_first_token": 3,
            "output_tokens": 5,
            "inter_token_latency": [latency],
        }
    totals = Bench(tmp_path, **SERVING).play(events).finish()
    assert totals["invalid_values"] == {"latency": 3, "inter_token_latency": 3}
    assert (totals["serving"]["error_share"], totals["serving"]["latency_mean"]) == (5 / 12, 2.5)
    assert not {"time_per_output_token_mean", "cost", "input_tokens"} & totals["serving"].keys()


def test_it_is_off_unless_asked_for(tmp_path):
    bench = Bench(tmp_path, outcomes_topic=None)
    assert "serving" not in bench.model.analyses.running
    assert "latency" not in bench.model.settings.extra_fields("predictions")
    with pytest.raises(InputError, match=r"serving\.time_unit"):
        Bench(tmp_path / "bad", serving={"time_unit": "minutes"})
