from monitor.config.types import Settings, Text


class SegmentKeys(Settings):
    segments: tuple[Text, ...] = ()
