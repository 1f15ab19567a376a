"""Feeds each prediction's first error to the sequential detectors, in order of (time, id)."""

import msgspec
import numpy as np

from detectors.column import Array
from detectors.sequential.interface import SequentialDetector
from detectors.sequential.registry import create, restore
from monitor.common.units import format_time
from monitor.model.context import Context
from monitor.model.pairs import PairFrame
from monitor.reference.performance import LossScale
from monitor.state.frame import Frame, Gathered, runs
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.tasks.interface import Task

_STATE = b"errors"
_WARM_UP = 100


class SavedDetector(msgspec.Struct):
    settings: str
    state: bytes


class ErrorStreamState(msgspec.Struct):
    detectors: dict[str, SavedDetector] = {}
    scale: LossScale | None = None
    held: Frame | None = None
    """Without a labelled reference, the first losses wait until they can give a scale of their own."""


class ErrorStream:
    def __init__(self, space: Space, context: Context) -> None:
        self._context = context
        self._state = Stored(space, _STATE, ErrorStreamState, ErrorStreamState)
        self._detectors: dict[str, SequentialDetector] = {}
        for name, settings in context.settings.detectors.items():
            saved = self._state.value.detectors.get(name)
            unchanged = saved is not None and saved.settings == _digest(settings)
            self._detectors[name] = (
                restore(name, saved.state) if saved and unchanged else create(name, settings)
            )
        self._pairs: Gathered[PairFrame] = Gathered()

    def rescale(self, scale: LossScale | None) -> None:
        """Detectors whose input depends on the scale start again."""
        self.flush()
        self._state.value.scale, self._state.value.held = scale, None
        for name, detector in self._detectors.items():
            if self._needs_scale(detector):
                self._detectors[name] = create(name, self._context.settings.detectors[name])

    def add(self, pairs: PairFrame, rows: slice | None = None) -> None:
        """A column `loss` may stand in for the payloads and outcomes."""
        if self._detectors:
            self._pairs.add(pairs, rows)

    def flush(self) -> None:
        if not self._pairs:
            return
        pairs, self._pairs = _first_outcomes(self._pairs.joined()), Gathered()
        losses = pairs["loss"] if "loss" in pairs.columns else losses_of(self._context.task, pairs)
        errors = Frame(pairs.times, {"loss": losses}).take(~np.isnan(losses))
        scaled = self._ready_to_scale(errors)  # This takes the state, so the detectors are saved too.
        for name, detector in self._detectors.items():
            if not self._needs_scale(detector):
                self._feed(name, errors["loss"], errors.times)
            elif scaled is not None and (scale := self._state.value.scale) is not None:
                loss = scaled["loss"]
                values = (
                    1.0 * (loss > scale.large)
                    if detector.binary_input
                    else (loss - scale.mean) / scale.deviation
                )
                self._feed(name, values, scaled.times)

    def save(self) -> None:
        self.flush()
        if self._state.changed:
            settings = self._context.settings.detectors
            self._state.value.detectors = {
                name: SavedDetector(_digest(settings[name]), detector.save())
                for name, detector in self._detectors.items()
            }
            self._state.save()

    def _needs_scale(self, detector: SequentialDetector) -> bool:
        return not (detector.binary_input and self._context.task.loss_is_binary)

    def _ready_to_scale(self, errors: Frame) -> Frame | None:
        state = self._state.value
        if state.scale is not None:
            return errors
        errors = errors if state.held is None else Frame.concat([state.held, errors])
        if len(errors) < _WARM_UP:
            state.held = errors
            return None
        state.held = None
        state.scale = LossScale.of(errors["loss"][:_WARM_UP], binary=self._context.task.loss_is_binary)
        return errors

    def _feed(self, name: str, values: Array, times: Array) -> None:
        counts = self._context.counts.changes.setdefault(name, {})
        for signal in self._detectors[name].update(values) if len(values) else ():
            counts[signal.level] = number = counts.get(signal.level, 0) + 1
            time = format_time(int(times[signal.index]))
            identity = (name, signal.level, time, number)
            self._context.reporter.emit("change", identity, time=time, detector=name, level=signal.level)


def losses_of(task: Task, pairs: PairFrame) -> Array:
    return task.errors(pairs.payload.tolist(), pairs.outcome.tolist()).losses


def _first_outcomes(pairs: PairFrame) -> PairFrame:
    """In order, and without those that were taken back before their step closed."""
    pairs = pairs.take(pairs.first).in_time_order()
    tied = pairs.times[1:] == pairs.times[:-1]
    if tied.any():
        places = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
        names = ("id", "version", "revision")
        keys = zip(
            pairs.times[places].tolist(),
            *(pairs[name][places].tolist() for name in names),
            places.tolist(),
            strict=True,
        )
        order = np.arange(len(pairs))
        order[places] = [key[-1] for key in sorted(keys)]
        pairs = pairs.take(order)
    if (pairs.weight > 0).all():
        return pairs
    standing = [part.stop - 1 for part in runs(pairs.times, pairs.key) if pairs.weight[part].sum() > 0]
    return pairs.take(np.array(standing, np.int64))


def _digest(settings: dict[str, object]) -> str:
    return repr(sorted(settings.items()))
