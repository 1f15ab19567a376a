"""Estimated against realised accuracy on real flights, through `tidegauge replay` with no outcomes.

python -m benchmarks.estimation FLIGHTS_DELAY_FOLDER [--nannyml PYTHON] [--seeds N]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

ROWS = 5_000
TILTS = np.linspace(-2, 2, 11)
_FIRST_WINDOW = pd.Timestamp("2014-01-01", tz="UTC")


def read_stream(folder: Path) -> pd.DataFrame:
    """The predictions that have a label, in order of time."""
    predictions, outcomes = (
        pd.read_json(folder / f"{side}.jsonl.gz", lines=True, precise_float=True)
        for side in ("predictions", "outcomes")
    )
    return predictions[["id", "timestamp", "score"]].merge(outcomes[["id", "label"]])


def tilted(stream: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A window for each tilt b, drawn with weights exp(b z), where z is the score's standardised rank."""
    ranks, random = stream.score.rank(), np.random.default_rng(seed)
    z = (ranks - ranks.mean()) / ranks.std()
    windows = (
        stream.sample(ROWS, replace=True, weights=np.exp(tilt * z), random_state=random).assign(window=place)
        for place, tilt in enumerate(TILTS)
    )
    return pd.concat(windows, ignore_index=True)


def unaltered(stream: pd.DataFrame) -> pd.DataFrame:
    return stream.assign(window=np.arange(len(stream)) // ROWS)[: len(stream) // ROWS * ROWS]


def errors(reference: Path, rows: pd.DataFrame, nannyml: Path | None = None) -> dict[str, float]:
    """Each method's mean absolute error in the windows' accuracy."""
    truth = _is_right(rows).groupby(rows.window).mean().to_numpy()
    with tempfile.TemporaryDirectory() as scratch:
        estimates = {
            "tidegauge": _replay(reference, rows, Path(scratch)),
            "no change": _is_right(pd.read_csv(reference)).mean(),
        }
        if nannyml is not None:
            estimates["NannyML"] = _cbpe(nannyml, reference, rows, Path(scratch))
    return {name: float(np.abs(truth - estimate).mean()) for name, estimate in estimates.items()}


def _is_right(rows: pd.DataFrame) -> pd.Series:
    return (rows.score >= 0.5) == rows.label


def _replay(reference: Path, rows: pd.DataFrame, scratch: Path) -> np.ndarray:
    config, predictions = scratch / "config.yaml", scratch / "predictions.csv"
    model = {"task": "binary", "reference": str(reference.resolve()), "features": {}}
    config.write_text(json.dumps({"models": {"flights": model}}))
    times = _FIRST_WINDOW + pd.to_timedelta(rows.window, "h")
    table = pd.DataFrame({"timestamp": times, "score": rows.score})
    table.to_csv(predictions, index_label="id")
    command = [sys.executable, "-m", "monitor", "replay", config, "--predictions", predictions, "--json"]
    lines = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return np.array([line["metrics"]["accuracy"] for line in lines if line["kind"] == "estimate"])


def _cbpe(python: Path, reference: Path, rows: pd.DataFrame, scratch: Path) -> np.ndarray:
    stream, output = scratch / "stream.csv", scratch / "cbpe.csv"
    rows[["score"]].to_csv(stream, index=False)
    command = [python, "-I", Path(__file__).with_name("estimation_nannyml.py"), reference, stream, output]
    subprocess.run([*command, str(ROWS)], check=True, env=os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"})
    return pd.read_csv(output).accuracy.to_numpy()


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--nannyml", type=click.Path(exists=True, path_type=Path), help="A Python that has it.")
@click.option("--seeds", default=3)
def main(folder: Path, nannyml: Path | None, seeds: int) -> None:
    stream = read_stream(folder)
    streams = {f"tilted, seed {seed}": tilted(stream, seed) for seed in range(seeds)}
    streams["unaltered"] = unaltered(stream)
    found = {name: errors(folder / "reference.csv.gz", rows, nannyml) for name, rows in streams.items()}
    table = pd.DataFrame(found).T
    for rival in table.columns[1:]:
        table[f"over {rival}"] = table.tidegauge / table[rival]
    click.echo(table.round(4).to_string())


if __name__ == "__main__":
    main()
