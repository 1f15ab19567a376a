"""The real job on this machine's cores, and the daemon that merges its summaries."""

import json
import time
from contextlib import suppress

import numpy as np
import psutil

from benchmarks.speed.measure import cpu_seconds
from benchmarks.speed.traffic import HOUR_MS, PARTITIONS, stamps
from tests.support.kafka import write
from tests.support.spark import SparkJob

_WARM_UP_BATCHES = 2
_IDLE_BATCHES = 8


class Metered(SparkJob):
    """Python workers come and go, and leave no account, so each is read whenever the job is waited for."""

    def __init__(self, daemon):
        super().__init__(daemon.config_path, command=[*daemon.command, "spark"])
        self._seconds = {"jvm": {}, "python": {}}

    def wait_for(self, condition, what, seconds=3600):
        return super().wait_for(lambda: self.used() and condition(), what, seconds)

    def used(self, before=None):
        """CPU seconds, so far or since an earlier reading."""
        for process in self.processes():
            with suppress(psutil.Error):
                part = "jvm" if process.name() == "java" else "python"
                self._seconds[part][process.pid] = sum(process.cpu_times()[:2])
        return {part: sum(own.values()) - (before or {}).get(part, 0) for part, own in self._seconds.items()}


def published(job):
    return sum(each["events"] for each in job.events("batch published"))


def last_commit(daemon):
    return max(int(each.name) for each in (daemon.folder / "checkpoint" / "commits").glob("[0-9]*"))


def measure(daemon, traffic, broker, topics, *, upkeep):
    """Seconds of CPU for each event once warm. With `upkeep`, also for an empty batch and for a sweep."""
    with Metered(daemon) as job:
        job.wait_for(lambda: len(job.events("batch published")) >= _WARM_UP_BATCHES, "a warm start")
        before, began, warm_up = job.used(), time.monotonic(), published(job)
        job.wait_for(lambda: published(job) == traffic.events, "every event")
        events = traffic.events - warm_up
        figures = {part: seconds / events for part, seconds in job.used(before).items()}
        figures["rate"] = events / (time.monotonic() - began)
        figures["memory"] = sum(each.memory_info().rss for each in job.processes())
        if upkeep:
            figures |= _upkeep(job, daemon, traffic, broker, topics)
        job.stop()
    with daemon:
        before = cpu_seconds(daemon.process.pid)
        daemon.wait_until("matched_total", traffic.predictions)
        daemon.wait_until("lag_offsets", 0)
        figures["merge"] = (cpu_seconds(daemon.process.pid) - before) / traffic.events
    return figures


def _upkeep(job, daemon, traffic, broker, topics):
    start = last_commit(daemon) + 3
    job.wait_for(lambda: last_commit(daemon) >= start, "an idle job")
    before = job.used()
    job.wait_for(lambda: last_commit(daemon) >= start + _IDLE_BATCHES, "empty batches")
    empty = sum(job.used(before).values()) / _IDLE_BATCHES

    before, sweeps = job.used(), len(job.events("expired generations dropped"))
    _close(broker, topics)
    job.wait_for(lambda: len(job.events("expired generations dropped")) > sweeps, "a sweep of everything")
    return {"empty": empty, "sweep": sum(job.used(before).values()) / traffic.predictions}


def state_bytes(daemon, events):
    """Of the executors' RocksDB files, which the config has compacted after each batch."""
    with Metered(daemon) as job:
        job.wait_for(lambda: published(job) == events, "every event")
        start = last_commit(daemon)
        job.wait_for(lambda: last_commit(daemon) >= start + 2, "the last compaction")
        return sum(path.stat().st_size for path in (daemon.folder / "scratch").glob("**/workingDir*/*.sst"))


def _close(broker, topics):
    """Carry every partition a hundred days on."""
    [stamp] = stamps(np.array([2400 * HOUR_MS]))
    for topic in topics:
        for partition in range(PARTITIONS):
            event = {"model": "m0", "timestamp": stamp, "score": 0.5, "label": 1}
            events = [json.dumps(event | {"id": f"{topic}-{partition}-{n}"}).encode() for n in range(3)]
            write(broker, topic, events, partition)
