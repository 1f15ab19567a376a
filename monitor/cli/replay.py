import sys
from pathlib import Path

import click
import structlog

from monitor.backtest.replay import open_backtest
from monitor.cli.options import (
    config_argument,
    outcomes_option,
    predictions_option,
    report_option,
    show_progress,
    write_report,
)
from monitor.common.errors import InputError
from monitor.config.load import load_config
from monitor.engine.engine import Engine
from sinks.results import JsonLines
from sinks.snapshot import Snapshot
from sinks.table import Tables

log = structlog.get_logger()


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
        _explain_absent_features(backtest.engine)
    if isinstance(sink, Tables):
        sink.print(snapshot)
    write_report(report, snapshot)
    _explain_what_was_left_out(snapshot)
    if backtest.rejected and not any(model.counts.predictions for model in snapshot.models):
        raise InputError(f"no prediction in {predictions} could be read")


def _explain_absent_features(engine: Engine) -> None:
    for name, model in engine.models.items():
        inputs = model.drift.inputs if model.settings.reference else None
        absent = model.features.never_seen(inputs.features if inputs else ())
        if absent and model.state.counts.predictions:
            log.warning("no prediction has these columns of the reference", model=name, columns=absent)


def _explain_what_was_left_out(snapshot: Snapshot) -> None:
    for side, count in snapshot.ignored.items():
        if count:
            log.warning(
                f"{count:,} {side} were ignored: their model is not in the config, or a filter left them out"
            )
    for model in snapshot.models:
        counts = model.counts
        if counts.late * 100 > counts.predictions:
            advice = "sort the file by time, or raise lateness"
            log.warning(
                f"{counts.late:,} predictions were late and are in no drift figure; {advice}",
                model=model.name,
            )
        if counts.orphaned * 2 > counts.outcomes:
            advice = "check their ids, their times and outcome_horizon"
            log.warning(f"{counts.orphaned:,} outcomes met no prediction; {advice}", model=model.name)
        if counts.invalid_values:
            log.warning(
                "invalid values were counted as missing",
                model=model.name,
                columns=dict(counts.invalid_values),
            )
        if model.status == "learning" and counts.predictions:
            log.warning("the input ended before a reference was learned; shorten learn_for", model=model.name)
