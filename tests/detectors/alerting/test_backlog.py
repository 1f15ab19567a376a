import numpy as np
import pytest

from detectors.alerting.backlog import Backlog
from detectors.alerting.drift import DriftRule, Outputs
from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.codec import encode
from detectors.column import Categories


def traffic(random, first_day, days, shift=lambda times: 0):
    """About 25 rows an hour, and none at night."""
    times = np.sort(random.integers(first_day * DAY, (first_day + days) * DAY, days * 600))
    times = times[times % DAY > 5 * HOUR]
    columns = {
        "amount": random.normal(size=len(times)) + shift(times),
        "country": Categories.of(random.choice(["de", "fr", "it"], len(times))),
        "score": random.random(len(times)),
    }
    return times, columns


def weigh(update, starts, counts, step):
    """As the tracker does: each step, and an empty one to complete an hour."""
    causes = []
    for start, following, own in zip(starts.tolist(), starts[1:].tolist(), counts, strict=False):
        causes.append(update(own, start, end := start + step, "normal"))
        if end < (hour_end := end + -end % HOUR) <= following:
            causes.append(update(np.zeros(0), end, hour_end, "normal"))
    return causes


@pytest.mark.parametrize("step", [5 * MINUTE, 15 * MINUTE, HOUR])
def test_a_backlog_gives_the_very_evidence_and_causes_of_single_steps(step, monkeypatch):
    random = np.random.default_rng(step)
    times, columns = traffic(random, 0, 14)
    rule = DriftRule.fit(columns, times, None, outputs=Outputs(("score",), 0.5))
    times, columns = traffic(random, 14, 6, lambda times: 2.0 * (abs(times - 16.2 * DAY) < 0.8 * DAY))
    starts, places = np.unique(times - times % step, return_inverse=True)
    counts = rule.count(columns, places, len(starts))
    single, ahead, calls, update = rule.start(), rule.start(), [], DriftRule.update
    expected = weigh(lambda *each: rule.update(single, *each), starts, counts, step)

    monkeypatch.setattr(DriftRule, "update", lambda *each: calls.append(1) or update(*each))
    found = weigh(Backlog(rule, ahead, starts, counts, step).update, starts, counts, step)

    assert found == expected
    assert encode(ahead) == encode(single)
    assert any(expected)
    assert not expected[-1]
    assert len(calls) < len(expected) / 2
