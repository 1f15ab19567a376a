"""The options with which `init` and `backtest` are told how to read a table."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from monitor.common.errors import InputError
from monitor.config.columns import GROUPED_FIELDS
from monitor.config.load import parse_value

F = TypeVar("F", bound=Callable[..., Any])
_COLUMNS = {
    "id": "The column of ids that join labels to predictions.",
    "timestamp": "The column of the predictions' times.",
    "score": "The column of a binary model's probabilities.",
    "prediction": "The column of predicted classes or numbers.",
    "label": "The column of true classes or numbers.",
    "label_timestamp": "The column of the times at which the labels became known.",
    "weight": "The column of weights, as for sampled logs or amounts at stake.",
}
_OPTIONS = [
    click.option("--task", metavar="TASK", help="The kind of model, where the table's columns mislead."),
    click.option("--name", help="The model's name, as its messages give it."),
    *(click.option(f"--{key.replace('_', '-')}", metavar="COLUMN", help=_COLUMNS[key]) for key in _COLUMNS),
    click.option(
        "--column", "columns", multiple=True, metavar="FIELD=COLUMN",
        help="The column of any other field, as in version=build, scores.cat=p1 or quantiles.0.9=upper. "
        "Every column option takes none, to say that the table has no such column.",
    ),
    click.option("--positive-label", metavar="LABEL", help="The class that a binary model looks for."),
    click.option("--threshold", type=float, help="A score from here up predicts the positive class."),
    click.option("--window", metavar="DURATION", help="The span that a drift score covers, such as 1d."),
    click.option("--timezone", metavar="ZONE", help="That of times without one, such as Europe/Paris."),
    click.option("--timestamp-format", metavar="PATTERN", help="Such as '%d/%m/%Y %H:%M'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of a CSV file."),
    click.option("--encoding", help="The encoding of a CSV file that is not UTF-8."),
    click.option(
        "--set", "keys", multiple=True, metavar="KEY=VALUE",
        help="Any other key of a model's config, with its value in YAML, as in 'segments=[country]'.",
    ),
]  # fmt: skip


def table_options(command: F) -> F:
    """The command takes `name`, and passes the others to `chosen_keys`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def chosen_keys(options: dict[str, Any]) -> dict[str, Any]:
    """The options as keys of a model's config."""
    given = {key: value for key, value in options.items() if value not in (None, ())}
    chosen = {
        key: parse_value(value, f"--set {key}") for key, value in _pairs(given.pop("keys", ()), "--set")
    }
    columns = {field: given.pop(field) for field in _COLUMNS if field in given}
    for field, name in _pairs(given.pop("columns", ()), "--column"):
        group, dot, key = field.partition(".")
        if dot and group in ("scores", *GROUPED_FIELDS):
            columns.setdefault(group, {})[key] = name
        else:
            columns[field] = name
    columns = {field: None if name == "none" else name for field, name in columns.items()}
    files = {key: given.pop(key) for key in ("decimal", "encoding") if key in given}
    for key, section in (("columns", columns), ("files", files)):
        if section:
            chosen[key] = chosen[key] | section if isinstance(chosen.get(key), dict) else section
    return chosen | given


def _pairs(texts: tuple[str, ...], option: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{option} takes a name, an equals sign and a value, and was given {text!r}")
        yield key.strip(), value


@contextmanager
def errors_naming_options() -> Iterator[None]:
    """An error that would point to a config's key points to the option instead, as there is no config."""
    try:
        yield
    except InputError as error:
        keys = r"set (?:the model's |files\.)?(timestamp_format|decimal|encoding|positive_label)"
        raise InputError(re.sub(keys, lambda key: f"set --{key[1].replace('_', '-')}", str(error))) from None
