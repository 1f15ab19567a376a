"""Which of a segment's causes are worth an alert."""

from collections.abc import Mapping, Sequence, Set

import msgspec

from detectors.alerting.cause import Cause
from monitor.analyses.segments.tracked_values import VERSION, Segment, segment_columns
from monitor.config.model import ModelSettings

_WINDOWS_TO_ROLL_BACK = 3


class SegmentAlertState(msgspec.Struct):
    causes: Sequence[Cause] = ()
    idle: int = 0

    def already_alerted(self, alerted: Set[str]) -> Set[str]:
        """The columns on which the whole model alerted before this segment did.

        They gather no evidence, or a segment would alert on the same break as that alert ends.
        """
        return alerted - {cause.column for cause in self.causes}

    def miss(self, segment: Segment, patience: int) -> bool:
        """Count a window without the segment. Returns whether it has been absent long enough to forget."""
        self.idle += 1
        return self.idle >= (_WINDOWS_TO_ROLL_BACK if segment[0] == VERSION and self.causes else patience)


def alert_causes(states: Mapping[Segment, SegmentAlertState], *, critical: bool) -> list[Cause]:
    """One for each segment, strongest first."""
    causes = [
        Cause(name, f"{name}: {cause.summary}", cause.since, critical or cause.broken, cause.strength)
        for segment, state in states.items()
        for name in ["=".join(segment)]
        for cause in state.causes[:1]
    ]
    return sorted(causes, key=lambda cause: (-cause.strength, cause.column))


def most_segments(settings: ModelSettings) -> int:
    """The most segments that there can be. The allowed rate of false alerts is divided among them."""
    return (settings.max_segments + 1) * (len(segment_columns(settings)) + 1)
