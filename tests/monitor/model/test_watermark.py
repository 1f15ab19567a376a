import numpy as np
import pytest

from monitor.common.clock import Moment
from monitor.common.units import BEFORE_TIME, DAY, HOUR, MINUTE, SECOND
from monitor.config.model import ModelSettings
from monitor.model.rhythm import Rhythm
from monitor.model.watermark import Watermark, WatermarkState, in_brief

NOW = 1000 * DAY
SETTINGS = ModelSettings(task="binary")


@pytest.fixture
def watermark():
    return Watermark(WatermarkState(), SETTINGS)


def hear(watermark, partition, times, uptime=0, now=NOW):
    return watermark.observe(np.array(times), np.full(len(times), partition), Moment(now, uptime)).tolist()


def follow(watermark, uptime, caught_up, now=NOW, seed=BEFORE_TIME):
    watermark.follow_topic(caught_up, uptime, now, seed)
    return watermark.state.mark


def live(watermark, uptime, partitions=1):
    """With a wall clock that read NOW at uptime 0."""
    return follow(watermark, uptime, dict.fromkeys(range(partitions), uptime), NOW + uptime)


def test_two_wild_times_move_nothing_and_a_real_gap_passes(watermark):
    assert hear(watermark, 0, [1, 2, 3, DAY, DAY, 4, 5, DAY, DAY, DAY, DAY])[3:] == [1, 2, 3, 4, 4, 4, 5, DAY]


def test_marks_do_not_depend_on_batching(watermark):
    times = np.random.default_rng(0).integers(NOW - 5 * MINUTE, NOW + 5 * MINUTE, 50).tolist()
    singly = [mark for time in times for mark in hear(watermark, 0, [time])]
    assert singly == hear(watermark, 1, times)


@pytest.mark.parametrize("seed", range(5))
def test_times_in_brief_move_the_marks_as_all_of_them_would(seed):
    times = np.random.default_rng(seed).integers(NOW - HOUR, NOW + 10 * MINUTE, 60)
    whole, brief = (Watermark(WatermarkState(), SETTINGS) for _ in range(2))
    hear(whole, 0, times)
    hear(brief, 0, in_brief(times, NOW, SETTINGS))
    assert (brief.state.partitions, brief.state.latest) == (whole.state.partitions, whole.state.latest)


def test_a_partition_with_a_backlog_holds_the_mark_however_long_it_takes(watermark):
    hear(watermark, 0, [DAY] * 3)
    assert follow(watermark, 10 * MINUTE, {0: 10 * MINUTE, 1: None}) == BEFORE_TIME
    hear(watermark, 1, [5] * 3, 10 * MINUTE)
    assert follow(watermark, 10 * MINUTE, {0: 10 * MINUTE, 1: None}) == 5


def test_an_idle_partition_stops_holding_the_mark(watermark):
    hear(watermark, 1, [5] * 3)
    hear(watermark, 0, [DAY] * 3, 50 * SECOND)
    assert follow(watermark, 59 * SECOND, dict.fromkeys([0, 1], 59 * SECOND)) == 5
    assert follow(watermark, MINUTE, dict.fromkeys([0, 1], MINUTE)) == DAY


def test_a_partition_that_never_carries_the_model_is_soon_passed_over(watermark):
    hear(watermark, 0, [DAY] * 3)
    assert follow(watermark, SECOND, dict.fromkeys([0, 1], SECOND)) == BEFORE_TIME
    assert follow(watermark, 5 * SECOND, dict.fromkeys([0, 1], 5 * SECOND)) == DAY


def test_an_idle_topic_advances_by_elapsed_time_except_while_the_broker_is_away(watermark):
    hear(watermark, 0, [NOW] * 3)
    assert live(watermark, 2 * MINUTE) == NOW + 2 * MINUTE
    assert follow(watermark, 9 * MINUTE, {0: None}, NOW + 9 * MINUTE) == NOW + 2 * MINUTE
    assert live(watermark, 10 * MINUTE) == NOW + 2 * MINUTE + 37.5 * SECOND


def test_silence_closes_the_open_window_and_no_other(watermark):
    hear(watermark, 0, [NOW] * 3)
    assert SETTINGS.closed_by(live(watermark, DAY)) == NOW + HOUR
    assert watermark.state.presumed == NOW + DAY
    hear(watermark, 0, [NOW + 2 * HOUR] * 3, DAY, NOW + DAY)
    assert live(watermark, DAY) == watermark.state.presumed == NOW + 2 * HOUR


@pytest.mark.parametrize(("now", "expected"), [(NOW, 7 * MINUTE), (DAY + SECOND, SECOND), (0, 0)])
def test_a_step_of_the_wall_clock_moves_the_mark_neither_back_nor_ahead(watermark, now, expected):
    hear(watermark, 0, [DAY] * 3)
    follow(watermark, 0, {0: 0})
    assert follow(watermark, 8 * MINUTE, {0: 8 * MINUTE}, now=now) == DAY + expected


def test_a_lone_event_and_a_silent_topic_get_going_once_idle(watermark):
    silent = Watermark(WatermarkState(), SETTINGS)
    hear(watermark, 0, [NOW])
    follow(silent, 0, {0: 0})
    assert live(watermark, MINUTE) == NOW + MINUTE
    assert follow(silent, MINUTE, {0: MINUTE}, NOW + MINUTE, seed=NOW) == NOW + MINUTE


def test_no_timestamp_carries_a_mark_past_the_clock(watermark):
    marks = hear(watermark, 0, [NOW - HOUR] * 3 + [NOW + 50 * MINUTE] * 9 + [NOW + SECOND] * 4)
    assert set(marks[3:15]) == {NOW - HOUR}
    assert marks[-1] == live(watermark, 0) == NOW


def test_the_wall_clock_stands_in_for_a_lone_producer_whose_clock_is_fast(watermark):
    for uptime in range(0, 2 * HOUR, MINUTE):
        hear(watermark, 0, [NOW + uptime + 30 * MINUTE], uptime, NOW + uptime)
        mark = live(watermark, uptime)
    assert mark == NOW + uptime


def test_a_batch_that_ends_a_silence_is_awaited_on_every_partition(watermark):
    for partition in (0, 1):
        hear(watermark, partition, [NOW] * 3)
    before = live(watermark, 3 * HOUR, 2)
    hear(watermark, 0, [NOW + 3 * HOUR] * 3, 3 * HOUR, NOW + 3 * HOUR)
    assert live(watermark, 3 * HOUR + 30 * SECOND, 2) == before


@pytest.mark.parametrize("gap", [20 * SECOND, 30 * MINUTE])
def test_the_mark_keeps_up_with_64_sparse_partitions(watermark, gap):
    random, lags = np.random.default_rng(0), []
    for uptime in range(gap, 300 * gap, gap):
        hear(watermark, random.integers(64), [NOW + uptime], uptime, NOW + uptime)
        for later in (uptime + gap // 2, uptime + gap):
            lags.append(NOW + later - live(watermark, later, 64))
    assert max(lags[10:]) <= 2 * MINUTE


def test_a_delay_sets_the_rhythm_only_if_it_recurs():
    rhythm = Rhythm()
    for day, delay in enumerate([0] * 20 + [HOUR, 0, HOUR]):
        rhythm.note(day * DAY, delay)
    assert (rhythm.allowance().longest, len(rhythm.days)) == (0, 8)
    rhythm.note(23 * DAY, HOUR)
    assert (rhythm.allowance().longest, rhythm.allowance().into_open_window) == (90 * MINUTE, 0)
