"""tidegauge itself, as the real command with its default settings and durability on."""

import re
import time

import numpy as np

from benchmarks.speed.measure import cpu_seconds, peak_megabytes
from benchmarks.speed.traffic import HOUR_MS, LABEL_DELAY_MS, START
from tests.support.daemon import Daemon

START_MICROS = int(START.astype(np.int64)) * 1000


def configure(folder, traffic, address, topics, reference, client="confluent"):
    kafka = {"bootstrap_servers": address, "predictions_topic": topics[0], "outcomes_topic": topics[1]}
    models = {f"m{n}": {"task": "binary", "reference": str(reference)} for n in range(traffic.models)}
    return Daemon(folder, {"kafka": kafka | {"client": client}, "commit_interval": "5s", "models": models})


def measure(daemon, traffic, feed=lambda: None):
    """From ready until every event is committed, and every step that can close has been scored."""
    last_window = (
        START_MICROS / 1e6 + (traffic.predictions * HOUR_MS // traffic.per_hour - LABEL_DELAY_MS) / 1000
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
