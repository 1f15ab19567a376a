import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import tidegauge
from tests.support.tables import QUICK, command, loans


def backtest(table, **arguments):
    return tidegauge.backtest(table, quiet=True, name="m", **QUICK | arguments)


@pytest.fixture(scope="module")
def plain():
    return backtest(loans(), reference=loans(seed=1))


def test_the_figures_equal_scikit_learns(plain):
    table, found = loans(), plain.totals["metrics"]
    assert (plain.totals["predictions"], plain.totals["matched"], plain.warnings[1:]) == (600, 600, [])
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(table.y_true, table.y_pred_proba))
    assert found["f1"] == pytest.approx(metrics.f1_score(table.y_true, table.y_pred_proba >= 0.5))
    assert plain.performance.labelled.sum() == plain.drift.query("column == 'amount'")["count"].sum() == 600
    assert list(plain.alerts.columns[:3]) == ["time", "name", "state"]


@pytest.mark.parametrize("form", ["shuffled", "polars", "arrow", "csv", "parquet", "jsonl", "time index"])
def test_the_form_and_the_order_of_the_rows_change_nothing(plain, tmp_path, form):
    def converted(table, name):
        table, path = (
            table.astype({"amount": "float32", "y_pred_proba": "float32"}),
            tmp_path / f"{name}.{form}",
        )
        if form in ("csv", "parquet"):
            getattr(table, f"to_{form}")(path, index=False)
        elif form == "jsonl":
            table.astype({"amount": float, "y_pred_proba": float}).round(
                {"amount": 2, "y_pred_proba": 4}
            ).to_json(path, orient="records", lines=True, date_format="iso")
        forms = {"shuffled": lambda same: same, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}
        forms["time index"] = lambda same: same.set_index("created_at")
        return forms[form](table) if form in forms else path

    result = backtest(
        converted(loans().sample(frac=1, random_state=0), "a"), reference=converted(loans(seed=1), "b")
    )
    assert result.results == plain.results
    kinds = {"polars": pl.DataFrame, "shuffled": pd.DataFrame, "time index": pd.DataFrame}
    assert isinstance(result.drift, kinds.get(form, pa.Table))


def test_labels_may_come_apart_without_times_and_under_any_name(plain):
    table = loans()
    labels = table[["request_id", "y_true"]].rename(columns={"y_true": "repaid"})[::-1]
    reference = loans(seed=1).rename(columns={"y_true": "repaid"})
    assert (
        backtest(table.drop(columns="y_true"), reference=reference, outcomes=labels).results == plain.results
    )


def test_a_label_table_gives_the_reference_its_labels_and_a_later_label_corrects_an_earlier():
    table = loans()
    right = table[["request_id", "y_true"]].assign(created_at=table.created_at + pd.Timedelta("2h"))
    wrong = right.assign(y_true=1 - right.y_true, created_at=table.created_at + pd.Timedelta("1h"))
    result = backtest(
        table.drop(columns="y_true"), outcomes=pd.concat([right, wrong]), reference_until="2024-03-03"
    )
    later = table[table.created_at >= "2024-03-03"]
    assert (result.totals["matched"], result.totals["orphaned"]) == (len(later), 0)
    assert result.totals["metrics"]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(later.y_true, later.y_pred_proba)
    )
    assert "288 rows, 288 labelled" in result.config


@pytest.mark.parametrize(("label", "columns"), [("y_true", {}), ("repaid", {"label": "repaid"})])
def test_labels_in_the_reference_alone_give_an_estimate(label, columns):
    reference = loans(seed=1).rename(columns={"y_true": label})
    table = loans().drop(columns="y_true")
    totals = backtest(table, reference=reference, columns=columns, estimate_performance=True).totals
    accuracy = metrics.accuracy_score(loans().y_true, table.y_pred_proba >= 0.5)
    assert totals["estimated_metrics"]["accuracy"] == pytest.approx(accuracy, abs=0.06)


def test_a_segment_need_not_be_a_feature():
    result = backtest(loans(), reference=loans(seed=1), features={"amount": "numeric"}, segments=["country"])
    assert result.totals["segments"]["country"]["values"].keys() == {"DE", "FR", "GB"}


def test_ids_are_optional_and_rows_may_lack_a_label():
    table = loans().drop(columns="request_id")
    totals = backtest(table.assign(y_true=table.y_true.where(table.index % 2 == 0)), reference=table).totals
    assert (totals["predictions"], totals["matched"], totals["rejected"]) == (600, 300, 0)


def test_an_id_that_names_customers_loses_no_row():
    table = loans().drop(columns="request_id").assign(id=np.arange(600) % 7)
    result = backtest(table, reference=table)
    assert (result.totals["matched"], result.totals["duplicates"]) == (600, 0)


@pytest.mark.parametrize(("days", "weeks"), [(14, 1), (35, 2), (70, 4)])
def test_the_reference_is_the_first_weeks(days, weeks):
    table = loans(days * 48, every="30min")
    assert backtest(table, window="7d", step="7d").totals["predictions"] == (days - 7 * weeks) * 48


def test_without_times_it_goes_by_row_order_and_says_so():
    table = loans(3000).drop(columns=["created_at", "request_id"])
    table.loc[2000:, "amount"] *= 1000
    result = backtest(table, window="1h", step="1h")
    assert "no timestamps" in result.inferred
    first = result.alerts.query("name == 'input_drift'").iloc[0]
    assert (list(first["columns"]), 2000 < first.row <= 2500) == (["amount"], True)


def test_logged_decisions_that_no_threshold_gives_are_still_the_decisions():
    table = loans().assign(y_pred=lambda each: (each.y_pred_proba > 0.4) | (each.amount > 40))
    found = backtest(table, reference=table).totals["metrics"]
    assert found["recall"] == pytest.approx(metrics.recall_score(table.y_true, table.y_pred))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(table.y_true, table.y_pred_proba))


def test_a_conflict_with_the_given_threshold_is_reported():
    table = loans().assign(y_pred=lambda each: each.y_pred_proba >= 0.2)
    conflicts = table.y_pred_proba.between(0.2, 0.5, "left").sum()
    for reference in (table, table.drop(columns="y_pred")):
        warnings = backtest(table, reference=reference, threshold=0.5).warnings
        assert any(f"{conflicts} logged decisions are not those" in each for each in warnings)


@pytest.mark.parametrize(("time", "cause"), [("1 March 2024", "timestamp_format"), (45352.5, "spreadsheet")])
def test_times_that_cannot_be_read_do_not_pass_for_none(time, cause):
    with pytest.raises(tidegauge.InputError, match=cause):
        backtest(loans().assign(created_at=time))


def test_errors_name_arguments_and_not_options():
    with pytest.raises(tidegauge.InputError, match=r'choose one with columns=\{"label": "COLUMN"\}'):
        backtest(loans().assign(target=1))
    with pytest.raises(tidegauge.InputError, match="did you mean window"):
        backtest(loans(), windw="1d")
    with pytest.raises(tidegauge.InputError, match="must be a pandas"):
        backtest(42)


def test_the_report_is_saved_and_shown_in_a_notebook(plain, tmp_path):
    plain.save_report(tmp_path / "report.html")
    assert "Labels have no times" in (tmp_path / "report.html").read_text()
    assert plain._repr_html_().count("<") == 2


def test_the_saved_config_replays_the_table_with_the_same_results(plain, tmp_path):
    plain.save_config(config := tmp_path / "loans.yaml")
    loans().to_csv(table := tmp_path / "loans.csv", index=False)
    printed = command("replay", config, "--predictions", table, "--outcomes", table, "--json").stdout
    assert list(map(json.loads, printed.splitlines())) == plain.results


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_importing_it_loads_no_library(tmp_path):
    code = "import sys, tidegauge; print(sorted({'numpy', 'pyarrow', 'pydantic'} & sys.modules.keys()))"
    assert python(code, tmp_path).stdout == "[]\n"


@pytest.mark.parametrize("name", ["monitor.py", "detectors.py", "sinks/__init__.py"])
def test_a_users_module_that_hides_ours_is_named_and_not_run(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("print('ran')")
    done = python("import tidegauge", tmp_path)
    assert f"{tmp_path / name.split('/')[0]} hides tidegauge's own package" in done.stderr
    assert done.stdout == ""
