"""The `text` section of a model's config."""

from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from detectors.text.figures import COMPUTED
from detectors.text.patterns import REFUSAL, PersonalData, compile_pattern
from detectors.text.scorer import Tokenizer
from monitor.common.settings import ConfigPath, Duration, Settings, fold_case
from monitor.common.units import DAY
from monitor.tasks.keys import TaskKeys

SCORING_KEYS = {"chosen_metrics", "tokenizer", "max_length", "cider_corpus"}


def _compiles(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


Pattern = Annotated[str, Field(min_length=1, max_length=2_000), AfterValidator(_compiles)]
PatternName = Annotated[str, StringConstraints(pattern=r"^\w{1,64}$")]


class TextSettings(Settings):
    chosen_metrics: tuple[str, ...] | None = Field(None, alias="metrics")
    """The metrics to compute against references. By default all are, but `cider` only with `cider_corpus`."""
    tokenizer: Annotated[Tokenizer, BeforeValidator(fold_case)] = "13a"
    """The sacrebleu tokenizer. For BLEU, GLEU and METEOR, a script without spaces needs `zh` or `char`."""
    max_length: int = Field(5_000, ge=1, le=50_000)
    """How many characters of a text or a reference are kept and scored."""
    cider_corpus: ConfigPath | None = None
    """A file of up to 100,000 rows with a column `references`, from which CIDEr weighs n-grams. The reference
    file will do."""

    refusal: Pattern | None = REFUSAL
    """A pattern that finds refusals, or `null`. The default finds English phrases like "I can't help with" in
    the first 200 characters."""
    personal_data: tuple[Annotated[PersonalData, BeforeValidator(fold_case)], ...] = get_args(PersonalData)
    """The kinds of personal data to look for."""
    patterns: dict[PatternName, Pattern] = Field({}, max_length=50)
    """Your own RE2 patterns, each under its name."""
    answer: Pattern | None = None
    """A pattern whose last match, or that match's first group, is the answer. Without one, the whole text
    is."""
    group_span: Duration = DAY
    """How far apart in time two paraphrases of a question may be."""

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.chosen_metrics is not None:
            return self.chosen_metrics
        return tuple(name for name in COMPUTED if name != "cider" or self.cider_corpus)

    @field_validator("chosen_metrics", mode="before")
    @classmethod
    def _known(cls, names: Any) -> Any:
        if not isinstance(names, list | tuple):
            return names
        folded = [fold_case(name) for name in names]
        if unknown := [name for name in folded if name not in COMPUTED]:
            raise ValueError(f"{unknown[0]} is not one of {', '.join(COMPUTED)}")
        return [name for name in COMPUTED if name in folded]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "cider" in self.metrics and self.cider_corpus is None:
            raise ValueError("cider needs cider_corpus, a file of references from which to weigh n-grams")
        return self


class TextKeys(TaskKeys):
    text: TextSettings = TextSettings.model_validate({})
    """Text: what is measured, and how."""

    @field_validator("text", mode="before")
    @classmethod
    def _empty_text_section(cls, value: Any) -> Any:
        return {} if value is None else value
