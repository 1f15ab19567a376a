"""tidegauge itself, as the real command with its default settings and durability on."""

import re
import time
from contextlib import closing
from itertools import cycle, product

import msgspec
import numpy as np

from benchmarks.speed.measure import cpu_seconds, peak_megabytes
from benchmarks.speed.traffic import HOUR_MS, LABEL_DELAY_MS, START, name_of
from monitor.common.units import DAY
from monitor.config.load import load_config
from monitor.daemon.state import DaemonState
from monitor.model.arrivals import digests_of
from monitor.model.pairs import PairFrame
from monitor.state.directory import StateDirectory
from tests.support.daemon import Daemon

_START_MICROS = int(START.astype(np.int64)) * 1000


def configure(folder, traffic, address, topics, reference, client="confluent"):
    kafka = {"bootstrap_servers": address, "predictions_topic": topics[0], "outcomes_topic": topics[1]}
    models = {f"m{n}": {"task": "binary", "reference": str(reference)} for n in range(traffic.models)}
    return Daemon(folder, {"kafka": kafka | {"client": client}, "commit_interval": "5s", "models": models})


def store_predictions(daemon, traffic):
    """Fill the join with five days of earlier predictions, without Kafka.

    Those that the outcomes will answer go through the join's own code. The rest are entries of the same form
    under random keys, written in order, which takes minutes instead of an hour.
    """
    config, random = load_config(daemon.config_path), np.random.default_rng(0)
    directory = StateDirectory(config.state_dir)
    with directory.locked(), closing(directory.open_store()) as store:
        ledger, count = DaemonState(config, store), traffic.predictions
        model = ledger.engine.models["m0"]
        times = _START_MICROS - random.integers(1, 5 * DAY, count)
        digests = digests_of([name_of(-1 - n) for n in range(count)])
        model.join.add_predictions(digests, times, [""] * count, [0.3] * count, [None] * count)
        model.performance.count_predictions(PairFrame(times, {}))
        prefixes = sorted({key[:-16] for key in model.entries.changed})
        values = [msgspec.msgpack.encode(entry) for entry in model.entries.changed.values()]
        ledger.commit()
        for prefix, first_byte in product(prefixes, range(256)):
            rows = random.integers(0, 256, ((traffic.stored - count) // len(prefixes) // 256, 16), np.uint8)
            rows[:, 0] = first_byte
            keys = rows[np.argsort(rows.view(">u8")[:, 0].astype(np.uint64))].view("V16").ravel().tolist()
            store.put_unread(zip(map(prefix.__add__, keys), cycle(values)))
            store.commit()
        ledger.engine.close()


def measure(daemon, traffic, feed=lambda: None):
    """From ready until every event is committed, and every step that can close has been scored."""
    last_window = (
        _START_MICROS / 1e6 + (traffic.predictions * HOUR_MS // traffic.per_hour - LABEL_DELAY_MS) / 1000
    )
    began = time.monotonic()
    with daemon:
        figures, pid = {"start": time.monotonic() - began, "scrape": 0}, daemon.process.pid
        cpu, wall = cpu_seconds(pid), time.time()
        feed()
        while True:
            time.sleep(1)
            began = time.monotonic()
            text = daemon.get("/metrics")
            figures["scrape"] = max(figures["scrape"], time.monotonic() - began)
            read = sum(_values(text, "predictions_total") + _values(text, "outcomes_total"))
            closed = _values(text, "drift_window_end_timestamp_seconds")
            if read == traffic.events and len(closed) == traffic.models and min(closed) >= last_window:
                break
        figures |= {"cpu": cpu_seconds(pid) - cpu, "peak": peak_megabytes(pid)}
        assert sum(_values(text, "matched_total")) == traffic.predictions
        assert not sum(_values(text, "late_total"))
        # The last commit may have waited for its interval, with nothing left to do.
        figures["wall"] = _values(text, "last_read_timestamp_seconds")[0] - wall
        figures |= {
            "pause": _values(text, "longest_pause_seconds")[0],
            "disk": _values(text, "state_bytes")[0],
        }
        daemon.kill()
        began = time.monotonic()
        daemon.start()
        restored = daemon.wait_for(lambda: daemon.value("predictions_total"), "the model's first snapshot")
        figures["restart"] = time.monotonic() - began
        assert restored == traffic.predictions, restored
    return figures


def _values(text, name):
    return [float(value) for value in re.findall(rf"^tidegauge_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)]
