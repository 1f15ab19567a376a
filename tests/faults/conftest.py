"""A campaign of faults against the real broker. Each run is compared with one that nothing disturbed.

TIDEGAUGE_KILLS and TIDEGAUGE_OUTAGE_SECONDS lengthen it, and TIDEGAUGE_SEED picks other moments.
"""

import pytest

from tests.support.campaign import Run


@pytest.fixture(scope="session")
def undisturbed(broker, tmp_path_factory):
    with Run(broker, tmp_path_factory.mktemp("undisturbed")) as run:
        run.daemon.start()
        return run.finish()


@pytest.fixture
def run(broker, tmp_path):
    with Run(broker, tmp_path) as made:
        yield made
