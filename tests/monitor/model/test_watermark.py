import numpy as np
import pytest

from monitor.common.units import BEFORE_TIME, DAY, MINUTE, SECOND
from monitor.model.watermark import Watermark, WatermarkState

NOW = 1000 * DAY


@pytest.fixture
def watermark():
    return Watermark(WatermarkState(), idle_after=MINUTE)


def hear(watermark, partition, times, uptime=0):
    return watermark.observe(np.array(times), np.full(len(times), partition), uptime).tolist()


def follow(watermark, uptime, caught_up, now=NOW, seed=BEFORE_TIME):
    watermark.follow_topic(caught_up, uptime, now, seed)
    return watermark.state.mark


def test_two_wild_times_move_nothing_and_a_real_gap_passes(watermark):
    assert hear(watermark, 0, [1, 2, 3, DAY, DAY, 4, 5, DAY, DAY, DAY, DAY])[3:] == [1, 2, 3, 4, 4, 4, 5, DAY]


def test_marks_do_not_depend_on_batching(watermark):
    times = np.random.default_rng(0).integers(0, 1000, 50).tolist()
    singly = [mark for time in times for mark in hear(watermark, 0, [time])]
    assert singly == hear(watermark, 1, times)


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


def test_an_idle_topic_advances_by_elapsed_time_except_during_an_outage(watermark):
    hear(watermark, 0, [DAY] * 3)
    assert follow(watermark, 2 * MINUTE, {0: 2 * MINUTE}) == DAY + 2 * MINUTE
    assert follow(watermark, 60 * MINUTE, {0: None}) == DAY + 2 * MINUTE
    assert follow(watermark, 61 * MINUTE, {0: 61 * MINUTE}) == DAY + 3 * MINUTE


@pytest.mark.parametrize(
    ("now", "expected"), [(NOW, DAY + 2 * MINUTE), (DAY + SECOND, DAY + SECOND), (0, DAY)]
)
def test_a_step_of_the_wall_clock_moves_the_mark_neither_back_nor_ahead(watermark, now, expected):
    hear(watermark, 0, [DAY] * 3)
    follow(watermark, 0, {0: 0})
    assert follow(watermark, 2 * MINUTE, {0: 2 * MINUTE}, now=now) == expected


def test_a_lone_event_and_a_silent_topic_get_going_once_idle(watermark):
    silent = Watermark(WatermarkState(), MINUTE)
    hear(watermark, 0, [DAY])
    follow(silent, 0, {0: 0})
    assert (
        follow(watermark, MINUTE, {0: MINUTE})
        == follow(silent, MINUTE, {0: MINUTE}, seed=DAY)
        == DAY + MINUTE
    )
