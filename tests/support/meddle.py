"""The daemon with one fault wired in: python -m tests.support.meddle FAULT ARGUMENT run CONFIG"""

import os
import pkgutil
import signal
import sys
import time
from pathlib import Path

from monitor.cli import main
from monitor.engine.engine import Engine


def crash_after(step):
    """SIGKILL just after the first call of `step`, given as module:name, once new records are taken in."""
    owner_name, _, name = step.rpartition("." if "." in step.partition(":")[2] else ":")
    owner, took_in = pkgutil.resolve_name(owner_name), []
    original, ingest = getattr(owner, name), Engine.ingest

    def noting(*arguments):
        took_in.append(True)
        return ingest(*arguments)

    def crashing(*arguments):
        result = original(*arguments)
        if took_in:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    Engine.ingest = noting
    setattr(owner, name, crashing)


def clock_offset(path):
    """The wall clock is off by the seconds that the names of the files in a folder add up to."""
    true_time = time.time_ns
    time.time_ns = lambda: true_time() + sum(int(each.name) for each in Path(path).iterdir()) * 10**9


if __name__ == "__main__":
    {"crash_after": crash_after, "clock_offset": clock_offset}[sys.argv.pop(1)](sys.argv.pop(1))
    main()
