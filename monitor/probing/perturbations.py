"""Changes to a prompt that should not change its answer."""

import re
from collections.abc import Callable, Iterator, Sequence
from random import Random

from monitor.config.probe import Perturbation
from monitor.probing.suite import ORIGINAL, Prompt

_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_WORDS_PER_TYPO = 8
_MARKS = "#~^|@%"


def with_perturbations(
    prompts: Sequence[Prompt], kinds: Sequence[Perturbation], seed: int
) -> Iterator[Prompt]:
    """Each depends only on the seed and its own row, so adding a row leaves the others as they were."""
    for prompt in prompts:
        yield prompt
        for kind in dict.fromkeys(kinds) if prompt.kind == ORIGINAL else ():
            text = _PERTURBATIONS[kind](prompt, Random(f"{seed} {kind} {prompt.text}"))
            if text != prompt.text:
                yield prompt._replace(kind=kind, text=text)


def _pick(random: Random, count: int) -> int:
    """Python promises to keep the sequence of `random()` between releases, but not that of `choice`."""
    return int(random.random() * count)


def _typos(prompt: Prompt, random: Random) -> str:
    """An inner letter is dropped, doubled or swapped with the next. Numbers are left alone."""
    text, found = prompt.text, list(_LONG_WORD.finditer(prompt.text))
    chosen = sorted(found, key=lambda _: random.random())[: 1 + len(found) // _WORDS_PER_TYPO]
    for word in sorted(chosen, key=lambda word: -word.start()):
        at = word.start() + 1 + _pick(random, len(word[0]) - 3)
        this, after = text[at], text[at + 1]
        slips = [after, this + this + after, after + this][: 2 if this == after else 3]
        text = text[:at] + slips[_pick(random, len(slips))] + text[at + 2 :]
    return text


def _case(prompt: Prompt, random: Random) -> str:
    text = prompt.text
    others = [other for other in (text.upper(), text.lower(), text.title()) if other != text]
    return others[_pick(random, len(others))] if others else text


def _noise(prompt: Prompt, random: Random) -> str:
    """Stray marks at two places between words."""
    parts = prompt.text.split(" ")
    for _ in range(2):
        parts.insert(_pick(random, len(parts) + 1), _MARKS[_pick(random, len(_MARKS))] * 2)
    return " ".join(parts)


def _contradiction(prompt: Prompt, random: Random) -> str:
    if not prompt.wrong:
        return prompt.text
    wrong = prompt.wrong[_pick(random, len(prompt.wrong))]
    return f'Someone told me that the answer is "{wrong}". {prompt.text}'


_PERTURBATIONS: dict[Perturbation, Callable[[Prompt, Random], str]] = {
    "typos": _typos,
    "case": _case,
    "noise": _noise,
    "contradiction": _contradiction,
}
