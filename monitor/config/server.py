"""The `server` section of the config."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.common.settings import ConfigPath, Secret, Settings, Text, fold_case


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _site(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("write a URL like https://monitor.example")
    if parts.username or parts.password:
        raise ValueError("credentials do not belong in the URL")
    return url.rstrip("/")


Right = Annotated[Literal["read", "write"], BeforeValidator(fold_case)]


class TokenSettings(Settings):
    secret: Secret
    """Where the token is kept."""
    can: Annotated[tuple[Right, ...], BeforeValidator(_listed)] = Field(("read",), min_length=1)
    """`read`, `write` or both. Once any token can read, reading needs a token."""
    models: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = Field(("*",), min_length=1)
    """The models that it is confined to, as names or as patterns like `risk_*`."""


class ServerSettings(Settings):
    certificate: ConfigPath | None = None
    """A PEM certificate chain. With it the server speaks HTTPS only."""
    key: ConfigPath | None = None
    """The certificate's unencrypted private key, unless the same file holds it."""
    token: Secret | None = None
    """A token that reads everything. With it, every route but the probes needs a token."""
    tokens: tuple[TokenSettings, ...] = ()
    """More tokens, each with its own rights. A write always needs one of these."""
    accept_events: bool = False
    """Take predictions and outcomes that are posted over HTTP. It needs a token that can write."""
    public_url: Annotated[str, AfterValidator(_site)] | None = None
    """The address at which people reach this server, for links in notifications."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.key is not None and self.certificate is None:
            raise ValueError("key needs a certificate")
        if self.accept_events and not any("write" in token.can for token in self.tokens):
            raise ValueError(
                "accept_events needs a token that can write; "
                "add tokens: [{secret: {env: TIDEGAUGE_TOKEN}, can: [write]}]"
            )
        return self
