"""A text's statistics against its references, by the field's libraries, each imported on first use."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

from detectors.text.cider import Cider
from detectors.text.figures import Statistics
from detectors.text.patterns import compile_pattern

Tokenizer: TypeAlias = Literal["13a", "intl", "zh", "char", "none"]
LIBRARIES = ("sacrebleu", "jiwer", "rouge_score", "nltk", "rapidfuzz")
_NO_SYNONYMS = SimpleNamespace(synsets=lambda word: ())
_STEMS_KEPT = 20_000
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_OTHER_LETTER = rf"[^\P{{L}}\p{{Latin}}{_UNSPACED}]"
_WORD = rf"[a-z0-9]+|[{_UNSPACED}]|{_OTHER_LETTER}(?:{_OTHER_LETTER}|\pM)*"


class Scorer:
    """With several references, BLEU and CIDEr use them all, and every other metric takes its best."""

    def __init__(self, metrics: Sequence[str], tokenizer: Tokenizer = "13a") -> None:
        from sacrebleu.metrics.bleu import BLEU
        from sacrebleu.metrics.chrf import CHRF
        from sacrebleu.metrics.ter import TER

        self._metrics = metrics
        self._tokenizer = tokenizer
        self._bleu: Any = BLEU(tokenize=tokenizer, force=True)
        self._chrf: Any = CHRF()
        asian = tokenizer in ("zh", "char")
        self._ter: Any = TER(normalized=asian, asian_support=asian)
        self._cider = Cider(())

    def weigh_by(self, corpus: Iterable[Sequence[str]]) -> None:
        """Give CIDEr its document frequencies, from the references of many inputs."""
        self._cider = Cider([self._plain_words(each) for each in references] for references in corpus)
        self.forget_texts()

    def statistics(self, text: str, references: Sequence[str], edited: str | None) -> Statistics:
        found = {}
        if references:
            found = {
                name: getattr(self, f"_of_{name}")(text, references)
                for name in self._metrics
                if name != "hter"
            }
        if edited is not None and "hter" in self._metrics:
            found["hter"] = self._of_ter(text, [edited])
        return found

    def forget_texts(self) -> None:
        """Each of sacrebleu's tokenisers would keep the last 65,536 texts in memory."""
        own = self._bleu.tokenizer
        for tokenizer in (own, getattr(own, "_post_tokenizer", None), self._ter.tokenizer):
            for name in vars(type(tokenizer)):
                if clear := getattr(getattr(type(tokenizer), name), "cache_clear", None):
                    clear()

    def _of_bleu(self, text: str, references: Sequence[str]) -> list[float]:
        return _segment(self._bleu, text, references)

    def _of_chrf(self, text: str, references: Sequence[str]) -> list[float]:
        return _segment(self._chrf, text, references)

    def _of_ter(self, text: str, references: Sequence[str]) -> list[float]:
        from detectors.text.ter import count_edits

        words, *others = (self._ter.tokenizer(each.rstrip()).split() for each in (text, *references))
        return [min(count_edits(words, other) for other in others), sum(map(len, others)) / len(others)]

    def _of_rouge1(self, text: str, references: Sequence[str]) -> list[float]:
        return [self._rouge["rouge1"].score_multi(references, text)["rouge1"].fmeasure, 1]

    def _of_rouge2(self, text: str, references: Sequence[str]) -> list[float]:
        return [self._rouge["rouge2"].score_multi(references, text)["rouge2"].fmeasure, 1]

    def _of_rouge_l(self, text: str, references: Sequence[str]) -> list[float]:
        """rouge-score's own table of common subsequences is quadratic, and in Python."""
        from rapidfuzz.distance import LCSseq

        words, *others = map(self._plain_words, (text, *references))
        return [
            max(2 * LCSseq.similarity(words, each) / max(1, len(words) + len(each)) for each in others),
            1,
        ]

    def _of_gleu(self, text: str, references: Sequence[str]) -> list[float]:
        from nltk.translate.gleu_score import sentence_gleu

        words = self._words(text)
        scored = [(sentence_gleu([other], words), other) for other in map(self._words, references)]
        score, best = max(scored, key=lambda each: each[0])
        grams = sum(max(0, max(len(words), len(best)) - shorter) for shorter in range(4))
        return [round(score * grams), grams]

    def _of_meteor(self, text: str, references: Sequence[str]) -> list[float]:
        from nltk.translate.meteor_score import meteor_score

        others = [self._words(each) for each in references]
        return [meteor_score(others, self._words(text), stemmer=self._stemmer, wordnet=_NO_SYNONYMS), 1]

    def _of_cider(self, text: str, references: Sequence[str]) -> list[float]:
        return [
            self._cider.score(self._plain_words(text), [self._plain_words(each) for each in references]),
            1,
        ]

    def _of_wer(self, text: str, references: Sequence[str]) -> list[float]:
        from jiwer import process_words

        return _fewest_edits(process_words, text, references)

    def _of_cer(self, text: str, references: Sequence[str]) -> list[float]:
        from jiwer import process_characters

        return _fewest_edits(process_characters, text, references)

    def _words(self, text: str) -> list[str]:
        return list(self._bleu.tokenizer(text.rstrip()).split())

    def _plain_words(self, text: str) -> list[str]:
        """In lower case, without punctuation.

        ROUGE's own tokeniser keeps only a-z and 0-9. Latin script is read as it does, so that published
        scores can be compared. Other scripts give words, or characters where they have no spaces.
        """
        if self._tokenizer == "13a":
            lower = text.lower()
            if lower.isascii():
                return re.findall("[a-z0-9]+", lower)
            # A mu on its own is the prefix of a unit, as in "5 µg", and not a Greek word.
            return [word for word in self._word.findall(lower) if word not in ("\u00b5", "\u03bc")]
        return [word for word in self._words(text.lower()) if any(map(str.isalnum, word))]

    @cached_property
    def _word(self) -> Any:
        return compile_pattern(_WORD)

    @cached_property
    def _rouge(self) -> dict[str, Any]:
        from rouge_score.rouge_scorer import RougeScorer

        tokenizer = SimpleNamespace(tokenize=self._plain_words)
        return {name: RougeScorer([name], tokenizer=tokenizer) for name in ("rouge1", "rouge2")}

    @cached_property
    def _stemmer(self) -> Any:
        from nltk.stem.porter import PorterStemmer

        return SimpleNamespace(stem=lru_cache(_STEMS_KEPT)(PorterStemmer().stem))


def _segment(metric: Any, text: str, references: Sequence[str]) -> list[float]:
    return list(metric._extract_corpus_statistics([text], [[each] for each in references])[0])


def _fewest_edits(align: Callable[[str, str], Any], text: str, references: Sequence[str]) -> list[float]:
    counts = [
        [
            each.substitutions + each.deletions + each.insertions,
            each.substitutions + each.deletions + each.hits,
        ]
        for each in (align(reference, text) for reference in references)
    ]
    return min(counts, key=lambda each: each[0] / max(1, each[1]))
