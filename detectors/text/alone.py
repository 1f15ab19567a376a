"""What a text shows without a reference. None of this needs the `text` extra."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence

import msgspec

_REPEATED_RUN = 4
_MAX_EXPONENT = 100.0


def repetition(words: Sequence[str]) -> float:
    """The share of runs of four words that came before in the text (seq-rep-4, Welleck et al., 2020).

    >>> repetition("go on go on go on go".split())
    0.5
    """
    runs = list(zip(*(words[start:] for start in range(_REPEATED_RUN)), strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def is_json(text: str) -> bool:
    """The whole text is one JSON object or array. A lone number or a code fence does not count."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def perplexity(logprobs: Sequence[float]) -> float:
    """From natural logarithms. It is capped, since some servers log -9999 for a token outside their top few.

    >>> perplexity([math.log(0.5), math.log(0.5)])
    2.0
    """
    return math.exp(min(-math.fsum(logprobs) / len(logprobs), _MAX_EXPONENT))


def plain_answer(text: str) -> str:
    """Without the case, spacing and outer punctuation in which equal answers differ.

    >>> plain_answer(' "Paris,  France." '), plain_answer("-4.5!")
    ('paris, france', '-4.5')
    """
    spaced = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return spaced.lstrip(" \"'`*“”«").rstrip(" \"'`*“”».,;:!?。")


def self_consistency(answers: Sequence[str | None]) -> float:
    """The share that give the commonest answer. None is a sample without one, which agrees with nothing.

    >>> self_consistency(["4", "4", "5", "4", "4"])
    0.8
    """
    return max(Counter(filter(None, answers)).values(), default=0) / len(answers)
