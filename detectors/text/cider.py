"""CIDEr-D (Vedantam, Zitnick and Parikh, CVPR 2015), with document frequencies from a fixed corpus.

The usual scorer takes them from the very set that it scores, so its figures for two windows would
neither compare nor add up.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

Gram: TypeAlias = tuple[str, ...]
_ORDERS = range(1, 5)
_LENGTH_SIGMA = 6.0


class Cider:
    def __init__(self, corpus: Iterable[Sequence[Sequence[str]]]) -> None:
        """Each item of `corpus` is the tokenised references of one input."""
        frequencies: Counter[Gram] = Counter()
        size = 0
        for references in corpus:
            size += 1
            frequencies.update({gram for words in references for n in _ORDERS for gram in _grams(words, n)})
        self._unseen = math.log(max(size, 1))
        # Most n-grams occur once. They weigh the same as unseen ones, so they need not be kept.
        self._weights = {gram: self._unseen - math.log(n) for gram, n in frequencies.items() if n > 1}

    def score(self, words: Sequence[str], references: Sequence[Sequence[str]]) -> float:
        """From 0 to 10."""
        total = 0.0
        for n in _ORDERS:
            own = self._vector(words, n)
            for reference in references:
                other = self._vector(reference, n)
                shared = sum(min(own[gram], weight) * weight for gram, weight in other.items() if gram in own)
                if shared:
                    penalty = math.exp(-((len(words) - len(reference)) ** 2) / (2 * _LENGTH_SIGMA**2))
                    total += penalty * shared / math.hypot(*own.values()) / math.hypot(*other.values())
        return 10 * total / len(_ORDERS) / len(references)

    def _vector(self, words: Sequence[str], n: int) -> dict[Gram, float]:
        counts = Counter(_grams(words, n))
        return {gram: count * self._weights.get(gram, self._unseen) for gram, count in counts.items()}


def _grams(words: Sequence[str], n: int) -> Iterable[Gram]:
    return zip(*(words[start:] for start in range(n)), strict=False)
