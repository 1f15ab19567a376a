import json
import tarfile

import pytest

from monitor.spark import checkpoint
from monitor.state.store import FORMAT
from tests.support import stored_job
from tests.support.engine import assert_same
from tests.support.stored_state import FOLDER, carry_on


def only(found, expected):
    """Later releases may add fields."""
    if not isinstance(expected, dict):
        return found
    return {key: only(found[key], value) for key, value in expected.items()}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_state_opens_whole_and_carries_on(tmp_path, number):
    with tarfile.open(FOLDER / f"format-{number}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert len(expected["after"]["results"]) > len(expected["before"]["results"]) > 0
    assert_same(only(carry_on(tmp_path), expected), expected)


@pytest.mark.parametrize("number", range(1, checkpoint.FORMAT + 1))
def test_a_stored_spark_job_and_its_daemon_carry_on(tmp_path, number):
    with tarfile.open(FOLDER / f"spark-{number}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    drift = [each for each in expected["results"].values() if each["kind"] == "drift"]
    assert len(drift) > 3
    assert all(each["columns"] for each in drift)
    assert_same(only(stored_job.carry_on(tmp_path), expected), expected)
