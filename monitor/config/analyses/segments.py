from pydantic import Field

from monitor.common.settings import Settings, Text
from monitor.config.analyses.declaration import Declaration


class SegmentKeys(Settings):
    segments: tuple[Text, ...] = Field((), max_length=10)
    """Keys of an event's `features` whose values are followed separately. They need not be among the scored
    `features`."""
    max_segments: int = Field(20, ge=2, le=200)
    """How many values are followed in each segment column, and how many versions."""

    def named_features(self) -> tuple[str, ...]:
        return self.segments


ANALYSIS = Declaration(
    name="segments",
    keys=SegmentKeys,
    factory="monitor.analyses.segments.analysis:Segments",
    enabled=lambda model: True,  # Versions are segments too, and one may appear at any time.
    works_on_spark=True,
    per_version=True,
    uses_weights=True,
)
