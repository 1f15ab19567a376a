"""Carries out a command on the state: in the daemon if one is running, otherwise here."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.units import format_time, has_begun
from monitor.config.schema import Config
from monitor.daemon.control import (
    Change,
    Checkpoint,
    CommandFailed,
    Export,
    Forget,
    Inspect,
    Question,
    Rebaseline,
    Request,
    ask,
)
from monitor.daemon.forgetting import forget
from monitor.daemon.incident_commands import describe_incidents, mark
from monitor.daemon.state import DaemonState, load_intake_state
from monitor.engine.engine import Engine
from monitor.engine.periods import sampled_rows
from monitor.engine.rebaseline import rebaseline_on_data, rebaseline_on_period, undo_rebaseline
from monitor.engine.runner import ModelUnavailable
from monitor.engine.state import load_engine_state
from monitor.model.monitor import STATE, ModelMonitor, ModelState
from monitor.state.directory import StateDirectory, StateInUse
from monitor.state.store import FORMAT, StateError, Store
from sinks.figures import SampledRows

T = TypeVar("T")
_WAIT_SECONDS = 0.05


def submit(config: Config, request: Request) -> Any:
    directory = StateDirectory(config.state_dir)
    if not directory.exists():
        raise InputError(f"there is no state in {config.state_dir}; `tidegauge run` creates it")
    try:
        with directory.locked(), closing(directory.open_store()) as store:
            if isinstance(request, Question):
                ledger = DaemonState(config, store)
                with closing(ledger.engine):
                    return answer(ledger.engine, request, ledger.commit)
            if isinstance(request, Change):
                ledger = DaemonState(config, store)
                with closing(ledger.engine):
                    return change(ledger, request, partial(_work_alone, ledger))
            return read_store(store, request) if isinstance(request, Checkpoint | Inspect) else None
    except StateInUse:
        return ask(config.state_dir, request)


def change(ledger: DaemonState, request: Change, wait: Callable[[], None]) -> str:
    if isinstance(request, Forget):
        return forget(ledger, request, wait)
    if isinstance(request, Rebaseline):
        return rebaseline(ledger, request, wait)
    return _call_model(ledger.engine, request.model, partial(mark, request), wait, changes_state=True)


def _work_alone(ledger: DaemonState) -> None:
    """What a command waits for when no daemon is running."""
    time.sleep(_WAIT_SECONDS)
    ledger.engine.advance(read_clocks(), _WAIT_SECONDS)
    ledger.commit()


def rebaseline(ledger: DaemonState, request: Rebaseline, wait: Callable[[], None]) -> str:
    runner = ledger.engine.runner(request.model)
    if runner.settings.spark:
        raise InputError(
            f"rebaseline does not work with spark; give {request.model} another reference file, "
            "then restart its job and reload the daemon"
        )

    def accept(model: ModelMonitor) -> str:
        if request.data is not None:
            data = runner.private.hide_in_reference(request.data)
            return rebaseline_on_data(model, data, request.source, request.features, request.version)
        if request.period:
            return rebaseline_on_period(model, *request.period, request.version)
        return undo_rebaseline(model, request.version)

    return _call_model(ledger.engine, request.model, accept, wait, changes_state=True)


def answer(engine: Engine, request: Question, wait: Callable[[], None]) -> SampledRows | list[dict[str, Any]]:
    """`wait` is as for `change_model`."""
    if isinstance(request, Export):
        rows = partial(sampled_rows, start=request.start, end=request.end, limit=request.limit)
        return _call_model(engine, request.model, rows, wait, changes_state=False)
    answers: list[dict[str, Any]] = []
    for name in request.models:
        try:
            answers.append(
                _call_model(
                    engine, name, partial(describe_incidents, request.number), wait, changes_state=False
                )
            )
        except CommandFailed as error:
            # One model that is switched off must not hide the incidents of the others.
            if len(request.models) == 1:
                raise
            answers.append({"model": name, "error": str(error)})
    return answers


def _call_model(
    engine: Engine,
    name: str,
    function: Callable[[ModelMonitor], T],
    wait: Callable[[], None],
    *,
    changes_state: bool,
) -> T:
    """Returns once any change is durable. `wait` serves the other models meanwhile, and commits."""
    while engine.is_delayed(name):
        wait()
    try:
        job = engine.submit(name, function, changes_state=changes_state)
        while not (job.has_succeeded or job.error):
            wait()
        return job.result()
    except ModelUnavailable as error:
        raise CommandFailed(str(error)) from None


def read_store(store: Store, request: Checkpoint | Inspect) -> dict[str, Any] | None:
    if isinstance(request, Inspect):
        return _describe(store)
    try:
        store.copy_to(Path(request.path))
    except StateError as error:
        raise CommandFailed(str(error)) from None
    return None


def _describe(store: Store) -> dict[str, Any]:
    engine = load_engine_state(store)
    states = {name: store.space("models").child(name).load(STATE, ModelState) for name in engine.models}
    return {
        "format": FORMAT,
        "bytes": store.size_bytes(),
        "topics": {
            name: {
                "offsets": {str(number): each.offset for number, each in sorted(topic.positions.items())},
                "losses": topic.losses,
                "ignored": engine.ignored.get(name, 0),
            }
            for name, topic in load_intake_state(store).topics.items()
        },
        "models": {name: _describe_model(state) for name, state in states.items() if state},
    }


def _describe_model(state: ModelState) -> dict[str, Any]:
    marks = {"predictions": state.predictions.mark, "outcomes": state.outcomes.mark}
    return {
        "counts": msgspec.to_builtins(state.counts),
        "watermarks": {side: format_time(mark) for side, mark in marks.items() if has_begun(mark)},
        "references": [{"version": each.version, "source": each.source} for each in state.references.kept],
        "alerts": {
            name: [cause.summary for cause in alert.causes] for name, alert in state.alerts.standing.items()
        },
    }
