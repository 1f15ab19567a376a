"""The traffic rules on nine days of each simulated producer, which then stops."""

import numpy as np
import pytest

from benchmarks.producers import PRODUCERS
from monitor.common.units import DAY, HOUR, MINUTE
from tests.deploy.test_rules import NO_PREDICTIONS, assert_traffic_rules, firing_between

STOPS = 9 * 24 + 11
HOURS_TO_ALERT = {"nightly": 25, "hourly": 5, "bursty": 24, "skewed": 2}


@pytest.mark.slow
@pytest.mark.parametrize("name", PRODUCERS)
def test_only_the_outage_is_alerted_on(name, tmp_path):
    deliveries = list(PRODUCERS[name](np.random.default_rng(0), (STOPS // 24 + 1) * DAY, 1))
    deliveries = [each for each in deliveries if each.arrives < STOPS * HOUR]
    scrapes = np.arange(0, (STOPS + 32) * HOUR, 4 * MINUTE)
    totals = np.cumsum([0, *(len(each.times) for each in deliveries)])
    counter = totals[np.searchsorted([each.arrives for each in deliveries], scrapes)]
    model = 'instance="a",model="m"'
    series = {
        f"tidegauge_predictions_total{{{model}}}": " ".join(map(str, counter.tolist())),
        f'tidegauge_model_info{{{model},team="ops"}}': f"1x{len(scrapes)}",
        f'tidegauge_model_status{{{model},status="disabled"}}': f"0x{len(scrapes)}",
    }
    checks = [
        firing_between(0, STOPS, []),
        firing_between(STOPS, STOPS + HOURS_TO_ALERT[name], [NO_PREDICTIONS]),
    ]
    assert_traffic_rules(series, checks, tmp_path)
