import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from monitor.common.errors import InputError
from monitor.engine.incidents import incident
from monitor.engine.periods import period_figures
from monitor.engine.periods.rows import sampled_rows
from monitor.engine.views import final_snapshot
from sinks.figures_json import figures_as_json
from sinks.page.render import render_report
from sinks.prometheus.collector import collect_model
from sinks.snapshot import Snapshot
from tests.support.engine import DAY, NOW, Bench, assert_same, by_id
from tests.support.rollouts import DECLARED, FEATURES, THRESHOLDS, events, table, write_references


def bench(folder, **settings):
    write_references(folder)
    usual = {"reference": "v1.csv", "window": "6h", "step": "1h", "outcome_horizon": "12h"}
    return Bench(folder, **usual | settings)


def ramp(day):
    return np.select([day < 1, day < 2, day < 3], [0, 0.2, 0.6], 1)


def firing(run):
    return run.lines("alert", state="firing")


def test_traffic_that_moves_to_a_declared_version_alerts_nobody(tmp_path):
    rows = table(2, 0, 5, 30, ramp)
    run = bench(tmp_path, versions=DECLARED, segments=["region"]).play(*events(rows))
    totals = run.finish()

    assert firing(run) == []
    decided = rows.score >= rows.version.map(THRESHOLDS)
    assert totals["metrics"]["f1"] == pytest.approx(f1_score(rows.label, decided), abs=1e-12)
    new = rows.version == "v2"
    assert totals["versions"]["v2"]["predictions"] == new.sum()
    assert totals["versions"]["v2"]["metrics"]["f1"] == pytest.approx(f1_score(rows.label[new], decided[new]))
    assert sum(line["count"] for line in run.lines("drift")) == len(rows)
    assert sum(line.get("apart", 0) for line in run.lines("drift")) == new.sum()
    assert set(run.lines("version_drift", version="v2")[-1]["columns"]) == {*FEATURES["v2"], "score"}

    figures = figures_as_json(period_figures(run.model))
    assert (figures["predictions"], figures["scored"]) == (len(rows), (~new).sum())
    assert figures["versions"]["versions"][0]["columns"]["tenure"]["psi"] < 0.05
    exported = sampled_rows(run.model).columns
    assert len(exported["id"]) > 0.9 * len(rows)
    assert None not in exported["label"]
    assert [each is not None for each in exported["tenure"]] == [each == "v2" for each in exported["version"]]
    series = {(metric.name, labels): value for metric, labels, value in collect_model(run.snapshot())}
    assert series["tidegauge_version_predictions_total", ("m", "v2")] == new.sum()
    assert "reference: v2.csv" in render_report(Snapshot("1", 0, (final_snapshot(run.model),)))


def test_two_alike_versions_that_begin_together_teach_one_reference(tmp_path):
    rows = table(3, 0, 2, 20, 0.5)
    run = Bench(tmp_path, learn_for="1d", window="6h").play(
        *events(rows, dict.fromkeys(FEATURES, FEATURES["v1"]))
    )

    assert (firing(run), run.model.versions.monitors) == ([], {})
    assert not any(line.get("apart") for line in run.lines("drift"))


@pytest.mark.parametrize(
    ("features", "difference"),
    [
        (["tenure", "amount", "region"], "adds tenure and lacks age"),
        (["amount", "region"], "lacks age"),
        (["age", "tenure", "amount", "region"], "adds tenure"),
    ],
)
def test_an_undeclared_version_with_other_columns_gets_one_notice_and_learns(tmp_path, features, difference):
    run = bench(tmp_path, learn_for="2d").play(*events(table(3, 0, 4, 20, ramp), FEATURES | {"v2": features}))

    [notice] = firing(run)
    assert (notice["name"], notice["severity"], notice["columns"]) == (
        "new_version",
        "warning",
        ["version=v2"],
    )
    assert f"this new version {difference}, so" in notice["summary"]
    assert sorted(run.model.versions.monitor_of("v2").drift.inputs.features) == sorted(features)
    assert run.model.context.alerts.standing() == []


@pytest.mark.parametrize(("fill", "pages"), [(np.nan, False), (0, True)])
def test_a_learned_version_pages_only_for_what_is_a_break_to_the_model_too(tmp_path, fill, pages):
    write_references(tmp_path)
    normal = pd.read_csv(tmp_path / "v1.csv")
    normal.loc[normal.index % 700 >= 550, "amount"] = np.nan
    normal.to_csv(tmp_path / "outages.csv", index=False)
    rows = table(11, 0, 3.5, 15, lambda day: 0.8 * (day > 0.2))
    rows.loc[rows.seconds.between(3 * DAY, 3.25 * DAY), "amount"] = fill
    rows = rows[(rows.version == "v2") | (rows.seconds < DAY)]
    run = bench(tmp_path, reference="outages.csv", learn_for="2d").play(events(rows)[0])

    assert any(line["severity"] == "critical" for line in firing(run)) == pages


def test_a_feature_that_a_new_version_sends_as_null_is_a_break(tmp_path):
    rows = table(4, 0, 2, 30, lambda day: 0.2 * (day > 1))
    rows.loc[rows.version == "v2", "age"] = np.nan
    run = bench(tmp_path).play(*events(rows, dict.fromkeys(FEATURES, FEATURES["v1"])))

    assert not run.model.versions.monitors
    assert any("age" in line["summary"] for line in firing(run) if line["severity"] == "critical")


@pytest.mark.parametrize("versions", [DECLARED, {}])
@pytest.mark.parametrize(("column", "alert"), [("amount", "input_drift"), ("label", "performance")])
def test_a_broken_canary_is_named_and_its_rollback_ends_the_alert(tmp_path, versions, column, alert):
    rows = table(5, 0, 4, 60, lambda day: 0.05 * ((day > 0.3) & (day < 2.5)))
    broken = (rows.version == "v2") & (rows.seconds > DAY)
    rows.loc[broken, column] = 0 if column == "amount" else 1 - rows.label[broken]
    run = bench(tmp_path, versions=versions).play(*events(rows))

    pages = [line for line in firing(run) if line["severity"] == "critical"]
    assert alert in {line["name"] for line in pages}
    assert all(line["versions"] == ["v2"] and "(version v2)" in line["summary"] for line in pages)
    assert run.model.context.alerts.standing() == []
    [number] = [each.id for each in run.snapshot().incidents if each.severity == "critical"]
    found = incident(run.model, number)
    assert "version=v2" in found.segments
    assert set(found.rows.columns["version"]) == {"v2"}


def test_a_break_of_the_old_version_is_not_hidden_by_a_healthy_new_one(tmp_path):
    rows = table(6, 0, 3, 40, 0.9)
    broken = (rows.version == "v1") & (rows.seconds > DAY)
    rows.loc[broken, "label"] = 1 - rows.label[broken]
    run = bench(tmp_path, versions=DECLARED).play(*events(rows))

    assert run.lines("alert", name="performance", state="firing")
    assert not any("versions" in line for line in firing(run))


def test_a_muted_column_is_muted_in_every_version(tmp_path):
    rows = table(7, 0, 2, 20, 0.5)
    rows.loc[rows.seconds > DAY, "amount"] = 0
    run = bench(tmp_path, versions=DECLARED)
    run.model.context.alerts.mute("amount", NOW.wall)

    assert not [line for line in firing(run.play(*events(rows))) if "amount" in line["columns"]]


@pytest.mark.parametrize(
    "settings",
    [{"versions": DECLARED}, {}, {"versions": DECLARED, "missing_outcome": "negative"}],
    ids=["declared", "undeclared", "negatives"],
)
def test_results_depend_on_neither_batching_nor_restarts(tmp_path, settings):
    rows = table(8, 0, 4, 15, ramp)
    rows.loc[(rows.version == "v2") & rows.seconds.between(2.2 * DAY, 2.8 * DAY), "amount"] = 0
    predictions, outcomes = events(rows)
    if "missing_outcome" in settings:
        outcomes = [each for each in outcomes if each["label"]]
    settings = settings | {"learn_for": "1d", "segments": ["region"]}
    whole = bench(tmp_path / "whole", **settings).play(predictions, outcomes)
    cut = bench(tmp_path / "cut", **settings).play(predictions, outcomes, seed=1, cuts=12, restarts=4)
    whole.finish(), cut.finish()

    assert any(line.get("versions") for line in firing(whole) if line["severity"] == "critical")
    assert_same(by_id(cut.results), by_id(whole.results))


def test_declaring_a_version_ends_its_notice_and_promoting_it_needs_no_other(tmp_path):
    predictions, _ = events(table(9, 0, 4, 15, lambda day: np.select([day < 0.5, day < 2], [0, 0.5], 1)))
    run = bench(tmp_path, backtest=False, outcomes_topic=None).feed("predictions", predictions[:400])
    assert run.model.context.alerts.standing() == ["new_version"]

    run.restart(versions=DECLARED).feed("predictions", predictions[400:900])
    assert run.snapshot().analyses["versions"].versions[0].reference == "v2.csv"
    run.restart(versions={}, reference="v2.csv", threshold=0.3).feed("predictions", predictions[900:])

    assert [(line["name"], line["state"]) for line in run.lines("alert")] == [
        ("new_version", "firing"),
        ("new_version", "resolved"),
    ]
    assert "versions" not in run.snapshot().analyses
    assert "tenure" in run.lines("drift")[-1]["columns"]


def test_a_version_whose_reference_cannot_be_read_says_so_until_a_reload(tmp_path):
    run = bench(tmp_path, backtest=False, versions={"v2": {"reference": "later.csv"}})
    [cause] = run.model.context.alerts.shown("reference")
    assert "later.csv" in cause.summary
    assert cause.version == "v2"

    (tmp_path / "v2.csv").rename(tmp_path / "later.csv")
    runner = run.engine.runner("m")
    runner.configure(runner.settings, runner.private)
    runner.open_now(NOW.wall)
    assert run.model.context.alerts.standing() == []
    assert run.model.versions.monitor_of("v2").drift.inputs


def test_a_field_that_every_version_sends_is_still_not_stored(tmp_path):
    predictions, _ = events(table(10, 0, 2, 10, ramp))
    for each in predictions:
        each["features"]["email"] = f"someone{each['id']}@example.com"
    run = bench(tmp_path, backtest=False, outcomes_topic=None, lateness="12h")
    for first in range(0, len(predictions), 100):
        run.feed("predictions", predictions[first : first + 100]).commit()
        stored = run.store.committed_items(*run.store.space("models").key_range())
        assert not any(b"@example.com" in value for _, value in stored)
    assert run.model.versions.monitors["v2"].separation.added == ["tenure"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"versions": {"v2": "v2.csv"}}, "write {reference: v2.csv}"),
        ({"versions": {"v2": {"refrence": "v2.csv"}}}, "versions.v2.refrence: unknown key"),
        ({"task": "regression", "versions": {"v2": {"threshold": 0.3}}}, "does not apply to a regression"),
        ({"versions": {f"v{number}": {} for number in range(17)}}, "at most 16"),
        (
            {"versions": DECLARED, "spark": {"summaries_topic": "s", "checkpoint": "c"}},
            "spark does not work with versions",
        ),
    ],
)
def test_a_config_that_cannot_work_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Bench(tmp_path, reference="v1.csv", **settings)
