"""`tidegauge init`: a commented config, inferred from a reference."""

import re
from collections import Counter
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
_MOST_NUMBERED_CLASSES = 20
_MOST_NAMED_IDS = 100
_ID_WORDS = {"id", "uuid", "guid", "key"}
_YEARLY_WORDS = {"year", "yr", "month", "mnth", "quarter", "season", "week", "doy", "dayofyear", "weekofyear"}
_CYCLE_WORDS = {"hour", "hr", "day", "weekday", "dow", "dayofweek", "weekend", "workingday"}
_SEASONAL_SHARE = 0.4
_REMARKS = {
    "positive_label": "a guess: the class that the model looks for",
    "quality": "the score that the performance alert watches",
    "text": "with references, remove this and install tidegauge[text]",
    "serving": "a guess: s, ms, us or ns",
}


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
        given = _settings(name or "model", {"task": task or "binary"} | chosen).files
        draft = _Draft(load_table(path, given.encoding), given)
        name = name or draft.name()
        chosen = {"task": task.lower() if task else draft.task()} | chosen
        if chosen["task"] == "binary" and (positive := draft.positive_label()):
            chosen["positive_label"] = positive
        if chosen["task"] == "text":
            chosen |= draft.text_keys()
        if draft.has_serving(chosen["task"]):
            chosen["serving"] = {"time_unit": "s"}
        data = to_reference(draft.table, _settings(name, chosen))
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
        *(f"    {line}" for line in draft.model_lines(chosen, data)),
    ]
    # As bytes, since a config is UTF-8 whatever the terminal's encoding.
    click.echo("\n".join(lines).encode())


def _settings(name: str, keys: dict[str, Any]) -> ModelSettings:
    return build_config({"models": {name: keys}}, Path("init")).models[name]


class _Draft:
    def __init__(self, table: "Table", files: FileSettings) -> None:
        self.table, self._files = table, files
        self._roles = Roles.of(
            table.columns, ("score", "scores", "prediction", "label", "ranking", "text", *_SERVING_SIGNS)
        )

    def _cells(self, column: str) -> "Cells":
        from monitor.files.cells import Cells

        return Cells(self.table, column, self._files)

    def _texts(self, field: str) -> Array:
        if field not in self._roles.fields:
            return np.full(len(self.table), None)
        cells = self._cells(self._roles.fields[field])
        return cells.texts(cells.is_whole_floats())

    def name(self) -> str:
        if named := _commonest(self._texts("model")):
            return named[0]
        path = self.table.path.absolute()
        stem = path.name.partition(".")[0]
        return (path.parent.name if stem.lower() in ("reference", "ref") else stem) or "model"

    def task(self) -> str:
        fields = self._roles.fields
        if "ranking" in fields and self._holds_lists(fields["ranking"]):
            return "ranking"
        if "score" in fields:
            return "binary"
        scores = [self._cells(column).numbers()[0] for column in self._roles.classes.values()]
        if len(scores) > 1 and np.mean(np.abs(np.nansum(scores, axis=0) - 1) < 0.05) > 0.5:
            return "multiclass"
        if "prediction" not in fields and "text" in fields:
            return "text"
        if "prediction" not in fields:
            raise InputError(
                f"{self.table.path} has no column named score, score_CLASS, prediction, ranking or "
                f"text, so the task is unknown; rename the model's output, or give --task; "
                f"{list_names(self.table.columns)}"
            )
        classes = _commonest(np.concatenate([self._texts("prediction"), self._texts("label")]))
        if (cells := self._cells(fields["prediction"])).holds_numbers():
            fractions = (cells.numbers()[0] % 1 > 0).any()
            if fractions or len(classes) > _MOST_NUMBERED_CLASSES:
                return "regression"
        return "binary" if len(classes) <= 2 else "multiclass"

    def _holds_lists(self, column: str) -> bool:
        return any(isinstance(value, list) for value in self._cells(column).verbatim("ranking")[:1000])

    def has_serving(self, task: str) -> bool:
        """A tabular model may well have a feature named latency."""
        return task in ("ranking", "text") and not self._roles.fields.keys().isdisjoint(_SERVING_SIGNS)

    def text_keys(self) -> dict[str, Any]:
        """The score that the file's outcomes allow, where they have no references."""
        found = Roles.of(self.table.columns, ("references", "edited", "label")).fields
        if "references" in found:
            return {}
        if "edited" in found:
            return {"quality": "hter"}
        if "label" not in found:
            return {}
        words = not self._cells(found["label"]).holds_numbers() and self.positive_label()
        return {"quality": "label", "text": {"metrics": []}} | ({"positive_label": words} if words else {})

    def positive_label(self) -> str | None:
        """Of the two usual labels, the one that scores higher, or else the rarer."""
        labels = self._texts("label")
        classes = (_commonest(labels) or _commonest(self._texts("prediction")))[:2]
        if set(classes) <= {"0", "1", "0.0", "1.0", "true", "false"}:
            return None
        if "score" not in self._roles.fields or "label" not in self._roles.fields:
            return classes[-1]
        scores = np.ma.masked_invalid(self._cells(self._roles.fields["score"]).numbers()[0])
        return max(classes, key=lambda name: float(np.ma.filled(scores[labels == name].mean(), 0)))

    def model_lines(self, chosen: dict[str, Any], data: ReferenceData) -> Iterator[str]:
        for key, value in chosen.items():
            remark = _REMARKS.get(key)
            if key == "positive_label" and chosen["task"] == "text":
                remark = "a guess: the label of a good text"
            yield f"{key}: {_yaml(value)}" + (f"  # {remark}" if remark else "")
        labelled = len(data.labelled.outcomes) if data.labelled else 0
        path = _yaml(str(self.table.path.absolute()))
        yield f"reference: {path}  # {len(data.rows):,} rows, {labelled:,} labelled"
        if chosen["task"] == "binary" and "score" in data.rows.outputs:
            yield "threshold: 0.5  # a score from here up predicts the positive class"
        if chosen["task"] == "ranking":
            yield "k: 10  # how many items of each list are scored"
            yield "min_grade: 1  # the lowest grade that is relevant"
            yield "# missing_outcome: negative  # for clicks: a list that gets none scores 0"
        if chosen["task"] == "text" and "quality" not in chosen:
            yield f"quality: chrf  # {_REMARKS['quality']}"
            yield "# text: {metrics: [chrf, bleu]}  # quicker than all; any needs tidegauge[text]"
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


def _commonest(texts: Array) -> list[str]:
    return [text for text, _ in Counter(filter(None, texts.tolist())).most_common()]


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
    if re.fullmatch(r"[A-Za-z/][\w./-]*", value) and yaml.safe_load(value) == value:
        return str(value)
    return yaml.safe_dump(value, default_style='"', allow_unicode=value.isprintable(), width=1 << 30).strip()
