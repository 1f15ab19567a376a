"""The ranges that detectors' settings must lie in."""

from typing import Annotated, TypeAlias

from msgspec import Meta

Count: TypeAlias = Annotated[int, Meta(ge=0, le=10**9)]
NonNegative: TypeAlias = Annotated[float, Meta(ge=0, le=1e100)]
Fraction: TypeAlias = Annotated[float, Meta(gt=0, le=1)]
Confidence: TypeAlias = Annotated[float, Meta(gt=0, lt=1)]
