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


def used(job):
    """CPU seconds so far: in the JVM, and in Python, whose workers may come and go."""
    seconds = {"jvm": 0.0, "python": 0.0}
    for process in job.processes():
        with suppress(psutil.Error):
            times, is_java = process.cpu_times(), process.name() == "java"
            seconds["jvm" if is_java else "python"] += times.user + times.system
            seconds["python"] += times.children_user + times.children_system
    return seconds


def since(before, job):
    return {part: seconds - before[part] for part, seconds in used(job).items()}


def published(job):
    return sum(each["events"] for each in job.events("batch published"))


def last_commit(daemon):
    return max(int(each.name) for each in (daemon.folder / "checkpoint" / "commits").glob("[0-9]*"))


def measure(daemon, traffic, broker, topics):
    """Seconds of CPU: for each event once warm, for an empty batch, and for each id that a sweep drops."""
    with SparkJob(daemon.config_path) as job:
        job.wait_for(lambda: len(job.events("batch published")) >= _WARM_UP_BATCHES, "a warm start")
        before, began, warm_up = used(job), time.monotonic(), published(job)
        job.wait_for(lambda: published(job) == traffic.events, "every event", 3600)
        events = traffic.events - warm_up
        figures = {part: seconds / events for part, seconds in since(before, job).items()}
        figures["rate"] = events / (time.monotonic() - began)
        figures["memory"] = sum(each.memory_info().rss for each in job.processes())

        job.wait_for(lambda: job.events("expired generations dropped"), "the first sweep")
        start = last_commit(daemon) + 3
        job.wait_for(lambda: last_commit(daemon) >= start, "an idle job")
        before = used(job)
        job.wait_for(lambda: last_commit(daemon) >= start + _IDLE_BATCHES, "empty batches")
        figures["empty"] = sum(since(before, job).values()) / _IDLE_BATCHES

        before, sweeps = used(job), len(job.events("expired generations dropped"))
        _close(broker, topics)
        job.wait_for(lambda: len(job.events("expired generations dropped")) > sweeps, "a sweep of everything")
        figures["sweep"] = sum(since(before, job).values()) / traffic.predictions
        job.stop()
    with daemon:
        before = cpu_seconds(daemon.process.pid)
        daemon.wait_until("matched_total", traffic.predictions)
        daemon.wait_until("lag_offsets", 0)
        figures["merge"] = (cpu_seconds(daemon.process.pid) - before) / traffic.events
    return figures


def state_bytes(daemon, events):
    """Of the executors' RocksDB files, which the config has compacted after each batch."""
    with SparkJob(daemon.config_path) as job:
        job.wait_for(lambda: published(job) == events, "every event", 3600)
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
