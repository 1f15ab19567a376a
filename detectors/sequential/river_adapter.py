"""river's detectors behind our interface, with their state as plain data."""

import random
from collections import deque
from functools import cache, cached_property
from operator import attrgetter
from typing import Any, ClassVar

import msgspec

from detectors import codec
from detectors.column import Array
from detectors.sequential.interface import Signal, numbered


class RiverState(msgspec.Struct, frozen=True):
    release: str
    """Attributes are private to river, so under another minor release the detector starts afresh."""
    attributes: dict[str, Any]


class RiverDetector(msgspec.Struct, dict=True, kw_only=True, forbid_unknown_fields=True):
    """A subclass's fields are the arguments of the class `river_name` in `river.drift`."""

    binary_input: ClassVar[bool]
    river_name: ClassVar[str]

    state: RiverState | None = None

    def update(self, values: Array) -> list[Signal]:
        detector = self._detector
        signals = []
        warning = getattr(detector, "warning_detected", False) and not detector.drift_detected
        for index, value in numbered(values, self.binary_input):
            detector.update(value)
            was_warning = warning
            warning = getattr(detector, "warning_detected", False) and not detector.drift_detected
            if detector.drift_detected:
                signals.append(Signal(index, "drift"))
            elif warning and not was_warning:
                signals.append(Signal(index, "warning"))
        return signals

    def save(self) -> bytes:
        self.state = RiverState(_release(), _capture(self._detector))
        return codec.encode(self)

    @cached_property
    def _detector(self) -> Any:
        from river import drift

        settings = msgspec.structs.asdict(self)
        del settings["state"]
        detector = attrgetter(self.river_name)(drift)(**settings)
        if self.state is not None and self.state.release == _release():
            _fill(detector, self.state.attributes)
        return detector


@cache
def _release() -> str:
    import river

    return ".".join(river.__version__.split(".")[:2])


def _capture(part: Any) -> Any:
    if part is None or isinstance(part, int | float | str):
        return part
    if isinstance(part, deque):
        return list(part)
    if isinstance(part, random.Random):
        return part.getstate()
    if hasattr(part, "__dict__"):
        return {name: _capture(value) for name, value in vars(part).items()}
    return part.__getstate__()  # river's compiled parts give their numbers as bytes.


def _fill(part: Any, saved: Any) -> Any:
    """`part` of a new detector, given the state that `_capture` took. Stored data never names a class."""
    if isinstance(part, deque):
        part.extend(saved)
    elif isinstance(part, random.Random):
        part.setstate((saved[0], tuple(saved[1]), saved[2]))
    elif isinstance(saved, dict):
        vars(part).update({name: _fill(vars(part).get(name), value) for name, value in saved.items()})
    elif isinstance(saved, bytes):
        part.__setstate__(saved)
    else:
        return saved
    return part
