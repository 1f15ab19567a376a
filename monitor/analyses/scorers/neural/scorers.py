"""Each takes a case's fields, and returns None if the texts that it needs are not there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from detectors.column import Array
from detectors.scorers.encoder import Tokens
from detectors.scorers.matching import Passages, greedy_f1, sentences
from detectors.scorers.topics import unit
from monitor.analyses.scorers.neural.network import load_network
from monitor.analyses.scorers.neural.pooling import pooling
from monitor.config.analyses.scorers import ScorerSettings

_SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_NLI_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
# The layer that BERTScore's authors found best for this model.
_TOKEN_MODEL, _TOKEN_LAYER = "FacebookAI/roberta-base", 10
_MOST_CLAIMS = 50
_MOST_REFERENCES = 10


class Embedding:
    def __init__(self, settings: ScorerSettings) -> None:
        self._field = settings.field
        self._network = network = load_network(settings.model or _SENTENCE_MODEL)
        self._limit = network.optional_settings("sentence_bert_config.json").get("max_seq_length")
        self._pool = pooling(network.optional_settings("1_Pooling/config.json"))

    def __call__(self, case: dict[str, Any]) -> Any:
        text = _text(case.get(self._field))
        return self._embed(text).tolist() if text else None

    def _embed(self, text: str) -> Array:
        (states,) = self._network.encoder.states(self._network.tokens([text], self._limit))
        return unit(self._pool(states))


class AnswerRelevance(Embedding):
    """The cosine between the question and the answer."""

    def __call__(self, case: dict[str, Any]) -> Any:
        question, answer = _text(case.get("input")), _text(case.get(self._field))
        if not question or answer is None:
            return None
        return float(self._embed(question) @ self._embed(answer)) if answer else 0.0


class BertScore:
    """F1 against the best of the references."""

    _of_empty_text = 0.0

    def __init__(self, settings: ScorerSettings) -> None:
        self._field = settings.field
        self._network = load_network(settings.model or _TOKEN_MODEL)
        self._layer = settings.layer or (None if settings.model else _TOKEN_LAYER)
        if (self._layer or 0) > self._network.encoder.layers:
            raise ValueError(f"layer is {self._layer}, and the model has {self._network.encoder.layers}")
        # RoBERTa spells a word differently when no space comes before it.
        self._lead = " " if self._network.config["model_type"] == "roberta" else ""

    def __call__(self, case: dict[str, Any]) -> float | None:
        text = _text(case.get(self._field))
        references = [each for each in _parts(case.get("references") or case.get("edited")) if each]
        if text is None or not references:
            return None
        if not text:
            return self._of_empty_text
        texts = (text, *references[:_MOST_REFERENCES])
        return self._best(self._network.tokens([self._lead + each for each in texts]))

    def _best(self, tokens: list[Tokens]) -> float:
        own, *others = self._network.encoder.states(tokens, self._layer)
        return max(greedy_f1(own, other) for other in others)


class MoverScore(BertScore):
    """Against the best of the references, with each word's first token standing for the word."""

    _of_empty_text = -1.0

    def __init__(self, settings: ScorerSettings) -> None:
        from detectors.scorers.mover import mover_score

        super().__init__(settings)
        self._score = mover_score

    def _best(self, tokens: list[Tokens]) -> float:
        states = zip(tokens, self._network.encoder.states(tokens, self._layer), strict=True)
        own, *others = (vectors[self._network.word_starts(each)] for each, vectors in states)
        return max(self._score(own, other) for other in others)


class Faithfulness:
    """SummaC-ZS (Laban et al., TACL 2022): each sentence's best entailment less its worst contradiction."""

    def __init__(self, settings: ScorerSettings) -> None:
        self._field = settings.field
        self._network = load_network(settings.model or _NLI_MODEL)
        labels = {
            name.lower(): int(place) for place, name in self._network.config.get("id2label", {}).items()
        }
        if "entailment" not in labels:
            raise ValueError("the model has no label named entailment")
        self._entailment, self._contradiction = labels["entailment"], labels.get("contradiction")

    def __call__(self, case: dict[str, Any]) -> float | None:
        claims, context = (sentences(_text(case.get(field)) or "") for field in (self._field, "context"))
        if not claims or not context:
            return None
        passages = Passages(context)
        return float(np.mean([self._support(claim, passages) for claim in claims[:_MOST_CLAIMS]]))

    def _support(self, claim: str, passages: Passages) -> float:
        pairs = [(premise, claim) for premise in passages.premises(claim)]
        strongest = self._network.encoder.probabilities(self._network.tokens(pairs)).max(0)
        against = 0 if self._contradiction is None else strongest[self._contradiction]
        return float(strongest[self._entailment] - against)


BUILT_IN: dict[str, Callable[[ScorerSettings], Callable[[dict[str, Any]], Any]]] = {
    "embedding": Embedding,
    "answer_relevance": AnswerRelevance,
    "bertscore": BertScore,
    "moverscore": MoverScore,
    "faithfulness": Faithfulness,
}


def _parts(value: Any) -> list[str]:
    return [part.strip() for part in (value if isinstance(value, list) else [value]) if isinstance(part, str)]


def _text(value: Any) -> str | None:
    """A text, or a list of them such as retrieved passages."""
    parts = _parts(value)
    return "\n".join(parts) if parts else None
