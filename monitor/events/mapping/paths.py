"""Paths such as `result.scores[0]` or `$headers.request-id`, and what they find in a document."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final, TypeAlias

from monitor.events.errors import Refusal, shown
from monitor.events.formats.documents import Document
from monitor.events.formats.json import parse_json
from monitor.events.values import canonical_text

ABSENT: Final = object()
_THIS_ROW: Final = object()
_KEYS_SHOWN = 20
_ROOTS = {"$": "message", "$key": "key", "$headers": "headers", "$time": "time", "$event": "event"}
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
"""A key, a position, `_THIS_ROW`, or the (key, value) that picks an object from a list."""


@dataclass(frozen=True, slots=True)
class Path:
    text: str
    root: str
    """The attribute of a `Document` at which the path starts."""
    steps: tuple[Step, ...]
    spellings: tuple[str, ...]
    parses_json: bool

    def find(self, document: Document) -> Any:
        value = getattr(document, self.root)
        for step in self.steps:
            if type(value) is dict and type(step) is str:
                value = value.get(step, ABSENT)
            elif value is None:
                break
            else:
                value = _descend(value, step, document.row)
        return opened(value) if self.parses_json else value

    @property
    def varies_by_row(self) -> bool:
        return self.root == "body" or _THIS_ROW in self.steps

    def explain(self, document: Document) -> str:
        """What the path found, or where it lost its way and what was there instead."""
        value = getattr(document, self.root)
        place = "" if self.root == "body" else next(mark for mark in _ROOTS if _ROOTS[mark] == self.root)
        for step, spelling in zip(self.steps, self.spellings, strict=True):
            inner = _descend(value, step, document.row)
            if inner is ABSENT:
                whole = "the message" if document.body is document.message else "the row"
                return f"`{self.text}` found nothing: {place.lstrip('.') or whole} {describe(opened(value))}"
            value, place = inner, place + spelling
        return f"`{self.text}` {describe(value)}"


@lru_cache(4096)
def parse_path(text: str) -> Path:
    """Raises ValueError, saying where the mistake is."""
    rest, bars = re.subn(r"\s*\|\s*json$", "", text.strip())
    root = "body"
    if start := re.match(r"\$\w*", rest):
        if start[0] not in _ROOTS:
            raise ValueError(f"{text!r} starts with {start[0]}; a path may start with {', '.join(_ROOTS)}")
        root, rest = _ROOTS[start[0]], rest[start.end() :]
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
    return Path(text, root, tuple(steps), tuple(spellings), bool(bars))


def key_path(key: str) -> Path:
    """The path to one key of the body, whatever characters the key has."""
    return Path(key, "body", (key,), (key,), parses_json=False)


def opened(value: Any) -> Any:
    """What text holds, if that is JSON; otherwise the value itself."""
    return _parsed(value) if type(value) is str else value


@lru_cache(4)  # several paths usually lead through the same text
def _parsed(text: str) -> Any:
    try:
        return parse_json(text.encode())
    except Refusal:
        return text


def _step_of(match: re.Match[str]) -> Step:
    if match["position"]:
        return int(match["position"])
    if match["row"]:
        return _THIS_ROW
    if match["key"]:
        return match["key"].strip(), canonical_text(match["value"].strip(" \"'"))
    return match["name"] or match["quoted"] or match["bracketed"] or ""


def _descend(value: Any, step: Step, row: int) -> Any:
    value = opened(value)
    if isinstance(step, str):
        return value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    if not isinstance(value, list):
        return ABSENT
    if isinstance(step, tuple):
        objects = (item for item in value if isinstance(item, dict))
        return next((item for item in objects if canonical_text(item.get(step[0])) == step[1]), ABSENT)
    position = row if step is _THIS_ROW else step
    return value[position] if -len(value) <= position < len(value) else ABSENT


def describe(value: Any) -> str:
    if isinstance(value, dict) and value:
        keys = [key if re.fullmatch(r"[\w-]{1,60}", key) else shown(key) for key in list(value)[:_KEYS_SHOWN]]
        more = f" and {len(value) - _KEYS_SHOWN} more" if len(value) > _KEYS_SHOWN else ""
        return f"has the keys {', '.join(keys)}{more}"
    if isinstance(value, list):
        return f"is a list of {len(value)}"
    return "is null" if value is None else "is empty" if value in ({}, "") else f"is {shown(value)}"
