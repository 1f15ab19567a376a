"""A package of scorers, laid out as pip leaves one, with its entry points."""

import os

SOURCE = """
import os
import time
from pathlib import Path


def length(scale=1, gate=None):
    def score(case):
        text = case["text"]
        print(text)
        while gate and not Path(gate).exists():
            time.sleep(0.01)
        if text == "die":
            os._exit(3)
        if text == "hang":
            os.fork()
            time.sleep(600)
        if text and "secret" in text:
            raise ValueError(text)
        return text and scale * len(text)

    return score


def overlap():
    return lambda case: len(set(case["text"].split()) & set(case["gold"].split()))


def broken():
    raise OSError("no such weights")
"""


def install_scorers(folder, monkeypatch):
    """For this process and those that it starts."""
    record = folder / "acme_scorers-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-scorers\nVersion: 1.0\n")
    entries = "".join(f"{name} = acme_scorers:{name}\n" for name in ("length", "overlap", "broken"))
    (record / "entry_points.txt").write_text("[tidegauge.scorers]\n" + entries)
    (folder / "acme_scorers.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
