"""The consumer's contract, for both clients against a real broker."""

import time
from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions

from monitor.kafka.clients import open_consumer
from monitor.kafka.consumer import POLL_BYTES
from monitor.kafka.interface import Loss, Position
from tests.support.kafka import CLIENTS, delete_topic, numbered, offsets, raw_admin, raw_producer, write
from tests.support.programs import wait_for


def delete_records(broker, name, before):
    admin = raw_admin(broker)
    for answer in admin.delete_records([TopicPartition(name, 0, before)]).values():
        answer.result()


def add_partition(broker, name):
    admin = raw_admin(broker)
    admin.create_partitions([NewPartitions(name, 2)])[name].result()
    wait_for(lambda: len(admin.list_topics(name, timeout=30).topics[name].partitions) == 2, "a partition")


def test_records_keep_their_envelopes_and_tombstones(broker, topic, settings, read):
    name, producer = topic(2), raw_producer(broker)
    stamp = int(time.time() * 1000)
    producer.produce(name, b"a", b"key", 1, timestamp=stamp, headers=[("h", b"1"), ("h", None)])
    producer.produce(name, None, b"key", 1)
    producer.produce(name, b"", None, 1)
    producer.flush()

    reading = read(settings, name)
    progress = reading.until_caught_up(3)

    assert reading.values == [b"a", None, b""]
    assert [number for batch in reading.batches for number in batch.partitions] == [1, 1, 1]
    first, _, last = [envelope for batch in reading.batches for envelope in batch.envelopes]
    assert (first.key(), first.offset(), first.timestamp()) == (b"key", 0, (1, stamp))
    assert first.headers() == [("h", b"1"), ("h", None)]
    assert (last.key(), last.offset(), last.headers()) == (None, 2, None)
    assert offsets(progress) == {(name, 0): 0, (name, 1): 3}
    assert progress.connected


def test_every_compression_is_read(broker, topic, settings, read):
    name, written = topic(), []
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        written += (values := numbered(0, 50, codec * 20))
        write(broker, name, values, config={"compression.type": codec})
    reading = read(settings, name)
    reading.until_caught_up(200)
    assert reading.values == written


def test_lag_passes_markers_and_aborts_but_not_an_open_transaction(broker, topic, settings, read):
    name = topic()
    producer = raw_producer(broker, {"transactional.id": name})
    producer.init_transactions()

    def begin(values):
        producer.begin_transaction()
        for value in values:
            producer.produce(name, value)
        producer.flush()

    begin(numbered(0, 3))
    producer.commit_transaction()
    begin([b"aborted"] * 2)
    reading = read(settings, name)
    assert reading.until(lambda now: offsets(now) == {(name, 0): 4}).lag == {(name, 0): 2}

    producer.abort_transaction()
    assert offsets(reading.until_caught_up(3)) == {(name, 0): 7}
    assert reading.values == numbered(0, 3)


def test_reading_resumes_from_stored_positions_with_either_client(broker, topic, settings, read):
    name = topic()
    write(broker, name, numbered(0, 10))
    first = read(settings, name)
    stored = first.until(lambda _: first.values, max_records=4)
    assert stored.lag == {(name, 0): 10 - len(first.values)}
    count = len(first.values)
    # What is read but never stored is delivered again, whatever the group was told.
    first.consumer.publish_positions(first.until_caught_up(10).positions)

    other = settings.model_copy(update={"client": next(c for c in CLIENTS if c != settings.client)})
    second = read(other, name, positions=stored.positions, start={name: "latest"})
    second.until_caught_up(10 - count)
    assert second.values == numbered(count, 10)
    assert second.losses == []


def test_the_group_hears_only_published_positions(broker, topic, settings, read):
    name, admin = topic(), raw_admin(broker)
    write(broker, name, numbered(0, 5))
    reading = read(settings, name)
    topic_id = reading.until_caught_up(5).positions[name, 0].topic_id

    def publish(offset):
        reading.consumer.publish_positions({(name, 0): Position(topic_id, offset)})

    def committed():
        # Not through librdkafka's admin client, which crashes on a coordinator that is not ready.
        with closing(Consumer({"bootstrap.servers": broker.address, "group.id": settings.group_id})) as tool:
            try:
                return [p.offset for p in tool.committed([TopicPartition(name, 0)], 30)]
            except KafkaException:
                return []

    # A new cluster refuses commits until it has appointed a coordinator.
    wait_for(lambda: publish(1) or committed() == [1], "the first published offset")
    publish(2)
    publish(3)
    reading.consumer.close()
    wait_for(lambda: committed() == [3], "the published offset", seconds=30)
    groups = {group.group_id: group for group in admin.list_consumer_groups().result().valid}
    assert groups[settings.group_id].is_simple_consumer_group


def test_latest_skips_only_what_was_there_at_the_first_look(broker, topic, settings, read):
    name = topic()
    late = f"{name}-late"
    write(broker, name, [b"old"])
    reading = read(settings, name, late, start={name: "latest", late: "latest"})
    before = reading.until_caught_up(0)
    assert before.missing_topics == {late}
    assert late not in raw_admin(broker).list_topics(timeout=30).topics

    add_partition(broker, name)
    broker.create_topic(late)
    write(broker, name, [b"new"])
    write(broker, name, [b"added partition"], partition=1)
    write(broker, late, [b"late topic"])
    assert reading.until_caught_up(3).missing_topics == set()
    assert sorted(reading.values) == [b"added partition", b"late topic", b"new"]

    restarted = read(settings, name, positions=before.positions, start={name: "latest"})
    restarted.until_caught_up(2)
    assert sorted(restarted.values) == [b"added partition", b"new"]


def test_retention_and_truncation_while_stopped_are_reported(broker, topic, settings, read):
    name = topic(2)
    write(broker, name, numbered(0, 10))
    write(broker, name, [b"kept"], partition=1)
    topic_id = read(settings, name).until_caught_up(11).positions[name, 0].topic_id
    delete_records(broker, name, before=7)

    reading = read(
        settings, name, positions={(name, 0): Position(topic_id, 2), (name, 1): Position(topic_id, 9)}
    )
    reading.until_caught_up(4)
    assert reading.losses == [Loss((name, 0), "retention", 5), Loss((name, 1), "truncated", None)]
    assert sorted(reading.values) == [b"kept", *numbered(7, 10)]


def test_retention_that_overtakes_a_reader_is_counted_exactly(broker, topic, settings, read):
    name = topic()
    write(broker, name, [bytes(100_000)] * 400 + [b"kept"])
    reading = read(settings, name)
    reading.until(lambda _: reading.values, max_records=1)
    delete_records(broker, name, before=400)

    reading.until_caught_up(2)
    assert reading.losses == [Loss((name, 0), "retention", 401 - len(reading.values))]
    assert reading.values[-1] == b"kept"


@pytest.mark.parametrize("new_count", [2, 20], ids=["shorter", "longer"])
def test_a_recreated_topic_is_read_from_its_beginning(broker, topic, settings, read, new_count):
    name = topic(2)
    write(broker, name, numbered(0, 5, "old"))
    running = read(settings, name)
    before = running.until_caught_up(5)
    delete_topic(broker, name)
    broker.create_topic(name)
    write(broker, name, numbered(0, new_count, "new"))
    restarted = read(settings, name, positions=before.positions)

    for reading, old in ((running, numbered(0, 5, "old")), (restarted, [])):
        after = reading.until_caught_up(len(old) + new_count)
        assert reading.values == old + numbered(0, new_count, "new")
        assert reading.losses == [Loss((name, number), "topic_recreated", None) for number in (0, 1)]
        assert offsets(after) == {(name, 0): new_count}
        assert after.positions[name, 0].topic_id != before.positions[name, 0].topic_id


def test_a_deleted_topic_keeps_its_position_and_stops_no_other(broker, topic, settings, read):
    doomed, other = topic(), topic()
    reading = read(settings, doomed, other)
    before = reading.until_caught_up(0)
    delete_topic(broker, doomed)
    reading.until(lambda now: now.missing_topics == {doomed})
    write(broker, other, [b"a"])

    after = reading.until(lambda now: reading.values and now.lag[other, 0] == 0)
    assert after.lag[doomed, 0] is None
    assert after.positions[doomed, 0] == before.positions[doomed, 0]
    assert doomed not in raw_admin(broker).list_topics(timeout=30).topics


def test_a_backlog_starves_nothing_and_comes_in_bounded_polls(broker, topic, settings, read):
    wide, narrow = sorted([topic(8), topic(8)])
    value = bytes(50_000)
    backlog = [(wide, number) for number in range(1, 8)] + [(narrow, 7)]
    for name, number in backlog:
        write(broker, name, [value] * 200, partition=number, config={"batch.size": 200_000})
    reading = read(settings, wide, narrow)

    batches, _ = reading.consumer.poll(50_000, 60)
    counts = Counter((batch.topic, number) for batch in batches for number in batch.partitions)
    assert POLL_BYTES <= counts.total() * len(value) < 2 * POLL_BYTES
    assert set(counts) == set(backlog)


def test_no_topics_is_no_error(settings):
    consumer = open_consumer(settings, [], {}, {})
    assert consumer.poll(10, 0.01) == ([], [])
    consumer.close()


def test_a_paused_topic_waits_with_its_lag_known_while_others_are_read(broker, topic, settings, read):
    paused, other = topic(), topic()
    write(broker, paused, [b"first"])
    reading = read(settings, paused, other)
    reading.until_caught_up(1)
    reading.consumer.pause([paused])
    write(broker, paused, [b"second", b"third"])
    write(broker, other, [b"other"])
    reading.until(lambda now: now.lag == {(paused, 0): 2, (other, 0): 0} and b"other" in reading.values)
    assert reading.values == [b"first", b"other"]
    reading.consumer.pause([])
    reading.until_caught_up(4)
    assert (reading.values[2:], reading.losses) == ([b"second", b"third"], [])


def test_two_long_backlogs_are_read_whole_and_then_followed(broker, topic, settings, read, monkeypatch):
    monkeypatch.setattr("monitor.kafka.interleaving.LONG_BACKLOG", 100)
    names = [topic(), topic(), topic()]
    for name, count in zip(names, (3_000, 2_000, 5), strict=True):
        write(broker, name, numbered(0, count))
    reading = read(settings, *names)
    reading.until(lambda _: reading.values, max_records=50)
    assert reading.consumer._apart == set(names[:2])
    reading.until(lambda _: not reading.consumer._apart)
    write(broker, names[0], numbered(3_000, 3_010))
    reading.until_caught_up(5_015)
    for name, count in zip(names, (3_010, 2_000, 5), strict=True):
        values = [value for batch in reading.batches if batch.topic == name for value in batch.values]
        assert values == numbered(0, count)
