"""The kinds of value that a config holds."""

import os
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from monitor.common.errors import InputError
from monitor.common.units import format_duration, parse_duration
from monitor.common.values import canonical_text


class Settings(BaseModel):
    # Most classes are only ever validated as a part of another, so their own validators are built on demand.
    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False, defer_build=True
    )


def fold_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return canonical_text(value) or value


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write one like UTC or Europe/Paris") from None
    return name


Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
Text = Annotated[str, BeforeValidator(_as_text)]
TopicName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
TimeZone = Annotated[str, AfterValidator(_known_zone)]


class Secret(Settings):
    """Where a secret is kept. The config holds only the place, so printing it reveals nothing."""

    env: str | None = None
    file: ConfigPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _not_inline(cls, value: Any) -> Any:
        if not isinstance(value, dict | Secret):
            raise ValueError("a secret is not written in the config; write {env: NAME} or {file: PATH}")
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either env or file")
        return self

    def reveal(self) -> str:
        if self.file is None:
            if not (secret := os.environ.get(str(self.env))):
                raise InputError(f"the environment variable {self.env}, named as a secret, is not set")
            return secret
        try:
            secret = self.file.read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise InputError(f"cannot read the secret in {self.file}: {cause}") from None
        if not secret:
            raise InputError(f"the secret in {self.file} is empty")
        return secret
