"""Models split between daemons that share their topics."""

import json
from contextlib import ExitStack

from tests.support.daemon import Daemon, read_topic
from tests.support.engine import assert_same, by_id
from tests.support.kafka import write
from tests.support.streams import SETTINGS, stream

MODELS = {task: {"task": task, "idle_after": "1h"} for task in ("binary", "multiclass", "regression")}
SHARES = {"whole": list(MODELS), "first": ["binary"], "second": ["multiclass", "regression"]}


def test_two_daemons_give_what_one_does_and_neither_needs_the_other(broker, topic, tmp_path):
    topics = {"predictions_topic": topic(), "outcomes_topic": topic()}
    outputs = {"whole": topic()} | dict.fromkeys(("first", "second"), topic())
    streams = {task: stream(task, rate=20, late=False) for task in MODELS}
    for side, name in enumerate(topics.values()):
        events = [event | {"model": task} for task in MODELS for event in streams[task][side]]
        write(broker, name, [json.dumps(event).encode() for event in events])

    with ExitStack() as stack:
        daemons = {}
        for name, share in SHARES.items():
            own = {"bootstrap_servers": broker.address, "output_topic": outputs[name], "group_id": name}
            config = {
                "kafka": topics | own,
                "defaults": SETTINGS,
                "models": {each: MODELS[each] for each in share},
            }
            daemons[name] = stack.enter_context(Daemon(tmp_path / name, config))
        whole, first, second = daemons.values()
        first.kill()
        second.settle()
        first.start()
        for daemon in (whole, first):
            daemon.settle()

        def of_models(*chosen):
            return {
                key: value
                for each in chosen
                for key, value in each.metrics().items()
                if "model" in dict(key[1])
            }

        assert_same(of_models(first, second), of_models(whole))
        others = sum(len(side) for task in SHARES["second"] for side in streams[task])
        assert (first.value("ignored_total"), whole.value("ignored_total")) == (others, 0)

    split, together = (
        by_id(json.loads(value) for value, _ in read_topic(broker.address, outputs[name]))
        for name in ("first", "whole")
    )
    assert {each["model"] for each in split.values() if each["kind"] == "alert"} == MODELS.keys()
    assert_same(split, together)


def test_a_daemon_leaves_a_spark_models_events_to_its_job(broker, topic, tmp_path):
    kafka = {"bootstrap_servers": broker.address, "predictions_topic": topic(), "outcomes_topic": None}
    (tmp_path / "reference.csv").write_text("x,score\n" + "1,0.5\n2,0.4\n" * 50)
    on_spark = {"reference": "reference.csv", "spark": {"summaries_topic": topic(), "checkpoint": "c"}}
    config = {"kafka": kafka, "defaults": {"task": "binary"}, "models": {"big": on_spark, "small": {}}}
    event = {"timestamp": "2025-01-01T00:00:00Z", "score": 0.5}
    events = [
        event | {"model": "big"},
        {"model": "big", "score": 0.5, "timestamp": "?"},
        event,
        event | {"model": "small"},
    ]
    write(broker, kafka["predictions_topic"], [json.dumps(each).encode() for each in events])
    with Daemon(tmp_path, config) as daemon:
        daemon.wait_until("predictions_total", 1, model="small")
        assert (
            daemon.value("predictions_total", model="big") == daemon.value("rejected_total", model="big") == 0
        )
        assert daemon.value("rejected_total", reason="missing_model") == 1
        assert daemon.value("spark_last_batch_timestamp_seconds", model="big") == 0
