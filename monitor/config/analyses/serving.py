"""The `serving` section of a model's config."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from monitor.common.settings import Settings, fold_case
from monitor.config.analyses.declaration import Declaration

FIELDS = (
    "latency", "time_to_first_token", "inter_token_latency", "input_tokens", "output_tokens", "cost", "error",
)  # fmt: skip
Price = Annotated[float, Field(ge=0, le=1e12)]


class Serving(Settings):
    time_unit: Annotated[Literal["s", "ms", "us", "ns"], BeforeValidator(fold_case)] = "s"
    """The unit of the events' timings. Everything is reported in seconds."""
    input_price: Price | None = None
    """The price of 1,000 input tokens, for events that state no `cost`."""
    output_price: Price | None = None
    """The price of 1,000 output tokens, for events that state no `cost`."""


class ServingKeys(Settings):
    chosen_serving: Serving | Literal[False] | None = Field(None, alias="serving")
    """Turns on figures for latency, tokens, errors and cost. Write `true` for the defaults."""

    @property
    def serving(self) -> Serving | None:
        """Off unless asked for, or unless the events are spans, whose times are always in seconds."""
        if vars(self)["predictions"].preset == "opentelemetry" and self.chosen_serving is not False:
            return (self.chosen_serving or Serving()).model_copy(update={"time_unit": "s"})
        return self.chosen_serving or None

    @property
    def serving_fields(self) -> tuple[str, ...]:
        return FIELDS if self.serving else ()

    def predictions_fields(self) -> tuple[str, ...]:
        return self.serving_fields

    @field_validator("chosen_serving", mode="plain")
    @classmethod
    def _serving_switch(cls, value: Any) -> Serving | Literal[False]:
        return value is not False and Serving.model_validate({} if value is True or value is None else value)


ANALYSIS = Declaration(
    name="serving",
    keys=ServingKeys,
    factory="monitor.analyses.serving.analysis:ServingAnalysis",
    enabled=lambda model: model.serving or model.create_task().reads_traffic,
    works_on_spark=True,
)
