"""`tidegauge backtest`: from one wide table to a report, with no config."""

import sys
from pathlib import Path
from typing import Any

import click

from monitor.backtest.findings import explain_run, fail_if_unreadable
from monitor.cli.options import PATH, json_lines, report_option, show_progress, write_report
from monitor.cli.table_options import chosen_keys, errors_naming_options, table_options
from monitor.common.errors import InputError
from monitor.common.logs import collect_warnings
from sinks.table import UTC_TIMES, Tables, TimeStyle
from sinks.text import printable


@click.command()
@click.argument("table", type=PATH)
@click.option("--reference", type=PATH, metavar="FILE",
              help="Rows from normal times. By default they are the table's first weeks.")  # fmt: skip
@click.option("--reference-until", metavar="TIME", help="Take the table's rows before this as the reference.")
@click.option(
    "--outcomes", "--labels", type=PATH, metavar="FILE", help="Labels by id, if the table lacks them."
)
@table_options
@click.option("--json", "as_json", is_flag=True, help="Print every result as a line of JSON.")
@report_option
@click.option("--save-config", type=PATH, metavar="FILE.yaml", help="Write what was inferred, for `run`.")
def backtest(
    table: Path,
    reference: Path | None,
    reference_until: str | None,
    outcomes: Path | None,
    name: str | None,
    as_json: bool,
    report: Path | None,
    save_config: Path | None,
    **options: Any,
) -> None:
    """Backtest one table of features, outputs and labels, with no config.

    TABLE is CSV, Parquet or JSON Lines, with its rows in any order.
    """
    from monitor.backtest.table_run import TableRun

    inputs = {path.resolve() for path in (table, reference, outcomes) if path}
    if overwritten := [path for path in (report, save_config) if path and path.resolve() in inputs]:
        raise InputError(f"{overwritten[0]} is one of the tables, and would be overwritten")

    def say(line: str) -> None:
        click.echo(printable(line), err=as_json)

    with errors_naming_options(), collect_warnings(lambda line: click.echo(f"warning: {line}", err=True)):
        run = TableRun.prepare(table, reference, outcomes, reference_until, name, chosen_keys(options))
        for line in (*run.describe(), ""):
            say(line)
        if save_config is not None:
            say(f"Wrote {' and '.join(map(str, run.save_config(save_config)))}.")
        clock = run.wide.clock
        times = TimeStyle(clock.unit, lambda time: f"{clock.line_at(time):,}") if clock else UTC_TIMES
        sink = json_lines(report) if as_json else Tables(times)
        with run.open(sink) as engine_run:
            shown = not (as_json and sys.stdout.isatty())
            show_progress(engine_run.run(), engine_run.files.values(), "Backtesting", shown=shown)
            snapshot = engine_run.final_snapshot()
            explain_run(engine_run, snapshot)
        # First, since printing ends the command if its reader has left.
        write_report(report, run.with_notes(snapshot))
        if isinstance(sink, Tables):
            sink.print(snapshot)
        fail_if_unreadable(engine_run, snapshot)
