"""The commands, on a model with two versions."""

import json

import pytest
import yaml
from click.testing import CliRunner

from monitor.cli import cli
from monitor.config.load import load_config
from monitor.engine.engine import Engine
from monitor.state.directory import StateDirectory
from tests.support.engine import NOW, at
from tests.support.kafka import write
from tests.support.rollouts import DECLARED, events, table, write_references

KINDS = {"age": "numeric", "amount": "numeric", "region": "categorical"}


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def write_config(folder, **settings):
    write_references(folder, an_hour=4)
    model = {"task": "binary", "reference": "v1.csv", "window": "1d", "step": "6h"} | settings
    (folder / "config.yaml").write_text(yaml.safe_dump({"state_dir": "state", "models": {"m": model}}))
    return folder / "config.yaml"


def watched(path, version=""):
    """Opens the state, which creates it if there is none."""
    config = load_config(path)
    with (directory := StateDirectory(config.state_dir)).locked():
        store = directory.open_store()
        engine = Engine(config, store, lambda result: None, NOW.wall)
        kinds = dict(engine.models["m"].versions.monitor_of(version).drift.inputs.grid.kinds)
        engine.save()
        store.commit()
        engine.close()
        store.close()
    return kinds.keys() - {"score"}


@pytest.mark.parametrize("features", [KINDS, None])
def test_rebaseline_accepts_a_file_with_other_features(tmp_path, features):
    config = write_config(tmp_path, features=features)
    watched(config)

    said = run("rebaseline", config, "m", "--reference", tmp_path / "v2.csv").output
    assert "It now also watches tenure." in said
    assert "It no longer watches age" in said
    assert watched(config) == {"tenure", "amount", "region"}
    run("rebaseline", config, "m", "--undo")
    assert watched(config) == KINDS.keys()


def test_rebaseline_changes_one_version_alone(tmp_path):
    config = write_config(tmp_path, versions={"v2": {"threshold": 0.3}})
    assert watched(config, "v2") == KINDS.keys()

    said = run("rebaseline", config, "m", "--reference", tmp_path / "v2.csv", "--version", "v2").output
    assert "Version v2 of m now uses reference 2" in said
    assert (watched(config), watched(config, "v2")) == (KINDS.keys(), {"tenure", "amount", "region"})
    refused = run("rebaseline", config, "m", "--undo", "--version", "v3")
    assert refused.exit_code
    assert "version v3 of m has no reference of its own" in refused.output


def test_init_mentions_versions_where_the_table_has_several(tmp_path):
    rows = table(0, 0, 2, 10, 0.2)
    rows.assign(timestamp=rows.pop("seconds").map(at)).to_csv(tmp_path / "both.csv", index=False)

    assert "# versions:" in run("init", "--reference", tmp_path / "both.csv").output


def test_check_holds_each_version_against_its_own_reference(tmp_path, broker, topic):
    config = yaml.safe_load((path := write_config(tmp_path, versions=DECLARED)).read_text())
    kafka = {"bootstrap_servers": broker.address, "predictions_topic": topic(), "outcomes_topic": None}
    path.write_text(yaml.safe_dump(config | {"kafka": kafka}))
    predictions, _ = events(table(0, 0, 1, 4, 0.5))
    predictions += [each | {"version": "v3"} for each in predictions if each["version"] == "v2"]
    write(broker, kafka["predictions_topic"], list(map(json.dumps, predictions)))

    said = run("check", path, "--timeout", "60").stdout
    assert "v3 adds tenure and lacks age, so it will learn" in said
    assert "tenure, amount" in said
    assert "not in the reference" not in said
    assert "in no message" not in said


@pytest.mark.slow
def test_a_drill_breaks_the_feature_that_only_the_new_version_has(tmp_path):
    config = write_config(tmp_path, versions=DECLARED)
    predictions, _ = events(table(1, 0, 12, 4, 0.5))
    (path := tmp_path / "predictions.jsonl").write_text("\n".join(map(json.dumps, predictions)))

    lines = [
        json.loads(line) for line in run("drill", config, "--predictions", path, "--json").stdout.splitlines()
    ]
    caught = [line for line in lines if line.get("column") == "tenure" and line["critical"]]
    assert len(caught) >= 4
    assert all("(version v2)" in line["alert"]["summary"] for line in caught)
    assert not any(line["critical"] for line in lines if line["kind"] == "drill_untouched")
