"""A broker that comes and goes. Restarts are slow, so both clients sit through the same ones."""

import pytest

from monitor.common.errors import ServiceError
from monitor.config.kafka import KafkaSettings
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Loss, Outgoing
from tests.support.kafka import CLIENTS, local_broker, offsets


@pytest.mark.slow
def test_outages_lose_and_repeat_nothing_and_a_cut_log_is_reported(tmp_path, read):
    broker = local_broker(tmp_path)
    all_settings = [KafkaSettings(bootstrap_servers=broker.address, client=client) for client in CLIENTS]
    readings = [read(settings, "events") for settings in all_settings]
    producers = [open_producer(settings) for settings in all_settings]
    segment = tmp_path / "data" / "events-0" / f"{0:020}.log"

    def deliver(value):
        for producer in producers:
            producer.deliver([Outgoing("events", value)], 60)

    def expect_values(values, losses):
        for reading in readings:
            assert reading.until_caught_up(len(values)).connected
            assert (reading.values, reading.losses) == (values, losses)

    def expect_outage(positions):
        for producer in producers:
            with pytest.raises(ServiceError, match="unreachable"):
                producer.deliver([Outgoing("events", b"never sent")], 0.3)
        for reading in readings:
            progress = reading.until(lambda now: not now.connected)
            reading.consumer.publish_positions(progress.positions)
            assert reading.consumer.poll(10, 0.05) == ([], [])
            assert (offsets(progress), progress.lag) == (positions, dict.fromkeys(positions))

    expect_outage({})
    with broker:
        broker.create_topic("events")
        deliver(b"a")
        expect_values([b"a", b"a"], [])
        first_two = segment.read_bytes()
    expect_outage({("events", 0): 2})
    with broker:
        deliver(b"b")
        expect_values([b"a", b"a", b"b", b"b"], [])
    for producer in producers:
        producer.close()

    # As after a power cut: the end of the log never reached the disk.
    segment.write_bytes(first_two)
    (tmp_path / "data" / ".kafka_cleanshutdown").unlink()
    with broker:
        expect_values([b"a", b"a", b"b", b"b", b"a", b"a"], [Loss(("events", 0), "truncated", None)])
