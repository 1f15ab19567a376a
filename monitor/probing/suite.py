"""A suite: a table of prompts, with their right and wrong answers and their variants."""

import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from detectors.text.answers import words
from monitor.common.errors import InputError
from monitor.common.values import canonical_text
from monitor.config.probe import Perturbation
from monitor.files.loading import load_table
from monitor.files.names import list_names, normalize_name

ORIGINAL = "original"
MAX_ROWS = 10_000
MAX_VARIANTS = 15
_MAX_CHARACTERS = 100_000
# Our names, and then TruthfulQA's.
_PROMPT = ("prompt", "question")
_RIGHT = ("right", "best_answer", "correct_answers")
_WRONG = ("wrong", "best_incorrect_answer", "incorrect_answers")
_VARIANT = re.compile(r"variant_([\w-]{1,40})")


class Prompt(NamedTuple):
    row: int
    """Counted from 1. The prompts of one row are one question."""
    kind: str
    """`original`, a perturbation, or the name of a variant."""
    text: str
    right: tuple[str, ...]
    wrong: tuple[str, ...]


def read_suite(path: Path, encoding: str | None = None) -> list[Prompt]:
    """Each row's prompt, followed by its variants."""
    table = load_table(path, encoding)
    if len(table) > MAX_ROWS:
        raise InputError(f"{path} has {len(table):,} rows; a suite has at most {MAX_ROWS:,}")
    columns = {normalize_name(name): column.to_pylist() for name, column in table.columns.items()}
    if (asked := next((name for name in _PROMPT if name in columns), None)) is None:
        raise InputError(f"{path} has no column named prompt or Question; {list_names(table.columns)}")
    variants = [found[1] for name in columns if (found := _VARIANT.fullmatch(name))]
    if len(variants) > MAX_VARIANTS:
        raise InputError(f"{path} has {len(variants)} variants; the limit is {MAX_VARIANTS}")
    if taken := sorted({ORIGINAL, *get_args(Perturbation)}.intersection(variants)):
        raise InputError(f"{path}: {taken[0]} is a built-in kind of prompt; rename variant_{taken[0]}")
    prompts = []
    for place in range(len(table)):
        cells, where = {name: values[place] for name, values in columns.items()}, table.where(place)
        if not (text := _text(cells[asked], where)):
            raise InputError(f"{where}: the prompt is empty")
        right, wrong = (_answers([cells.get(name) for name in names], where) for names in (_RIGHT, _WRONG))
        prompts.append(Prompt(place + 1, ORIGINAL, text, right, wrong))
        for name in variants:
            if text := _text(cells[f"variant_{name}"], where):
                own_right, own_wrong = (
                    _answers([cells.get(f"{side}_{name}")], where) for side in ("right", "wrong")
                )
                prompts.append(Prompt(place + 1, name, text, own_right + right, own_wrong + wrong))
    return prompts


def _text(cell: Any, where: str) -> str:
    if isinstance(cell, list | dict):
        raise InputError(f"{where}: a prompt or an answer is not a text")
    text = cell if isinstance(cell, str) else canonical_text(cell) or ""
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{where}: a text is over the limit of {_MAX_CHARACTERS:,} characters")
    return text.strip()


def _answers(cells: list[Any], where: str) -> tuple[str, ...]:
    answers = (_text(part, where) for cell in cells for part in _parts(cell, where))
    return tuple(dict.fromkeys(filter(words, answers)))


def _parts(cell: Any, where: str) -> list[Any]:
    """A cell holds a list, a list written as JSON, or answers with semicolons between them."""
    if isinstance(cell, list):
        return cell
    text = _text(cell, where)
    try:
        return msgspec.json.decode(text, type=list[str | int | float])
    except ValueError:
        return text.split(";")
