import time

import pytest

from monitor.common.errors import ServiceError
from monitor.config.kafka import KafkaSettings
from monitor.kafka.sample import sample_topics
from tests.support.kafka import raw_admin, raw_producer
from tests.support.programs import free_port


def test_a_sample_holds_the_newest_records_and_changes_nothing(broker, topic, settings):
    busy, empty, producer = topic(3), topic(), raw_producer(broker)
    began = int(time.time() * 1000) - 3_600_000
    producer.produce(busy, b"dormant", partition=2, timestamp=began - 86_400_000)
    for number in range(200):
        producer.produce(busy, b"%d" % number, partition=number % 2, timestamp=began + 100 * number)
    producer.flush()

    samples = sample_topics(settings, [busy, empty, f"{busy}-absent"], limit=41, timeout_seconds=60)

    assert samples.keys() == {busy, empty}
    assert set(samples[busy].records.values) == {b"dormant", *(b"%d" % n for n in range(160, 200))}
    assert (samples[busy].partitions, samples[busy].retained) == (3, 201)
    assert samples[busy].per_second == pytest.approx(10)
    assert (len(samples[empty].records), samples[empty].retained, samples[empty].per_second) == (0, 0, None)
    admin = raw_admin(broker)
    assert f"{busy}-absent" not in admin.list_topics(timeout=30).topics
    assert settings.group_id not in {group.group_id for group in admin.list_consumer_groups().result().valid}


def test_an_absent_broker_is_named(client):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(ServiceError, match=f"{address}: unreachable.*(?i:refused)"):
        sample_topics(KafkaSettings(bootstrap_servers=address, client=client), ["events"], 10, 0.5)
