"""The Drift Detection Method."""

import math
from typing import ClassVar

import msgspec

from detectors import codec
from detectors.column import Array
from detectors.sequential.interface import Signal, numbered
from detectors.sequential.settings import Count, NonNegative


class DDMState(msgspec.Struct, frozen=True):
    count: float = 0.0
    rate: float = 0.0
    best_rate: float = math.inf
    best_deviation: float = math.inf
    warning: bool = False


class DDM(msgspec.Struct, forbid_unknown_fields=True):
    """Signals when an error rate rises some standard deviations above the lowest it has been.

    Gama, Medas, Castillo and Rodrigues, "Learning with Drift Detection", SBIA 2004. It assumes independent
    errors and keeps five numbers. Its arithmetic is in river's order, so that it signals exactly where
    river's does, ties included.

    >>> import numpy as np
    >>> errors = np.concatenate([np.tile([0, 0, 0, 0, 1], 100), np.ones(100)])
    >>> DDM().update(errors)
    [Signal(index=510, level='warning'), Signal(index=521, level='drift')]
    """

    binary_input: ClassVar[bool] = True

    warm_start: Count = 30
    warning_threshold: NonNegative = 2.0
    drift_threshold: NonNegative = 3.0
    state: DDMState = DDMState()

    def update(self, values: Array) -> list[Signal]:
        count, rate, best_rate, best_deviation, warning = msgspec.structs.astuple(self.state)
        warm_start, sqrt = float(self.warm_start), math.sqrt
        warning_threshold, drift_threshold = self.warning_threshold, self.drift_threshold
        signals = []
        for index, error in numbered(values, binary=True):
            count += 1.0
            rate += (1.0 / count) * (error - rate)
            if count <= warm_start:
                continue
            deviation = sqrt(rate * (1.0 - rate) / count)
            level = rate + deviation
            if level <= best_rate + best_deviation:
                best_rate, best_deviation = rate, deviation
            if level > best_rate + drift_threshold * best_deviation:
                signals.append(Signal(index, "drift"))
                count, rate, best_rate, best_deviation, warning = msgspec.structs.astuple(DDMState())
            elif level > best_rate + warning_threshold * best_deviation:
                if not warning:
                    signals.append(Signal(index, "warning"))
                warning = True
            else:
                warning = False
        self.state = DDMState(count, rate, best_rate, best_deviation, warning)
        return signals

    def save(self) -> bytes:
        return codec.encode(self)
