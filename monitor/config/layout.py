"""How a model's messages are laid out, and where their schemas are kept."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.common.settings import Secret, Settings
from monitor.common.values import canonical_text
from monitor.config.kafka import TlsSettings
from monitor.config.oidc import OidcSettings
from monitor.config.paths import parse_syntax

_READING_KEYS = {"format", "preset", "where", "rows", "feature_names", "class_names", "decimals", "fields"}
# Configs that are older than these keys may give such a field's path under `fields`.
_ALSO_UNDER_FIELDS = {"labels", "quantiles", "horizon", "weight"}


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
    """How messages are encoded. All but `json` need `schema_registry` and the `registry` extra, except under
    the `opentelemetry` preset."""
    preset: Literal["cloudevents", "kserve", "debezium", "opentelemetry"] | None = None
    """A known envelope to open. It changes the default paths."""
    where: dict[OnePath, Annotated[list[str | None], BeforeValidator(_accepted)]] = Field(
        default_factory=dict
    )
    """A filter: for each path, the value or values that a message must have. `null` matches a missing one."""
    rows: OnePath | None = None
    """The path of a list that holds one event in each item."""

    id: Place = None
    """The path of the id that joins an outcome to its prediction."""
    model: Place = None
    """The path of the model's name. With `false`, the model takes all that passes `where`."""
    timestamp: Place = None
    """The path of the time at which the event happened."""
    version: Place = None
    """The path of the version of the model that predicted."""
    weight: Place = None
    """The path of a prediction's weight, for a model with `weighted: true`."""
    features: Parts = None
    """The path of the model's inputs, or a path for each by name."""
    score: Place = None
    """The path of a binary model's probability."""
    scores: Parts = None
    """The path of a multiclass or multi-label model's probabilities, or a path for each class."""
    prediction: Place = None
    """The path of the predicted class or number."""
    label: Place = None
    """The path of the true class or number, or of a text's rating."""
    labels: Parts = None
    """The path of the list of true labels, or for each label the path of its 0 or 1."""
    quantiles: Parts = None
    """The path of a forecast's quantiles, or a path for each level."""
    horizon: Place = None
    """The path of how far ahead a forecast looks."""
    ranking: Place = None
    """The path of the ranked items."""
    relevance: Place = None
    """The path of the items' grades."""
    text: Place = None
    """The path of the generated text."""
    input: Place = None
    """The path of the prompt."""
    context: Place = None
    """The path of the retrieved passages."""
    samples: Place = None
    """The path of several answers to the same prompt."""
    references: Place = None
    """The path of the correct texts."""
    edited: Place = None
    """The path of the text as a person corrected it."""
    fields: dict[str, Parts] = Field(default_factory=dict)
    """The paths of fields that have no key of their own here, such as `latency`."""

    feature_names: Names | None = None
    """Names for the items, where `features` is a list."""
    class_names: Names | None = None
    """Names for the items, where `scores` is a list."""
    decimals: dict[str, Annotated[int, Field(ge=-100, le=100)]] = Field(default_factory=dict)
    """The scale of each decimal column, for Debezium's JSON without schemas."""

    @property
    def needs_registry(self) -> bool:
        return self.format != "json" and self.preset != "opentelemetry"

    def places(self) -> dict[str, Any]:
        """Each field that the config gives a place."""
        named = {name: place for name, place in self if name not in _READING_KEYS} | self.fields
        return {name: place for name, place in named.items() if place is not None}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.preset == "kserve" and (self.needs_registry or self.rows):
            raise ValueError("the kserve preset reads JSON and finds the rows itself; remove format and rows")
        if self.preset == "opentelemetry" and (self.format not in ("json", "protobuf") or self.rows):
            raise ValueError(
                "the opentelemetry preset reads JSON or Protobuf and finds the rows itself; "
                "remove format and rows"
            )
        if self.decimals and self.preset != "debezium":
            raise ValueError("decimals needs preset: debezium")
        keyed = Layout.model_fields.keys() - _READING_KEYS - _ALSO_UNDER_FIELDS
        if own := [name for name in self.fields if name in keyed]:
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
    """The registry's URL, or several with commas between them."""
    username: str | None = None
    """The user, for basic authentication."""
    password: Secret | None = None
    """That user's password."""
    token: Secret | None = None
    """A bearer token, in place of a user and password. A file is read again for each request."""
    oidc: OidcSettings | None = None
    """An identity provider that gives bearer tokens, in place of a fixed one."""
    logical_cluster: str = ""
    """The registry's `lsrc-` id, which Confluent Cloud wants beside a token."""
    identity_pool: str = ""
    """The `pool-` id, which Confluent Cloud also wants beside a token."""
    tls: TlsSettings | None = None
    """Certificates for an `https` URL."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        if sum(map(bool, (self.token, self.username, self.oidc))) > 1:
            raise ValueError("give either a token, or a username and password, or oidc")
        if self.tls and "http://" in self.url.lower():
            raise ValueError("tls needs a url that starts with https://")
        return self
