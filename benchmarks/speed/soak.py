"""Months of event time through one daemon, to see whether its memory and its disk level off."""

import re
from contextlib import suppress
from itertools import islice

import numpy as np

from benchmarks.speed.measure import resident_megabytes
from benchmarks.speed.traffic import Traffic
from tests.support.daemon import tidegauge

_PER_HOUR = 200
_DAYS_IN_A_ROW = 10


def traffic_of(days):
    return Traffic(days * 24 * _PER_HOUR, per_hour=_PER_HOUR)


def run(daemon, traffic):
    """Sends a day at a time. Prints the use of each ten days, and then what `check` expects."""
    kafka, samples, messages = daemon.config["kafka"], [], traffic.messages()
    topics, daily = (kafka["predictions_topic"], kafka["outcomes_topic"]), 24 * traffic.per_hour
    daemon.configure(daemon.config | {"commit_interval": "200ms"})
    print("days      memory, MB (mean, most)   disk, MB (mean, most)")
    with daemon:
        for day in range(1, traffic.predictions // daily + 1):
            traffic.send(kafka["bootstrap_servers"], topics, islice(messages, 2 * daily))
            daemon.wait_until("matched_total", day * daily)
            samples.append((resident_megabytes(daemon.process.pid), _disk_megabytes(daemon.folder / "state")))
            if day % _DAYS_IN_A_ROW == 0:
                latest = np.array(samples[-_DAYS_IN_A_ROW:]).T
                figures = (f"{each.mean():10,.0f} {each.max():10,.0f}" for each in latest)
                print(f"{day - _DAYS_IN_A_ROW + 1:3} to {day:3}", *figures, flush=True)
    report = tidegauge("check", daemon.config_path).stdout
    print(*re.findall(r"^  (?:state|disk) .*", report, re.MULTILINE), sep="\n")


def _disk_megabytes(folder):
    """As `du` counts it, so with the room that RocksDB reserves for its log."""
    blocks = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            blocks += path.stat().st_blocks
    return blocks * 512 / 1e6
