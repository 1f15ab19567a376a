from types import SimpleNamespace

import pytest

from monitor.common.errors import ServiceError
from monitor.kafka.driver import Fetched
from monitor.kafka.interleaving import LONG_BACKLOG, InterleavedReader, open_reader, topics_to_read_apart


class Prefetched:
    """A reader whose records are their own timestamps."""

    def __init__(self, topic, times):
        self.topic, self.times, self.closed = topic, list(times), False

    def read(self, into, max_records, wait_seconds):
        taken, self.times = self.times[:max_records], self.times[max_records:]
        if taken:
            envelopes = [SimpleNamespace(timestamp=lambda time=time: (1, time)) for time in taken]
            into.add(self.topic, [b"%d" % time for time in taken], [0] * len(taken), envelopes)

    def close(self):
        self.closed = True


def reads(reader):
    while True:
        reader.read(fetched := Fetched(), 10, 0)
        if not fetched.count:
            return
        [records] = fetched.records()
        yield records.topic, int(records.values[-1])


def test_a_sparse_topic_does_not_run_ahead_of_a_dense_one():
    readers = [Prefetched("dense", range(1000)), Prefetched("sparse", range(0, 1000, 4))]
    times = [time for _, time in reads(InterleavedReader(readers))]
    assert len(times) == 125
    assert all(max(times[: place + 1]) - time <= 40 for place, time in enumerate(times))


def test_a_topic_with_later_timestamps_is_still_read():
    readers = [Prefetched("early", range(10_000)), Prefetched("late", range(10**9, 10**9 + 50))]
    assert [topic for topic, _ in reads(InterleavedReader(readers))][:100].count("late") == 5


def test_only_two_long_backlogs_are_read_apart_and_only_until_they_have_caught_up():
    none, both = frozenset(), {"p", "o"}
    lags = {("p", 0): LONG_BACKLOG, ("p", 1): 9, ("o", 0): LONG_BACKLOG + 1, ("x", 0): LONG_BACKLOG}
    assert topics_to_read_apart(lags, none) == both
    assert topics_to_read_apart({("p", 0): 10 * LONG_BACKLOG, ("o", 0): 10}, none) == none
    assert topics_to_read_apart({("p", 0): LONG_BACKLOG // 2, ("o", 0): 0}, both) == both
    assert topics_to_read_apart({("p", 0): 10, ("o", 0): 10}, both) == none


def test_a_failure_to_open_one_client_closes_the_others():
    first = Prefetched("p", [])

    def open_one(offsets):
        if ("o", 0) in offsets:
            raise ServiceError("no broker")
        return first

    with pytest.raises(ServiceError):
        open_reader(SimpleNamespace(open_reader=open_one), {("p", 0): 0, ("o", 0): 0}, frozenset("po"))
    assert first.closed
