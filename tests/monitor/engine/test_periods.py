import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from monitor.common.errors import InputError
from monitor.engine.periods import column_detail, parse_span, period_figures, sampled_rows
from monitor.engine.rebaseline import rebaseline_on_period
from monitor.engine.views import final_snapshot
from sinks.figures_json import column_as_json, figures_as_json
from tests.support import shop_traffic as shop
from tests.support.engine import DAY, HOUR, START, Bench, assert_same, at

STREAM, REFERENCE = shop.stream(), shop.rows(1500, 0)


def micros(*seconds):
    return [(START + each) * 1_000_000 for each in seconds]


def between(start, end):
    return STREAM[STREAM.second.between(start, end - 1)]


def opened(folder, **changes):
    folder.mkdir(exist_ok=True)
    return Bench(folder, **{"reference": shop.reference(folder)} | shop.SETTINGS | changes)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    bench = opened(tmp_path_factory.mktemp("run")).play(*shop.events(STREAM))
    bench.totals = bench.finish()
    bench.commit()
    yield bench
    bench.close()


@pytest.mark.parametrize("seed", range(6))
def test_a_period_agrees_with_pandas(run, seed):
    first, last = np.sort(np.random.default_rng(seed).choice(72, 2, replace=False)).tolist()
    start, end = first * HOUR, (last + 3) * HOUR
    found = figures_as_json(period_figures(run.model, *micros(start + 7, end - 7)))
    rows = between(start, end)
    pairs = rows[rows.answered]
    wrong = (pairs.score >= 0.5) != pairs.label
    assert (found["start"], found["end"]) == (at(start), at(end))
    assert (found["predictions"], found["labelled"]) == (len(rows), len(pairs))
    assert found["metrics"]["accuracy"] == pytest.approx(1 - wrong.mean())
    assert found["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(pairs.label, pairs.score))

    amount, items = found["columns"]["amount"], found["columns"]["items"]
    assert (amount["min"], amount["max"]) == (rows.amount.min(), rows.amount.max())
    assert amount["median"] == pytest.approx(rows.amount.median(), rel=0.01)
    assert amount["ks"] == pytest.approx(stats.ks_2samp(rows.amount, REFERENCE.amount).statistic, abs=0.005)
    assert items["median"] == rows["items"].median()
    assert items["missing_share"] == pytest.approx(rows["items"].isna().mean())

    for name, errors in wrong.groupby(pairs.shop):
        own = found["segments"]["breakdowns"]["shop"]["values"][name]
        assert (own["labelled"], own["mean_loss"]) == (len(errors), pytest.approx(errors.mean()))
    versions = found["segments"]["breakdowns"].get("version", {"values": {}})["values"]
    counts = pairs.version.value_counts().to_dict()
    assert {name: each["labelled"] for name, each in versions.items()} == counts or (
        len(counts) == 1 and not versions
    )
    assert {
        each["value"]: each["drift"]["count"]
        for each in found["segments"]["segments"]
        if each["column"] == "shop" and "drift" in each
    } == {name: count for name, count in rows.shop.value_counts().items() if count >= 30}
    assert found["decisions"]["costs"]["cost"] == np.where(pairs.label, 50, 10) @ wrong
    assert found["decisions"]["figures"]["accuracy"]["value"] == found["metrics"]["accuracy"]
    quality = found["data_quality"]["columns"]
    assert quality["shop"]["distinct"] == rows.shop.nunique()
    assert quality["items"]["missing_share"] == pytest.approx(rows["items"].isna().mean())
    assert found["serving"]["serving"]["latency_mean"] == pytest.approx(rows.latency.mean())
    assert found["scorers"]["scorers"]["grade"]["mean"] == pytest.approx(rows.grade.mean())

    windows = [each for each in run.lines("estimate") if at(start) <= each["start"] < at(end)]
    estimate = np.average(
        [each["metrics"]["accuracy"] for each in windows], weights=[each["count"] for each in windows]
    )
    assert found["estimation"]["estimates"]["accuracy"]["value"] == pytest.approx(estimate)
    for name in ("estimation", "data_quality", "serving", "scorers"):
        assert (found[name]["start"], found[name]["end"], found[name]["count"]) == (
            at(start),
            at(end),
            len(rows),
        )
    sizes = rows.groupby(rows.second // found["timeline"]["seconds"]).size().tolist()
    assert [point["count"] for point in found["timeline"]["drift"]] == sizes
    assert [point["count"] for point in found["timeline"]["estimates"]] == [
        size for size in sizes if size >= 30
    ]


def test_every_section_of_the_report_agrees_with_the_totals(run):
    report, totals = final_snapshot(run.model), run.totals
    found = figures_as_json(report.period)
    assert report.drift.count == totals["predictions"] == len(STREAM)
    assert report.performance.labelled == totals["matched"]
    assert found["metrics"] == totals["metrics"]
    assert {name: each["value"] for name, each in found["estimation"]["estimates"].items()} == totals[
        "estimated_metrics"
    ]
    assert found["decisions"]["figures"] == totals["intervals"]
    assert (found["decisions"]["costs"], found["decisions"]["capacity"]) == (
        totals["costs"],
        totals["capacity"],
    )
    assert found["serving"]["serving"] == totals["serving"]
    assert found["scorers"]["scorers"]["grade"]["mean"] == pytest.approx(totals["scorers"]["grade"]["mean"])
    for column in ("shop", "version"):
        assert found["segments"]["breakdowns"][column]["values"] == totals["segments"][column]["values"]
    assert found["root_cause"]["ended"][0]["column"] in ("amount", "shop")


def test_a_column_shows_the_bad_values_and_names_new_categories(run):
    rows, period = between(*shop.BREAK), micros(*shop.BREAK)
    amount = column_detail(run.model, "amount", *period)
    assert amount.spread.median == pytest.approx(rows.amount.median())
    assert amount.reference_spread.median == pytest.approx(REFERENCE.amount.median(), rel=0.01)
    shares = amount.distribution
    assert len(shares.bins) == len(shares.current)
    assert [sum(shares.current), sum(shares.reference)] == pytest.approx([1, 1])
    assert max(shares.current) < 0.25
    assert max(point.max for point in amount.history) == rows.amount.max()
    assert min(amount.rows.columns["amount"]) > REFERENCE.amount.max()
    shops = column_as_json(column_detail(run.model, "shop", *period))
    assert shops["new_categories"] == {"=moon": (rows.shop == "=moon").sum()}
    assert "=moon (new)" in shops["distribution"]["bins"]
    with pytest.raises(InputError, match="no column price; it has amount"):
        column_detail(run.model, "price")


def test_a_period_can_be_compared_with_another(run):
    broken, later = between(*shop.BREAK), between(2 * DAY, 3 * DAY)
    found = period_figures(run.model, *micros(2 * DAY, 3 * DAY), compare=micros(*shop.BREAK))
    assert found.compared.predictions == len(broken)
    assert found.reference_spreads["amount"].max == broken.amount.max()
    expected = stats.ks_2samp(later["items"].dropna(), broken["items"].dropna())
    assert found.drift.columns["items"].scores["ks"] == pytest.approx(expected.statistic)
    assert found.drift.columns["amount"].scores["psi"] > 3
    itself = period_figures(run.model, *micros(*shop.BREAK), compare=micros(*shop.BREAK))
    assert max(column.scores["psi"] for column in itself.drift.columns.values()) == pytest.approx(0)


def test_sampled_rows_are_the_rows_that_came_with_their_labels(run):
    rows, found = between(HOUR, 9 * HOUR), sampled_rows(run.model, *micros(HOUR, 9 * HOUR))
    own = rows.loc[list(map(int, found.columns["id"]))]
    assert len(found) == found.predictions == len(rows)
    assert list(found.columns)[:6] == ["id", "timestamp", "version", "amount", "items", "shop"]
    assert found.columns["timestamp"] == list(map(at, rows.second))
    assert (found.columns["amount"], found.columns["score"]) == (own.amount.tolist(), own.score.tolist())
    assert found.columns["label"] == [row.label if row.answered else None for row in own.itertuples()]
    few = sampled_rows(run.model, limit=50)
    assert len(few) == 50
    assert few.columns["timestamp"][-1] > at(2 * DAY)


def test_a_period_without_rows_says_so(run):
    found = period_figures(run.model, *micros(-9 * DAY, -8 * DAY))
    assert (found.predictions, found.drift, found.performance) == (0, None, None)
    assert f"covers {at(0)} to {at(3 * DAY)}" in found.notes["period"]
    assert len(sampled_rows(run.model, *micros(9 * DAY, 10 * DAY))) == 0
    with pytest.raises(InputError, match="must be before"):
        parse_span("2025-02-01", "2025-01-01", "UTC")
    with pytest.raises(InputError, match="not a time"):
        parse_span("soon", None, "UTC")


def test_windows_that_are_too_small_are_pooled(tmp_path):
    bench = opened(tmp_path).play(*shop.events(STREAM[::6]))
    bench.finish()
    timeline = period_figures(bench.model).timeline
    assert timeline.seconds == 6 * HOUR
    assert [point.start - START for point in timeline.drift if point.psi.get("amount", 0) > 3] == [
        shop.BREAK[0]
    ]


def test_a_live_model_answers_for_its_history_and_its_open_window(tmp_path):
    rows = between(0, 2 * DAY + 3 * HOUR + 2400)
    bench = opened(tmp_path, backtest=False, history="1d", step="10m", private=["items"])
    bench.play(*shop.events(rows)).restart()
    found = figures_as_json(period_figures(bench.model, *micros(0, 3 * DAY)))
    kept = between(DAY + 2 * HOUR, bench.model.drift.closed // 1_000_000 - START)
    assert found["start"] == at(DAY + 2 * HOUR)
    assert "history" in found["notes"]["period"]
    assert kept.second.max() > 2 * DAY + 3 * HOUR
    counts = [found[name]["count"] for name in ("estimation", "serving", "data_quality")]
    assert {found["predictions"], found["scored"], *counts} == {len(kept)}
    assert "min" not in found["columns"]["items"]
    assert "items" not in sampled_rows(bench.model).columns
    assert column_detail(bench.model, "items").spread is None


def test_each_period_is_scored_against_the_reference_of_its_time(tmp_path):
    bench = opened(tmp_path, reference=None, backtest=False).play(*shop.events(between(0, 2 * DAY)))
    learning = period_figures(bench.model, *micros(0, 12 * HOUR))
    assert "sampled rows" in learning.notes["drift"]
    assert learning.drift.columns["amount"].scores["psi"] < 0.01
    rebaseline_on_period(bench.model, *micros(*shop.BREAK))
    assert period_figures(bench.model, *micros(*shop.BREAK)).drift.columns["amount"].scores["psi"] > 3
    assert "The scores cover" in period_figures(bench.model).notes["drift"]


@pytest.mark.slow
def test_figures_do_not_depend_on_cuts_or_restarts(run, tmp_path):
    bench = opened(tmp_path).play(*shop.events(STREAM), seed=1, restarts=3)
    bench.finish()
    for period in ([None, None], micros(5 * HOUR, 2 * DAY + 5 * HOUR)):
        assert_same(*(figures_as_json(period_figures(each.model, *period)) for each in (bench, run)))
