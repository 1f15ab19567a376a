"""The `forget` command: deleting from the state, and then from the files that held it."""

import shutil
from collections.abc import Callable

import msgspec

from monitor.common.errors import InputError
from monitor.daemon.control import CommandFailed, Forget
from monitor.daemon.state import DaemonState
from monitor.engine.calls import Call, run_patiently
from monitor.engine.forget import Eraser, Selection
from monitor.kafka.interface import Outgoing
from monitor.state.directory import StateDirectory
from monitor.state.store import Space

_PATIENCE_SECONDS = 0.2
_SHARED_PARTS = (
    "backlogs",
    "inboxes",
    "senders",
    "decoders",
    "posted_decoders",
    "results",
    "dead_letters",
    "reviews",
)


def forget(state: DaemonState, request: Forget, wait: Callable[[], None]) -> str:
    """`wait` serves the other models meanwhile, and commits. Returns what to tell the user."""
    state.commit()
    settings = state.config.models.get(request.model)
    if request.ids or request.column is not None:
        lines = _forget_predictions(state, request, wait)
    else:
        lines = _forget_model(state, request.model, wait)
    state.commit()
    _purge(state, request.model, wait)
    if (replaced := StateDirectory(state.config.state_dir).replaced).exists():
        shutil.rmtree(replaced)
        lines.append(f"The state that the last restore replaced, in {replaced}, is deleted too.")
    if settings and settings.spark:
        lines.append(f"The Spark job's checkpoint, {settings.spark.checkpoint}, is not changed.")
    return "\n".join([*lines, "Earlier backups, reference files and Kafka's topics are not changed."])


def _forget_model(state: DaemonState, name: str, wait: Callable[[], None]) -> list[str]:
    is_configured = name in state.config.models
    while is_configured and state.engine.runner(name).is_busy:
        wait()
    state.engine.remove(name)
    for outbox in state.outboxes:
        outbox.remove(lambda message: _is_about(message, name))
    for topic in _child_names(state.store.space("decoders")) - state.config.daemon_topics:
        state.store.space("decoders").child(topic).drop()
    again = " It is still in the config, so it starts again from nothing." if is_configured else ""
    return [f"Everything that was stored of {name} is deleted.{again}"]


def _forget_predictions(state: DaemonState, request: Forget, wait: Callable[[], None]) -> list[str]:
    name, column = request.model, request.column
    if name not in state.config.models:
        raise InputError(
            f"{name} is not in the config, so it can only be forgotten whole; leave out --id and --where"
        )
    runner = state.engine.runner(name)
    selection = Selection(set(request.ids), column)
    if column is not None:
        selection.value = runner.private.stand_in(column, request.value)
        selection.in_tags = any(map(selection.is_column, runner.settings.segments))
    eraser = Eraser(selection)
    while not (runner.is_current or runner.is_off):
        wait()
    runner.reopen_after(eraser.erase)
    while runner.is_opening or runner.is_busy:
        wait()
    if not eraser.has_finished:
        raise CommandFailed(f"nothing was deleted, and {name} is switched off; see the log")
    if column is not None and not eraser.has_column and not request.ids:
        raise InputError(f"no stored row of {name} has a feature {column}, so there is nothing to delete")
    _remove_messages(state, name, [*selection.ids, *([request.value] if column else [])])

    lines = [
        f"Deleted {eraser.rows:,} stored rows, which name {len(eraser.found_ids):,} predictions of {name}."
    ]
    if absent := len(set(request.ids) - eraser.found_ids):
        lines.append(f"{absent:,} of the ids were not stored.")
    if eraser.value_has_other_uses:
        lines.append(
            "The value is a number, or also stands for something else, so summaries may still name it."
        )
    elif column is not None:
        lines.append("References no longer know the value, so it is a new category if it comes again.")
    return lines


def _remove_messages(state: DaemonState, model: str, texts: list[str]) -> None:
    """Those that wait to be sent, and the halves of KServe's pairs, hold events as they came."""
    quoted = [msgspec.json.encode(text) for text in texts]
    for outbox in state.outboxes:
        outbox.remove(
            lambda message: (
                _is_about(message, model) and any(each in (message.value or b"") for each in quoted)
            )
        )
    packed = [msgspec.msgpack.encode(text) for text in texts]
    for part in ("decoders", "posted_decoders"):
        for key, value in state.store.committed_items(*state.store.space(part).key_range()):
            if b"\0pairs\0e" in key and any(each in value for each in packed):
                state.store.put(key, None)


def _is_about(message: Outgoing, model: str) -> bool:
    """A dead letter whose model is not known may be about any."""
    named = dict(message.headers).get("tidegauge.model", message.key)
    return named in (model.encode(), b"")


def _child_names(space: Space) -> set[str]:
    return {key.partition(b"\0")[0].decode() for key in space.keys()}  # noqa: SIM118


def _purge(state: DaemonState, model: str, wait: Callable[[], None]) -> None:
    """On another thread, since rewriting a large model's files takes minutes."""
    store = state.store
    spaces = [store.space("models").child(model), *map(store.space, _SHARED_PARTS)]

    def purge_all() -> None:
        for space in spaces:
            store.purge(*space.key_range())

    call = Call(purge_all)
    run_patiently([call], _PATIENCE_SECONDS)
    while not call.done:
        wait()
    if call.error is not None:
        raise call.error
