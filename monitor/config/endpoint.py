"""A language model's endpoint, and how much may be asked of it."""

from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator

from monitor.common.settings import ConfigPath, Secret, Settings, Text


class EndpointSettings(Settings):
    url: str
    """The base of an OpenAI-compatible API, such as `https://llm.example/v1`. There is no default."""
    model: Text = Field(min_length=1, max_length=200)
    """The name of the model that is asked."""
    key: Secret | None = None
    """The API key, which is sent as a bearer token. With an `http` URL it is sent in the clear."""
    ca: ConfigPath | None = None
    """PEM certificates with which to verify the endpoint, in place of the system's authorities."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """More keys for each request, such as `seed`. They replace `temperature` and `max_tokens`, which are
    always sent otherwise, and `null` removes a key."""

    @property
    def chat_url(self) -> str:
        return self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"

    @field_validator("url")
    @classmethod
    def _http_url(cls, text: str) -> str:
        url = urlsplit(text := text.strip())
        is_plain = text.isascii() and text.isprintable() and " " not in text
        if not is_plain or url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("write a URL like https://llm.example/v1")
        if url.username or url.password or url.query or url.fragment:
            raise ValueError("the URL takes no credentials and no query; name a secret under key")
        return text

    @field_validator("options")
    @classmethod
    def _leave_the_exchange_alone(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(options.keys() & {"model", "messages", "stream", "n"}):
            raise ValueError(f"{taken[0]} cannot be set here")
        for name in ("max_tokens", "max_completion_tokens"):
            if (limit := options.get(name)) is not None and (type(limit) is not int or limit < 1):
                raise ValueError(f"{name} must be a whole number from 1 up")
        return options


class BudgetSettings(Settings):
    calls: int = Field(default=1_000, ge=1)
    """The most requests in a UTC day, retries included."""
    tokens: int = Field(default=1_000_000, ge=1)
    """The most tokens in a UTC day, of prompts and replies together."""
