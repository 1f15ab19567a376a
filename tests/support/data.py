"""Real data: the demo's flights, and larger data sets that are kept outside the repository."""

import os
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
FLIGHTS = REPOSITORY / "monitor" / "demo" / "data"
"""A reference of March 2013 and nine days of events, of the binary model `flights_delay`."""


def dataset(name):
    """The folder of a data set. `flights` is always there; for another, the test skips if it is absent."""
    if name == "flights":
        return FLIGHTS
    root = os.environ.get("TIDEGAUGE_TEST_DATA")
    if not root or not Path(root, name).is_dir():
        pytest.skip(f"the {name} data set is absent; point TIDEGAUGE_TEST_DATA at a folder that holds it")
    return Path(root, name)


def outside(*values):
    """The parameters of a case that reads one of the larger data sets, and so is slow."""
    return pytest.param(*values, marks=pytest.mark.slow)
