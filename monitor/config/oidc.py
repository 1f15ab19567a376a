"""Logging in with OAuth 2.0 client credentials, to Kafka or to the schema registry."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from monitor.common.settings import ConfigPath, Secret, Settings


class OidcSettings(Settings):
    """An identity provider that gives access tokens. Tokens are renewed before they expire."""

    token_url: str
    """The provider's token endpoint."""
    client_id: str = Field(min_length=1)
    """The id under which the monitor is registered there."""
    client_secret: Secret
    """That client's secret. With an `http` URL it is sent in the clear."""
    scope: str | None = None
    """The scopes to ask for, with spaces between them."""
    audience: str | None = None
    """The audience to ask for, which some providers need."""
    ca: ConfigPath | None = None
    """PEM certificates with which to verify the provider, in place of the system's authorities."""

    @field_validator("token_url")
    @classmethod
    def _http_url(cls, text: str) -> str:
        url = urlsplit(text)
        if url.scheme not in ("http", "https") or not url.hostname or url.username or url.password:
            raise ValueError("write a URL like https://login.example/oauth2/token, without credentials")
        return text
