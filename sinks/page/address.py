"""What a reader has asked to see. The page's address holds all of it, so that it can be shared."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any
from urllib.parse import quote, urlencode

from sinks.figures import ColumnDetail, PeriodFigures
from sinks.incidents import Incident
from sinks.page.wording import instant

_QUERY_NAMES = {"start": "from", "end": "to"}
_DAY = 86400
_PRESETS = (
    ("1h", "1 hour", _DAY / 24),
    ("6h", "6 hours", _DAY / 4),
    ("1d", "24 hours", _DAY),
    ("7d", "7 days", 7 * _DAY),
    ("30d", "30 days", 30 * _DAY),
    ("all", "All", math.inf),
)


@dataclass(frozen=True, slots=True)
class Address:
    """Each field is as it was typed, and empty if it was left out."""

    model: str = ""
    column: str = ""
    incident: str = ""
    last: str = ""
    start: str = ""
    end: str = ""
    compare: str = ""
    compare_from: str = ""
    compare_to: str = ""
    label: tuple[str, ...] = ()

    def link(self, **changes: Any) -> str:
        """It is relative, so that it works under any proxy's prefix.

        >>> Address(model="a&b", last="7d").link(column="x")
        '?model=a%26b&column=x&last=7d'
        """
        return "?" + urlencode(replace(self, **changes).query(), doseq=True, safe=":", errors="replace")

    def query(self) -> dict[str, Any]:
        given = {_QUERY_NAMES.get(each.name, each.name): getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in given.items() if value}

    def during(self, start: float, end: float | None, **changes: Any) -> str:
        """A link to a period. One without an end goes on to the latest window."""
        until = "" if end is None else instant(max(end, start + 1))
        return self.link(last="", incident="", start=instant(start), end=until, **changes)

    def route(self, name: str, start: float | None = None, end: float | None = None) -> str:
        """A link to one of the model's JSON routes."""
        period = "" if start is None or end is None else f"?from={instant(start)}&to={instant(end)}"
        return f"api/v1/models/{quote(self.model, safe='', errors='replace')}/{name}{period}"

    @staticmethod
    def presets(window_seconds: float) -> list[tuple[str, str]]:
        """The values of `last` to offer, with their titles. Any other duration works too."""
        return [(last, title) for last, title, seconds in _PRESETS if seconds >= window_seconds]

    def preset(self, window_seconds: float) -> str:
        """The `last` that is in force; empty where dates are. The default spans several windows."""
        if self.start or self.end:
            return ""
        return self.last or (
            "1d" if window_seconds <= _DAY / 4 else "30d" if window_seconds <= _DAY else "all"
        )

    def toggled(self, label: str) -> str:
        """A link to the fleet with one `NAME=VALUE` filter added, or taken away."""
        others = tuple(each for each in self.label if each != label)
        return self.link(label=others if label in self.label else (*others, label))


@dataclass(frozen=True, slots=True)
class Answer:
    """What the engine says about an address, beyond what a snapshot holds."""

    figures: PeriodFigures | None = None
    column: ColumnDetail | None = None
    incident: Incident | None = None
    problem: str | None = None
    """Why something is absent or old, as a sentence."""
    status: int = 200
