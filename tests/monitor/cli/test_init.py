import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from monitor.cli.init import init
from monitor.common.errors import InputError
from monitor.common.units import format_duration
from monitor.config.load import load_config
from monitor.files.reference import read_reference
from tests.support.data import dataset, outside


@pytest.fixture
def inferred(tmp_path):
    """The name and settings of the model in the printed config, whose reference must load."""

    def inferred(content, *options):
        path = content
        if isinstance(content, str | dict):
            path = tmp_path / "churn.csv"
            path.write_text(
                content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
            )
        with capture_logs():
            result = CliRunner().invoke(init, ["--reference", str(path), *options], catch_exceptions=False)
        inferred.text = result.stdout
        (tmp_path / "config.yaml").write_text(result.stdout)
        ((name, settings),) = load_config(tmp_path / "config.yaml").models.items()
        assert len(read_reference(settings.reference, settings).rows)
        return name, settings

    return inferred


@pytest.mark.parametrize(
    ("name", "task", "window"),
    [
        ("flights", "binary", "3h"),
        outside("flights_status", "multiclass", "1d"),
        outside("bike_sharing", "regression", "7d"),
    ],
)
def test_real_references(inferred, tmp_path, name, task, window):
    found, settings = inferred(shutil.copytree(dataset(name), tmp_path / name) / "reference.csv.gz")
    assert (found, settings.task, format_duration(settings.window)) == (name, task, window)
    assert (settings.features["weekday"], settings.features["temp"]) == ("categorical", "numeric")
    assert "# never_alert_on: [temp, " in inferred.text


@pytest.mark.parametrize(
    ("columns", "task", "positive"),
    [
        ({"score": [0.9, 0.8, 0.1], "label": [1, 1, 0]}, "binary", None),
        ({"score": [0.9, 0.8, 0.1], "label": ["yes", "yes", "no"]}, "binary", "yes"),
        ({"score": [0.9, 0.8, 0.1], "label": [1, 1, -1]}, "binary", "1"),
        ({"prediction": ["ok", "ok", "fraud"]}, "binary", "fraud"),
        ({"prediction": [0, 1, 2]}, "multiclass", None),
        ({"score_a": [0.2], "score_b": [0.8]}, "multiclass", None),
        ({"prediction": [0.5, 2.5], "score_a": [700, 650], "score_b": [1, 2]}, "regression", None),
        ({"prediction": range(50)}, "regression", None),
    ],
)
def test_the_task_and_the_positive_label(inferred, columns, task, positive):
    _, settings = inferred(columns)
    assert (settings.task, settings.positive_label) == (task, positive)


def test_ids_are_left_out_and_codes_are_categories(inferred):
    rows = np.arange(200)
    columns = {
        "row": rows,
        "customerId": rows * 7919 % 1000,
        "email": [f"{row}@example.com" for row in rows],
        "created": "2025-01-01",
        "store_id": rows % 5,
        "zip": [f"{row % 9:05}" for row in rows],
        "paid": rows * 7919 % 1000,
        "order_month": rows % 12,
        "spend_last_month": rows % 12,
        "score": 0.5,
    }
    _, settings = inferred(columns)
    assert settings.features == {"store_id": "categorical", "zip": "categorical"} | dict.fromkeys(
        ["paid", "order_month", "spend_last_month"], "numeric"
    )
    assert settings.never_alert_on == ("order_month",)
    assert inferred.text.count("is left out") == 4


def test_heavy_traffic_gets_a_short_window(inferred):
    _, settings = inferred({"timestamp": 1_735_689_600_000 + np.arange(500) * 10, "score": 0.5})
    assert format_duration(settings.window) == "5m"


def test_names_stay_text(inferred):
    names = ["a: b", "# c", "no", "12", "x\ny", "\x1b[31m", "größe", "[d]", "<<", "e\u2028f"]
    name, settings = inferred(dict.fromkeys(names, "v") | {"model": "m: 1", "score": [1]})
    assert (name, list(settings.features)) == ("m: 1", names)
    assert "\x1b" not in inferred.text


def test_options_reach_the_config(inferred):
    content = "timestamp;prediction\n03/04/2025;1,5\n04/04/2025;2,5\n"
    with pytest.raises(InputError, match="set --timestamp-format"):
        inferred(content)
    options = ["--timestamp-format", "%d/%m/%Y", "--decimal", ",", "--name", "price", "--task", "Regression"]
    name, settings = inferred(content, *options)
    assert (name, settings.task, settings.files.decimal) == ("price", "regression", ",")


def test_without_an_output_the_task_must_be_given(inferred):
    with pytest.raises(InputError, match="give --task; its columns are 'km', 'p'"):
        inferred("km,p\n1,0.5\n")
    assert inferred("km,p\n1,0.5\n", "--task", "binary")[0] == "churn"
