"""The CPU time of `replay` on real, sparse traffic, beside another checkout of tidegauge.

python -m benchmarks.sparse --data DATA --checkout FOLDER
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import yaml

from benchmarks.speed.measure import run_counting_cpu

HERE = Path(__file__).parents[1]
CASES = {
    "init": ("flights_delay", {}),
    "steps": ("flights_delay", {"step": "5m"}),
    "defaults": ("flights_delay", {"window": "1h"}),
    "segments": ("flights_delay", {"segments": ["origin"]}),
}


def tidegauge(checkout, *arguments):
    command, environment = [sys.executable, "-m", "monitor", *arguments], os.environ | {"PYTHONPATH": ""}
    return run_counting_cpu(command, cwd=checkout, env=environment, stderr=subprocess.PIPE)


@click.command()
@click.option("--data", type=click.Path(exists=True, resolve_path=True, path_type=Path), required=True)
@click.option("--checkout", type=click.Path(exists=True, resolve_path=True, path_type=Path), required=True)
@click.option("--case", "cases", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--rounds", default=2, help="The two take turns, and the quickest run of each counts.")
def main(data, checkout, cases, rounds):
    print("| Case | The other checkout, µs an event | This one | Ratio |\n|---|---|---|---|")
    for case in cases:
        name, changes = CASES[case]
        drafted, _ = tidegauge(
            checkout, "init", "--reference", data / name / "reference.csv.gz", "--name", name
        )
        config = yaml.safe_load(drafted)
        config["models"][name] |= changes
        files = [f"--{side}={data / name / side}.jsonl.gz" for side in ("predictions", "outcomes")]
        seconds = {checkout: [], HERE: []}
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            yaml.safe_dump(config, file, sort_keys=False)
            file.flush()
            for folder in [*seconds] * rounds:
                lines, used = tidegauge(folder, "replay", file.name, *files, "--json")
                seconds[folder].append(used)
        totals = json.loads(lines.splitlines()[-1])
        other, own = (
            min(each) * 1e6 / (totals["predictions"] + totals["outcomes"]) for each in seconds.values()
        )
        print(f"| {case} | {other:.0f} | {own:.0f} | {own / other:.2f} |", flush=True)


if __name__ == "__main__":
    main()
