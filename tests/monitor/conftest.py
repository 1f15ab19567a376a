import pytest

from tests.support.engine import Bench


@pytest.fixture
def bench(tmp_path):
    """Makes benches. Each has state of its own, and finds reference files in `tmp_path`."""
    made = []

    def make(reference=None, **settings):
        if reference:
            settings["reference"] = str(tmp_path / reference)
        made.append(Bench(tmp_path / f"bench{len(made)}", **settings))
        return made[-1]

    yield make
    for each in made:
        each.close()
