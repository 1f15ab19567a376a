"""What a model stores about its versions."""

import msgspec

from detectors.column import Array
from monitor.common.units import BEFORE_TIME, END_OF_TIME
from monitor.model.versions.presence import Presence

MODEL = ""
"""Stands for all the versions that are judged against the model's reference."""


class Separation(msgspec.Struct):
    """The period in which a version is judged against a reference of its own."""

    version: str
    serial: int
    """Names its stored state."""
    since: int
    declared: bool
    until: int = END_OF_TIME
    latest: int = BEFORE_TIME
    """The time of its newest prediction."""
    features: list[str] | None = None
    """Those that an undeclared version was found to have."""
    added: list[str] = []
    lacking: list[str] = []
    has_notice: bool = False

    def covers(self, versions: Array, times: Array) -> Array:
        covered: Array = (versions == self.version) & (times >= self.since) & (times < self.until)
        return covered


class Newcomer(msgspec.Struct):
    """An undeclared version whose first rows are being compared with the model's. Names are folded."""

    expected: dict[str, float]
    """The share of the model's rows that have each feature."""
    rows: int = 0
    valued: dict[str, int] = {}
    """By field, the rows that had a value."""
    spellings: dict[str, str] = {}
    null: list[str] = []
    """The fields that it has sent without a value."""


class VersionsState(msgspec.Struct):
    separations: list[Separation] = []
    last_serial: int = 0
    alike: list[str] = []
    """The versions that were found to have the model's columns, oldest first."""
    newcomers: dict[str, Newcomer] = {}
    fields: dict[str, int] = {}
    """By folded name, when those versions first sent each field."""
    features: list[str] | None = None
    """Those of the model's reference, as of the last comparison."""
    examined: tuple[int, int] = (BEFORE_TIME, 0)
    """A window, and how many newcomers it has had."""
    rows: Presence = msgspec.field(default_factory=Presence)
    pairs: Presence = msgspec.field(default_factory=Presence)
