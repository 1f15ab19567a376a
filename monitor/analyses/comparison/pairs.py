"""Which versions are compared, and when. Only the rows' lane changes this."""

import msgspec

from detectors.column import Array, Categories
from monitor.analyses.segments.tracked_values import by_arrival, patience
from monitor.common.units import END_OF_TIME
from monitor.config.model import ModelSettings

MAX_RUNNING = 4


class VersionPair(msgspec.Struct):
    """Two versions, and the period of predictions over which they are compared."""

    serial: int
    versions: tuple[str, str]
    """The champion, then the challenger."""
    began: int
    """The time of the challenger's first prediction."""
    since: int
    """The start of that step."""
    until: int = END_OF_TIME
    idle: tuple[int, int] = (0, 0)
    """For each version, the windows since its last prediction."""


class VersionPairs(msgspec.Struct):
    leader: str | None = None
    """The champion of the next new version."""
    counts: dict[str, int] = {}
    """In the open window, of the leader and the versions being compared."""
    pairs: list[VersionPair] = msgspec.field(name="bouts", default_factory=list)
    serial: int = 0

    def running(self) -> list[VersionPair]:
        return [pair for pair in self.pairs if pair.until == END_OF_TIME]

    def admit(self, versions: Categories, times: Array, settings: ModelSettings) -> None:
        if self.leader is None:
            others = [each for each in by_arrival(versions, times) if each[1] != settings.challenger]
            if not others:
                return
            first, self.leader = others[0]
            versions, times = versions[times >= first], times[times >= first]
        for time, version in by_arrival(versions, times):
            running = [set(pair.versions) for pair in self.running()]
            if len(running) >= MAX_RUNNING:
                break
            wanted = version != self.leader and settings.challenger in (None, version)
            if wanted and {self.leader, version} not in running:
                self.serial += 1
                self.pairs.append(
                    VersionPair(self.serial, (self.leader, version), time, time - time % settings.step)
                )

    def close_window(self, end: int, settings: ModelSettings) -> None:
        for pair in self.running():
            champion, challenger = (
                0 if self.counts.get(version) else idle + 1
                for version, idle in zip(pair.versions, pair.idle, strict=True)
            )
            pair.idle = (champion, challenger)
            if max(pair.idle) >= patience(settings):
                pair.until = end
        if settings.champion is None and self.leader is not None:
            self.counts.pop(settings.challenger or "", None)
            self.leader = max([self.leader, *sorted(self.counts)], key=lambda name: self.counts.get(name, 0))
        self.counts = {}
