"""The Spark job's stages and driver in this process, with dicts for Spark's shuffles and state.

`tests/spark` runs the same on real Spark. This is quick enough to try many streams and crashes.
"""

import json
import pickle
from collections import defaultdict
from copy import deepcopy
from dataclasses import asdict
from zlib import crc32

import numpy as np
import pyarrow as pa

from monitor.common.clock import Moment
from monitor.config.load import build_config
from monitor.events.records import Records
from monitor.spark import decoding, joining, summarising
from monitor.spark.checkpoint import JobCheckpoint
from monitor.spark.driver import Driver
from monitor.spark.plan import Plan
from monitor.spark.shuffle import from_arrow, to_arrow
from tests.support.engine import NOW, Bench, Envelope, assert_same, by_id

SPARK = {"summaries_topic": "summaries", "checkpoint": "checkpoint"}
TASKS = 3
_HEADERS = pa.list_(pa.struct({"key": pa.string(), "value": pa.binary()}))
_CHANGED = {"id": pa.binary(), "expiry": pa.int64(), "events": pa.list_(pa.binary()), "chunk": pa.binary()}


class Folder(dict):
    read, create = dict.get, dict.__setitem__

    def delete(self, name):
        self.pop(name, None)

    def names(self):
        return list(self)


class Keyed(Envelope):
    def __init__(self, key):
        self.key = lambda: key


class Staged:
    """One model, named `m`. `daemon` is a `Bench` that reads the job's messages."""

    def __init__(self, folder, chunk_rows=200, kafka=None, **settings):
        self.daemon = Bench(folder, backtest=False, spark=SPARK, **settings)
        self.settings, self.kafka, self.chunk_rows = dict(self.daemon.settings), kafka or {}, chunk_rows
        self.sent, self.dead_letters, self.delivered, self.uptime = [], [], 0, 0
        self.new_checkpoint("first")

    def new_checkpoint(self, query, **changes):
        self.query, self.number, self.files, self.state = query, 0, Folder(), {}
        self.restart(**changes)

    def restart(self, **changes):
        self.settings |= changes
        document = {"kafka": self.kafka, "models": {"m": self.settings}}
        plan = Plan(build_config(document, self.daemon.folder / "config.yaml"), "m")
        self.plan = pickle.loads(pickle.dumps(plan))
        checkpoint = JobCheckpoint(self.files, "checkpoint", "m", plan.settings)
        self.driver = Driver(plan, checkpoint, self, "summaries")
        return self

    def deliver(self, messages, _seconds):
        for message in messages:
            (self.sent if message.topic == "summaries" else self.dead_letters).append(message)

    def batch(self, predictions=(), outcomes=(), *, lag=1, commit=True, seconds=0):
        """Each side is a list of events, or a dict of such lists by partition.

        Without `commit` the batch is published, and then Spark forgets it, as in a crash.
        """
        sides = {"predictions": predictions, "outcomes": outcomes}
        sides = {side: each if isinstance(each, dict) else {0: each} for side, each in sides.items()}
        sides = {side: sides[side] for side in self.plan.topics}
        floor = max(0, self.plan.generations.expired_by(self.driver.times.settled))
        state = deepcopy(self.state) if not commit else self.state
        changed = self._aggregate(sides, floor, state)
        self.uptime += seconds * 1_000_000
        left = {side: dict.fromkeys(partitions, lag) for side, partitions in sides.items()}
        began = Moment(NOW.wall, self.uptime)
        self.driver.run_batch(
            self.query, self.number, lambda times: self._stages(changed, times), left, began
        )
        if commit:
            self.number += 1
            self.state = {key: events for key, events in state.items() if key[1] > floor}
        return self

    def read(self, messages=None):
        """Give the daemon what it has not read yet, or else these messages."""
        if messages is None:
            messages, self.delivered = self.sent[self.delivered :], len(self.sent)
        for message in messages:
            records = Records("summaries", [message.value], np.zeros(1, np.int32), [Keyed(message.key)])
            self.daemon.engine.ingest(records, NOW)
        self.daemon.model = self.daemon.engine.models["m"]
        self.daemon.model.drain()
        return self.daemon

    def _aggregate(self, sides, floor, state):
        changed = {}
        for side, partitions in sides.items():
            for partition, events in partitions.items():
                for rows in decoding.decode(
                    self.plan, floor, self.number, self._source(side, partition, events)
                ):
                    for name, expiry, event, arrival, chunk in zip(*rows.to_pydict().values(), strict=True):
                        changed[name, expiry] = chunk
                        if event is not None:
                            held = sorted([*state.get((name, expiry), ()), (arrival, event)])
                            state[name, expiry] = held[: joining.MAX_EVENTS_OF_AN_ID]
        return [
            # Spark keeps an id's events in no order.
            {"id": name, "expiry": expiry, "chunk": chunk}
            | {"events": sorted((event for _, event in state.get((name, expiry), ())), key=crc32) or None}
            for (name, expiry), chunk in changed.items()
        ]

    def _source(self, side, partition, events):
        values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
        for start in range(0, len(values), self.chunk_rows):
            own = values[start : start + self.chunk_rows]
            same = {"topic": self.plan.topics.index(side), "partition": partition, "now": NOW.wall}
            columns = {name: [value] * len(own) for name, value in (same | {"timestamp": -1}).items()}
            columns |= {"key": pa.nulls(len(own), pa.binary()), "headers": pa.nulls(len(own), _HEADERS)}
            yield pa.record_batch(columns | {"value": own, "offset": range(start, start + len(own))})

    def _stages(self, changed, times):
        schema, tasks = pa.schema(_CHANGED), defaultdict(list)
        for row in changed:
            tasks[crc32(row["id"] + str(row["expiry"]).encode()) % TASKS].append(row)
        joined = [
            cargo
            for rows in tasks.values()
            for cargo in joining.join(
                self.plan, times, self.number, [pa.RecordBatch.from_pylist(rows, schema)]
            )
        ]
        parts = summarising.summarise(self.plan, times, _shuffled(joined))
        return summarising.merge(self.plan, _shuffled(parts))


def _shuffled(cargo):
    return from_arrow(to_arrow(sorted(cargo, key=lambda each: each[0])))


def in_batches(predictions, outcomes, count, seed=0):
    """Both sides cut at random, so that either may be ahead."""
    random = np.random.default_rng(seed)
    sides = []
    for events in (predictions, outcomes):
        edges = [0, *sorted(random.integers(0, len(events) + 1, count - 1)), len(events)]
        sides.append([events[edges[cut] : edges[cut + 1]] for cut in range(count)])
    return list(zip(*sides, strict=True))


# Spark weighs lost events once a batch, so alerts about them come at other times, and a share near their
# limit may raise one on one side only. The counts behind them are compared exactly.
LOSSES = {"late_predictions", "orphaned_outcomes", "rejected_events", "unreadable_predictions"}


def comparable(results):
    """Versions are not compared on Spark."""
    return by_id(each for each in results if each["kind"] != "comparison" and each.get("name") not in LOSSES)


def assert_like_one_daemon(found, expected):
    """Two benches, in their results and in all that they show."""
    shown = [asdict(bench.snapshot()) for bench in (found, expected)]
    assert_same(comparable(found.results), comparable(expected.results))
    for each in shown:
        for key in ("alerts", "alert_history"):
            each[key] = [alert for alert in each[key] if alert["name"] not in LOSSES]
        # Those times also decide how incidents are numbered, so only their contents are compared.
        in_incidents = {alert for incident in each.pop("incidents") for alert in incident["alerts"]}
        explained = {(firing["alert"], firing["cause"]) for firing in each.pop("firing_incidents")}
        each["incidents"] = (
            sorted(in_incidents.difference(LOSSES)),
            sorted(pair for pair in explained if pair[0] not in LOSSES),
        )
        del each["spark"]
        each["analyses"].pop("comparison", None)
        each["alerts"] = [alert for alert in each["alerts"] if alert["name"] != "spark" or alert["causes"]]
        each["drift_history"] = [
            {name: dict(value) if name == "psi" else value for name, value in point.items()}
            for point in each["drift_history"]
        ]
    assert_same(*shown)
