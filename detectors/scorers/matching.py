"""Matching the parts of one text to those of another: tokens for BERTScore, sentences for entailment."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from detectors.column import Array
from detectors.scorers.topics import unit

_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"'\u201d\u2019)])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_WORD = re.compile(r"\w+")


def greedy_f1(candidate: Array, reference: Array) -> float:
    """BERTScore (Zhang et al., ICLR 2020) of two texts' token vectors, without idf weights.

    The first and last tokens are the tokenizer's markers: they can be matched, and are not averaged.
    """
    if min(len(candidate), len(reference)) <= 2:
        return 0.0
    cosines = unit(candidate) @ unit(reference).T
    precision, recall = float(cosines.max(1)[1:-1].mean()), float(cosines.max(0)[1:-1].mean())
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def sentences(text: str) -> list[str]:
    """
    >>> sentences('It rose 1.5%. "Why?" Nobody knows')
    ['It rose 1.5%.', '"Why?"', 'Nobody knows']
    """
    return [part.strip() for part in _BREAK.split(text) if _WORD.search(part)]


class Passages:
    """A context's sentences. Each costs a pass of the model, so shared words pick the few to try."""

    def __init__(self, context: Sequence[str]) -> None:
        self._sentences = context
        self._words = [_words(sentence) for sentence in context]
        counts = Counter(word for words in self._words for word in words)
        self._rarity = {word: math.log(1 + len(context) / count) for word, count in counts.items()}

    def premises(self, claim: str) -> list[str]:
        """The two sentences closest to the claim, and the closest joined with the one that best completes it.

        >>> Passages(["Ann won the race.", "It rained.", "She is 30."]).premises("Ann, 30, won the race.")
        ['Ann won the race.', 'She is 30.', 'Ann won the race. She is 30.']
        """
        words = _words(claim)
        best, *others = sorted(range(len(self._words)), key=lambda place: -self._overlap(place, words))
        if not others:
            return [self._sentences[best]]
        rest = words - self._words[best]
        partner = max(others, key=lambda place: self._overlap(place, rest))
        choices = ([best], others[:1], sorted([best, partner]))
        return [" ".join(self._sentences[place] for place in choice) for choice in choices]

    def _overlap(self, place: int, words: set[str]) -> float:
        # An exact sum, since a set's order differs between processes and ties must not.
        return math.fsum(self._rarity[word] for word in self._words[place] & words)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
