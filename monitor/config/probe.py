"""The `probe` section of a model's config."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from monitor.common.settings import Duration, Settings, fold_case
from monitor.common.units import MINUTE
from monitor.config.endpoint import EndpointSettings

Perturbation = Literal["typos", "case", "noise", "contradiction"]


class ProbeSettings(Settings):
    endpoint: EndpointSettings
    """The language model that is probed."""
    system: str | None = None
    """A system message to send before each prompt."""
    perturbations: tuple[Annotated[Perturbation, BeforeValidator(fold_case)], ...] = get_args(Perturbation)
    """The ways in which each prompt is also put."""
    seed: int = 0
    """Decides the perturbations. Keep it fixed, so that runs can be compared."""
    max_tokens: int = Field(100, ge=1)
    """The length at which an answer is cut."""
    timeout: Duration = Field(MINUTE, gt=0)
    """How long one prompt may take, with its retries."""
