"""Real data sets, which are too large or not free enough to keep in the repository."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("TIDEGAUGE_TEST_DATA", REPOSITORY.parent / "shared" / "data"))


def dataset(name):
    if not (FOLDER / name).is_dir():
        pytest.skip(f"the {name} data set is absent; point TIDEGAUGE_TEST_DATA at a folder that holds it")
    return FOLDER / name
