import os
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.support.campaign import SIDES, Run
from tests.support.kafka import delete_topic, local_broker, raw_admin, raw_producer

OUTAGE_SECONDS = float(os.environ.get("TIDEGAUGE_OUTAGE_SECONDS", "1"))


def count(listed, side="predictions"):
    return len({(event["model"], event["id"]) for own, event in listed if own == side})


def test_a_broker_outage_and_an_unreachable_output_topic(undisturbed, tmp_path):
    with (
        local_broker(tmp_path / "kafka", {"auto.create.topics.enable": "false"}) as broker,
        Run(broker, tmp_path, create_output=False) as run,
    ):
        run.daemon.start()
        run.feed(0.5)
        run.daemon.wait_for(lambda: run.figure("output_backlog_messages"), "results to queue up")
        broker.stop()
        run.daemon.wait_until("broker_connected", 0)
        time.sleep(OUTAGE_SECONDS)
        assert run.daemon.get("/healthz")
        broker.start()
        run.feed_the_rest()
        run.daemon.wait_until("output_backlog_messages", len(undisturbed.results))
        broker.create_topic(run.topics["output"])
        run.finish().assert_equals(undisturbed)


def test_aborted_transactions_with_the_other_client(undisturbed, run):
    run.daemon.configure(
        run.daemon.config | {"kafka": run.daemon.config["kafka"] | {"client": "kafka-python"}}
    )
    run.daemon.start()
    producer = raw_producer(run.broker, {"transactional.id": run.topics["output"]})
    producer.init_transactions(60)
    for share in (0.3, 0.6):
        part = run.take(share)
        producer.begin_transaction()
        run.send([(side, event | {"id": f"aborted-{event['id']}"}) for side, event in part], producer)
        producer.abort_transaction(60)
        producer.begin_transaction()
        run.send(part, producer)
        producer.commit_transaction(60)
    run.finish().assert_equals(undisturbed)


def test_partitions_are_added(undisturbed, broker, tmp_path):
    with Run(broker, tmp_path, partitions=1) as run:
        run.daemon.start()
        run.feed(0.4)
        admin = raw_admin(broker)
        for added in admin.create_partitions([NewPartitions(run.topics[side], 2) for side in SIDES]).values():
            added.result()
        run.partitions = 2
        run.daemon.wait_until("lag_offsets", 0, topic=run.topics["outcomes"], partition="1")
        run.finish().assert_equals(undisturbed)


@pytest.mark.parametrize("behind", ["a partition", *SIDES])
def test_one_partition_or_topic_is_far_behind(undisturbed, run, behind):
    run.daemon.start()
    run.feed(0.1)
    rest = list(enumerate(run.take(1)))
    for held_back in (False, True):
        part = [
            (n, each)
            for n, each in rest
            if (n % 2 if behind == "a partition" else each[0] == behind) == held_back
        ]
        run.send([each for _, each in part], place=[n % 2 for n, _ in part].__getitem__)
        run.daemon.settle()
    run.finish().assert_equals(undisturbed)


def test_an_idle_partition_stops_holding_up_results(undisturbed, run):
    run.feed(0.1)
    run.send(run.take(1), place=lambda _: 0)
    run.daemon.configure(
        run.daemon.config | {"defaults": run.daemon.config["defaults"] | {"idle_after": "1s"}}
    )
    run.daemon.start()
    run.daemon.wait_for(lambda: run.figure("performance", model="a", metric="accuracy"), "figures")
    run.daemon.wait_for(lambda: run.figure("reference_version") == 2, "both references")
    assert run.finish().results.keys() == undisturbed.results.keys()


def test_a_recreated_topic_is_reported_and_read_from_its_beginning(undisturbed, run):
    run.daemon.start()
    run.feed(0.3)
    run.daemon.settle()
    run.daemon.stop()
    delete_topic(run.broker, run.topics["predictions"])
    run.broker.create_topic(run.topics["predictions"], run.partitions)
    # The new log outgrows the stored offsets, which would otherwise seem valid.
    run.feed(0.9)
    run.daemon.start()
    run.finish().assert_equals(undisturbed)
    assert run.figure("data_losses_total", reason="topic_recreated") == run.partitions


def test_offsets_lost_to_retention_are_counted(undisturbed, run):
    run.daemon.start()
    run.feed(0.3)
    run.daemon.settle()
    run.daemon.stop()
    lost = run.take(0.5)
    run.send(lost)
    ends = [TopicPartition(run.topics["predictions"], number, -1) for number in range(run.partitions)]
    admin = raw_admin(run.broker)
    for deleted in admin.delete_records(ends).values():
        deleted.result()
    run.daemon.start()
    run.finish()
    gone = sum(side == "predictions" for side, _ in lost)
    assert (run.figure("data_losses_total", reason="retention"), run.figure("lost_offsets_total")) == (
        2,
        gone,
    )
    expected = sum(
        value for key, value in undisturbed.figures.items() if key[0] == "tidegauge_predictions_total"
    )
    assert run.figure("predictions_total") == expected - count(lost)
    assert "input was lost" in run.daemon.log
