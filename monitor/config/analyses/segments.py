from pydantic import Field

from monitor.common.settings import Settings, Text


class SegmentKeys(Settings):
    segments: tuple[Text, ...] = Field((), max_length=10)
    max_segments: int = Field(20, ge=2, le=200)
