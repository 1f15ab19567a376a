import json
import subprocess

import pytest
from click.testing import CliRunner

from monitor.cli import cli
from tests.support.daemon import COMMAND, tidegauge
from tests.support.engine import outcome, prediction, write_reference
from tests.support.programs import free_port


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_reference(tmp_path, **{"[red]x\x1b[2J": range(100)}, gone=1, score=0.5)
    (tmp_path / "c.yaml").write_text("models: {m: {task: binary, reference: reference.csv, min_count: 1}}")
    lines = [
        json.dumps(prediction(n, n, {"[red]x\x1b[2J": n}, score=s))
        for n, s in enumerate([0.1, 0.2, 0.3, 0.6])
    ]
    (tmp_path / "p.jsonl").write_text("\n".join([*lines[:2], "{oops", *lines[2:]]))
    (tmp_path / "o.jsonl").write_text("\n".join(json.dumps(outcome(n, 60, label=0)) for n in range(4)))
    return tmp_path


FILES = ("--predictions", "p.jsonl", "--outcomes", "o.jsonl")


def test_results_go_to_stdout_and_rejects_to_stderr_with_their_lines(folder):
    done = tidegauge("replay", "c.yaml", *FILES, "--json", "--report", "r.html")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    totals = results[-1]
    assert {"drift", "performance", "totals"} <= {each["kind"] for each in results}
    assert (totals["kind"], totals["predictions"], totals["rejected"]) == ("totals", 4, 1)
    assert totals["metrics"]["log_loss"] == pytest.approx(0.400367, abs=1e-6)
    assert not {"roc_auc", "recall"} & totals["metrics"].keys()
    assert "p.jsonl, line 3: rejected" in done.stderr
    assert "no prediction has these columns of the reference (model: m, columns: ['gone'])" in done.stderr
    assert (folder / "r.html").read_text().lower().startswith("<!doctype html>")
    assert not (folder / "state").exists()


def test_the_table_shows_users_text_as_text(folder):
    table = tidegauge("replay", "c.yaml", *FILES).stdout
    assert "4 predictions, 4 outcomes, 4 matched, 0 duplicates, 1 rejected" in table
    assert r"[red]x\x1b[2J" in table
    assert "\x1b" not in table


def test_a_closed_pipe_ends_it_without_a_traceback(folder):
    with subprocess.Popen([*COMMAND, "replay", "c.yaml", *FILES, "--json"], stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay missing.yaml --predictions p.jsonl", "cannot read missing.yaml"),
        ("replay c.yaml --predictions missing.jsonl", "cannot read missing.jsonl"),
        ("replay unread.yaml --predictions p.jsonl", "cannot read the reference"),
        ("replay c.yaml --predictions p.jsonl --report no/such/r.html", "cannot write the report"),
        ("rebaseline c.yaml m --from 2025-01-01", "give either --from and --to"),
        ("rebaseline c.yaml other --undo", "has no model other"),
        ("rebaseline c.yaml m --from 03/04/2025 --to 05/04/2025", "write --from and --to like"),
        ("state inspect c.yaml", "there is no state"),
        ("state backup c.yaml .", "is not empty"),
        ("state restore c.yaml .", "is not a backup"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(folder, arguments, message):
    (folder / "unread.yaml").write_text("models: {m: {task: binary, reference: missing.csv}}")
    done = CliRunner().invoke(cli, arguments.split())
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_the_demo_is_quiet_then_alerts_on_the_incident_then_recovers(tmp_path):
    story = tidegauge("demo", "--exit", "--listen", f"127.0.0.1:{free_port()}").stdout.splitlines()
    alerts = [line.split(maxsplit=4) for line in story if line.startswith("2013")]
    fired = [each for each in alerts if each[2] == "firing"]
    assert "2013-04-06 13:00" < " ".join(fired[0][:2]) <= "2013-04-06 13:15"
    assert fired[0][4].startswith("distance: ")
    assert {"input_drift", "performance"} <= {each[3] for each in fired}
    assert {each[3]: each[2] for each in alerts} == {each[3]: "resolved" for each in fired}
