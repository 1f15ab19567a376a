"""How a model's files are spelled, where that cannot be told from the files."""

from typing import Literal

from pydantic import field_validator

from monitor.common.settings import Settings, Text


class FileSettings(Settings):
    encoding: str | None = None
    """The encoding of CSV files, if it is not UTF-8. JSON is always UTF-8."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Once it is set, the other mark and spaces may group thousands."""
    missing: tuple[Text, ...] | None = None
    """The words that mean a missing value in a column of text, in place of the usual ones."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding; write one like cp1252 or utf-16") from None
        return name
