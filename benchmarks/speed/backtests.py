"""`tidegauge backtest`, Evidently and NannyML on the same daily windows of the flights. Needs uv."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.speed.measure import run_counting_cpu
from tests.support.daemon import COMMAND

TOOLS = {"evidently": ["evidently==0.7.23", "pandas<3"], "nannyml": ["nannyml==0.13.1", "statsmodels"]}


def write_tables(source, folder, days):
    """The reference, and the labelled flights of the first days after it."""
    predictions, outcomes = (
        pd.read_json(source / f"{side}.jsonl.gz", lines=True) for side in ("predictions", "outcomes")
    )
    stream = predictions[["id", "timestamp", "score"]].join(pd.DataFrame(list(predictions["features"])))
    stream = stream.merge(outcomes[["id", "label"]], on="id")
    stream = stream[stream["timestamp"] < stream["timestamp"].min().floor("D") + pd.Timedelta(days=days)]
    reference = pd.read_csv(source / "reference.csv.gz", parse_dates=["timestamp"]).dropna(subset="label")
    reference.astype({"label": int}).to_parquet(folder / "reference.parquet", index=False)
    stream[reference.columns].to_parquet(folder / "stream.parquet", index=False)
    print(f"{len(reference):,} rows of reference, and {len(stream):,} in {days} days")
    return folder / "reference.parquet", folder / "stream.parquet"


def run_tool(name, folder, reference, stream):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    python = folder / name / "bin" / "python"
    subprocess.run(["uv", "venv", "--quiet", "--no-project", "--python=3.11", folder / name], check=True)
    install = ["uv", "pip", "install", "--quiet", "--python", python, *TOOLS[name], "pyarrow"]
    subprocess.run(install, check=True, cwd=folder)
    # The first import compiles the tool's modules, which is no part of a backtest.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    script = Path(__file__).with_name("batch_tools.py")
    pd.read_parquet(stream).head(200).to_parquet(short := folder / "short.parquet")
    run_counting_cpu([python, "-P", script, name, short, short], env=environment)
    output, cpu = run_counting_cpu([python, "-P", script, name, reference, stream], env=environment)
    return json.loads(output.splitlines()[-1]), cpu


def run_tidegauge(reference, stream):
    output, cpu = run_counting_cpu(
        [*COMMAND, "backtest", stream, "--reference", reference, "--window=1d", "--json"]
    )
    results = [each for each in map(json.loads, output.splitlines()) if each["kind"] == "performance"]
    latest = {each["start"]: each["metrics"]["roc_auc"] for each in results}
    return [latest[start] for start in sorted(latest)], cpu


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--days", default=28, show_default=True)
def main(data, days):
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        tables = write_tables(data / "flights_delay", Path(scratch), days)
        own, own_cpu = run_tidegauge(*tables)
        print(f"tidegauge  {own_cpu:6.1f} s, {len(own)} windows", flush=True)
        for name in TOOLS:
            scores, cpu = run_tool(name, Path(scratch), *tables)
            gap = np.abs(np.subtract(scores, own)).max()
            print(f"{name:10} {cpu:6.1f} s, {cpu / own_cpu:.1f} times; ROC AUC within {gap:.4f}")


if __name__ == "__main__":
    main()
