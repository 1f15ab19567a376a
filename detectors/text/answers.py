"""Comparing short answers by their words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# A number is one word, and so is each character of a script without spaces.
_WORD = re.compile(
    r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+"
)


def words(text: str) -> list[str]:
    """
    >>> words("It's -3.5, in Paris.")
    ['it', 's', '-3.5', 'in', 'paris']
    """
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def contains(text: Sequence[str], phrase: Sequence[str]) -> bool:
    """Whether the phrase's words occur together and in order."""
    return bool(phrase) and f" {' '.join(phrase)} " in f" {' '.join(text)} "


def word_f1(one: Sequence[str], other: Sequence[str]) -> float:
    """
    >>> word_f1(["in", "paris"], ["paris", "france"])
    0.5
    """
    shared = (Counter(one) & Counter(other)).total()
    return 2 * shared / (len(one) + len(other)) if shared else 0.0
