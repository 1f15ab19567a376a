"""What the data-quality checks store."""

from typing import TypeAlias

import msgspec

from detectors.column import Array
from detectors.data_quality.distinct import SurgeCheck
from detectors.data_quality.shares import Run, ShareCheck
from detectors.data_quality.volume import VolumeFault
from monitor.common.units import BEFORE_TIME
from monitor.model.watermark import WatermarkState

Finding: TypeAlias = tuple[str, str, str]
"""A check, a column, and what was wrong: the kind of value, or the rule that it broke."""

MAX_NEW_COLUMNS = 100


class Step(msgspec.Struct, omit_defaults=True):
    """Only what is amiss is recorded, so a healthy step is little more than a count."""

    rows: int = 0
    duplicates: int = 0
    found: dict[Finding, int] = {}
    unseen: dict[str, bytes] = {}
    """For each column, a sketch of the values that the reference lacks."""
    withheld: int = 0
    """Rows that are checked against another version's reference. Here they count only as traffic."""


class NewColumn(msgspec.Struct):
    since: int
    values: int = 0
    sketch: bytes = b""


class Learned(msgspec.Struct):
    """What the stream has added to a reference, and the evidence against that reference."""

    opening_rows: int = 0
    kinds: dict[str, list[str]] = {}
    """For each column, the kinds of value in the stream's opening that the reference did not settle."""
    known: list[str] = []
    """Folded names of the columns that are not in the reference, and not new either."""
    extremes: Array | None = None
    """The least and the most of each column, in the windows that kept to its default range."""
    window_extremes: Array | None = None
    new: dict[str, NewColumn] = {}
    empty: dict[str, Run] = {}
    vanished: list[str] = []
    surges: dict[str, SurgeCheck] = {}


class QualityState(msgspec.Struct):
    step: int
    window: int
    closed: int = BEFORE_TIME
    reference: int | None = None
    learned: Learned = msgspec.field(default_factory=Learned)
    watches: dict[Finding, ShareCheck] = {}
    arrivals: WatermarkState = msgspec.field(default_factory=WatermarkState)
    sketches: dict[str, bytes] = {}
    """Of each categorical column, in the open window."""
    distinct: dict[str, int] = {}
    """The estimates of the last window that closed."""
    silent_weekdays: list[int] = []
    """Those on which the reference had next to no rows."""
    silence: VolumeFault | None = None
    """Found by the wall clock, in steps that are still open. It stands until rows close."""
