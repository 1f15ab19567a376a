"""The measures of a text alone, as columns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from detectors.text.alone import is_json, perplexity, plain_answer, repetition, self_consistency
from detectors.text.paraphrases import Paraphrases
from detectors.text.patterns import PersonalDataFinder, compile_pattern
from monitor.common.values import MAX_MAGNITUDE, canonical_text
from monitor.tasks.fields import was_sent
from monitor.tasks.interface import Fields
from monitor.tasks.text.settings import TextSettings

PREFIX = "text_"
MAX_SCANNED = 100_000
MAX_SAMPLES = 100


def as_text(value: Any) -> str | None:
    """A number is the text that spells it, as an answer to a sum may be."""
    return value if isinstance(value, str) else canonical_text(value)


class TextColumns:
    def __init__(self, settings: TextSettings) -> None:
        self._settings = settings

    @property
    def names(self) -> tuple[str, ...]:
        rest = ("perplexity", "self_consistency", "paraphrase_agreement")
        return tuple(PREFIX + name for name in (*self._of_text, *rest))

    def read(self, texts: Sequence[str | None], fields: Fields) -> tuple[dict[str, Array], dict[str, Array]]:
        """The columns, and for each field a mask of its unusable values."""
        columns = {name: _column(measure, texts) for name, measure in self._of_text.items()}
        invalid = {}
        for name, field, measure in (
            ("perplexity", "logprobs", _perplexity),
            ("self_consistency", "samples", self._consistency),
        ):
            if was_sent(sent := fields[field]):
                found = [np.nan if value is None or value == [] else measure(value) for value in sent]
                columns[name] = np.array(found, float)
                invalid[field] = np.array([value is None for value in found])
        return {PREFIX + name: column for name, column in columns.items()}, invalid

    def agreement(
        self, ids: Sequence[str | None], times: Array, fields: Fields, seen: Paraphrases
    ) -> dict[str, Array]:
        if not was_sent(fields["group"]):
            return {}
        shares = np.full(len(ids), np.nan)
        groups, texts = map(canonical_text, fields["group"]), map(as_text, fields["text"])
        for row, (name, time, group, text) in enumerate(zip(ids, times.tolist(), groups, texts, strict=True)):
            if group and text is not None:
                answer = self._answer(text)
                shares[row] = seen.agreement(
                    _hash(group),
                    _hash(f"{name} {time} {answer}"),
                    time,
                    _hash(answer) if answer else None,
                    self._settings.group_span,
                )
        return {f"{PREFIX}paraphrase_agreement": shares}

    @cached_property
    def _of_text(self) -> dict[str, Callable[[str], float]]:
        settings = self._settings
        unspaced = settings.tokenizer in ("zh", "char")
        scanning: dict[str, Callable[[str], float]] = {
            "repetition": lambda text: repetition("".join(text.split()) if unspaced else text.lower().split())
        }
        if settings.refusal:
            scanning["refusal"] = _matcher(settings.refusal)
        if settings.personal_data:
            scanning["personal_data"] = PersonalDataFinder(settings.personal_data).finds
        scanning |= {f"matches_{name}": _matcher(pattern) for name, pattern in settings.patterns.items()}
        whole: dict[str, Callable[[str], float]] = {
            "length": len,
            "empty": lambda text: not text or text.isspace(),
            "valid_json": is_json,
        }
        return whole | {name: _on_start(measure) for name, measure in scanning.items()}

    @cached_property
    def _answer_pattern(self) -> Any:
        return self._settings.answer and compile_pattern(self._settings.answer)

    def _answer(self, text: str) -> str | None:
        """The pattern's last match, or its first group there, since the answer follows the reasoning."""
        text = text[-MAX_SCANNED:]
        if pattern := self._answer_pattern:
            matches = list(pattern.finditer(text))
            text = (matches[-1][min(1, pattern.groups)] if matches else None) or ""
        return plain_answer(text) or None

    def _consistency(self, samples: Any) -> float | None:
        if not isinstance(samples, list):
            return None
        texts = [as_text(sample) for sample in samples[:MAX_SAMPLES]]
        if None in texts:
            return None
        return self_consistency([self._answer(text or "") for text in texts]) if len(texts) > 1 else np.nan


def _column(measure: Callable[[str], float], texts: Sequence[str | None]) -> Array:
    return np.array([np.nan if text is None else measure(text) for text in texts], float)


def _on_start(measure: Callable[[str], float]) -> Callable[[str], float]:
    return lambda text: measure(text[:MAX_SCANNED])


def _matcher(pattern: str) -> Callable[[str], float]:
    search = compile_pattern(pattern).search
    return lambda text: search(text) is not None


def _perplexity(logprobs: Any) -> float | None:
    """Numbers, or objects that each have a `logprob`. A server gives null for a prompt's first token."""
    if not isinstance(logprobs, list):
        return None
    values = [each.get("logprob", "") if isinstance(each, dict) else each for each in logprobs]
    known = [value for value in values if value is not None]
    # Rounding can leave a sure token a hair above zero; anything more is a probability or a logit.
    usable = known and all(type(value) in (int, float) and -MAX_MAGNITUDE <= value <= 1e-4 for value in known)
    return perplexity(known) if usable else None


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())
