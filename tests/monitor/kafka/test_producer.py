import time

import pytest
from kafka.partitioner.default import murmur2

from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing, Undeliverable


@pytest.fixture
def producer(settings):
    opened = open_producer(settings)
    yield opened
    opened.close()


def test_keys_keep_their_order_and_go_where_java_would_put_them(topic, settings, producer, read):
    name, began = topic(5), int(time.time() * 1000)
    sent = [Outgoing(name, b"%d" % n, b"key-%d" % (n % 20), [("h", b"x")]) for n in range(12_000)]
    sent.append(Outgoing(name, None, b"key-0", [("h", b"x")]))
    producer.deliver([], 60)
    producer.deliver(sent, 60)

    reading = read(settings, name)
    reading.until_caught_up(len(sent))
    received = []
    for batch in reading.batches:
        for value, partition, envelope in zip(batch.values, batch.partitions, batch.envelopes, strict=True):
            assert partition == (murmur2(envelope.key()) & 0x7FFFFFFF) % 5
            assert envelope.timestamp()[1] >= began
            received.append(Outgoing(name, value, envelope.key(), envelope.headers()))
    assert sorted(received, key=lambda m: m.key) == sorted(sent, key=lambda m: m.key)


@pytest.mark.parametrize("size", [5_000, 2_000_000], ids=["for the topic", "for the client"])
def test_a_message_too_large_is_undeliverable_and_harms_no_later_one(topic, settings, producer, read, size):
    name = topic(config={"max.message.bytes": "1000"})
    with pytest.raises(Undeliverable):
        producer.deliver([Outgoing(name, bytes(size))], 60)
    producer.deliver([Outgoing(name, b"small")], 60)

    reading = read(settings, name)
    reading.until_caught_up(1)
    assert reading.values == [b"small"]
