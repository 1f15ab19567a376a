"""Races between a fetch and the brokers, which a real cluster cannot be made to lose on cue."""

import gc
import sys
from contextlib import closing
from itertools import pairwise

import pytest

from monitor.common.errors import ServiceError
from monitor.config.kafka import KafkaSettings
from monitor.kafka.access import Access
from monitor.kafka.clients import open_cluster
from monitor.kafka.consumer import ClusterConsumer
from monitor.kafka.driver import NO_TOPIC_ID, Topic
from monitor.kafka.interface import Loss, Position
from tests.support.kafka import Reading

PARTITION = ("events", 0)


class ScriptedCluster:
    """One partition, read by name as real clients do. `mishap` strikes as the first fetch is served."""

    def __init__(self, mishap):
        self.topic_id, self.log, self.up, self.mishap = "old", [b"old 0", b"old 1"], True, mishap

    def describe(self, topics, timeout_seconds):
        if not self.up:
            raise ServiceError("unreachable")
        return {"events": Topic(self.topic_id, 1, frozenset())}

    def offsets(self, partitions, edge, timeout_seconds):
        return {PARTITION: 0 if edge == "first" else len(self.log)}

    def open_reader(self, offsets):
        self.offset = offsets[PARTITION]
        return self

    def read(self, into, max_records, wait_seconds):
        vars(self).update(self.mishap)
        self.mishap = {}
        if values := self.log[self.offset :]:
            into.add("events", values, [0] * len(values), [None] * len(values))
            into.offsets[PARTITION] = self.offset = len(self.log)

    def close(self):
        pass


@pytest.fixture
def read_after_the_first_record():
    opened = []

    def open_reading(cluster, stored_id="old"):
        stored = {PARTITION: Position(stored_id, 1)}
        opened.append(ClusterConsumer(cluster, Access(KafkaSettings()), ["events"], stored, {}))
        return Reading(opened[-1])

    yield open_reading
    opened[0].close()


def test_records_fetched_from_a_new_topic_at_the_old_offset_are_dropped(read_after_the_first_record):
    new = [b"new 0", b"new 1", b"new 2"]
    reading = read_after_the_first_record(ScriptedCluster({"topic_id": "new", "log": new}))
    assert reading.until_caught_up(1).positions == {PARTITION: Position("new", 3)}
    assert (reading.values, reading.losses) == (new, [Loss(PARTITION, "topic_recreated", None)])


@pytest.mark.parametrize("upgraded_while", ["stopped", "reading"])
def test_a_topic_that_gains_an_id_in_an_upgrade_is_not_new(read_after_the_first_record, upgraded_while):
    cluster = ScriptedCluster({"topic_id": "given"})
    cluster.topic_id = "given" if upgraded_while == "stopped" else NO_TOPIC_ID
    reading = read_after_the_first_record(cluster, NO_TOPIC_ID)
    reading.until(lambda now: now.positions == {PARTITION: Position("given", 2)})
    assert (reading.values, reading.losses) == ([b"old 1"], [])


def test_a_broker_that_is_not_yet_upgraded_does_not_make_a_topic_new(read_after_the_first_record):
    reading = read_after_the_first_record(ScriptedCluster({"topic_id": NO_TOPIC_ID}))
    assert reading.until_caught_up(1).positions == {PARTITION: Position("old", 2)}
    assert (reading.values, reading.losses) == ([b"old 1"], [])


def test_records_caught_by_an_outage_wait_for_its_end(read_after_the_first_record):
    cluster = ScriptedCluster({"up": False})
    reading = read_after_the_first_record(cluster)
    during = reading.until(lambda now: not cluster.up and not now.connected)
    assert (reading.values, during.positions) == ([], {PARTITION: Position("old", 1)})

    cluster.up = True
    reading.until_caught_up(1)
    assert (reading.values, reading.losses) == ([b"old 1"], [])


def test_asking_for_topic_ids_leaks_nothing(topic, settings):
    names = [topic(), topic()]
    with closing(open_cluster(Access(settings))) as cluster:

        def blocks_after_asking():
            for _ in range(150):
                assert len(cluster.describe(names, 30)) == 2
            gc.collect()
            return sys.getallocatedblocks()

        blocks = [blocks_after_asking() for _ in range(4)]
    assert min(later - earlier for earlier, later in pairwise(blocks)) < 150
