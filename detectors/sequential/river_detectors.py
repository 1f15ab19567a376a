"""The detectors that river computes, with its names for their settings and its defaults."""

from typing import Annotated, ClassVar

from msgspec import Meta

from detectors.sequential.river_adapter import RiverDetector
from detectors.sequential.settings import Confidence, Count, Fraction


class ADWIN(RiverDetector):
    """Signals when two parts of an adaptive window differ in their means.

    Bifet and Gavaldà, "Learning from Time-Changing Data with Adaptive Windowing", SDM 2007. It keeps
    `max_buckets` buckets for each doubling of the window.

    >>> import numpy as np
    >>> ADWIN().update(np.repeat([0.0, 1.0], 500))
    [Signal(index=511, level='drift')]
    """

    binary_input: ClassVar[bool] = False
    river_name: ClassVar[str] = "ADWIN"

    delta: Confidence = 0.002
    clock: Annotated[int, Meta(ge=1, le=10**9)] = 32
    max_buckets: Annotated[int, Meta(ge=2, le=1000)] = 5
    min_window_length: Annotated[int, Meta(ge=1, le=10**9)] = 5
    grace_period: Count = 10


class KSWIN(RiverDetector):
    """Signals when a KS test tells the latest `stat_size` values from a sample of the ones before.

    Raab, Heusinger and Schleif, "Reactive Soft Prototype Computing for Concept Drift Streams",
    Neurocomputing 416, 2020. It keeps `window_size` values, and runs a test for every value, which is slow.

    >>> import numpy as np
    >>> KSWIN().update(np.repeat([0.0, 1.0], 100))
    [Signal(index=113, level='drift')]
    """

    binary_input: ClassVar[bool] = False
    river_name: ClassVar[str] = "KSWIN"

    alpha: Confidence = 0.005
    window_size: Annotated[int, Meta(le=100_000)] = 100
    stat_size: Annotated[int, Meta(ge=1)] = 30
    seed: Count = 0

    def __post_init__(self) -> None:
        if self.window_size < 2 * self.stat_size:
            raise ValueError("`window_size` must be at least twice `stat_size`")


class EDDM(RiverDetector):
    """Signals when errors come closer together than they did at their sparsest.

    Baena-García and others, "Early Drift Detection Method", 2006. It keeps a few numbers.

    >>> import numpy as np
    >>> errors = np.concatenate([np.tile([0, 0, 0, 0, 1], 100), np.ones(400)])
    >>> [signal.level for signal in EDDM().update(errors)]
    ['warning', 'drift']
    """

    binary_input: ClassVar[bool] = True
    river_name: ClassVar[str] = "binary.EDDM"

    warm_start: Count = 30
    alpha: Fraction = 0.95
    beta: Fraction = 0.9

    def __post_init__(self) -> None:
        if self.alpha < self.beta:
            raise ValueError("`alpha` must be at least `beta`")


class HDDMA(RiverDetector):
    """Signals when the mean error rises by more than Hoeffding's bound allows.

    Frías-Blanco and others, "Online and Non-Parametric Drift Detection Methods Based on Hoeffding's
    Bounds", IEEE TKDE 27, 2015. It keeps a few numbers.

    >>> import numpy as np
    >>> [signal.level for signal in HDDMA().update(np.repeat([0, 1], 100))]
    ['drift']
    """

    binary_input: ClassVar[bool] = True
    river_name: ClassVar[str] = "binary.HDDMA"

    drift_confidence: Confidence = 0.001
    warning_confidence: Confidence = 0.005
    two_sided_test: bool = False


class HDDMW(HDDMA):
    """`HDDMA`'s counterpart on exponentially weighted means, from the same paper. It keeps a few numbers.

    >>> import numpy as np
    >>> [signal.level for signal in HDDMW().update(np.repeat([0, 1], 100))]
    ['warning', 'drift']
    """

    river_name: ClassVar[str] = "binary.HDDMW"

    lambda_val: Fraction = 0.05
