"""The backtest tutorial and the README's one-line backtest, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.data import REPOSITORY

PAGE = (REPOSITORY / "docs" / "tutorials" / "backtest.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_tutorial_prints_what_it_shows(tmp_path):
    [code] = blocks(PAGE, "python")
    (tmp_path / "explore.py").write_text(code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", "".join(blocks(PAGE, "sh"))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "COLUMNS": "300"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for shown in blocks(PAGE, "text"):
        assert shown in done.stdout
    assert "distance" in (tmp_path / "report.html").read_text()

    printed = " ".join(done.stdout.split())
    [(time, name, summary)] = re.findall(r"^\| (2013.*?) \| `(\w+)` \| (.*?) \|$", PAGE, re.MULTILINE)
    assert f"{time} {name} firing {summary}" in printed
    [in_readme] = [
        each for each in blocks((REPOSITORY / "README.md").read_text(), "console") if "backtest" in each
    ]
    for line in in_readme.splitlines():
        assert line.startswith(("$", "...")) or " ".join(line.split()) in printed
