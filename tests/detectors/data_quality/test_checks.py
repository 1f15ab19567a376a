import numpy as np
import pytest
from scipy.stats import binom

from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.codec import decode, encode
from detectors.data_quality.distinct import SurgeCheck, Variety, estimate, merged, with_values
from detectors.data_quality.shares import ShareCheck
from detectors.data_quality.volume import Volume
from detectors.days_off import DaysOff
from tests.support.quality_traffic import cyclic_rate

STEP = 5 * MINUTE
TIMES = np.arange(0, 24 * DAY, STEP)
NO_DAYS_OFF = DaysOff()


def faults(counts, restart_every=None, days_off=NO_DAYS_OFF, excluded=None):
    """Each change of the fault's kind, with its time."""
    volume, changes = Volume.for_steps(STEP), [(0, None)]
    if excluded:
        volume.exclude([excluded])
    for place, count in enumerate(counts.tolist()):
        if count:
            volume.add(place * STEP, count)
        if volume.end is not None:
            volume.close_slot(volume.end, 20, days_off)
        if (kind := volume.fault and volume.fault.kind) != changes[-1][1]:
            changes.append(((place + 1) * STEP, kind))
        if restart_every and place % restart_every == 0:
            volume = decode(encode(volume), Volume)
    return changes[1:]


def counts(factor=1, start=0, stop=0, moved=0, **cycle):
    rate = 200 * cyclic_rate((TIMES + moved) / 1e6, **cycle)
    return np.random.default_rng(0).poisson(rate * np.where((start <= TIMES) & (stop > TIMES), factor, 1))


@pytest.mark.parametrize("closed_at_night", [False, True])
def test_nights_weekends_and_daylight_saving_are_usual(closed_at_night):
    moved = np.where(TIMES > 12 * DAY, HOUR, 0)
    assert faults(counts(moved=moved, closed_at_night=closed_at_night)) == []


def test_a_start_on_friday_evening_does_not_make_monday_a_surge():
    assert faults(counts(moved=4 * DAY + 17 * HOUR, closed_at_night=True)) == []


def test_hourly_batches_are_usual():
    assert faults(np.where(TIMES % HOUR == 0, 10_000, 0)) == []


def test_a_stray_early_event_does_not_make_traffic_unusual():
    traffic = counts(0, 0, 3 * DAY)
    traffic[0] = 1
    assert faults(traffic) == []


@pytest.mark.parametrize(("factor", "kind"), [(0, "silent"), (0.1, "low"), (10, "high")])
def test_a_change_of_volume_fires_and_clears(factor, kind):
    start = 15 * DAY + 12 * HOUR
    traffic = counts(factor, start, start + 3 * HOUR)
    (fired, found), (cleared, none) = faults(traffic)
    assert (found, none) == (kind, None)
    assert 0 < fired - start <= 15 * MINUTE
    assert 0 < cleared - start - 3 * HOUR <= 15 * MINUTE
    assert faults(traffic, restart_every=100) == faults(traffic)


def test_an_outage_lasts_through_night_and_weekend():
    traffic = counts(0, 11 * DAY + 12 * HOUR, 14 * DAY + 12 * HOUR, closed_at_night=True)
    assert [(time // HOUR, kind) for time, kind in faults(traffic)] == [
        (11 * 24 + 12, "silent"),
        (14 * 24 + 12, None),
    ]


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_lasting_change_becomes_usual(factor):
    *_, (last, kind) = faults(counts(factor, 10 * DAY, 99 * DAY))
    assert kind is None
    assert last < 18 * DAY


def test_a_holiday_may_be_silent_and_does_not_hide_an_outage_a_week_later():
    japan = DaysOff("UTC", "JP")  # Thursday 15 January 1970 was Coming of Age Day.
    traffic = np.where(np.isin(TIMES // DAY, (14, 21)), 0, 20)
    assert [(time // DAY, kind) for time, kind in faults(traffic)][:2] == [(14, "silent"), (15, None)]
    found = faults(traffic, days_off=japan)
    assert [(time // DAY, kind) for time, kind in found] == [(21, "silent"), (22, None)]
    assert faults(traffic, restart_every=100, days_off=japan) == found


def test_a_weekday_that_is_silent_in_the_reference_is_excused_until_the_stream_shows_its_own():
    saturdays = DaysOff("UTC", weekdays=frozenset({5}))
    closed = np.where(TIMES // DAY % 7 == 2, 0, 20)
    assert "silent" in dict(faults(closed)).values()
    assert faults(closed, days_off=saturdays) == []
    open_but_for_one = np.where(TIMES // DAY == 16, 0, 20)
    assert faults(open_but_for_one, days_off=saturdays)[0][0] // DAY == 16


def test_an_excluded_outage_does_not_become_usual():
    traffic = np.where(np.isin(TIMES // DAY, (9, 16)), 0, 20)
    assert [time // DAY for time, kind in faults(traffic) if kind] == [9]
    assert [time // DAY for time, kind in faults(traffic, excluded=(9 * DAY, 10 * DAY)) if kind] == [9, 16]


def test_gaps_between_orders_of_many_lines_are_usual_but_a_silent_day_is_not():
    orders = 8 * np.random.default_rng(0).poisson(0.3, len(TIMES))
    assert faults(orders) == []
    ((fired, _), *_) = faults(np.where(TIMES // DAY == 20, 0, orders))
    assert 20 * DAY < fired < 20 * DAY + 7 * HOUR


def test_evidence_is_the_binomial_likelihood_ratio():
    watch = ShareCheck(0.05)
    watch.update(0, 20, 100, 20)
    odds = 0.05 / 0.95 * np.exp([0.2, 0.7, 2.0])
    expected = binom.logpmf(20, 100, odds / (1 + odds)) - binom.logpmf(20, 100, 0.05)
    assert [run.evidence for run in watch.runs] == pytest.approx(expected)


@pytest.mark.parametrize(("share", "fires"), [(0.05, False), (0.07, True)])
def test_a_share_fires_only_above_what_is_allowed(share, fires):
    watch, fired = ShareCheck(0.05), False
    for step, bad in enumerate(np.random.default_rng(0).binomial(1000, share, 2000).tolist()):
        watch.update(step, bad, 1000, 20)
        fired |= watch.breach is not None
    assert fired == fires


@pytest.mark.parametrize("count", [1, 512, 513, 700, 20_000])
def test_an_estimate_depends_only_on_the_values(count):
    values = np.array([f"value {number}" for number in range(count)], object)
    whole = with_values(b"", values)
    parts = np.array_split(np.random.default_rng(0).permutation(np.tile(values, 2)), 7)
    assert estimate(merged(*(with_values(b"", part) for part in parts))) == estimate(whole)
    assert estimate(whole) == pytest.approx(count, rel=0 if count <= 512 else 0.13)
    assert len(whole) < 4200


def test_a_wholly_replaced_catalogue_is_no_surge():
    watch = SurgeCheck(0)
    for _ in range(20):
        watch.update(with_values(b"", map(str, range(300))), 1000, Variety(300, 0.0), 1)
        assert watch.surge is None
