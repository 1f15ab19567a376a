"""What a path finds in a document."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

from monitor.common.values import canonical_text
from monitor.config.paths import ROOTS, THIS_ROW, PathSyntax, Step, parse_syntax
from monitor.events.errors import Refusal, shown
from monitor.events.formats.documents import Document
from monitor.events.formats.json import parse_json

ABSENT: Final = object()
_KEYS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Path(PathSyntax):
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
        return self.root == "body" or THIS_ROW in self.steps

    def explain(self, document: Document) -> str:
        """Describe what the path found, or the step at which it failed and what was there instead."""
        value = getattr(document, self.root)
        place = "" if self.root == "body" else next(mark for mark in ROOTS if ROOTS[mark] == self.root)
        for step, spelling in zip(self.steps, self.spellings, strict=True):
            inner = _descend(value, step, document.row)
            if inner is ABSENT:
                whole = "the message" if document.body is document.message else "the row"
                return f"`{self.text}` found nothing: {place.lstrip('.') or whole} {describe(opened(value))}"
            value, place = inner, place + spelling
        return f"`{self.text}` {describe(value)}"


@lru_cache(4096)
def parse_path(text: str) -> Path:
    syntax = parse_syntax(text)
    return Path(text, syntax.root, syntax.steps, syntax.spellings, syntax.parses_json)


def key_path(key: str) -> Path:
    """The path to one key of the body, whatever characters the key has."""
    return Path(key, "body", (key,), (key,), parses_json=False)


def opened(value: Any) -> Any:
    """Parse a string that holds JSON. Any other value is returned as it is."""
    return _parsed(value) if type(value) is str else value


@lru_cache(4)  # several paths usually lead through the same text
def _parsed(text: str) -> Any:
    try:
        return parse_json(text.encode())
    except Refusal:
        return text


def _descend(value: Any, step: Step, row: int) -> Any:
    value = opened(value)
    if isinstance(step, str):
        return value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    if not isinstance(value, list):
        return ABSENT
    if isinstance(step, tuple):
        objects = (item for item in value if isinstance(item, dict))
        return next((item for item in objects if canonical_text(item.get(step[0])) == step[1]), ABSENT)
    position = row if step is THIS_ROW else step
    return value[position] if -len(value) <= position < len(value) else ABSENT


def describe(value: Any) -> str:
    if isinstance(value, dict) and value:
        keys = [key if re.fullmatch(r"[\w-]{1,60}", key) else shown(key) for key in list(value)[:_KEYS_SHOWN]]
        more = f" and {len(value) - _KEYS_SHOWN} more" if len(value) > _KEYS_SHOWN else ""
        return f"has the keys {', '.join(keys)}{more}"
    if isinstance(value, list):
        return f"is a list of {len(value)}"
    return "is null" if value is None else "is empty" if value in ({}, "") else f"is {shown(value)}"
