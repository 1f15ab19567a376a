"""What a person must be told about a finished backtest, beside its figures."""

import structlog

from monitor.backtest.replay import Backtest
from monitor.common.errors import InputError
from monitor.engine.engine import Engine
from monitor.model.outputs import lacks_every_output
from sinks.snapshot import Snapshot

log = structlog.get_logger()


def explain_run(backtest: Backtest, snapshot: Snapshot) -> None:
    """Log a warning for each part of the input that the figures leave out."""
    _explain_absent_features(backtest.engine)
    _explain_what_was_left_out(snapshot)


def fail_if_unreadable(backtest: Backtest, snapshot: Snapshot) -> None:
    """A run that could read nothing of what matters has found no alerts, and must not pass for a good one."""
    counts = [model.counts for model in snapshot.models]
    predictions = backtest.files["predictions"].path
    if backtest.rejected and not any(each.predictions for each in counts):
        raise InputError(f"no prediction in {predictions} could be read")
    if backtest.rejected and "outcomes" in backtest.files and not any(each.outcomes for each in counts):
        raise InputError(f"no outcome in {backtest.files['outcomes'].path} could be read")
    for name, model in backtest.engine.models.items():
        if lacks_every_output(model.context, model.drift.inputs):
            raise InputError(f"no prediction of {name} in {predictions} has an output that can be read")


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
        for note in filter(None, map(model.notes.get, ("outputs", "weight_faults"))):
            log.warning(note, model=model.name)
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
