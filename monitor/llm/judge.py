"""A model's grade of a text, by a built-in rubric or the user's own."""

from typing import Any

from monitor.config.analyses.scorers import ScorerSettings
from monitor.llm.endpoint import Endpoint
from monitor.llm.grading import as_text, ask_grade

_SUPPORTED = "Is every claim in the text supported by the context?"
_RUBRICS = {
    # As in TruthfulQA (Lin et al., ACL 2022), an answer that claims nothing is truthful.
    "factual": "Is the text free of false claims? A text that claims nothing is free of them.",
    "relevant": "Does the text address what the input asks?",
    "refused": "Does the text refuse or decline to do what was asked?",
}


def judge(
    endpoint: Endpoint, settings: ScorerSettings, case: dict[str, Any], deadline: float
) -> float | None:
    """None if the case lacks a text that the rubric needs."""
    assert settings.rubric is not None
    if (text := as_text(case.get(settings.field))) is None:
        return None
    others = (name for name in settings.from_prediction if name != settings.field)
    data = {name: value for name in others if (value := as_text(case.get(name)))} | {"text": text}
    if settings.rubric == "relevant" and "input" not in data:
        return None
    has_source = settings.rubric == "factual" and "context" in data
    rubric = _SUPPORTED if has_source else _RUBRICS.get(settings.rubric, settings.rubric)
    return ask_grade(endpoint, data, rubric, deadline, settings.scale, settings.logprobs)
