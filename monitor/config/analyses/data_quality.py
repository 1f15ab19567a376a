"""What only users know about their data."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from detectors.text.patterns import compile_pattern
from monitor.common.settings import Settings, Text, fold_case
from monitor.config.analyses.declaration import Declaration

Check: TypeAlias = Literal[
    "required",
    "types",
    "formats",
    "ranges",
    "new_columns",
    "vanished_columns",
    "distinct",
    "duplicates",
    "volume",
]
Share = Annotated[float, Field(ge=0, lt=1)]
MAX_RULES = 500
MAX_PATTERN_LENGTH = 1_000


def _compiles(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


Pattern = Annotated[str, Field(min_length=1, max_length=MAX_PATTERN_LENGTH), AfterValidator(_compiles)]


class Range(Settings):
    """Both ends are allowed values. With neither, the column has no range, not even the default one."""

    min: float | None = None
    """The least allowed value."""
    max: float | None = None
    """The greatest allowed value."""

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 2:
            return {"min": value[0], "max": value[1]}
        return {} if value is None else value

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self


class DataQuality(Settings):
    required: dict[Text, Share] = Field(default={}, max_length=MAX_RULES)
    """For each field, the share of predictions that may lack it. A list of names allows none."""
    formats: dict[Text, Pattern] = Field(default={}, max_length=MAX_RULES)
    """For each field, an RE2 pattern that its whole value must match."""
    ranges: dict[Text, Range] = Field(default={}, max_length=MAX_RULES)
    """For each field, its allowed range, also written `[min, max]`. `null` drops the default range."""
    max_invalid: Share = 0.01
    """The allowed share of values that have a wrong type or format, or are out of range."""
    max_duplicates: Share = 0.05
    """The allowed share of repeated predictions."""
    skip: tuple[Annotated[Check, BeforeValidator(fold_case)], ...] = ()
    """The checks to switch off."""

    @field_validator("required", mode="before")
    @classmethod
    def _from_names(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and not any(isinstance(name, list | dict) for name in value):
            return dict.fromkeys(value, 0.0)
        return value


class DataQualityKeys(Settings):
    data_quality: DataQuality | None = DataQuality()
    """Rules that the predictions must meet. Write `false` to turn every check off."""

    def named_features(self) -> tuple[str, ...]:
        rules = self.data_quality
        return (*rules.required, *rules.formats, *rules.ranges) if rules else ()

    @field_validator("data_quality", mode="before")
    @classmethod
    def _data_quality_switch(cls, value: Any) -> Any:
        """An empty section keeps the defaults; only `false` turns the checks off."""
        if value is False:
            return None
        return {} if value is True or value is None else value


ANALYSIS = Declaration(
    name="data_quality",
    keys=DataQualityKeys,
    factory="monitor.analyses.data_quality.analysis:DataQualityAnalysis",
    enabled=lambda model: model.data_quality,
    works_on_spark=True,
    per_version=True,
)
