import sys
from pathlib import Path

import click

from monitor.backtest.findings import explain_run, fail_if_unreadable
from monitor.backtest.replay import open_backtest
from monitor.cli.options import (
    config_argument,
    json_lines,
    outcomes_option,
    predictions_option,
    report_option,
    show_progress,
    write_report,
)
from monitor.config.load import load_config
from sinks.table import Tables


@click.command()
@config_argument
@predictions_option
@outcomes_option
@click.option("--json", "as_json", is_flag=True, help="Print every result as a line of JSON.")
@report_option
def replay(
    config_path: Path, predictions: Path, outcomes: Path | None, as_json: bool, report: Path | None
) -> None:
    """Backtest on files, with neither Kafka nor stored state."""
    sink = json_lines(report) if as_json else Tables()
    with open_backtest(load_config(config_path), predictions, outcomes, sink) as backtest:
        show_progress(
            backtest.run(), backtest.files.values(), "Replaying", shown=not (as_json and sys.stdout.isatty())
        )
        snapshot = backtest.snapshot() if as_json and report is None else backtest.final_snapshot()
    # First, since printing ends the command if its reader has left.
    write_report(report, snapshot)
    if isinstance(sink, Tables):
        sink.print(snapshot)
    explain_run(backtest, snapshot)
    fail_if_unreadable(backtest, snapshot)
