import sys
from pathlib import Path

import click

from monitor.backtest.findings import explain_run, fail_if_unreadable
from monitor.backtest.replay import open_backtest
from monitor.cli.options import (
    config_argument,
    outcomes_option,
    predictions_option,
    report_option,
    show_progress,
    write_report,
)
from monitor.config.load import load_config
from sinks.results import JsonLines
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
    sink = JsonLines(sys.stdout.buffer) if as_json else Tables()
    with open_backtest(load_config(config_path), predictions, outcomes, sink) as backtest:
        show_progress(
            backtest.run(), backtest.files.values(), "Replaying", shown=not (as_json and sys.stdout.isatty())
        )
        snapshot = backtest.final_snapshot()
    if isinstance(sink, Tables):
        sink.print(snapshot)
    write_report(report, snapshot)
    explain_run(backtest, snapshot)
    fail_if_unreadable(backtest, snapshot)
