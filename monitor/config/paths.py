"""How a path to a field, such as `result.scores[0]` or `$headers.request-id`, is written."""

import re
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from monitor.common.values import canonical_text

THIS_ROW: Final = object()
ROOTS = {"$": "message", "$key": "key", "$headers": "headers", "$time": "time", "$event": "event"}
_NAME = r"""[^.\[\]"'|$*\s](?:[^.\[\]"'|]*[^.\[\]"'|\s])?"""
_STEP = re.compile(
    rf"""\.(?P<name>{_NAME})
    | \.(?P<quote>["'])(?P<quoted>.*?)(?P=quote)
    | \[(?P<mark>["'])(?P<bracketed>.*?)(?P=mark)\]
    | \[(?P<position>-?\d+)\]
    | \[(?P<row>row)\]
    | \[(?P<key>[^\[\]=]+)=(?P<value>[^\[\]]+)\]""",
    re.VERBOSE,
)
Step: TypeAlias = Any
"""A key, a position, `THIS_ROW`, or the (key, value) that picks an object from a list."""


@dataclass(frozen=True, slots=True)
class PathSyntax:
    text: str
    root: str
    """The attribute of a `Document` at which the path starts."""
    steps: tuple[Step, ...]
    spellings: tuple[str, ...]
    parses_json: bool


def parse_syntax(text: str) -> PathSyntax:
    """Raises ValueError, saying where the mistake is."""
    rest, bars = re.subn(r"\s*\|\s*json$", "", text.strip())
    root = "body"
    if start := re.match(r"\$\w*", rest):
        if start[0] not in ROOTS:
            raise ValueError(f"{text!r} starts with {start[0]}; a path may start with {', '.join(ROOTS)}")
        root, rest = ROOTS[start[0]], rest[start.end() :]
    elif rest == ".":
        rest = ""
    elif not rest.startswith((".", "[")):
        rest = "." + rest
    steps, spellings = [], []
    while rest:
        if not (match := _STEP.match(rest)):
            raise ValueError(
                f"{text!r} is not a path, from {rest!r} on; write one like result.scores[0] or "
                'tags."dotted.key"'
            )
        steps.append(_step_of(match))
        spellings.append(match[0])
        rest = rest[match.end() :]
    return PathSyntax(text, root, tuple(steps), tuple(spellings), bool(bars))


def _step_of(match: re.Match[str]) -> Step:
    if match["position"]:
        return int(match["position"])
    if match["row"]:
        return THIS_ROW
    if match["key"]:
        return match["key"].strip(), canonical_text(match["value"].strip(" \"'"))
    return match["name"] or match["quoted"] or match["bracketed"] or ""
