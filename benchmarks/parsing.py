"""The CPU time of reading one timestamp or one mapped message, beside another checkout."""

import json
import os
import subprocess
import sys
import time
import timeit
from pathlib import Path

import click

_COUNT = 2_000


def measure():
    """Microseconds for each value, in whichever checkout is on the path."""
    from monitor.events.formats.json import parse_json
    from monitor.events.times import to_micros

    times = [f"2025-04-03 09:{n // 60:02}:{n % 60:02}.{n * 499:06} UTC" for n in range(_COUNT)]
    features = [{f"n{k}": round((n + k) / 7, 4) for k in range(20)} for n in range(_COUNT)]
    messages = [json.dumps({"request": {"id": "a", "inputs": each}, "p": 0.5}).encode() for each in features]
    cases = {
        "a BigQuery timestamp": lambda: to_micros(times, "UTC"),
        "a mapped message of 20 features": lambda: all(map(parse_json, messages)),
    }
    return {
        name: min(timeit.repeat(case, timer=time.process_time, number=1, repeat=9)) / _COUNT * 1e6
        for name, case in cases.items()
    }


@click.command()
@click.option("--checkout", type=click.Path(exists=True), help="Measure another checkout too.")
def main(checkout):
    script = f"import runpy, json; print(json.dumps(runpy.run_path({__file__!r})['measure']()))"
    for name, folder in (("this", Path(__file__).parents[1]), ("other", checkout)):
        if folder:
            environment = os.environ | {"PYTHONPATH": ""}
            output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment)
            for case, micros in json.loads(output).items():
                print(f"{name}: {case}: {micros:.2f} µs")


if __name__ == "__main__":
    main()
