import json
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

from detectors.recalibration import METHODS, Method
from monitor.backtest.replay import Backtest
from monitor.cli.options import PATH, config_argument, outcomes_option, show_progress
from monitor.common.errors import InputError
from monitor.config.load import load_config
from monitor.events.times import to_micros
from monitor.recalibration import document
from monitor.recalibration.sources import from_files, from_state


@click.command()
@config_argument
@click.argument("model", required=False)
@click.option("--predictions", type=PATH, metavar="FILE", help="Read files instead of the state.")
@outcomes_option
@click.option("--from", "since", metavar="TIME", help="Leave out earlier windows.")
@click.option("--folds", type=click.IntRange(2, 20), default=4, show_default=True, help="To validate on.")
@click.option("--method", type=click.Choice(METHODS), help="Write this map instead of the best.")
@click.option("--output", type=PATH, metavar="FILE.json", help="Write the map here instead of printing it.")
def recalibrate(
    config_path: Path,
    model: str | None,
    predictions: Path | None,
    outcomes: Path | None,
    since: str | None,
    folds: int,
    method: Method | None,
    output: Path | None,
) -> None:
    """Fit a map from MODEL's scores to probabilities, as JSON. A config's only model need not be named."""
    if (predictions is None) != (outcomes is None):
        raise click.UsageError("give both --predictions and --outcomes, or neither")
    if output is not None and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"cannot write the map to {output}: it must name a file in a folder that exists")
    config = load_config(config_path)
    if model is None and len(config.models) == 1:
        [model] = config.models
    if model is None or (settings := config.models.get(model)) is None:
        raise InputError(f"name one of the models in {config_path}: {', '.join(config.models)}")
    if not settings.abilities.has_confidence or not settings.has_outcomes:
        raise InputError(f"{model} cannot be recalibrated: that needs a classifier with outcomes")
    start = None
    if since is not None:
        times, unreadable = to_micros([since], settings.timezone)
        if unreadable.any():
            raise InputError("write --from like 2025-04-01 or 2025-04-01T09:00:00Z")
        start = int(times[0])

    with (
        from_files(config, model, predictions, outcomes, _replay)
        if predictions and outcomes
        else from_state(config, model)
    ) as cohorts:
        result = document.recalibrate(model, settings, cohorts, start, folds, method)
    text = json.dumps(result, indent=2)
    if output is None:
        click.echo(text)
    else:
        output.write_text(text + "\n", "utf-8")
    _explain(result, chosen=method is None)


def _replay(backtest: Backtest) -> None:
    show_progress(backtest.run(), backtest.files.values(), "Replaying")


def _explain(result: dict[str, Any], *, chosen: bool) -> None:
    folds, console = result["folds"], Console(stderr=True, highlight=False)
    title = f"Mean and deviation over {len(folds)} later folds"
    table = Table("method", "log loss", "Brier", "ECE", "beats none", title=title, box=box.SIMPLE_HEAD)
    for method, metrics in result["validation"].items():
        wins = sum(
            fold["metrics"][method]["log_loss"] < fold["metrics"]["none"]["log_loss"] for fold in folds
        )
        spreads = (f"{each['mean']:.4f}±{each['deviation']:.4f}" for each in metrics.values())
        table.add_row(method, *spreads, "" if method == "none" else f"{wins} of {len(folds)}")
    curve = Table("latest labels fitted on", *METHODS, title="Log loss on the last fold", box=box.SIMPLE_HEAD)
    for point in result["learning_curve"]:
        losses = (f"{each['log_loss']:.4f}" for each in point["metrics"].values())
        curve.add_row(f"{point['train']['labels']:,}", *losses)
    console.print(table, curve)
    if chosen and result["method"] == "none":
        console.print("No map clearly beats the scores as they are, so the method is none.")
    else:
        console.print(f"The map is {result['method']}, fitted on {result['fitted_on']['labels']:,} labels.")
