"""A model with `weighted: true`, through the whole engine."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from monitor.common.errors import InputError
from monitor.engine.periods import period_figures
from monitor.engine.periods.columns import column_detail
from monitor.engine.periods.rows import sampled_rows
from monitor.engine.views import final_snapshot
from sinks.figures_json import figures_as_json
from sinks.page.render import render_report
from sinks.prometheus.exposition import render
from sinks.snapshot import Snapshot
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


def draw(seed, size, start=0, end=6 * HOUR):
    rng = np.random.default_rng(seed)
    score = rng.beta(1, 3, size).round(3)
    return {
        "timestamp": np.linspace(start, end, size, endpoint=False),
        "x": rng.integers(0, 40, size),
        "shop": rng.choice(["a", "b"], size),
        "score": score,
        "label": 1 * (rng.random(size) < score),
        "weight": rng.lognormal(3, 1.5, size),
    }


def sampled_log(seed, size, start, end, kept):
    """All the positives of `size` predictions and a share `kept` of the negatives, weighted to undo that."""
    data = draw(seed, size, start, end)
    data["weight"] = np.where(data["label"], 1, 1 / kept)
    rows = np.random.default_rng(seed + 1).random(size) < 1 / data["weight"]
    return {name: column[rows] for name, column in data.items()}


def reference(folder, data):
    folder.mkdir(exist_ok=True)
    return write_reference(folder, **data | {"timestamp": list(map(at, data["timestamp"]))})


def events(data, prefix=""):
    rows = [
        dict(zip(data, row, strict=True)) for row in zip(*(c.tolist() for c in data.values()), strict=True)
    ]
    features = [{"x": row["x"], "shop": row["shop"]} for row in rows]
    return (
        [
            prediction(
                f"{prefix}{n}", row["timestamp"], features[n], score=row["score"], weight=row["weight"]
            )
            for n, row in enumerate(rows)
        ],
        [outcome(f"{prefix}{n}", row["timestamp"] + 1, label=row["label"]) for n, row in enumerate(rows)],
    )


def expected(data, rows=slice(None)):
    y, p, w = (data[name][rows] for name in ("label", "score", "weight"))
    hard = {"accuracy": sk.accuracy_score, "precision": sk.precision_score, "f1": sk.f1_score}
    soft = {
        "roc_auc": sk.roc_auc_score,
        "average_precision": sk.average_precision_score,
        "brier": sk.brier_score_loss,
        "log_loss": sk.log_loss,
    }
    found = {name: score(y, p >= 0.5, sample_weight=w) for name, score in hard.items()}
    return found | {name: score(y, p, sample_weight=w) for name, score in soft.items()}


def assert_metrics(found, wanted):
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-9, abs=1e-12)


NORMAL = draw(0, 2000, -14 * DAY, 0)


def open_bench(folder, normal=NORMAL, **settings):
    return Bench(folder, weighted=True, reference=reference(folder, normal), **settings)


def test_figures_equal_scikit_learn_and_scipy_with_corrections_and_restarts(tmp_path):
    data = draw(1, 1200)
    data["weight"][[0, 1]] = 1e6, 0
    predictions, outcomes = events(data)
    data["label"][::7] ^= 1
    outcomes += [outcome(n, 7 * HOUR, label=int(data["label"][n])) for n in range(0, 1200, 7)]
    settings = {"segments": ["shop"], "costs": {"false_positive": 1, "false_negative": 5}}
    bench = open_bench(tmp_path / "cut", **settings).play(predictions, outcomes, seed=1, cuts=6, restarts=2)
    totals, w = bench.finish(), data["weight"]

    assert_metrics(totals["metrics"], expected(data))
    assert_metrics(bench.snapshot().reference.metrics, expected(NORMAL))
    assert_metrics(totals["segments"]["shop"]["values"]["a"]["metrics"], expected(data, data["shop"] == "a"))
    assert totals["segments"]["shop"]["values"]["a"]["labelled"] == (data["shop"] == "a").sum()
    assert totals["weights"]["effective_labelled"] == pytest.approx(w.sum() ** 2 / (w @ w))
    _, fp, fn, _ = sk.confusion_matrix(data["label"], data["score"] >= 0.5, sample_weight=w).ravel()
    assert totals["costs"]["cost"] == pytest.approx(fp + 5 * fn, rel=1e-9)

    hour, line = slice(200, 400), bench.lines("drift")[1]
    distance = stats.wasserstein_distance(data["x"][hour], NORMAL["x"], w[hour], NORMAL["weight"])
    shares = [
        np.bincount(each["shop"][rows] == "a", each["weight"][rows])
        for each, rows in ((data, hour), (NORMAL, ...))
    ]
    assert line["count"] == 200
    assert line["effective_count"] == pytest.approx(w[hour].sum() ** 2 / (w[hour] @ w[hour]))
    assert line["columns"]["x"]["wasserstein"] == pytest.approx(distance, rel=1e-9)
    assert line["columns"]["shop"]["kl"] == pytest.approx(stats.entropy(*shares), rel=1e-9)
    whole = stats.wasserstein_distance(data["x"], NORMAL["x"], w, NORMAL["weight"])
    assert period_figures(bench.model).drift.columns["x"].scores["wasserstein"] == pytest.approx(
        whole, rel=1e-9
    )

    plain = open_bench(tmp_path / "whole", **settings).play(predictions, outcomes)
    plain.finish()
    assert_same(by_id(bench.results), by_id(plain.results))
    assert not bench.model.faults


def test_equal_weights_change_no_figure(tmp_path):
    data, normal = draw(1, 600) | {"weight": np.full(600, 2.5)}, NORMAL | {"weight": np.full(2000, 4)}
    settings = {"features": {"x": "numeric", "shop": "categorical"}, "segments": ["shop"]}
    benches = (
        open_bench(tmp_path / "weighted", normal, **settings),
        Bench(tmp_path / "plain", reference=reference(tmp_path / "plain", normal), **settings),
    )
    weighted, plain = (bench.play(*events(data)).finish() for bench in benches)
    assert_same(weighted["intervals"], plain["intervals"], 1e-7)
    assert_same(weighted["estimated_metrics"], plain["estimated_metrics"])
    for kind in ("drift", "segment_drift"):
        assert_same(*([line["columns"] for line in bench.lines(kind)] for bench in benches))


def test_assumed_negatives_have_their_weights(tmp_path):
    data = draw(2, 600)
    data["weight"][300:] = 0  # These only carry the others past their horizon.
    predictions, outcomes = events(data)
    bench = open_bench(
        tmp_path, missing_outcome="negative", outcome_horizon="1h", min_positives=0, segments=["shop"]
    )
    outcomes = [each for each in outcomes if each["label"]]
    totals = bench.play(predictions, outcomes, seed=2, cuts=4, restarts=1).finish()
    assert_metrics(totals["metrics"], expected(data))
    assert_metrics(totals["segments"]["shop"]["values"]["b"]["metrics"], expected(data, data["shop"] == "b"))


def test_a_reference_is_learned_with_its_weights(tmp_path):
    data = draw(3, 600)
    bench = Bench(tmp_path, weighted=True, learn_for="3h").play(*events(data))
    bench.finish()
    assert_metrics(bench.snapshot().reference.metrics, expected(data, slice(300)))
    parts = data["x"][300:400], data["x"][:300], data["weight"][300:400], data["weight"][:300]
    assert bench.lines("drift")[0]["columns"]["x"]["wasserstein"] == pytest.approx(
        stats.wasserstein_distance(*parts)
    )


def test_new_values_show_with_their_weights(tmp_path):
    rows = [({"x": 5, "shop": "a"}, 1)] * 40 + [({"x": 900, "shop": "new"}, 120)]
    bench = open_bench(tmp_path)
    bench.play(
        [prediction(n, n, row, score=0.2, weight=weight) for n, (row, weight) in enumerate(rows)]
    ).finish()
    shop, x = (column_detail(bench.model, name) for name in ("shop", "x"))
    assert dict(zip(shop.distribution.bins, shop.distribution.current, strict=True))["new (new)"] == 0.75
    assert shop.new_categories == {"new": 1}
    assert (x.spread.median, x.distribution.current[-1]) == (900, 0.75)
    assert sampled_rows(bench.model).columns["weight"] == [weight for _, weight in rows]


def test_missing_and_bad_weights_count_as_one_and_everything_says_so(tmp_path):
    data = draw(4, 200, 0, 2 * HOUR)
    predictions, outcomes = events(data)
    for each, weight in zip(predictions, (None, -1, "heavy", [2], 1e13, "2.5"), strict=False):
        each["weight"] = weight
    data["weight"][:6] = 1, 1, 1, 1, 1, 2.5
    bench = open_bench(tmp_path, {name: each for name, each in NORMAL.items() if name != "weight"})
    totals = bench.play([predictions[1], *predictions], outcomes).finish()
    assert_metrics(totals["metrics"], expected(data))
    assert (totals["weights"]["without_weight"], totals["invalid_values"]) == (5, {"weight": 4})

    exposed = render(Snapshot("1", 0, (bench.snapshot(),)), 10_000).decode()
    assert 'tidegauge_without_weight_total{model="m"} 5' in exposed
    assert 'tidegauge_performance_window_effective_labelled{model="m"}' in exposed
    assert any("unweighted_info" in line and '"estimation"' in line for line in exposed.splitlines())
    answer = figures_as_json(period_figures(bench.model))
    assert (answer["estimation"]["weighted"], answer["decisions"]["weighted"]) == (False, True)
    page = render_report(Snapshot("1", 0, (final_snapshot(bench.model),)))
    for words in (
        "5 of 200 predictions had no weight",
        "reference has no weights",
        "performance (unweighted)</h3>",
    ):
        assert words in page


def test_a_window_whose_weights_are_all_zero_has_no_figures(tmp_path):
    bench = open_bench(tmp_path, segments=["shop"]).play(
        *events(draw(5, 100, 0, HOUR) | {"weight": np.zeros(100)})
    )
    assert bench.finish()["metrics"] == {}
    assert "psi" not in bench.lines("drift")[0]["columns"]["x"]
    assert "worth 0 rows" in render_report(Snapshot("1", 0, (final_snapshot(bench.model),)))
    assert not bench.model.faults


def test_a_feature_may_be_called_weight(tmp_path):
    plain = Bench(tmp_path / "plain", reference=reference(tmp_path / "plain", NORMAL))
    assert "weight" in plain.model.drift.inputs.features
    assert "weights" not in plain.play(*events(draw(6, 50))).finish()

    normal = NORMAL | {"w": NORMAL["weight"], "weight": NORMAL["x"] + 50}
    both = open_bench(tmp_path / "both", normal, columns={"weight": "w"})
    assert both.model.drift.inputs.features == ["x", "shop", "weight"]
    assert_metrics(both.snapshot().reference.metrics, expected(NORMAL))


def test_an_amount_is_both_a_feature_and_the_weight(tmp_path):
    data = draw(7, 100)
    bench = open_bench(
        tmp_path, columns={"weight": "x"}, predictions={"weight": "features.x"}, features={"x": "numeric"}
    )
    totals = bench.play(*events(data)).finish()
    assert_metrics(totals["metrics"], expected(data | {"weight": data["x"]}))
    assert_metrics(bench.snapshot().reference.metrics, expected(NORMAL | {"weight": NORMAL["x"]}))
    assert bench.lines("drift")[0]["columns"]["x"]["missing_share"] == 0


def test_switching_weights_on_or_off_starts_afresh(tmp_path):
    bench = Bench(tmp_path).play(*events(draw(8, 100)))
    for day, weighted in ((1, True), (2, False)):
        data = draw(day, 100, day * DAY, day * DAY + HOUR)
        bench.restart(weighted=weighted).play(*events(data, f"{day}-"))
        assert_metrics(
            bench.finish()["metrics"], expected(data if weighted else data | {"weight": np.ones(100)})
        )


def test_spark_refuses_weights_by_name(tmp_path):
    with pytest.raises(InputError, match="spark does not work with weighted"):
        open_bench(tmp_path, spark={"summaries_topic": "s", "checkpoint": "c"})


@pytest.mark.parametrize("heavy", [True, False])
def test_a_break_pages_only_if_its_rows_have_weight(tmp_path, heavy):
    def stakes(data):
        return data | {"weight": np.where(data["x"] < 8, 500.0, 1.0)}

    data = stakes(draw(9, 2400, 0, 12 * HOUR))
    broken = (data["timestamp"] > 4 * HOUR) & ((data["x"] < 8) == heavy)
    data["label"][broken] = data["score"][broken] < 0.5
    bench = open_bench(tmp_path, stakes(NORMAL), estimate_performance=False).play(*events(data))
    assert bool(bench.lines("alert", name="performance", state="firing")) == heavy


def test_a_change_of_the_sampling_rate_is_no_drift_and_no_decay(tmp_path):
    bench = open_bench(tmp_path, sampled_log(10, 8000, -14 * DAY, 0, 0.5), estimate_performance=False)
    bench.play(*events(sampled_log(12, 8000, 0, DAY, 0.05))).finish()
    names = ("input_drift", "prediction_drift", "performance", "calibration")
    assert not [each for name in names for each in bench.lines("alert", name=name)]
