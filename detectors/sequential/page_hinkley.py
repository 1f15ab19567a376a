"""The Page-Hinkley test."""

import math
from typing import ClassVar, Literal

import msgspec

from detectors import codec
from detectors.column import Array
from detectors.sequential.interface import Signal, numbered
from detectors.sequential.settings import Count, Fraction, NonNegative


class PageHinkleyState(msgspec.Struct, frozen=True):
    count: float = 0.0
    mean: float = 0.0
    rise: float = 0.0
    fall: float = 0.0
    least_rise: float = math.inf
    greatest_fall: float = -math.inf


class PageHinkley(msgspec.Struct, forbid_unknown_fields=True):
    """Signals when deviations from the running mean, each less `delta`, add up to more than `threshold`.

    Page, "Continuous Inspection Schemes", Biometrika 41, 1954. It keeps six numbers. `delta` and
    `threshold` are in the values' units, and the defaults suit standardised values. Its arithmetic is in
    river's order, so that with the same settings it signals exactly where river's does.

    >>> import numpy as np
    >>> PageHinkley().update(np.repeat([5.0, 0.0], 100))
    [Signal(index=110, level='drift')]
    """

    binary_input: ClassVar[bool] = False

    min_instances: Count = 30
    delta: NonNegative = 0.1
    threshold: NonNegative = 50.0
    alpha: Fraction = 1 - 0.0001
    mode: Literal["up", "down", "both"] = "both"
    state: PageHinkleyState = PageHinkleyState()

    def update(self, values: Array) -> list[Signal]:
        count, mean, rise, fall, least_rise, greatest_fall = msgspec.structs.astuple(self.state)
        alpha, delta, min_instances = self.alpha, self.delta, self.min_instances
        rise_limit = math.inf if self.mode == "down" else self.threshold
        fall_limit = math.inf if self.mode == "up" else self.threshold
        signals = []
        for index, value in numbered(values, binary=False):
            count += 1.0
            mean += (1.0 / count) * (value - mean)
            deviation = value - mean
            rise = alpha * rise + deviation - delta
            fall = alpha * fall + deviation + delta
            if rise < least_rise:
                least_rise = rise
            if fall > greatest_fall:
                greatest_fall = fall
            if (
                rise - least_rise > rise_limit or greatest_fall - fall > fall_limit
            ) and count >= min_instances:
                signals.append(Signal(index, "drift"))
                count, mean, rise, fall, least_rise, greatest_fall = msgspec.structs.astuple(
                    PageHinkleyState()
                )
        self.state = PageHinkleyState(count, mean, rise, fall, least_rise, greatest_fall)
        return signals

    def save(self) -> bytes:
        return codec.encode(self)
