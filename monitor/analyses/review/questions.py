"""What the page asks about a case, which follows from the kind of model."""

from collections.abc import Sequence
from typing import Any, Literal, cast

from pydantic import BaseModel, Field

from monitor.analyses.review.queue import QueuedCase
from monitor.common.values import canonical_text, to_numbers
from monitor.config.model import ModelSettings
from monitor.tasks.interface import Task
from monitor.tasks.ranking import RankingKeys

_KEYS = "1234567890"


class Choice(BaseModel):
    value: str = Field(description="What to send.")
    title: str = Field(description="What to show.")
    key: str = Field(description="The digit that chooses it. Past the tenth choice it is empty.")


class Question(BaseModel):
    field: str = Field(default="label", description="The outcome's field that takes the answer.")
    text: str = Field(description="The question in words.")
    choices: list[Choice] = Field(default=[], description="The answers to offer.")
    several: bool = Field(default=False, description="Whether the answer is a list of any number of them.")
    grade: float | None = Field(
        default=None, description="If set, send each choice with this grade, or with 0."
    )
    typed: Literal["number", "text"] | None = Field(
        default=None, description="What may be typed in their place."
    )
    editable: str | None = Field(default=None, description="A text whose correction may be sent as `edited`.")


def question_about(case: QueuedCase, task: Task, settings: ModelSettings) -> Question:
    abilities, content = task.abilities, case.content
    stated = _choices(settings.review.choices if settings.review else ())
    if abilities.has_numeric_label:
        return Question(text="What is the true value?", choices=stated, typed=None if stated else "number")
    if abilities.predicts_labels:
        choices, text = stated or _classes(content), "Which labels apply?"
        return Question(field="labels", text=text, choices=choices, several=True, typed="text")
    if "relevance" in task.outcome_fields:
        ranking, keys = content.get("ranking"), cast(RankingKeys, settings)
        items = ranking[: keys.k] if isinstance(ranking, list) else []
        return Question(
            field="relevance",
            text="Which items are relevant?",
            choices=_choices(list(dict.fromkeys(filter(None, map(canonical_text, items)))), in_order=True),
            several=True,
            grade=keys.min_grade,
            typed="text",
        )
    if abilities.has_threshold:
        return Question(
            text="What is the true label?", choices=stated or _pair(settings, "Negative", "Positive")
        )
    if abilities.has_confidence:
        return Question(text="What is the true class?", choices=stated or _classes(content), typed="text")
    written = content.get("text")
    can_edit = "edited" in task.outcome_fields and isinstance(written, str) and "text" not in case.cut
    choices = stated or _pair(settings, "Bad", "Good")
    return Question(text="How good is it?", choices=choices, editable=written if can_edit else None)


def _pair(settings: ModelSettings, no: str, yes: str) -> list[Choice]:
    positive = settings.positive_label
    answers = [("0", no), ("1", yes)] if positive is None else [(f"not {positive}",) * 2, (positive,) * 2]
    return [Choice(value=value, title=title, key=str(key)) for key, (value, title) in enumerate(answers)]


def _classes(content: dict[str, Any]) -> list[Choice]:
    """The likeliest ten, by name, so that a model with few classes has the same keys for every case."""
    scores = content["scores"] if isinstance(content.get("scores"), dict) else {}
    likeliest = [list(scores)[place] for place in (-to_numbers(list(scores.values()))[0]).argsort()]
    names = dict.fromkeys(filter(None, map(canonical_text, [content.get("prediction"), *likeliest])))
    return _choices(sorted(list(names)[: len(_KEYS)]))


def _choices(values: Sequence[str], *, in_order: bool = False) -> list[Choice]:
    """Values that are all digits, such as ratings, are their own keys."""
    are_keys = not in_order and set(values) <= set(_KEYS)
    return [
        Choice(value=value, title=value, key=value if are_keys else _KEYS[place : place + 1])
        for place, value in enumerate(values)
    ]
