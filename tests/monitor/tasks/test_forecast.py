import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from monitor.tasks.forecast import ForecastTask
from tests.support.engine import DAY, Bench, at, outcome, prediction, write_reference
from tests.support.labels_and_forecasts import LEVELS, assert_figures, by_level, forecast_metrics, forecasts
from tests.support.tasks import outputs_of, report_of, summary_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TASK = ForecastTask()


def test_figures_by_horizon_and_by_quantile_equal_scikit_learn():
    quantiles, labels, horizons = forecasts(np.random.default_rng(0), 500)
    quantiles[::9] = quantiles[::9, ::-1]
    labels[1::9], labels[2::9] = quantiles[1::9, 0], quantiles[2::9, 2]  # The ends are inside.
    names = np.array(["", "2h", "12h", "1d"])[horizons]
    report = report_of(
        summary_of(TASK, labels.tolist(), quantiles=by_level(quantiles), horizon=names.tolist())
    )
    assert_figures(report.metrics, forecast_metrics(quantiles, labels))
    assert list(report.horizons) == ["2h", "12h", "1d"]
    for name, figures in report.horizons.items():
        expected = forecast_metrics(quantiles[names == name], labels[names == name])
        assert figures.pop("pairs") == (names == name).sum()
        assert_figures(expected, figures)
    for level, values in zip(LEVELS, quantiles.T, strict=True):
        pinball, share = mean_pinball_loss(labels, values, alpha=level), np.mean(labels <= values)
        assert_figures(report.quantiles[str(level)], {"pinball": pinball, "observed_share": share})


def test_a_figure_that_the_quantiles_cannot_give_is_absent():
    assert report_of(summary_of(TASK, [3], quantiles=[{"0.9": 1}])).metrics == {"pinball": 1.8}
    report = report_of(summary_of(TASK, [3], quantiles=[{"0.1": 1, "0.9": 4}]))
    assert (report.metrics["coverage"], "mae" in report.metrics, report.horizons) == (1, False, {})


def test_levels_are_read_however_they_are_spelled_and_a_bad_one_costs_only_itself():
    same = [{"0.90": 3, "0.1": 1}, {"p10": "1", "p90": 3}, '{"10%": 1, "90%": 3}', [1, 3]]
    flawed = [{"0.1": 1, "0.9": 3, "mean": 2}, {"0.1": 1, "0.9": 3, "0.5": "x"}]
    useless = [{"1": 2}, {}, [1, 2, 3], 5, {str(n / 1000): n for n in range(1, 202)}]
    outputs = outputs_of(ForecastTask([0.1, 0.9]), quantiles=[*same, *flawed, *useless, None])
    assert outputs.payloads == [[None, [0.1, 0.9], [1, 3]]] * 6 + [None] * 6
    assert outputs.invalid == {"quantiles": 7}


def test_crossing_and_width_are_seen_without_labels():
    sent = [{"0.1": 0.1, "0.5": 0.2, "0.9": 0.3}, {"0.1": 7.1, "0.5": 7.4, "0.9": 7.3}]
    columns = outputs_of(TASK, quantiles=sent).columns
    assert columns["quantiles_cross"].tolist() == ["false", "true"]
    assert columns["interval_width"][0] == columns["interval_width"][1] == pytest.approx(0.2)


def test_horizons_past_the_limit_are_pooled():
    summary = summary_of(TASK, [1] * 600, quantiles=[{"0.5": 2}] * 600, horizon=list(range(600)))
    report = report_of(summary.merged([summary]))
    assert (len(report.horizons), report.horizons["(other)"]["pairs"], report.metrics["mae"]) == (501, 200, 1)


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_are_exact_with_corrections_and_restarts(tmp_path, weighted):
    random = np.random.default_rng(1)
    quantiles, labels, horizons = forecasts(random, 400)
    weights = random.lognormal(size=400).round(3)
    predictions = [
        prediction(n, 30 * n, quantiles=row, horizon=int(horizons[n]), weight=weights[n])
        for n, row in enumerate(by_level(quantiles))
    ]
    outcomes = [outcome(n, 30 * n + 60, label=1e15 if n % 5 == 0 else labels[n]) for n in range(400)]
    outcomes += [outcome(n, 30 * n + 4000, label=labels[n]) for n in range(0, 400, 5)]
    outcomes.sort(key=lambda each: each["timestamp"])
    bench = Bench(tmp_path, task="forecast", weighted=weighted)
    totals = bench.play(predictions, outcomes, seed=1, cuts=5, restarts=3).finish()
    weights = weights if weighted else np.ones(400)
    assert_figures(totals["metrics"], forecast_metrics(quantiles, labels, weights=weights))
    own = horizons == 2
    expected = forecast_metrics(quantiles[own], labels[own], weights=weights[own])
    assert_figures(expected | {"pairs": weights[own].sum()}, totals["horizons"]["2"])


def run(folder, usual, now, days=2, rate=480, only=None):
    """The errors are multiplied by `usual` in the reference, and then by `now`, for one horizon or all."""
    count = 3000 + days * rate
    quantiles, labels, horizons = forecasts(np.random.default_rng(2), count)
    times = np.append(np.linspace(-14 * DAY, -1, 3000), np.linspace(0, days * DAY, count - 3000)).round()
    factors = np.where((times >= 0) & (horizons == (only or horizons)), now, usual)
    labels = quantiles[:, 1] + (labels - quantiles[:, 1]) * factors
    columns = {"quantiles": by_level(quantiles), "horizon": horizons.tolist(), "label": labels.tolist()}
    early = {name: values[:3000] for name, values in columns.items()}
    reference = write_reference(folder, timestamp=list(map(at, times[:3000])), **early)
    bench = Bench(folder, task="forecast", reference=reference, window="6h", step="6h", root_cause=False)
    rows = range(3000, count)
    bench.play(
        [
            prediction(n, times[n], quantiles=columns["quantiles"][n], horizon=columns["horizon"][n])
            for n in rows
        ],
        [outcome(n, times[n] + 60, label=labels[n]) for n in rows],
        seed=0,
        cuts=3,
        restarts=1,
    )
    totals = bench.finish()
    return [each["summary"] for each in bench.lines("alert", name="calibration", state="firing")], totals


def test_coverage_below_its_promise_raises_calibration(tmp_path):
    [summary], _ = run(tmp_path, 1, 2.5)
    assert summary.startswith("coverage: ")
    assert "they promise 80%" in summary


def test_so_does_a_small_loss_that_lasts(tmp_path):
    [summary], _ = run(tmp_path, 1, 1.3, days=9, rate=240)
    assert "for days" in summary


def test_one_horizon_that_loses_coverage_is_named(tmp_path):
    summaries, _ = run(tmp_path, 1, 3, only=2)
    assert summaries[0].startswith("horizon=2: the intervals hold ")


def test_coverage_may_fall_as_far_as_its_promise(tmp_path):
    summaries, totals = run(tmp_path, 0.4, 1, days=9, rate=240)
    assert (summaries, "calibration" in totals.get("blind_spots", {})) == ([], False)


def test_a_reference_that_breaks_the_promise_is_pointed_out(tmp_path):
    summaries, totals = run(tmp_path, 1.6, 1.6)
    assert not summaries
    assert "promise 80% but cover only 5" in totals["blind_spots"]["calibration"]["coverage"]
