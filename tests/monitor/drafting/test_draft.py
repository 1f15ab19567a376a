"""What is inferred from a table's names and values."""

import numpy as np
import pandas as pd
import pytest

from monitor.common.errors import InputError
from monitor.config.load import load_config
from monitor.drafting.draft import Draft
from monitor.files.frames import to_table
from tests.support.tables import command, loans


def drafted(frame, **chosen):
    table = to_table(frame, "the table")
    draft = Draft(table, chosen, None)
    draft.fit_features(table)
    return draft


@pytest.mark.parametrize(
    "names",
    [
        ("request_id", "created_at", "y_pred_proba", "y_true"),
        ("identifier", "datetime", "prediction", "target"),
        ("inferenceId", "inferenceTime", "probability", "groundTruth"),
        ("client_request_id", "timestamp_ms", "predicted_probability", "targets"),
        ("Event ID", "pickup_datetime", "Proba", "Actual"),
    ],
)
def test_the_usual_names_are_recognised_and_are_never_features(names):
    own = dict(zip(("request_id", "created_at", "y_pred_proba", "y_true"), names, strict=True))
    settings = drafted(loans().rename(columns=own)).settings
    assert settings.columns == dict(zip(("id", "timestamp", "score", "label"), names, strict=True))
    assert (settings.task, settings.features) == ("binary", {"amount": "numeric", "country": "categorical"})


def test_two_candidates_stop_it_until_one_is_named_and_the_other_is_then_left_out():
    frame = loans().assign(target=lambda table: 1 - table.y_true)
    with pytest.raises(InputError, match="could each be the label; choose one with --label"):
        drafted(frame)
    draft = drafted(frame, columns={"label": "target"})
    assert (draft.features["y_true"].kind, draft.features["y_true"].remark) == (
        None,
        "it is named like a label",
    )


def test_an_unknown_output_is_asked_for_and_a_misspelt_name_is_refused():
    frame = loans().rename(columns={"y_pred_proba": "churn_probability"})
    with pytest.raises(InputError, match="perhaps --score churn_probability"):
        drafted(frame)
    with pytest.raises(InputError, match=r"no column .*churn.* for the score"):
        drafted(frame, columns={"score": "churn"})


def test_values_decide_where_a_name_misleads():
    rng = np.random.default_rng(0)
    frame = loans().drop(columns=["created_at", "y_true"])
    frame = frame.assign(score=rng.integers(300, 850, 600), time=rng.integers(0, 24, 600))
    frame = frame.assign(x=rng.random(600), y=rng.random(600))
    draft = drafted(frame)
    assert draft.settings.columns == {"id": "request_id", "score": "y_pred_proba"}
    assert {"time", "x", "y"} <= draft.feature_kinds.keys()
    assert "rename it" in draft.features["score"].remark


@pytest.mark.parametrize("pattern", ["y_pred_proba_{}", "prob_{}", "{}"])
def test_a_column_for_each_class_makes_a_multiclass_model(pattern):
    classes, scores = ["cat", "dog", "owl"], np.random.default_rng(0).dirichlet([1, 1, 1], 50)
    frame = pd.DataFrame(scores, columns=list(map(pattern.format, classes)))
    settings = drafted(frame.assign(target=np.array(classes)[scores.argmax(1)])).settings
    assert (settings.task, settings.features) == ("multiclass", {})
    assert settings.columns["scores"] == {name: pattern.format(name) for name in classes}


@pytest.mark.parametrize(
    ("task", "values"), [("multiclass", list("abc") * 200), ("regression", np.arange(600) / 7)]
)
def test_a_probability_beside_other_predictions_is_no_binary_score(task, values):
    settings = drafted(loans().assign(y_pred=values, y_true=values)).settings
    assert (settings.task, list(settings.features)) == (task, ["amount", "country"])


def test_the_two_columns_of_predict_proba_make_a_binary_model():
    frame = (
        loans().rename(columns={"y_pred_proba": "proba_1"}).assign(proba_0=lambda table: 1 - table.proba_1)
    )
    settings = drafted(frame).settings
    assert (settings.task, settings.columns["score"]) == ("binary", "proba_1")
    assert "proba_0" not in settings.features


@pytest.mark.parametrize("threshold", [0.2, 0.5, 0.037])
def test_the_threshold_is_that_of_the_logged_decisions(threshold):
    frame = loans(5000).assign(y_pred=lambda table: table.y_pred_proba >= threshold)
    settings = drafted(frame).settings
    assert ((frame.y_pred_proba >= settings.threshold) == frame.y_pred).all()
    assert (settings.threshold, settings.decision) == (pytest.approx(threshold, abs=0.001), "threshold")


def test_init_takes_the_column_options_and_its_config_reads_the_table(tmp_path):
    frame = loans().rename(columns={"y_pred_proba": "p", "y_true": "repaid", "request_id": "loan no"})
    frame = frame.assign(known=frame.created_at + pd.Timedelta("9D 1h"))
    frame.to_csv(path := tmp_path / "loans.csv", index=False)
    options = ("--score", "p", "--label", "repaid", "--id", "loan no", "--label-timestamp", "known")
    (config := tmp_path / "config.yaml").write_text(command("init", "--reference", path, *options).stdout)
    settings = load_config(config).models["loans"]
    assert (list(settings.features), settings.outcome_horizon) == (["amount", "country"], 10 * 86_400 * 10**6)
    assert "600 matched" in command("replay", config, "--predictions", path, "--outcomes", path).stdout
