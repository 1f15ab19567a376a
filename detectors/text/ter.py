"""TER's count of edits: sacrebleu's search for shifts, with the candidates ranked in C.

sacrebleu scores each candidate with a beam search in Python, which never finds less than the exact edit
distance. So where the two agree on the winner, the beam would have chosen it too.
"""

from typing import Any

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics.lib_ter import _MAX_SHIFT_CANDIDATES, BeamEditDistance, _shift

MAX_WORDS_TO_SHIFT = 200


def count_edits(text: list[str], reference: list[str]) -> int:
    """A longer text gets the plain edit distance, which is never less.

    >>> count_edits("on the mat the cat sat".split(), "the cat sat on the mat".split())
    1
    """
    codes: dict[str, int] = {}
    # Numbers compare more quickly than words.
    words: Any = [codes.setdefault(word, len(codes)) for word in text]
    target: Any = [codes.setdefault(word, len(codes)) for word in reference]
    if not target or max(len(words), len(target)) > MAX_WORDS_TO_SHIFT:
        return Levenshtein.distance(words, target)
    beam = BeamEditDistance(target)

    def quick(candidate: Any) -> tuple[int, str]:
        return beam(words) if candidate is words else (Levenshtein.distance(candidate, target), "")

    shifts = tried = 0
    while True:
        gain, shifted, total = _shift(words, target, quick, tried)
        if gain > 0 and beam(shifted)[0] != Levenshtein.distance(shifted, target):
            gain, shifted, total = _shift(words, target, beam, tried)
        if gain <= 0 or total >= _MAX_SHIFT_CANDIDATES:
            return shifts + beam(words)[0]
        words, shifts, tried = shifted, shifts + 1, total
