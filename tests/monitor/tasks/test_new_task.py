"""A task needs one file and one registering line. Registering comes before the config's import, so a new
process runs the commands."""

import json
import subprocess
import sys

import numpy as np
import pytest

PROGRAM = """
import sys
from pathlib import Path
from click.testing import CliRunner
from monitor.tasks.registry import register
from tests.support.toy_task import BearingTask

register(BearingTask)

from monitor.cli import cli

table, config, report = (str(Path(sys.argv[1]) / name) for name in ("wind.csv", "wind.yaml", "wind.html"))
def run(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout

Path(config).write_text(run("init", "--reference", table))
print(run("replay", config, "--predictions", table, "--outcomes", table, "--json", "--report", report))
"""


@pytest.mark.slow
def test_a_toy_task_is_recognised_configured_replayed_and_shown(tmp_path, pytestconfig):
    rng = np.random.default_rng(0)
    truths, misses = rng.uniform(0, 400, 600), rng.normal(0, 20, 600)
    rows = (
        f"{row},{1_700_000_000 + 60 * row},{(truth + miss) % 400},{truth}"
        for row, (truth, miss) in enumerate(zip(truths, misses, strict=True))
    )
    (tmp_path / "wind.csv").write_text("\n".join(["id,timestamp,bearing,true_bearing", *rows]))
    command = [sys.executable, "-c", PROGRAM, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    drafted = (tmp_path / "wind.yaml").read_text().splitlines()
    assert {"    task: bearing", "    full_circle: 400"} <= set(drafted)
    totals = json.loads(done.stdout.strip().splitlines()[-1])
    assert totals["metrics"] == {"mean_angle": pytest.approx(np.abs(misses).mean())}
    assert "Mean angle" in (tmp_path / "wind.html").read_text()
