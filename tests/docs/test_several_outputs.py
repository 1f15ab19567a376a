"""The manual's example of one message that feeds several models, run as it is written."""

import json
import re

import pytest
from click.testing import CliRunner

from monitor.cli import cli
from tests.support.data import REPOSITORY


def test_one_message_feeds_three_models(tmp_path):
    page = (REPOSITORY / "docs" / "how-to" / "several-outputs.md").read_text()
    blocks = dict(re.findall(r"```(json|yaml)\n(.*?)```", page, re.DOTALL))
    predicted, outcomes = blocks["json"].split("\n", 1)
    files = {"config.yaml": blocks["yaml"], "predictions.jsonl": predicted, "outcomes.jsonl": outcomes}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    config, predictions, outcomes = (str(tmp_path / name) for name in files)
    arguments = ["replay", config, "--predictions", predictions, "--outcomes", outcomes, "--json"]
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    lines = map(json.loads, result.stdout.splitlines())
    totals = {line["model"]: line for line in lines if line["kind"] == "totals"}
    counts = [(each["predictions"], each["matched"], each["rejected"]) for each in totals.values()]
    assert counts == [(1, 1, 0)] * 3
    assert totals["parcel_late"]["metrics"]["brier"] == pytest.approx(0.2**2)
    assert totals["parcel_minutes"]["metrics"]["pinball"] == pytest.approx((2 + 4 + 1.5) / 3)
    assert totals["parcel_problems"]["metrics"]["subset_accuracy"] == 1
