"""`tidegauge init`: a commented config, inferred from a reference."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
import yaml

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.units import DAY, HOUR, MINUTE, format_duration
from monitor.config.files import FileSettings
from monitor.config.load import build_config
from monitor.config.model import ModelSettings
from monitor.files.names import Roles, list_names
from monitor.files.reference import events_per_hour, load_table, to_reference
from monitor.reference.data import ReferenceData
from monitor.tasks.interface import Task
from monitor.tasks.registry import TASKS
from monitor.tasks.sample import Suggestion, commonest

if TYPE_CHECKING:
    from monitor.files.cells import Cells
    from monitor.files.table import Table

# Each window, and the events that it should hold. One under an hour is only for heavy traffic.
_WINDOWS = {
    5 * MINUTE: 5000,
    15 * MINUTE: 5000,
    HOUR: 100,
    3 * HOUR: 100,
    6 * HOUR: 100,
    DAY: 100,
    7 * DAY: 0,
}
_SERVING_SIGNS = ("latency", "time_to_first_token", "inter_token_latency", "output_tokens")
_MOST_NAMED_IDS = 100
_ID_WORDS = {"id", "uuid", "guid", "key"}
_YEARLY_WORDS = {"year", "yr", "month", "mnth", "quarter", "season", "week", "doy", "dayofyear", "weekofyear"}
_CYCLE_WORDS = {"hour", "hr", "day", "weekday", "dow", "dayofweek", "weekend", "workingday"}
_SEASONAL_SHARE = 0.4


@click.command()
@click.option("--reference", "path", required=True, type=click.Path(path_type=Path), metavar="FILE",
              help="Rows that the model scored in normal times: CSV, Parquet or JSON Lines.")  # fmt: skip
@click.option("--task", metavar="TASK", help="The kind of model, where the file's columns mislead.")
@click.option("--name", help="The model's name, as its messages give it.")
@click.option("--timestamp-format", metavar="PATTERN", help="Such as '%d/%m/%Y %H:%M'.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of a CSV file.")
@click.option("--encoding", help="The encoding of a CSV file that is not UTF-8.")
def init(
    path: Path, task: str | None, name: str | None, timestamp_format: str | None, **spelling: str | None
) -> None:
    """Print a commented config inferred from a reference."""
    chosen: dict[str, Any] = {"timestamp_format": timestamp_format} if timestamp_format else {}
    if files := {key: value for key, value in spelling.items() if value}:
        chosen["files"] = files
    try:
        given = _settings(name or "model", {"task": task or next(iter(TASKS))} | chosen)
        draft = _Draft(load_table(path, given.files.encoding), given.files)
        name = name or draft.name()
        kind = given.task_type if task else draft.task()
        suggestions = [Suggestion(*item) for item in ({"task": kind.name} | chosen).items()]
        suggestions += kind.suggest(draft)
        if kind.abilities.reports_serving and any(map(draft.has, _SERVING_SIGNS)):
            suggestions.append(Suggestion("serving", {"time_unit": "s"}, "a guess: s, ms, us or ns"))
        keys = {each.key: each.value for each in suggestions if each.enabled}
        data = to_reference(draft.table, _settings(name, keys))
    except InputError as error:
        options = r"set (?:the model's |files\.)(timestamp_format|decimal|encoding)"
        raise InputError(
            re.sub(options, lambda key: f"set --{key[1].replace('_', '-')}", str(error))
        ) from None
    lines = [
        "# Written by `tidegauge init`. Try it with `tidegauge check`.",
        "kafka:",
        "  bootstrap_servers: localhost:9092",
        "  predictions_topic: predictions",
        "  outcomes_topic: outcomes  # null if the model never gets outcomes",
        "models:",
        f"  {_yaml(name)}:  # must equal `model` in the messages, where they carry one",
        *(f"    {line}" for line in draft.model_lines(suggestions, data)),
    ]
    # As bytes, since a config is UTF-8 whatever the terminal's encoding.
    click.echo("\n".join(lines).encode())


def _settings(name: str, keys: dict[str, Any]) -> ModelSettings:
    return build_config({"models": {name: keys}}, Path("init")).models[name]


class _Draft:
    def __init__(self, table: "Table", files: FileSettings) -> None:
        self.table, self._files = table, files
        fields = [field for task in TASKS.values() for field in task.prediction_fields + task.outcome_fields]
        self._roles = Roles.of(table.columns, (*fields, *_SERVING_SIGNS))

    def _cells(self, column: str) -> "Cells":
        from monitor.files.cells import Cells

        return Cells(self.table, column, self._files)

    def texts(self, field: str) -> Array:
        if field not in self._roles.fields:
            return np.full(len(self.table), None)
        cells = self._cells(self._roles.fields[field])
        return cells.texts(cells.is_whole_floats())

    def name(self) -> str:
        if named := commonest(self.texts("model")):
            return named[0]
        path = self.table.path.absolute()
        stem = path.name.partition(".")[0]
        return (path.parent.name if stem.lower() in ("reference", "ref") else stem) or "model"

    def has(self, field: str) -> bool:
        return field in self._roles.fields

    def numbers(self, field: str) -> Array | None:
        cells = self._cells(self._roles.fields[field]) if self.has(field) else None
        return cells.numbers()[0] if cells and cells.holds_numbers() else None

    def holds_lists(self, field: str) -> bool:
        values = self._cells(self._roles.fields[field]).verbatim(field)[:1000] if self.has(field) else ()
        return any(isinstance(value, list) for value in values)

    def class_scores(self) -> dict[str, Array]:
        return {name: self._cells(column).numbers()[0] for name, column in self._roles.classes.items()}

    def task(self) -> type[Task]:
        best = max(TASKS.values(), key=lambda task: task.recognise(self))
        if not best.recognise(self):
            raise InputError(
                f"{self.table.path} has no column named score, score_CLASS, prediction, ranking or "
                f"text, so the task is unknown; rename the model's output, or give --task; "
                f"{list_names(self.table.columns)}"
            )
        return best

    def model_lines(self, suggestions: list[Suggestion], data: ReferenceData) -> Iterator[str]:
        for key, value, remark, enabled in suggestions:
            yield "# " * (not enabled) + f"{key}: {_yaml(value)}" + (f"  # {remark}" if remark else "")
        labelled = len(data.labelled.outcomes) if data.labelled else 0
        path = _yaml(str(self.table.path.absolute()))
        yield f"reference: {path}  # {len(data.rows):,} rows, {labelled:,} labelled"
        yield from _window_lines(data.rows.times)
        yield "outcome_horizon: 7d  # how long a prediction waits for its outcome"
        yield "expected_coverage: 1.0  # the share of predictions that ever get one"
        columns = Roles.of(self.table.columns, ()).features
        features = data.rows.features
        reasons = {name: _why_left_out(name, values) for name, values in features.items()}
        kept = {name: values for name, values in features.items() if not reasons[name]}
        yield "features:" if kept else "features: {}"
        for name, values in features.items():
            if reasons[name]:
                yield f"  # {_yaml(name)} is left out: {reasons[name]}"
            elif values.dtype == object:
                yield f"  {_yaml(name)}: categorical"
            elif _words(name)[-1] in _ID_WORDS or self._cells(columns[name]).has_leading_zeros():
                yield f"  {_yaml(name)}: categorical  # numbers that look like codes"
            else:
                yield f"  {_yaml(name)}: numeric"
        yield from _calendar_lines(kept, data.rows.times)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)] or [""]


def _window_lines(times: Array | None) -> Iterator[str]:
    if not (rate := events_per_hour(times)):
        yield "window: 1h  # should hold 100 events or more; the reference's rate is unknown"
        return
    window = next(window for window, events in _WINDOWS.items() if rate * window / HOUR >= events)
    events = rate * window / HOUR
    yield f"window: {format_duration(window)}  # about {events:,.0f} events at the reference's rate"
    if window >= DAY:
        yield "step: 1h  # how often scores and alerts are refreshed"


def _why_left_out(name: str, values: Array) -> str | None:
    is_text = values.dtype == object
    present = list(filter(None, values.tolist())) if is_text else values[~np.isnan(values)].tolist()
    distinct = len(set(present))
    if not present:
        return "it has no values"
    if is_text and all(re.match(r"\d{4}-\d\d-\d\d([T ]|$)", text) for text in present[:100]):
        return "it holds times; the time of the prediction belongs in a column named timestamp"
    if _words(name)[-1] in _ID_WORDS and (distinct > _MOST_NAMED_IDS or distinct == len(present)):
        return "it looks like an id"
    if is_text and distinct > max(20, len(present) / 2):
        return "most of its values occur once, as ids and free text do"
    if not is_text and len(present) > 20 and (np.diff(present) == 1).all():
        return "it numbers the rows"
    return None


def _calendar_lines(features: dict[str, Array], times: Array | None) -> Iterator[str]:
    cyclic = [name for name in features if _CYCLE_WORDS.intersection(_words(name)) and _is_calendar(name)]
    yearly = [name for name in features if name not in cyclic and _is_calendar(name)]
    seasonal = [
        name for name, values in features.items() if not _is_calendar(name) and _wanders(values, times)
    ]
    if cyclic:
        yield f"# These follow the clock, so the reference should cover whole weeks: {_yaml(cyclic)}"
    if yearly:
        yield f"never_alert_on: {_yaml(yearly)}  # the calendar moves these; they are still scored"
    if seasonal:
        yield "# These move from day to day in the reference, as weather does. If seasons should not alert:"
        yield f"# never_alert_on: {_yaml(yearly + seasonal)}"


def _is_calendar(name: str) -> bool:
    """As order_month and day_of_week are, and spend_last_month is not."""
    words = _words(name)
    spans = {"per", "last", "past", "prev", "previous", "this"}
    return words[-1] in _YEARLY_WORDS | _CYCLE_WORDS and not spans.intersection(words)


def _wanders(values: Array, times: Array | None) -> bool:
    """Whether the day explains much of a column's variance, beyond what chance would."""
    if times is None or values.dtype == object:
        return False
    present = ~np.isnan(values)
    values = values[present]
    _, days, counts = np.unique(times[present] // DAY, return_inverse=True, return_counts=True)
    if not 5 <= len(counts) <= len(values) / 5 or not values.var():
        return False
    within = values - (np.bincount(days, values) / counts)[days]
    return bool(1 - within.var(ddof=len(counts)) / values.var(ddof=1) > _SEASONAL_SHARE)


def _yaml(value: Any) -> str:
    """On one line, with whatever is not printable as an escape."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, int | float):
        return yaml.safe_dump(value).split()[0]
    if re.fullmatch(r"[A-Za-z/][\w./-]*", value) and yaml.safe_load(value) == value:
        return str(value)
    return yaml.safe_dump(value, default_style='"', allow_unicode=value.isprintable(), width=1 << 30).strip()
