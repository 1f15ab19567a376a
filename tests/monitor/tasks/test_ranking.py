import gzip
import json

import numpy as np
import pandas as pd
import pytest

from monitor.common.errors import InputError
from tests.support.data import dataset
from tests.support.engine import DAY, HOUR, START, Bench, assert_same, by_id, outcome, prediction

NAMES = {"P": "precision", "R": "recall", "Success": "hit_rate", "RR": "mrr", "AP": "map", "nDCG": "ndcg"}
CLICKS = {
    "task": "ranking",
    "k": 3,
    "missing_outcome": "negative",
    "outcome_horizon": "1h",
    "learn_for": "1d",
}


def trec(folder, **settings):
    sides = [
        gzip.decompress((dataset("ranking") / f"{side}.jsonl.gz").read_bytes())
        for side in ("predictions", "outcomes")
    ]
    events = [[json.loads(line) | {"model": "m"} for line in side.splitlines()] for side in sides]
    return Bench(folder, task="ranking", **settings).play(*events).finish()["metrics"]


@pytest.mark.slow
def test_trec_2019_matches_its_reference_figures(tmp_path):
    expected = json.loads((dataset("ranking") / "expected.json").read_text())
    for key, settings in (("mean", {}), ("mean_relevant_from_grade_2", {"min_grade": 2})):
        found = trec(tmp_path / key, **settings)
        for name, value in expected[key].items():
            assert found[f"{NAMES[name.partition('@')[0]]}_at_k"] == pytest.approx(value, abs=1e-12)
    exponential = trec(tmp_path / "gain", gain="exponential")["ndcg_at_k"]
    assert exponential == pytest.approx(expected["nDCG@10_exponential_gain"], abs=1e-12)
    deep = trec(tmp_path / "deep", k=100, min_grade=2)["recall_at_k"]
    assert deep == pytest.approx(expected["R@100_relevant_from_grade_2"], abs=1e-12)


def test_clicks_accumulate_and_a_correction_leaves_nothing_behind(tmp_path):
    shown = [prediction("q", 0, ranking=[1, "2", {"id": 3}, *range(4, 60)])]
    clicks = [outcome("q", 10 + item, relevance=item) for item in range(2, 50)]
    clicks += [outcome("q", 900, relevance=[1, 99]), outcome("q", 1800, relevance={"1": 0, "7": 2})]
    whole = {str(item): 1 for item in [*range(2, 50), 99]} | {"7": 2}
    expected = (
        Bench(tmp_path / "whole", task="ranking").play(shown, [outcome("q", 10, relevance=whole)]).finish()
    )
    found = Bench(tmp_path / "clicks", task="ranking").play(shown, clicks[::-1], seed=1, restarts=2).finish()
    assert found["metrics"] == expected["metrics"]
    assert (found["metrics"]["mrr_at_k"], found["metrics"]["precision_at_k"]) == (0.5, 0.9)


def test_bad_values_cost_only_themselves(tmp_path):
    rankings = [["label"], [], "a", [["a"]], None]
    bench = Bench(tmp_path, task="ranking").play(
        [prediction(row, row, ranking=each) for row, each in enumerate(rankings)],
        [outcome(row, 60, relevance={"label": 1}) for row in range(5)]
        + [
            outcome(0, 70, relevance={"a": "high"}),
            outcome(0, 80),
            outcome(0, 90, relevance=list(range(10_001))),
        ],
    )
    totals = bench.finish()
    assert (totals["metrics"]["hit_rate_at_k"], totals["invalid_values"]) == (0.5, {"ranking": 2})
    assert [each.detail for each in bench.rejects] == [
        "the grade of item 'a' is not a number",
        "relevance is missing",
        "relevance has 10,001 items; the limit is 10,000",
    ]


def traffic(days, per_hour, rate=lambda day: 0.5, first_item=lambda day: 0):
    rng = np.random.default_rng(0)
    predictions, outcomes = [], []
    for row in range(days * 24 * per_hour):
        time = row * HOUR / per_hour
        items = [0, *(1 + first_item(time // DAY) + rng.permutation(8)[:2]).tolist()]
        predictions.append(prediction(row, time, ranking=items))
        if rng.random() < rate(time // DAY):
            outcomes += [
                outcome(row, time + 5 + n, relevance=item) for n, item in enumerate(items[row % 3 :])
            ]
    return predictions, sorted(outcomes, key=lambda each: pd.Timestamp(each["timestamp"]))


def test_lists_without_a_click_count_and_results_do_not_depend_on_cuts(tmp_path):
    events = traffic(2, 12)
    settings = CLICKS | {"min_positives": 0}
    whole = Bench(tmp_path / "whole", **settings).play(*events)
    cut = Bench(tmp_path / "cut", **settings).play(*events, seed=3, restarts=3)
    whole.finish(), cut.finish()
    assert_same(by_id(cut.results), by_id(whole.results))
    clicked = len({each["id"] for each in events[1] if int(each["id"]) < 12})
    first = whole.lines("performance")[0]
    assert (first["labelled"], first["metrics"]["hit_rate_at_k"]) == (12, clicked / 12)


def test_segments_count_unclicked_lists_too(tmp_path):
    predictions, outcomes = traffic(1, 12)
    for each in predictions:
        each["features"] = {"device": "phone"}
    predictions += [prediction(name, 3 * DAY, ranking=[1]) for name in "abc"]
    outcomes += [outcome(name, 3 * DAY, relevance=1) for name in "xyz"]
    bench = Bench(tmp_path, **CLICKS, min_positives=0, segments=["device"])
    totals = bench.play(predictions, outcomes).finish()
    assert totals["metrics"]["hit_rate_at_k"] == len({each["id"] for each in outcomes[:-3]}) / 288
    assert totals["segments"]["device"]["values"]["phone"]["metrics"] == pytest.approx(totals["metrics"])


@pytest.mark.parametrize(("later_rate", "fires"), [(0.09, False), (0.01, True), (0, False)])
@pytest.mark.slow
def test_rare_clicks_alert_when_they_fall_but_not_when_the_feed_stops(tmp_path, later_rate, fires):
    events = traffic(3, 200, rate=lambda day: 0.09 if day < 1 else later_rate)
    bench = Bench(tmp_path, **CLICKS, min_positives=0.02).play(*events)
    bench.finish()
    summaries = [each["summary"] for each in bench.lines("alert", name="performance", state="firing")]
    assert [each[:32] for each in summaries[:1]] == ["loss: nDCG at 3 is 0 for 99% of "] * fires


def test_other_items_below_an_unchanged_first_raise_drift(tmp_path):
    predictions, _ = traffic(3, 60, first_item=lambda day: 100 * (day == 2))
    bench = Bench(tmp_path, task="ranking", outcomes_topic=None, learn_for="1d").play(predictions)
    assert [
        (each["name"], each["columns"], each["time"][:10], each["severity"]) for each in bench.lines("alert")
    ] == [
        ("prediction_drift", ["shown_item"], "2025-01-03", severity) for severity in ("warning", "critical")
    ]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_reference_file_gives_columns_and_normal_performance(tmp_path, kind):
    rows = [
        {"timestamp": START, "ranking": ["a", "b"], "relevance": {"a": row % 2, "b": 1}} for row in range(40)
    ]
    table, path = pd.DataFrame(rows), tmp_path / f"reference.{kind}"
    if kind == "csv":
        table.map(json.dumps).to_csv(path, index=False)
    else:
        table.to_parquet(path) if kind == "parquet" else table.to_json(path, orient="records", lines=True)
    bench = Bench(tmp_path, task="ranking", reference=path.name)
    assert bench.snapshot().reference.metrics["mrr_at_k"] == 0.75
    assert set(bench.model.drift.inputs.grid.kinds) == {"top_item", "shown_item", "ranking_length"}


def test_a_list_that_is_not_json_is_refused_with_its_line(tmp_path):
    (tmp_path / "reference.csv").write_text("ranking\n\"['a', 'b']\"\n")
    with pytest.raises(InputError, match=r"line 2.*write a list as JSON"):
        Bench(tmp_path, task="ranking", reference="reference.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "binary", "k": 5}, "k: does not apply to a binary model"),
        ({"task": "ranking", "quality": "chrf"}, "chrf is not one of ndcg"),
        ({"task": "ranking", "k": 0}, "greater than or equal to 1"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Bench(tmp_path, **settings)
