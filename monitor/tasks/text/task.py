"""Generated text, against whatever its outcomes hold: references, a post-edit, a label."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar, Self, TypeAlias, cast

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from detectors.column import Array
from detectors.text.figures import LABEL_MEAN, TRUNCATED, Statistics, figure
from detectors.text.paraphrases import Paraphrases
from detectors.text.scorer import LIBRARIES, Scorer
from detectors.text.summary import TextSummary
from monitor.common.errors import InputError
from monitor.common.values import canonical_text, to_numbers
from monitor.tasks.fields import count_invalid, table_fields
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Quality, ReadColumn, Task
from monitor.tasks.sample import Match, Sample, Suggestion, guess_positive_label
from monitor.tasks.text.columns import TextColumns, as_text
from monitor.tasks.text.settings import SCORING_KEYS, TextKeys, TextSettings

Response: TypeAlias = str | Statistics | None
"""In the join, the start of the text. Once it has been scored against an outcome, its statistics."""
MAX_CORPUS_ROWS = 100_000
MAX_REFERENCES = 16
# How an alert calls each score, and the best that it can be; None where lower is better.
TEXT_QUALITIES: dict[str, tuple[str, float | None]] = {
    "chrf": ("sentence chrF", 100), "bleu": ("sentence BLEU", 100), "ter": ("sentence TER", None),
    "hter": ("HTER", None), "rouge1": ("ROUGE-1", 1), "rouge2": ("ROUGE-2", 1), "rouge_l": ("ROUGE-L", 1),
    "gleu": ("GLEU", 1), "meteor": ("METEOR", 1), "cider": ("CIDEr", 10), "wer": ("WER", None),
    "cer": ("CER", None), "label": ("label", 1),
}  # fmt: skip
_HEADLINES = ("chrf", "bleu", "rouge_l", "wer", "hter", LABEL_MEAN)
_TRUTHS = {"true": 1, "false": 0}


class TextTask(Task[Response]):
    name = "text"
    abilities = Abilities(
        reports_serving=True, spark_obstacle="its columns depend on the order of all responses"
    )
    keys = TextKeys
    shared_keys = ("positive_label", "quality")
    scoring_keys: ClassVar = {"quality": True, "text": SCORING_KEYS}
    measuring_keys: ClassVar = {"text": TextSettings.model_fields.keys() - SCORING_KEYS}
    prediction_fields = ("text", "input", "context", "samples", "logprobs", "group")
    outcome_fields = ("references", "edited", "label")
    summary_type = TextSummary
    loss_is_binary = False
    awaits_stragglers = True
    most_reference_pairs = 10_000
    reads_traffic = True
    traffic_memory = Paraphrases

    def __init__(
        self, settings: TextSettings, quality: str = "chrf", positive_label: str | None = None
    ) -> None:
        self._settings = settings
        self._positive_label = positive_label
        self._columns = TextColumns(settings)
        self._watched = LABEL_MEAN if quality == "label" else quality
        name, best = TEXT_QUALITIES[quality]
        self.quality = None if best is None else Quality(name, best)
        self.loss_name = self.quality.loss_name if self.quality else name
        self.metric_names = (*settings.metrics, LABEL_MEAN, TRUNCATED)
        self.headline_metrics = tuple(dict.fromkeys((self._watched, *_HEADLINES)))
        self.averaged_columns = self._columns.names

    @classmethod
    def from_settings(cls, settings: TextKeys, has_outcomes: bool) -> Self:
        computed = [name for name in TEXT_QUALITIES if name in (*settings.text.metrics, "label")]
        # With nothing to score it against, the join need not keep a text.
        text = settings.text if has_outcomes else settings.text.model_copy(update={"chosen_metrics": ()})
        return cls(text, settings.chosen_quality(computed), settings.positive_label)

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        """A classifier of texts has a column named text too, so any other output wins."""
        return Match.BY_VALUES if sample.has("text") and not sample.has("prediction") else Match.NONE

    @classmethod
    def suggest(cls, sample: Sample, chosen: Mapping[str, Any]) -> Iterator[Suggestion]:
        """The score that the table's outcomes allow."""
        watched = "the score that the performance alert watches"
        if sample.has("references") or not (sample.has("edited") or sample.has("label")):
            yield Suggestion("quality", "chrf", watched)
            remark = "quicker than all; any needs tidegauge[text]"
            yield Suggestion("text", {"metrics": ["chrf", "bleu"]}, remark, enabled=False)
        elif sample.has("edited"):
            yield Suggestion("quality", "hter", watched)
        else:
            yield Suggestion("quality", "label", watched)
            yield Suggestion(
                "text", {"metrics": []}, "with references, remove this and install tidegauge[text]"
            )
            if sample.numbers("label") is None and (word := guess_positive_label(sample)):
                yield Suggestion("positive_label", word, "a guess: the label of a good text")

    def prepare(self) -> None:
        if self._settings.metrics and not all(map(find_spec, LIBRARIES)):
            raise InputError(
                "scoring text against references needs the text extra: pip install 'tidegauge[text]'. "
                "Without references, set `text: {metrics: []}` or `outcomes_topic: null`"
            )

    def load_files(self, read_column: ReadColumn) -> None:
        if "cider" in self._settings.metrics and (path := self._settings.cider_corpus):
            corpus = read_column(path, "references")
            if not 2 <= len(corpus) <= MAX_CORPUS_ROWS:
                raise InputError(f"{path}, the cider_corpus, must have from 2 to {MAX_CORPUS_ROWS:,} rows")
            self._scorer.weigh_by(filter(None, map(self._references, corpus)))

    def read_predictions(self, fields: Fields) -> Outputs[Response]:
        sent = fields["text"]
        texts = [as_text(value) for value in sent]
        columns, invalid = self._columns.read(texts, fields)
        invalid["text"] = np.array([isinstance(value, list | dict) for value in sent], bool)
        payloads: list[Response] = [text and self._kept(text) for text in texts]
        return Outputs(columns, payloads, count_invalid(**invalid), invalid)

    def traffic_columns(
        self, ids: Sequence[str | None], times: Array, fields: Fields, memory: Any
    ) -> dict[str, Array]:
        return self._columns.agreement(ids, times, fields, memory)

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        return [
            self._outcome(*sent) for sent in zip(*map(fields.__getitem__, self.outcome_fields), strict=True)
        ]

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        return table_fields(table, self.prediction_fields + self.outcome_fields)

    def condense(
        self, payloads: Sequence[Response], outcomes: Sequence[Outcome]
    ) -> tuple[Sequence[Response], Sequence[Outcome]]:
        """An outcome keeps its label, and a digest that tells a correction from what it replaced."""
        # A correction takes back and restates a prediction's earlier pairs, so one pair may come many times.
        known: dict[tuple[str, int], Statistics] = {}
        scored: list[Response] = []
        kept: list[Outcome] = []
        for payload, outcome in zip(payloads, outcomes, strict=True):
            digest = cast(int, outcome.get("digest")) or xxh3_64_intdigest(
                msgspec.msgpack.encode(outcome, order="sorted")
            )
            if isinstance(payload, str):
                if (payload, digest) not in known:
                    known[payload, digest] = self._statistics(payload, outcome)
                payload = known[payload, digest]
            scored.append(payload)
            kept.append({"label": outcome.get("label"), "digest": digest})
        if "_scorer" in vars(self):
            self._scorer.forget_texts()
        return scored, kept

    def summarise(
        self, payloads: Sequence[Response], outcomes: Sequence[Outcome], weights: Array
    ) -> TextSummary:
        statistics = self._scored(payloads, outcomes)
        return TextSummary.of(statistics, self._losses(statistics), weights)

    def errors(self, payloads: Sequence[Response], outcomes: Sequence[Outcome]) -> Errors:
        return Errors(self._losses(self._scored(payloads, outcomes)))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._settings.metrics, self._settings.tokenizer)

    def _scored(self, payloads: Sequence[Response], outcomes: Sequence[Outcome]) -> list[Statistics]:
        return [each if isinstance(each, dict) else {} for each in self.condense(payloads, outcomes)[0]]

    def _kept(self, text: str) -> str:
        """One character past the limit shows that the text was cut."""
        return text[: self._settings.max_length + 1] if self._settings.metrics else ""

    def _references(self, sent: Any) -> list[str] | None:
        """None if they are unusable. Blank ones are dropped."""
        texts = [as_text(each) for each in (sent if isinstance(sent, list) else [sent]) if each is not None]
        if None in texts or len(texts) > MAX_REFERENCES:
            return None
        return [self._kept(text) for text in texts if text and not text.isspace()]

    def _outcome(self, references: Any, edited: Any, label: Any) -> Outcome | str:
        """A problem never quotes the value, which may be private, since problems are logged and shown."""
        outcome: Outcome = {}
        if (texts := self._references(references)) is None:
            return f"references is not a text or a list of at most {MAX_REFERENCES} texts"
        if texts:
            outcome["references"] = texts
        if edited is not None:
            if (text := as_text(edited)) is None:
                return "edited is not a text"
            outcome["edited"] = self._kept(text)
        if label is not None and label != "":
            if math.isnan(number := self._label(label)):
                return "label is not a number, true or false; for a word, set positive_label"
            outcome["label"] = number
        return outcome or "it has no references, edited or label"

    def _label(self, label: Any) -> float:
        if (word := canonical_text(label)) is None:
            return math.nan
        if self._positive_label is not None:
            return float(word == self._positive_label)
        return float(to_numbers([_TRUTHS.get(word, word)])[0][0])

    def _statistics(self, text: str, outcome: Outcome) -> Statistics:
        references = cast(list[str], outcome.get("references", []))
        edited = cast(str | None, outcome.get("edited"))
        limit = self._settings.max_length
        statistics: Statistics = {}
        if self._settings.metrics and (references or edited is not None):
            statistics = self._scorer.statistics(
                text[:limit], [each[:limit] for each in references], edited and edited[:limit]
            )
            statistics[TRUNCATED] = [int(max(map(len, [text, *references, edited or ""])) > limit), 1]
        if outcome.get("label") is not None:
            statistics[LABEL_MEAN] = [cast(float, outcome["label"]), 1]
        return statistics

    def _losses(self, statistics: Sequence[Statistics]) -> Array:
        watched = self._watched
        scores = np.array(
            [
                figure(watched, each[watched], sentence=True) if watched in each else None
                for each in statistics
            ],
            float,
        )
        return self.quality.best - scores if self.quality else scores
