"""Months of event time through one daemon, to see whether its memory and its disk level off."""

import re
import time
from contextlib import suppress

import numpy as np

from benchmarks.speed.measure import cpu_seconds, resident_megabytes
from tests.support.daemon import tidegauge

DAYS = 90
_DAYS_IN_A_ROW = 10


def run(daemon, traffic):
    """Prints what `check` expects, and then the daemon's use for each ten days."""
    report = tidegauge("check", daemon.config_path).stdout
    print(*re.findall(r"^  (?:state|disk) .*", report, re.MULTILINE), sep="\n", flush=True)
    samples, read = [], 0
    with daemon:
        pid = daemon.process.pid
        while read < traffic.predictions:
            used = cpu_seconds(pid)
            # Paced by the daemon's work, so that a busy machine gives no more samples than a quiet one.
            for _ in range(50):
                time.sleep(0.2)
                if cpu_seconds(pid) > used + 1:
                    break
            read = daemon.value("predictions_total") or 0
            day = read / traffic.per_hour / 24
            samples.append((day, resident_megabytes(pid), _disk_megabytes(daemon.folder / "state")))
        daemon.wait_until("matched_total", traffic.predictions)
    days, memory, disk = np.array(samples).T
    print("days      memory, MB (mean, most)   disk, MB (mean, most)")
    for first in range(0, DAYS, _DAYS_IN_A_ROW):
        if (own := (days > first) & (days <= first + _DAYS_IN_A_ROW)).any():
            figures = (f"{each[own].mean():10,.0f} {each[own].max():10,.0f}" for each in (memory, disk))
            print(f"{first + 1:2} to {first + _DAYS_IN_A_ROW}", *figures, flush=True)


def _disk_megabytes(folder):
    """As `du` counts it, so with the room that RocksDB reserves for its log."""
    blocks = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            blocks += path.stat().st_blocks
    return blocks * 512 / 1e6
