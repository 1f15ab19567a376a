"""Sequential detectors by the names that the config uses."""

from collections.abc import Mapping
from typing import Any

import msgspec

from detectors import codec
from detectors.sequential.ddm import DDM
from detectors.sequential.interface import SequentialDetector
from detectors.sequential.page_hinkley import PageHinkley
from detectors.sequential.river_detectors import ADWIN, EDDM, HDDMA, HDDMW, KSWIN

DETECTORS: Mapping[str, type[Any]] = {
    "ddm": DDM,
    "page_hinkley": PageHinkley,
    "adwin": ADWIN,
    "kswin": KSWIN,
    "eddm": EDDM,
    "hddm_a": HDDMA,
    "hddm_w": HDDMW,
}


def create(name: str, settings: Mapping[str, Any]) -> SequentialDetector:
    """Raises ValueError, naming an unknown detector or an unknown or bad setting."""
    if name not in DETECTORS:
        raise ValueError(f"unknown detector {name!r}; choose from {', '.join(DETECTORS)}")
    known = [field for field in DETECTORS[name].__struct_fields__ if field != "state"]
    for key in settings:
        if key not in known:
            raise ValueError(f"{name} has no setting {key!r}; it has {', '.join(known)}")
    try:
        # Not strict, because YAML reads 1e-3 as text.
        detector: SequentialDetector = msgspec.convert(dict(settings), DETECTORS[name], strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"bad setting for {name}: {str(error).replace('`$.', '`')}") from None
    return detector


def restore(name: str, data: bytes) -> SequentialDetector:
    detector: SequentialDetector = codec.decode(data, DETECTORS[name])
    return detector
