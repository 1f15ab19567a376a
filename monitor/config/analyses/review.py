from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from monitor.common.settings import Settings, Text, fold_case
from monitor.config.analyses.declaration import Declaration
from monitor.config.analyses.scorers import Name, ScorerSettings
from monitor.tasks.registry import TASKS

CONFIDENCE = "confidence"
REASON_FIELD = "review"


class ReviewSettings(Settings):
    random_share: float = Field(0.02, gt=0, le=1)
    """The share of predictions sent at random, chosen by a hash of the id. 2% to 5% is usual."""
    answered: float = Field(1.0, gt=0, le=1)
    """The share of the random cases that people answer."""
    other_outcomes: bool = False
    """Whether outcomes also come from somewhere other than the review."""
    worst_per_window: int = Field(10, ge=0, le=1000)
    """How many of each window's worst cases are sent, besides the random ones."""
    worst_by: Name | None = None
    """What ranks the cases: a scorer that needs no outcome, an output column, or a numeric field. For a
    classifier the default is `confidence`."""
    worst_is: Annotated[Literal["low", "high"], BeforeValidator(fold_case)] | None = None
    """Which end of `worst_by` is bad. A column or a field needs it; a scorer has its own."""
    fields: tuple[Name, ...] | None = Field(None, max_length=50)
    """The prediction's fields that a case carries. By default they are those of the task."""
    features: bool = True
    """Whether a case also carries the features."""
    show_cases: bool = False
    """Whether the page shows the latest 10 worst cases, cut to 300 characters a field."""
    on_page: bool = False
    """Whether cases are kept in the state, for people with a token that can write to label on the page."""
    choices: tuple[Text, ...] = Field((), max_length=100)
    """The labels that the page offers, such as `[1, 2, 3, 4, 5]`. By default they follow from the task."""


class ReviewKeys(Settings):
    review: ReviewSettings | None = None
    """Picks cases for people to label, for `kafka.review_topic` or the page. Write `true` for defaults."""

    def predictions_fields(self) -> tuple[str, ...]:
        if self.review is None:
            return ()
        signal = self.review.worst_by
        is_field = signal not in (None, CONFIDENCE, *vars(self)["scorers"])
        return (*(self.review.fields or ()), *([str(signal)] if is_field else []))

    def outcomes_fields(self) -> tuple[str, ...]:
        return (REASON_FIELD,) if self.review and self.review.other_outcomes else ()

    @field_validator("review", mode="before")
    @classmethod
    def _review_switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _review_fits_the_model(self) -> Self:
        if (review := self.review) is None:
            return self
        model = vars(self)
        if model["outcomes_topic"] is None:
            raise ValueError("review needs an outcomes_topic, on which the answers return")
        if review.choices and not review.on_page:
            raise ValueError("review.choices are for labelling on the page, so they need on_page: true")
        _check_signal(review, model["scorers"].get(review.worst_by), model["task"])
        if not review.other_outcomes:
            if model["missing_outcome"] == "negative":
                raise ValueError("with missing_outcome: negative, review needs other_outcomes: true")
            if "expected_coverage" in self.model_fields_set:
                raise ValueError("review works out expected_coverage; remove it, and set review.answered")
            model["expected_coverage"] = review.random_share * review.answered
        return self


def _check_signal(review: ReviewSettings, scorer: ScorerSettings | None, task: str) -> None:
    signal, is_classifier = review.worst_by, TASKS[task].abilities.has_confidence
    if signal is None:
        asks_for_worst = "worst_per_window" in review.model_fields_set and review.worst_per_window
        if not is_classifier and (asks_for_worst or review.worst_is):
            raise ValueError(f"review: a {task} model has no confidence, so the worst cases need worst_by")
    elif scorer is not None and (scorer.from_outcome or scorer.gives_vectors):
        raise ValueError(f"review: worst_by needs a number that is known before the outcome; {signal} is not")
    elif review.worst_is is None and (
        scorer.better == "neither" if scorer else not (signal == CONFIDENCE and is_classifier)
    ):
        raise ValueError(f"review: say whether a low or a high {signal} is bad, with worst_is")


ANALYSIS = Declaration(
    name="review",
    keys=ReviewKeys,
    factory="monitor.analyses.review.analysis:Review",
    enabled=lambda model: model.review,
    needs=("scorers",),
)
