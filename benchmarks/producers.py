"""A month of batch, periodic, bursty and skewed producers, on a fake clock: python -m benchmarks.producers

Each runs healthy for 30 days through the engine with default settings, and then stops for good.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import structlog

from detectors.column import Array
from monitor.common.clock import Moment
from monitor.common.units import DAY, HOUR, MINUTE, SECOND
from monitor.config.load import build_config
from monitor.engine.engine import Engine
from monitor.events.records import Records
from monitor.state.store import Store
from sinks.results import Result, encode_result

START = 1_736_121_600 * SECOND  # Monday 6 January 2025.
_TICK = 5 * MINUTE


class Delivery(NamedTuple):
    """Events that reach the daemon together. Times count from `START`."""

    arrives: int
    times: Array
    partitions: Array


class _NoEnvelope:
    def key(self) -> None: ...
    def headers(self) -> None: ...
    def offset(self) -> int:
        return 0

    def timestamp(self) -> tuple[int, int]:
        return 0, -1


class FakeDaemon:
    """The engine with one model, on a clock that the caller moves, and topics that never have a lag."""

    def __init__(self, folder: Path, partitions: int = 1, **settings: Any) -> None:
        self._config = build_config({"models": {"m": {"task": "binary"} | settings}}, folder / "config.yaml")
        self._folder, self._partitions, self._serial = folder, partitions, 0
        self.now = 0
        self.results: list[dict[str, Any]] = []
        """Each has `seen`, the fake clock when it was reported."""
        self._open()

    def run_until(self, time: int) -> None:
        while self.now < time:
            self.now = min(time, (self.now // _TICK + 1) * _TICK)
            self._turn()

    def deliver(self, delivery: Delivery) -> None:
        self.run_until(delivery.arrives)
        events = [{"id": self._serial + row, "score": 0.5} for row in range(len(delivery.times))]
        self._serial += len(events)
        self.send("predictions", events, delivery.times, delivery.partitions)

    def send(self, topic: str, events: list[dict[str, Any]], times: Any, partitions: Any = 0) -> None:
        stamps = np.datetime_as_string((START + np.asarray(times)).astype("datetime64[us]"), timezone="UTC")
        values: list[bytes | None] = [
            json.dumps(event | {"timestamp": stamp}).encode()
            for event, stamp in zip(events, stamps.tolist(), strict=True)
        ]
        numbers = np.zeros(len(values), np.int32) + np.asarray(partitions, np.int32)
        self.engine.ingest(Records(topic, values, numbers, [_NoEnvelope()] * len(values)), self._moment)
        self._turn()

    def restart(self) -> None:
        self.close()
        self._open()

    def lines(self, kind: str, **fields: Any) -> list[dict[str, Any]]:
        return [each for each in self.results if each["kind"] == kind and fields.items() <= each.items()]

    def close(self) -> None:
        self.engine.save()
        self._store.commit()
        self.engine.close()
        self._store.close()

    @property
    def _moment(self) -> Moment:
        return Moment(START + self.now, self.now + SECOND)

    def _open(self) -> None:
        self._store = Store(self._folder / "state", durable=False)
        self.engine = Engine(self._config, self._store, self._keep, self._moment.wall)
        self.model = self.engine.models["m"]
        self._turn()

    def _keep(self, result: Result) -> None:
        self.results.append(json.loads(encode_result(result)) | {"seen": self.now})

    def _turn(self) -> None:
        caught_up = dict.fromkeys(range(self._partitions), self._moment.uptime)
        self.engine.follow_topics({"predictions": caught_up, "outcomes": caught_up}, self._moment)
        self.model.drain()


Random = np.random.Generator


def _spread(random: Random, start: int, end: int, mean: float) -> Array:
    return np.sort(random.integers(start, end, random.poisson(mean)))


def _in_parts(random: Random, arrives: int, times: Array, partitions: int) -> Iterator[Delivery]:
    """A consumer gets a large batch a few partitions at a time, so that it sees no overall order."""
    numbers = random.integers(partitions, size=len(times))
    for part in range(3):
        if (rows := numbers % 3 == part).any():
            yield Delivery(arrives + part * SECOND, times[rows], numbers[rows])


def nightly(random: Random, end: int, partitions: int) -> Iterator[Delivery]:
    """A job starts at about 02:00, takes one to three hours, and stamps every row with its start."""
    for day in range(0, end, DAY):
        start = day + 2 * HOUR + int(random.integers(10 * MINUTE))
        times = np.full(random.poisson(600), start)
        yield from _in_parts(random, start + int(random.integers(HOUR, 3 * HOUR)), times, partitions)


def hourly(random: Random, end: int, partitions: int) -> Iterator[Delivery]:
    """At twenty past each hour, the last hour's predictions are exported, which takes up to ten minutes."""
    for cut in range(80 * MINUTE, end, HOUR):
        times = _spread(random, cut - HOUR, cut, 100)
        yield from _in_parts(random, cut + int(random.integers(10 * MINUTE)), times, partitions)


def bursty(random: Random, end: int, partitions: int) -> Iterator[Delivery]:
    """From 08:00 to 20:00, three bursts an hour at random, each of about 20 predictions in a few seconds."""
    for day in range(0, end, DAY):
        for time in _spread(random, day + 8 * HOUR, day + 20 * HOUR, 36).tolist():
            times = np.sort(time - random.integers(5 * SECOND, size=random.geometric(1 / 20)))
            yield Delivery(time, times, random.integers(partitions, size=len(times)))


def skewed(random: Random, end: int, partitions: int) -> Iterator[Delivery]:
    """Three clocks share all partitions: one is right, one two minutes slow, and one 40 minutes fast."""
    for time in range(_TICK, end, _TICK):
        times = _spread(random, time - _TICK, time, 12)
        times += random.choice([0, -2 * MINUTE, 40 * MINUTE], len(times), p=[0.45, 0.45, 0.1])
        if len(times):
            yield Delivery(time, times, random.integers(partitions, size=len(times)))


PRODUCERS: dict[str, Callable[[Random, int, int], Iterator[Delivery]]] = {
    each.__name__: each for each in (nightly, hourly, bursty, skewed)
}


@dataclass(frozen=True)
class Month:
    predictions: int
    late: int
    carried: int
    in_windows: int
    """Predictions that some closed window has counted."""
    false_alerts: list[str]
    alerted_after: int | None
    """From the first delivery that was missed to the alert."""


def simulate(name: str, partitions: int, seed: int, days: int = 30) -> Month:
    stops = days * DAY + 11 * HOUR
    deliveries = list(PRODUCERS[name](np.random.default_rng([seed, partitions]), stops + 2 * DAY, partitions))
    missed = next(each.arrives for each in deliveries if each.arrives >= stops)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(FakeDaemon(Path(folder), partitions, outcomes_topic=None, learn_for="60d")) as daemon,
    ):
        for delivery in deliveries:
            if delivery.arrives < stops:
                daemon.deliver(delivery)
        daemon.run_until(missed + 2 * DAY)
        counts, windows = daemon.model.state.counts, daemon.model.drift.history.points()
    alerts = daemon.lines("alert", state="firing")
    found = [each["seen"] for each in alerts if each["seen"] >= stops and each["name"] == "data_quality"]
    return Month(
        counts.predictions,
        counts.late,
        counts.carried,
        sum(window.count for window in windows),
        [f"{each['time']} {each['summary']}" for each in alerts if each["seen"] < stops],
        found[0] - missed if found else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("producers", nargs="*", default=list(PRODUCERS))
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 8, 64])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    print("| Producer | Partitions | Predictions | Late | Carried | False alerts | Outage alerted after |")
    print("|---|---|---|---|---|---|---|")
    false_alerts: Counter[str] = Counter()
    for name in arguments.producers:
        for partitions in arguments.partitions:
            month = simulate(name, partitions, arguments.seed)
            assert month.in_windows == month.predictions - month.late, month
            false_alerts.update(f"{name}, {partitions}: {each}" for each in month.false_alerts)
            after = "never" if month.alerted_after is None else f"{month.alerted_after / MINUTE:.0f} min"
            counts = month.predictions, month.late, month.carried, len(month.false_alerts)
            print(
                f"| {name} | {partitions} | {' | '.join(f'{each:,}' for each in counts)} | {after} |",
                flush=True,
            )
    print(*false_alerts, sep="\n")


if __name__ == "__main__":
    main()
