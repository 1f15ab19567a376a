"""The engine in this process, fed from lists, with the cuts and restarts that a test asks for."""

import json
from datetime import UTC, datetime
from itertools import permutations

import numpy as np
import pandas as pd

from monitor.common.clock import Moment
from monitor.config.load import build_config
from monitor.engine.engine import Engine
from monitor.engine.views import report_totals
from monitor.events.records import Records
from monitor.state.store import Store
from sinks.results import encode_result

START = 1_735_689_600  # 2025-01-01T00:00:00Z
HOUR, DAY = 3600, 86_400
NOW = Moment((START + 1000 * DAY) * 1_000_000, 0)


def at(seconds):
    """RFC 3339, this long after START."""
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def prediction(name, seconds, features=None, **fields):
    return {"id": str(name), "timestamp": at(seconds), "features": features or {}, **fields}


def outcome(name, seconds, **fields):
    return {"id": str(name), "timestamp": at(seconds), **fields}


def write_reference(folder, name="reference.csv", **columns):
    pd.DataFrame(columns).to_csv(folder / name, index=False)
    return name


def assert_same(found, expected, tolerance=1e-9, where="result"):
    """Equal in structure, text and counts, and in figures to the tolerance."""
    if isinstance(expected, dict):
        unshared = [
            [one[key] for key in one if key not in other] for one, other in permutations((found, expected))
        ]
        assert found.keys() == expected.keys(), (where, *(each[:3] for each in unshared))
        for key, value in expected.items():
            assert_same(found[key], value, tolerance, f"{where}.{key}")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), where
        for place, value in enumerate(expected):
            assert_same(found[place], value, tolerance, f"{where}[{place}]")
    elif isinstance(expected, float):
        assert abs(found - expected) <= tolerance * max(1, abs(expected)), (where, found, expected)
    else:
        assert found == expected, (where, found, expected)


def by_id(results):
    return {result["id"]: result for result in results}


class Envelope:
    def key(self):
        return None

    headers = key

    def offset(self):
        return 0

    def timestamp(self):
        return 0, -1


class Bench:
    """One model, named `m`, with state and reference files in `folder`."""

    def __init__(self, folder, backtest=True, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.backtest, self.settings = folder, backtest, {"task": "binary"} | settings
        self.results, self.rejects = [], []
        self._open()

    def _open(self):
        config = build_config({"models": {"m": self.settings}}, self.folder / "config.yaml")
        self.store = Store(self.folder / "store", durable=False)
        self.engine = Engine(config, self.store, self._keep, NOW.wall, backtest=self.backtest)
        self.model = self.engine.models["m"]

    def _keep(self, result):
        self.results.append(json.loads(encode_result(result)))

    def feed(self, side, events, partition=0):
        """Like one chunk of a file. Events are dicts, or bytes as they are."""
        values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
        if values:
            partitions = np.full(len(values), partition, np.int32)
            self.rejects += self.engine.ingest(
                Records(side, values, partitions, [Envelope()] * len(values)), NOW
            )
            self.model.watermarks[side].follow_file()
            self.model.drain()
        return self

    def play(self, predictions, outcomes=(), seed=None, cuts=20, restarts=0):
        """Without a seed, each side whole. With one: random cuts, in a random interleaving, and restarts."""
        sides = {"predictions": list(predictions), "outcomes": list(outcomes)}
        if seed is None:
            return self.feed("predictions", sides["predictions"]).feed("outcomes", sides["outcomes"])
        random = np.random.default_rng(seed)
        parts = {}
        for side, events in sides.items():
            edges = [0, *sorted(random.integers(0, len(events) + 1, cuts)), len(events)]
            parts[side] = iter([events[edges[cut] : edges[cut + 1]] for cut in range(cuts + 1)])
        turns = random.permutation([*sides] * (cuts + 1) + ["restart"] * restarts + ["commit"] * cuts)
        for turn in turns.tolist():
            self.feed(turn, next(parts[turn])) if turn in sides else getattr(self, turn)()
        return self

    def commit(self):
        self.engine.save()
        self.store.commit()

    def restart(self, **changes):
        self.commit()
        self.close()
        self.settings |= changes
        self._open()
        return self

    def snapshot(self):
        self.commit()
        return self.engine.snapshot(NOW.wall).models[0]

    def finish(self):
        """End the input, and return the totals line."""
        for side in ("outcomes", "predictions"):
            self.model.end(side)
        report_totals(self.model)
        return self.results[-1]

    def lines(self, kind, **fields):
        return [each for each in self.results if each["kind"] == kind and fields.items() <= each.items()]

    def close(self):
        self.engine.close()
        self.store.close()
