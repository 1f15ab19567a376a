"""How a model's messages are laid out, and where their schemas are kept."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.common.settings import Secret, Settings
from monitor.common.values import canonical_text
from monitor.config.kafka import TlsSettings
from monitor.config.paths import parse_syntax

_READING_KEYS = {"format", "preset", "where", "rows", "feature_names", "class_names", "decimals", "fields"}


def _path(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(
            f"{value!r} is not a path; write text like result.score, in quotes if it starts with ["
        )
    parse_syntax(value)
    return value


def _paths(value: Any) -> str | list[str]:
    return [_path(item) for item in value] if isinstance(value, list | tuple) and value else _path(value)


def _place(value: Any) -> Any:
    return value if value is None or value is False else _paths(value)


def _place_or_parts(value: Any) -> Any:
    if isinstance(value, dict):
        return {_name(name): _paths(paths) for name, paths in value.items()}
    return _place(value)


def _name(value: Any) -> str:
    if not (name := canonical_text(value)):
        raise ValueError(f"{value!r} is not a name")
    return name


def _distinct(names: list[str]) -> list[str]:
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return names


def _accepted(value: Any) -> list[str | None]:
    values = value if isinstance(value, list | tuple) else [value]
    if not values or any(item is not None and canonical_text(item) is None for item in values):
        raise ValueError("give the value that a message must have here, or a list of such values")
    return [canonical_text(item) or None for item in values]


OnePath = Annotated[str, BeforeValidator(_path)]
Place = Annotated[str | list[str] | Literal[False] | None, BeforeValidator(_place)]
"""A path, or several to try in turn. None is the usual place, and False is nowhere."""
Parts = Annotated[
    str | list[str] | dict[str, str | list[str]] | Literal[False] | None, BeforeValidator(_place_or_parts)
]
"""Also an object to put together, as {name: path}."""
Names = Annotated[list[Annotated[str, BeforeValidator(_name)]], AfterValidator(_distinct)]


class Layout(Settings):
    """One side of one model. With nothing set, it is the default layout."""

    format: Literal["json", "avro", "protobuf", "json_schema"] = "json"
    preset: Literal["cloudevents", "kserve", "debezium", "opentelemetry"] | None = None
    where: dict[OnePath, Annotated[list[str | None], BeforeValidator(_accepted)]] = Field(
        default_factory=dict
    )
    rows: OnePath | None = None

    id: Place = None
    model: Place = None
    timestamp: Place = None
    version: Place = None
    features: Parts = None
    score: Place = None
    scores: Parts = None
    prediction: Place = None
    label: Place = None
    ranking: Place = None
    relevance: Place = None
    text: Place = None
    input: Place = None
    context: Place = None
    samples: Place = None
    references: Place = None
    edited: Place = None
    fields: dict[str, Parts] = Field(default_factory=dict)
    """The places of fields that have no key of their own above."""

    feature_names: Names | None = None
    class_names: Names | None = None
    decimals: dict[str, Annotated[int, Field(ge=-100, le=100)]] = Field(default_factory=dict)
    """The scale of each decimal column, for Debezium's JSON without schemas."""

    @property
    def needs_registry(self) -> bool:
        return self.format != "json"

    def places(self) -> dict[str, Any]:
        """Each field that the config gives a place."""
        named = {name: place for name, place in self if name not in _READING_KEYS} | self.fields
        return {name: place for name, place in named.items() if place is not None}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.preset in ("kserve", "opentelemetry") and (self.needs_registry or self.rows):
            raise ValueError(
                f"the {self.preset} preset reads JSON and finds the rows itself; remove format and rows"
            )
        if self.decimals and self.preset != "debezium":
            raise ValueError("decimals needs preset: debezium")
        if own := [name for name in self.fields if name in Layout.model_fields.keys() - _READING_KEYS]:
            raise ValueError(f"{own[0]} has a key of its own; move it out of fields")
        places = {f"where.{path}": path for path in self.where} | {"rows": self.rows} | self.places()
        for name, place in places.items():
            if not self.preset and any(parse_syntax(path).root == "event" for path in _all_paths(place)):
                raise ValueError(f"{name} uses $event, which only a preset provides")
        return self


def _all_paths(place: Any) -> list[str]:
    if isinstance(place, dict | list):
        parts = place.values() if isinstance(place, dict) else place
        return [path for part in parts for path in _all_paths(part)]
    return [place] if place else []


def _registry_url(urls: str) -> str:
    for url in map(urlsplit, map(str.strip, urls.split(","))):
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("write a URL like https://registry.example:8081")
        if url.username or url.password:
            raise ValueError("credentials do not belong in the URL; use username and password")
    return urls


class RegistrySettings(Settings):
    """A Confluent-compatible schema registry. `url` may list several, with commas between them."""

    url: Annotated[str, AfterValidator(_registry_url)]
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    logical_cluster: str = ""
    """Confluent Cloud wants the registry's `lsrc-` id beside a token."""
    tls: TlsSettings | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        if self.token and self.username:
            raise ValueError("give either a token, or a username and password")
        if self.tls and "http://" in self.url.lower():
            raise ValueError("tls needs a url that starts with https://")
        return self
