"""Q² (Honovich et al., EMNLP 2021), with one language model in place of the paper's three."""

import re
from typing import Any

from detectors.scorers.matching import sentences
from detectors.text.answers import words
from monitor.config.analyses.scorers import ScorerSettings
from monitor.llm.endpoint import Endpoint, Message, Unreadable
from monitor.llm.grading import SYSTEM, about, as_text, ask_grade

_DRAW = "Write a question that the sentence answers, then its short answer. If it states no fact, write None."
_EXAMPLES: list[Message] = [
    about({"sentence": "The bridge opened in 1932."}, _DRAW),
    ("assistant", "Question: When did the bridge open?\nAnswer: 1932"),
]
_DRAWN = re.compile(r"\W*(?:question\W+)?([^\n]+?[?\uff1f])[\s*]*answer[\s*]*:[\s*]*([^\n]+)", re.IGNORECASE)
_ANSWER = "Answer the question from the context, in a few words. If the context does not say, write Unknown."
_SAME = "Do the two answers to the question agree?"
_DRAW_TOKENS, _ANSWER_TOKENS = 64, 24


def unsupported_share(
    endpoint: Endpoint, settings: ScorerSettings, case: dict[str, Any], deadline: float
) -> float | None:
    """None if there is no context or no claim. One unreadable reply fails the whole case."""
    text, context = (as_text(case.get(name)) or "" for name in (settings.field, "context"))
    if not context.strip():
        return None
    found = sentences(text)
    # Spread over the text, since a long answer tends to stray towards its end.
    count = min(len(found), settings.claims)
    chosen = [found[(2 * place + 1) * len(found) // (2 * count)] for place in range(count)]
    claims = [claim for sentence in chosen if (claim := _draw(endpoint, sentence, deadline))]
    # These requests begin alike and follow each other, so a server can reuse its reading of the context.
    answers = [_answer(endpoint, context, question, deadline) for question, _ in claims]
    verdicts = [
        _agree(endpoint, *claim, answer, deadline) for claim, answer in zip(claims, answers, strict=True)
    ]
    return verdicts.count(False) / len(verdicts) if verdicts else None


def _draw(endpoint: Endpoint, sentence: str, deadline: float) -> tuple[str, str] | None:
    reply = endpoint.ask([SYSTEM, *_EXAMPLES, about({"sentence": sentence}, _DRAW)], _DRAW_TOKENS, deadline)
    if words(reply.text) == ["none"]:
        return None
    if not (drawn := _DRAWN.match(reply.text[:2_000])):
        raise Unreadable("the reply is not a question with its answer")
    return drawn[1], drawn[2]


def _answer(endpoint: Endpoint, context: str, question: str, deadline: float) -> str:
    asked = about({"context": context, "question": question}, _ANSWER)
    if not words(answer := endpoint.ask([SYSTEM, asked], _ANSWER_TOKENS, deadline).text):
        raise Unreadable("the reply is not an answer")
    return answer


def _agree(endpoint: Endpoint, question: str, claimed: str, found: str, deadline: float) -> bool:
    if words(claimed) == words(found):
        return True
    if words(found) == ["unknown"]:
        return False
    data = {"question": question, "first answer": claimed, "second answer": found}
    return ask_grade(endpoint, data, _SAME, deadline) == 1
