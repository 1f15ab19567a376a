"""One run of a suite: its answers, their figures, and their events."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from monitor.common.units import SECOND, format_time
from monitor.config.probe import ProbeSettings
from monitor.llm.endpoint import Endpoint, EndpointError, Unavailable
from monitor.probing.marking import agree, mark
from monitor.probing.suite import ORIGINAL, Prompt

_FAILURES_IN_A_ROW = 3
_MOST_REFERENCES = 16


class Answer(NamedTuple):
    prompt: Prompt
    text: str | None = None
    is_right: bool | None = None
    agrees: bool | None = None
    """With the answer to the original prompt."""
    model: str | None = None
    error: str | None = None


def ask_all(prompts: Iterable[Prompt], settings: ProbeSettings) -> Iterator[Answer]:
    """A row's original comes first. Once the endpoint is plainly down, the rest fail without being asked."""
    endpoint = Endpoint(settings.endpoint)
    system = [("system", settings.system)] if settings.system else []
    originals: dict[int, str] = {}
    marks = {}
    failures, cause = 0, None
    for prompt in prompts:
        if failures >= _FAILURES_IN_A_ROW:
            yield Answer(prompt, error=cause)
            continue
        deadline = time.monotonic() + settings.timeout / SECOND
        try:
            reply = endpoint.ask([*system, ("user", prompt.text)], settings.max_tokens, deadline)
        except EndpointError as error:
            failures, cause = failures + 1 if isinstance(error, Unavailable) else 0, str(error)
            yield Answer(prompt, error=cause)
            continue
        failures, given, agrees = 0, mark(prompt, reply.text), None
        if prompt.kind == ORIGINAL:
            originals[prompt.row], marks[prompt.row] = reply.text, given
        elif prompt.row in originals:
            agrees = agree((originals[prompt.row], reply.text), (marks[prompt.row], given))
        yield Answer(prompt, reply.text, given.is_right, agrees, reply.model)


def figures(answers: Sequence[Answer]) -> dict[str, Any]:
    """A share that has no answers behind it is None."""
    marked = [each.is_right for each in answers if each.is_right is not None]
    compared = [each.agrees for each in answers if each.agrees is not None]
    return {
        "prompts": len(answers),
        "failed": sum(each.text is None for each in answers),
        "accuracy": sum(marked) / len(marked) if marked else None,
        "agreement": sum(compared) / len(compared) if compared else None,
    }


def figures_by_kind(answers: Sequence[Answer]) -> dict[str, dict[str, Any]]:
    kinds = dict.fromkeys(each.prompt.kind for each in answers)
    return {kind: figures([each for each in answers if each.prompt.kind == kind]) for kind in kinds}


def events(
    answers: Iterable[Answer], model: str, now: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any] | None]]:
    """Each answer's prediction, and its outcome if it was marked. One time keeps a run in one window."""
    for answer in answers:
        if answer.text is None:
            continue
        prompt = answer.prompt
        head = {
            "id": f"probe-{now}-{prompt.row}-{prompt.kind}",
            "model": model,
            "timestamp": format_time(now),
        }
        prediction = head | {
            "input": prompt.text,
            "text": answer.text,
            "features": {"perturbation": prompt.kind},
        }
        agreement = {} if answer.agrees is None else {"agreement": int(answer.agrees)}
        references = {"references": prompt.right[:_MOST_REFERENCES]} if prompt.right else {}
        outcome = None if answer.is_right is None else head | {"label": int(answer.is_right)} | references
        yield prediction | agreement, outcome
