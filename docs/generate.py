"""Write the manual's references from the code: `python -m docs.generate`.

Each page keeps its own introduction. Everything after `MARKER` is replaced.
"""

import ast
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from pkgutil import iter_modules
from textwrap import dedent
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

import sinks.analyses
from docs.generate_http import routes
from monitor.cli import cli
from monitor.common.settings import Secret
from monitor.common.units import format_duration, parse_duration
from monitor.config.analyses.registry import ANALYSES
from monitor.config.schema import Address, Config
from sinks.prometheus.declaration import Metric, Rank
from sinks.prometheus.metrics import METRICS

FOLDER = Path(__file__).parent / "reference"
MARKER = "<!-- The rest of this page is written by `python -m docs.generate`. Edit the code instead. -->\n"
LONGEST_DEFAULT = 60
_TYPE_NAMES = {
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    Path: "file path",
    Secret: "secret",
    Address: "host:port",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def commands(parent: click.Context | None = None) -> Iterator[str]:
    parent = parent or click.Context(cli, info_name="tidegauge")
    group = parent.command
    assert isinstance(group, click.Group)
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command is not None
        context = click.Context(command, parent, info_name=name)
        yield f"## {context.command_path}"
        yield f"```\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield inspect.cleandoc(command.help or "").replace("\b\n", "")
        records = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
        if options := list(filter(None, records)):
            yield table(("Option", "Meaning"), ((f"`{flags}`", text) for flags, text in options))
        if isinstance(command, click.Group):
            yield from commands(context)


@cache
def attribute_docstrings(owner: type) -> dict[str, str]:
    """Read here rather than by pydantic, which would parse the source at every start of the program."""
    try:
        definition = ast.parse(dedent(inspect.getsource(owner))).body[0]
    except (OSError, TypeError):  # A class that is built at run time has no source.
        return {}
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = text
    return found


def description(settings: type[BaseModel], name: str) -> str:
    owners = (owner for owner in settings.__mro__ if owner is not BaseModel and owner is not object)
    texts = [settings.model_fields[name].description, *(attribute_docstrings(o).get(name) for o in owners)]
    if not any(texts):
        raise SystemExit(f"{settings.__name__}.{name} has no description; put a docstring under the field")
    return next(filter(None, texts))


def is_duration(annotation: Any) -> bool:
    return getattr(annotation, "func", None) is parse_duration or any(map(is_duration, get_args(annotation)))


class ConfigReference:
    """One table for each settings class, named for the first key that holds one."""

    def __init__(self) -> None:
        self.sections: dict[type[BaseModel], str] = {Config: ""}

    def __iter__(self) -> Iterator[str]:
        rows: dict[str, list[tuple[str, ...]]] = {}
        while len(rows) < len(self.sections):  # Writing a table finds the sections below it.
            settings, path = list(self.sections.items())[len(rows)]
            # A class's own keys come before those that it inherits.
            names = sorted(settings.model_fields, key=lambda name: self._owner(settings, name))
            rows[path] = [self._row(settings, name, path) for name in names]
        for path in sorted(rows):
            yield f"## `{path}`" if path else "## Top level"
            yield table(("Key", "Type", "Default", "Meaning"), rows[path])

    @staticmethod
    def _owner(settings: type[BaseModel], name: str) -> int:
        return next(n for n, owner in enumerate(settings.__mro__) if name in inspect.get_annotations(owner))

    def _row(self, settings: type[BaseModel], name: str, path: str) -> tuple[str, ...]:
        field = settings.model_fields[name]
        key, annotation = field.alias or name, field.rebuild_annotation()
        kind = self._type(annotation, f"{path}.{key}".lstrip("."))
        return f"`{key}`", kind, self._default(field), description(settings, name)

    def _type(self, annotation: Any, path: str) -> str:
        origin, parts = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            if any(getattr(each, "func", None) is parse_duration for each in parts[1:]):
                return "duration"
            kind = self._type(parts[0], path)
            unit = "characters" if kind == "text" else "entries"
            return ", ".join([kind, *self._limits(parts[1:], unit)])
        if origin in (Union, UnionType):
            return " or ".join(dict.fromkeys(self._type(p, path) for p in parts if p is not NoneType))
        if origin is Literal:
            return code(json.dumps(each).strip('"') for each in parts)
        if origin in (list, tuple):
            return f"list of {self._item(parts[0], f'{path}[]')}"
        if origin is dict:
            return f"map to {self._item(parts[1], f'{path}.NAME')}"
        if annotation in _TYPE_NAMES:
            return _TYPE_NAMES[annotation]
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            title = self.sections.setdefault(annotation, path)
            return f"[section](#{''.join(c for c in title.lower() if c.isalnum() or c == '_')})"
        return "any value"

    def _item(self, annotation: Any, path: str) -> str:
        kind = self._type(annotation, path)
        return f"({kind})" if ", " in kind or " or " in kind else kind

    def _limits(self, constraints: Iterable[Any], unit: str) -> Iterator[str]:
        for each in constraints:
            if isinstance(each, FieldInfo):
                yield from self._limits(each.metadata, unit)
            for name, words in _BOUNDS.items():
                if (bound := getattr(each, name, None)) is not None:
                    yield f"{words} {bound:,g}"
            if longest := getattr(each, "max_length", None):
                yield f"up to {longest:,} {unit}"

    @staticmethod
    def _default(field: FieldInfo) -> str:
        if field.is_required():
            return "required"
        value = field.get_default(call_default_factory=True)
        if isinstance(value, BaseModel) or value in (None, "", (), [], {}):
            return ""
        if isinstance(value, Address):
            return f"`{value.host}:{value.port}`"
        if is_duration(field.rebuild_annotation()):
            return f"`{format_duration(value)}`"
        text = json.dumps(to_jsonable_python(value)).replace('"', "")
        return f"`{text}`" if len(text) <= LONGEST_DEFAULT else "built in"


def metrics() -> Iterator[str]:
    for analysis in ANALYSES:
        analysis.load()  # An analysis may declare its metrics in its own module.
    analysis_of = {
        each: name.replace("_", " ")
        for _, name, _ in iter_modules(sinks.analyses.__path__)
        for each in vars(import_module(f"sinks.analyses.{name}")).values()
        if isinstance(each, Metric)
    }
    groups: dict[str, list[Metric]] = {"Every model": [], "The daemon": []}
    for metric in METRICS:
        core = "Every model" if "model" in metric.labels else "The daemon"
        title = f"Analysis: {analysis_of[metric]}" if metric in analysis_of else core
        groups.setdefault(title, []).append(metric)
    # The analyses are sorted, because their order in METRICS depends on which was imported first.
    for title in sorted(groups, key=lambda title: title if title.startswith("Analysis") else ""):
        yield f"## {title}"
        yield table(("Name", "Labels", "Meaning", "Drop"), map(_metric_row, groups[title]))


def _metric_row(metric: Metric) -> tuple[str, ...]:
    drop = "" if metric.rank is Rank.ESSENTIAL else str(max(Rank) + 1 - metric.rank)
    return f"`{metric.name.removeprefix('tidegauge_')}`", code(metric.labels), metric.help, drop


def http() -> Iterator[str]:
    return (block if isinstance(block, str) else table(block[0], block[1:]) for block in routes())


PAGES: dict[str, Callable[[], Iterable[str]]] = {
    "commands.md": commands,
    "config.md": ConfigReference,
    "http.md": http,
    "metrics.md": metrics,
}


def render(name: str) -> str:
    introduction = (FOLDER / name).read_text("utf-8").partition(MARKER)[0]
    return "\n".join([introduction + MARKER, "\n\n".join(PAGES[name]()), ""])


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(render(page), "utf-8")
