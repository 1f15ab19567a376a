"""The ways in which a large reference is read and fitted give what the plain ways give."""

import os
from hashlib import sha256

import numpy as np
import pytest

from detectors import codec
from detectors.drift import grid
from monitor.config.model import ModelSettings
from monitor.events.times import to_micros
from monitor.files import digest
from monitor.files.cells import Cells
from monitor.files.loading import load_table
from monitor.files.reference import read_reference
from monitor.reference import performance
from monitor.reference.drift import DriftReference
from monitor.reference.performance import PerformanceReference
from tests.support.engine import at, write_reference


@pytest.mark.parametrize(("task", "output"), [("binary", "score"), ("regression", "prediction")])
def test_fitting_in_parts_changes_nothing(tmp_path, monkeypatch, task, output):
    random, count = np.random.default_rng(0), 900
    columns = {"x": random.normal(size=count), "c": random.choice(list("abc"), count)}
    columns |= {output: random.random(count), "label": random.integers(0, 2, count)}
    path = tmp_path / write_reference(tmp_path, timestamp=[at(n * 900) for n in range(count)], **columns)
    settings = ModelSettings(task=task)
    data = read_reference(path, settings)

    def fitted():
        return codec.encode(
            (DriftReference.fit(data.rows, settings), PerformanceReference.fit(data.labelled, settings))
        )

    whole = fitted()
    monkeypatch.setattr(grid, "_VALUES_AT_ONCE", 10)
    monkeypatch.setattr(performance, "_ROWS_AT_ONCE", 400)
    assert fitted() == whole


@pytest.mark.parametrize(
    ("time", "is_quick"),
    [
        ("2025-04-03T09:00:00Z", True),
        ("2025-04-03 09:00:00.123456+05:30", True),
        ("2025-04-03T09:00-0700", True),
        ("2025-04-03T09:00:00", False),
        ("2025-04-03", False),
        ("1969-04-03T09:00:00Z", False),
        ("2025-02-30T09:00:00Z", False),
        ("1743670800", False),
    ],
)
def test_times_are_read_quickly_only_where_they_have_one_meaning(tmp_path, time, is_quick):
    (path := tmp_path / "table.csv").write_text(f"timestamp,x\n{time},1\n")
    quick = Cells(load_table(path, None), "timestamp", ModelSettings(task="binary").files).instants()
    assert (quick is not None) == is_quick
    assert not is_quick or quick.tolist() == to_micros([time], "Asia/Tokyo")[0].tolist()


def test_a_file_is_digested_again_once_it_changes_even_under_its_old_date(tmp_path, monkeypatch):
    (path := tmp_path / "reference.csv").write_bytes(b"one")
    before = path.stat()
    monkeypatch.setattr(digest, "_SETTLED_SECONDS", -1)
    assert digest.content_digest(path) == sha256(b"one").hexdigest()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest.content_digest(path) == sha256(b"two").hexdigest()
