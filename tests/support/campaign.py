"""One daemon with two models on topics of its own, and a fixed stream to feed it in parts."""

import json
import os
import uuid
from functools import cache
from typing import NamedTuple

from tests.support.daemon import COMMAND, Daemon, read_topic
from tests.support.engine import DAY, START, assert_same, outcome, prediction
from tests.support.kafka import raw_producer
from tests.support.streams import SETTINGS, stream

KILLS = int(os.environ.get("TIDEGAUGE_KILLS", "5"))
SIDES = ("predictions", "outcomes")
MODELS = {"a": "binary", "b": "regression"}
PARTITIONS = 2


@cache
def events():
    """(side, event) for both models, in order of time. No prediction is late."""
    listed = [
        (side, event | {"model": model})
        for model, task in MODELS.items()
        for side, own in zip(SIDES, stream(task, rate=max(40, 3 * KILLS), late=False), strict=True)
        for event in own
    ]
    return sorted(listed, key=lambda each: each[1]["timestamp"])


def closing_events():
    """Three for each partition, side and model, far enough on to close every window before them."""
    for model in MODELS:
        for n in range(3 * PARTITIONS):
            yield "predictions", prediction(f"last{n}", 3 * DAY, model=model, score=0.5, prediction=1)
        for n in range(3 * PARTITIONS):
            yield "outcomes", outcome(f"last{n}", 3 * DAY, model=model, label=1)


class Ending(NamedTuple):
    results: dict
    figures: dict

    def assert_equals(self, other):
        assert_same(self.results, other.results)
        assert_same(self.figures, other.figures)


class Run:
    models = tuple(MODELS)
    """Those that get the closing events."""

    def __init__(self, broker, folder, command=COMMAND, partitions=PARTITIONS, create_output=True):
        self.broker, self.partitions, self._fed, self._closed = broker, partitions, 0, False
        self.topics = {side: f"{side}-{uuid.uuid4().hex[:8]}" for side in (*SIDES, "output")}
        for side in SIDES:
            broker.create_topic(self.topics[side], partitions)
        if create_output:
            broker.create_topic(self.topics["output"])
        kafka = {"bootstrap_servers": broker.address} | {
            f"{side}_topic": name for side, name in self.topics.items()
        }
        # The stream is history sent at speed, so a pause in sending must not count as a partition's silence.
        config = {"defaults": SETTINGS | {"idle_after": "1h"}, "kafka": kafka, "commit_interval": "100ms"}
        self.daemon = Daemon(
            folder, config | {"models": {m: {"task": task} for m, task in MODELS.items()}}, command
        )
        self.state_dir = folder / "state"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.daemon.kill()

    def take(self, share):
        """The events from where the last call stopped, up to this share of the stream."""
        start, self._fed = self._fed, round(share * len(events()))
        return events()[start : self._fed]

    def send(self, listed, producer=None, place=None):
        """By default each side's events go round its partitions, so an id's events are spread over them."""
        producer = producer or raw_producer(self.broker)
        for n, (side, event) in enumerate(listed):
            partition = n % self.partitions if place is None else place(n)
            producer.produce(self.topics[side], json.dumps(event).encode(), partition=partition)
        assert producer.flush(60) == 0

    def feed(self, share):
        self.send(self.take(share))

    def figure(self, name, **labels):
        return self.daemon.value(name, **labels)

    def feed_the_rest(self):
        self.feed(1)
        if not self._closed:
            self.send(closing_events())
            self._closed = True
        marks = [
            (f"{side}watermark_timestamp_seconds", model)
            for side in ("", "outcome_")
            for model in self.models
        ]
        self.daemon.wait_for(
            lambda: all((self.figure(name, model=model) or 0) >= START + 3 * DAY for name, model in marks),
            "the end",
        )

    def finish(self):
        self.feed_the_rest()
        self.daemon.settle()
        results = {}
        for value, _ in read_topic(self.broker.address, self.topics["output"]):
            result = json.loads(value)
            assert_same(results.setdefault(result["id"], result), result)
        figures = {key: value for key, value in self.daemon.metrics().items() if "model" in dict(key[1])}
        return Ending(results, figures)
