"""Carries out a command on the state: in the daemon if one is running, otherwise here."""

from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from monitor.common.errors import InputError
from monitor.common.units import format_time, has_begun
from monitor.config.schema import Config
from monitor.daemon.control import Checkpoint, CommandFailed, Inspect, Rebaseline, Request, ask
from monitor.daemon.state import DaemonState, load_intake_state
from monitor.engine.engine import load_engine_state
from monitor.engine.rebaseline import rebaseline_on_data, rebaseline_on_period, undo_rebaseline
from monitor.model.monitor import STATE, ModelState
from monitor.state.directory import StateDirectory, StateInUse
from monitor.state.store import FORMAT, StateError, Store


def submit(config: Config, request: Request) -> Any:
    directory = StateDirectory(config.state_dir)
    if not directory.exists():
        raise InputError(f"there is no state in {config.state_dir}; `tidegauge run` creates it")
    try:
        with directory.locked(), closing(directory.open_store()) as store:
            if isinstance(request, Rebaseline):
                ledger = DaemonState(config, store)
                with closing(ledger.engine):
                    return rebaseline(ledger, request)
            return read_store(store, request) if isinstance(request, Checkpoint | Inspect) else None
    except StateInUse:
        return ask(config.state_dir, request)


def rebaseline(ledger: DaemonState, request: Rebaseline) -> str:
    model = ledger.engine.models.get(request.model)
    if model is None:
        raise InputError(f"the daemon has no model {request.model}; send it SIGHUP if the config has changed")
    if model.settings.spark:
        raise InputError(
            f"rebaseline does not work with spark; give {model.name} another reference file, "
            "then restart its job and reload the daemon"
        )
    if request.data is not None:
        answer = rebaseline_on_data(model, request.data, request.source)
    else:
        answer = rebaseline_on_period(model, *request.period) if request.period else undo_rebaseline(model)
    ledger.commit()
    return answer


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
