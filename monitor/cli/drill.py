import logging
import sys
from pathlib import Path

import click
import structlog
from rich.console import Console

from monitor.cli.options import config_argument, outcomes_option, predictions_option
from monitor.common.logs import configure_logs
from monitor.config.load import load_config
from monitor.drill.kinds import KINDS
from monitor.drill.rehearsal import open_rehearsals
from monitor.drill.run import run_drill
from monitor.drill.task_kinds import TASK_KINDS
from monitor.drill.vector_kinds import VECTOR_KINDS
from sinks.drill import print_drill
from sinks.results import JsonLines

log = structlog.get_logger()


@click.command()
@config_argument
@predictions_option
@outcomes_option
@click.option("--json", "as_json", is_flag=True, help="Print every result as a line of JSON.")
@click.option(
    "--rows",
    type=click.IntRange(1, 5_000_000),
    default=300_000,
    show_default=True,
    help="Use each model's first so many predictions, which are held in memory.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, help="Another number puts the breaks on other days."
)
def drill(
    config_path: Path, predictions: Path, outcomes: Path | None, as_json: bool, rows: int, seed: int
) -> None:
    """Put breaks into your own data, and see which would be caught and how soon."""
    config, lines = load_config(config_path), JsonLines(sys.stdout.buffer)
    unseen = set(config.models)
    for rehearsal in open_rehearsals(config, predictions, outcomes, rows):
        unseen.discard(rehearsal.name)
        if rehearsal.rejected:
            log.warning(f"{rehearsal.rejected:,} events were rejected; `tidegauge replay` says why")
        if rehearsal.recording.cut:
            log.warning(f"only the first {rows:,} predictions are used; see --rows", model=rehearsal.name)
        # Every replay would log the reference's warnings again.
        configure_logs(as_json=False, level=logging.ERROR)
        try:
            with Console(stderr=True).status("Replaying with breaks"):
                results = list(run_drill(rehearsal, seed))
        finally:
            configure_logs(as_json=False)
        if as_json:
            for result in results:
                lines(result)
        else:
            print_drill(results, {kind.name: kind.title for kind in KINDS + VECTOR_KINDS + TASK_KINDS})
    if unseen:
        log.warning("the file has no predictions of these models", models=sorted(unseen))
