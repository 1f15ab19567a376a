"""Reading a config file, with errors that name the key."""

import difflib
import glob
import os
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import structlog
import yaml
from pydantic import BaseModel, ValidationError

from monitor.common.errors import InputError
from monitor.config.kafka import KafkaSettings
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.config.server import ServerSettings

log = structlog.get_logger()
T = TypeVar("T", bound=BaseModel)
MAX_CONFIG_BYTES = 16 << 20
_TOPIC_KEYS = {"predictions_topic", "outcomes_topic"}
# YAML 1.1 reads these as booleans, octal or base-60 numbers and dates, so a label `yes` would match nothing.
_KEPT_AS_TEXT = re.compile(r"yes|no|on|off|0\d+|\d+(:\d+)+|\d{4}-\d\d-\d\d.*", re.IGNORECASE)
_YAML_ADVICE = {
    r"character '\t'": "; indent with spaces",
    "character '`'": "; remove the code fence",
    "character '%'": "; put the value in quotes",
}


class _Loader(yaml.SafeLoader):
    """Keeps keys and words as typed, and refuses a repeated key, which YAML would silently overwrite."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                key.tag = "tag:yaml.org,2002:str"
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def resolve(self, kind: type[yaml.Node], value: str | None, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and _KEPT_AS_TEXT.fullmatch(value or ""):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


def load_config(path: Path) -> Config:
    return build_config(_read(path), path)


def parse_value(text: str, place: str) -> Any:
    """One value in YAML, read as it would be in a config."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(f"{place}: {text!r} is not valid YAML; write a list as [a, b]") from None


def build_config(document: Mapping[str, Any], path: Path) -> Config:
    """Paths in the document are relative to `path`, which also names it in errors."""
    files = ConfigFiles(document, path)
    return files.combine({source: files.models_in(source) for source in files.sources})


class ConfigFiles:
    """A main file, and the files that it includes, whose models can be read one file at a time."""

    def __init__(self, document: Mapping[str, Any], path: Path) -> None:
        top = dict(document)
        defaults = _mapping(top.pop("defaults", None), path, "defaults")
        includes = top.pop("include", None) or []
        kafka = _mapping(top.get("kafka"), path, "kafka")
        for section, key in ((kafka, "bootstrap_servers"), (top, "listen"), (top, "state_dir")):
            if value := os.environ.get(f"TIDEGAUGE_{key.upper()}"):
                section[key] = value
        top["kafka"] = _validated(KafkaSettings, kafka, path, ("kafka",))

        if "reference" in defaults and isinstance(defaults["reference"], str):
            defaults["reference"] = path.absolute().parent / Path(defaults["reference"]).expanduser()
        defaults = top["kafka"].model_dump(include=_TOPIC_KEYS) | defaults
        if "kafka" in document and document["kafka"] is None:
            server = _validated(
                ServerSettings, _mapping(top.get("server"), path, "server"), path, ("server",)
            )
            if server.accept_events:
                top["kafka"] = None
            elif not kafka:
                # An empty section is null too, and configs that have one rely on the default broker.
                log.warning(
                    f"{path}: kafka is empty, so the broker is {top['kafka'].servers}; "
                    "to run without Kafka, also set server.accept_events"
                )
        self._top, self._defaults, self._path = top, defaults, path
        self.sources = [path, *_included(includes, path)]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(_read(path), path)

    def models_in(self, source: Path) -> dict[str, ModelSettings]:
        document = self._top if source == self._path else _read(source)
        if source != self._path and (unknown := sorted(document.keys() - {"models"})):
            raise InputError(f"{source}: {unknown[0]}: an included file holds only the key models")
        return {
            name: _model(name, _mapping(own, source, f"models.{name}"), self._defaults, source)
            for name, own in _mapping(document.get("models"), source, "models").items()
        }

    def combine(self, by_file: Mapping[Path, Mapping[str, ModelSettings]]) -> Config:
        models: dict[str, ModelSettings] = {}
        for source, declared in by_file.items():
            if name := next((name for name in declared if name in models), None):
                raise InputError(f"{source}: models.{name}: this model is already declared in another file")
            models |= declared
        return _validated(Config, self._top | {"models": models}, self._path, ())


def _model(name: str, own: dict[str, Any], defaults: dict[str, Any], source: Path) -> ModelSettings:
    task = own.get("task", defaults.get("task"))
    foreign = ModelSettings.keys_foreign_to(task)
    inherited = {key: value for key, value in defaults.items() if key not in foreign}
    if isinstance(inherited.get("labels"), dict) and isinstance(own.get("labels"), dict):
        own["labels"] = inherited["labels"] | own["labels"]
    model = _validated(
        ModelSettings, inherited | own, source, ("models", name), inherited.keys() - own.keys()
    )
    for key in foreign:
        if key in own and getattr(model, key) != ModelSettings.model_fields[key].default:
            raise InputError(f"{source}: models.{name}.{key}: does not apply to a {model.task} model")
    return model


def _included(patterns: Any, path: Path) -> list[Path]:
    found = []
    for pattern in patterns if isinstance(patterns, list) else [patterns]:
        names = sorted(glob.glob(str(pattern), root_dir=path.parent, recursive=True))  # noqa: PTH207
        if not names and glob.escape(str(pattern)) == str(pattern):
            raise InputError(f"{path}: include: there is no file {pattern}")
        found += [path.parent / name for name in names]
    return [source for source in dict.fromkeys(found) if source.resolve() != path.resolve()]


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
        if len(text) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_CONFIG_BYTES >> 20} MiB for a config")
        for line, typed in enumerate(text.splitlines(), 1):
            # Text copied from a web page has these, and YAML takes one for part of a word.
            if re.match(rb" *(- )?\w*:?\xc2\xa0", typed):
                raise InputError(f"{path}, line {line}: replace the no-break space with a space")
        return _mapping(yaml.load(text, _Loader), path, "the file")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The library's own text would quote the line, which may hold a misplaced secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = next((advice for sign, advice in _YAML_ADVICE.items() if sign in str(error.problem)), "")
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}{advice}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None


def _mapping(value: Any, path: Path, key: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{path}: {key} must hold keys and values, as in `name: value`")
    return dict(value or {})


def _validated(
    kind: type[T], values: dict[str, Any], path: Path, at: tuple[str, ...], inherited: set[str] | None = None
) -> T:
    try:
        return kind.model_validate(values, context={"folder": path.absolute().parent})
    except ValidationError as failure:
        lines = []
        for error in failure.errors():
            where = tuple(map(str, error["loc"]))
            message = error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                known = [field.alias or name for name, field in kind.model_fields.items()]
                close = difflib.get_close_matches(where[0].lower(), known, 1) if len(where) == 1 else []
                message = "unknown key" + "".join(f"; did you mean {name}?" for name in close)
            elif error["type"] == "missing" or (where == ("models",) and error["type"] == "too_short"):
                message = "is required"
            prefix = ("defaults",) if where and where[0] in (inherited or ()) else at
            lines.append(": ".join(filter(None, (str(path), ".".join(prefix + where), message))))
        raise InputError("\n".join(lines)) from None
