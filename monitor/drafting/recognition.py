"""Which columns of a table hold its ids, times, outputs and labels, judged by their names and values."""

import re
from collections.abc import Callable, Collection

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.units import DAY
from monitor.config.columns import COMMON_FIELDS, Columns, named_columns
from monitor.config.model import ModelSettings
from monitor.drafting.groups import GroupRecogniser
from monitor.events.errors import shown
from monitor.events.times import to_micros
from monitor.files.cells import Cells
from monitor.files.names import Roles, find_column, is_unnamed
from monitor.files.outputs import split_column
from monitor.files.table import Table
from monitor.files.usual_names import CLASS_COLUMN, USUAL_NAMES, plain_name, words
from monitor.tasks.interface import Abilities
from monitor.tasks.registry import TASKS
from monitor.tasks.sample import commonest

FLAGS = ("id", "timestamp", "score", "prediction", "label", "label_timestamp", "weight")
_VALUES_TRIED = 1_000
_DATE = re.compile(r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d))([T ,]|$)")
# A date with one of these words is a fact about the case, and not the time at which it was scored.
_PAST_WORDS = {
    "birth",
    "born",
    "dob",
    "signup",
    "registered",
    "joined",
    "opened",
    "first",
    "last",
    "since",
    "due",
}
_POSITIVE = ("1", "true", "yes", "pos", "positive")


def flag(field: str, column: str = "COLUMN") -> str:
    """How the command line names a field's column."""
    return f"--{field.replace('_', '-')} {column}" if field in FLAGS else f"--column {field}={column}"


def all_fields() -> list[str]:
    """Those that a column's name is enough to give. `labels` may as well be one label, or a feature."""
    fields = (field for task in TASKS.values() for field in task.prediction_fields + task.outcome_fields)
    return [field for field in fields if field not in ("labels", "quantiles", "horizon")]


def recognise_columns(
    table: Table, settings: ModelSettings, given: Columns, task: Abilities | None = None
) -> Columns:
    """`given`, and the columns that have another name than their field. Raises `InputError` if unsure.

    `task` is that of the task which the user chose, if any.
    """
    groups = GroupRecogniser(table, settings, given, task)
    if found := groups.forecast():
        return _Recogniser(table, settings, found).run(("label",))
    if found := groups.multilabel():
        return _Recogniser(table, settings, found).run(())
    return _Recogniser(table, settings, given).run(("label", "prediction", "score"))


def holds_dates(table: Table, name: str, settings: ModelSettings) -> bool:
    """Whether a column is text that looks like dates. Numbers are not, though they may be epoch times."""
    values = _first_values(Cells(table, name, settings.files))
    return 2 * sum(isinstance(value, str) and bool(_DATE.match(value)) for value in values) > len(values)


def _first_values(cells: Cells) -> list[object]:
    return list(cells.column.drop_null()[:_VALUES_TRIED].to_pylist())


class _Recogniser:
    def __init__(self, table: Table, settings: ModelSettings, given: Columns) -> None:
        self._table, self._settings = table, settings
        self._found: Columns = dict(given)

    def run(self, wanted: Collection[str]) -> Columns:
        """`wanted` are the label and the outputs that are still to be looked for."""
        for field in ("model", "version", *(field for field in wanted if field != "score")):
            self._by_name(field, lambda _: True)
        self._by_name("id", self._is_unique)
        self._by_name("weight", lambda name: self._cells(name).holds_numbers())
        self._by_name("label_timestamp", self._holds_times)
        self._by_name("timestamp", self._holds_times)
        self._only_time_column()
        if "score" in wanted:
            self._scores()
        return self._found

    def _roles(self) -> Roles:
        return Roles.of(self._table.columns, all_fields(), self._settings.features or (), self._found)

    def _free(self) -> list[str]:
        """The columns that have no job yet. A declared feature has one."""
        roles = self._roles()
        declared = {roles.features.get(name) for name in self._settings.features or ()}
        given = {find_column(self._table.columns, name) for name in named_columns(self._found)}
        taken = {*roles.fields.values(), *declared, *given}
        return [name for name in self._table.columns if name not in taken and not is_unnamed(name)]

    def _is_open(self, field: str) -> bool:
        return field not in self._found and field not in self._roles().fields

    def _cells(self, name: str) -> Cells:
        return Cells(self._table, name, self._settings.files)

    def _by_name(self, field: str, fits: Callable[[str], bool]) -> None:
        if self._is_open(field) and (name := self._best(field, fits)):
            self._found[field] = name

    def _best(self, field: str, fits: Callable[[str], bool]) -> str | None:
        free = {name: plain_name(name) for name in self._free()}
        # Beside x, y is a coordinate.
        skipped = {"y"} if "x" in free.values() else set()
        for group in USUAL_NAMES[field]:
            names = [name for name, plain in free.items() if plain in set(group) - skipped and fits(name)]
            # Any unique id will do.
            if len(names) > 1 and field != "id":
                raise InputError(
                    f"{self._table.path}: {' and '.join(map(shown, names))} could each be the "
                    f"{field.replace('_', ' ')}; choose one with {flag(field)}"
                )
            if names:
                return names[0]
        return None

    def _is_unique(self, name: str) -> bool:
        """Nearly so, since a log may repeat a row, and two versions may answer one request."""
        return len(self._cells(name).column.unique()) >= 0.45 * len(self._table)

    def _holds_times(self, name: str) -> bool:
        # Such a name settles it. If the values cannot be read, the error then says how to spell them.
        is_plain = words(name)[-1] in ("at", "timestamp", "datetime", "date") and self._cells(name).present
        if is_plain or holds_dates(self._table, name, self._settings):
            return True
        times, bad = self._times(_first_values(self._cells(name)))
        # A small number, such as an hour of the day, would pass for a time in the 1970s.
        return bool(2 * (~bad & (times > 20 * 365 * DAY)).sum() > len(times))

    def _times(self, values: list[object]) -> tuple[Array, Array]:
        return to_micros(values, self._settings.timezone, self._settings.timestamp_format)

    def _only_time_column(self) -> None:
        """A table's one column of dates is its timestamp, unless it is like a date of birth."""
        if not self._is_open("timestamp"):
            return
        dated = [name for name in self._free() if holds_dates(self._table, name, self._settings)]
        if len(dated) == 1 and _PAST_WORDS.isdisjoint(words(dated[0])):
            times, bad = to_micros(_first_values(self._cells(dated[0])), "UTC")
            steps = np.diff(times[~bad])
            if (times % DAY).any() or (steps.any() and ((steps >= 0).all() or (steps <= 0).all())):
                self._found["timestamp"] = dated[0]

    def _scores(self) -> None:
        roles = self._roles()
        if self._found.keys() & {"score", "scores"} or "scores" in roles.fields:
            return
        # A column named score may be a feature, such as a credit score.
        if "score" in roles.fields and self._holds_probabilities(roles.fields["score"]):
            self._use_scores(roles.fields["score"], named_well=True)
        elif name := self._best("score", self._holds_probabilities):
            self._use_scores(name)
        elif classes := self._class_columns():
            positive = self._positive_of(classes)
            if positive is not None:
                self._found["score"] = classes[positive]
            elif classes != roles.classes:
                self._found["scores"] = classes
        elif self._prediction_is_a_score(roles):
            self._found["score"] = roles.fields["prediction"]
            self._found.pop("prediction", None)

    def _use_scores(self, name: str, named_well: bool = False) -> None:
        if len(split_column(self._table, name)) > 2:
            self._found["scores"] = name
        elif not named_well:
            self._found["score"] = name

    def _holds_probabilities(self, name: str) -> bool:
        if split_column(self._table.take(np.arange(min(len(self._table), _VALUES_TRIED))), name):
            return True
        cells = self._cells(name)
        numbers = cells.numbers()[0]
        # Numbers in another notation count too, so that the error which explains them is raised.
        outside = ((numbers < 0) | (numbers > 1)).sum()
        return (cells.holds_numbers() or cells.looks_numeric()) and bool(2 * outside < cells.present)

    def _class_columns(self) -> dict[str, str]:
        """Columns that add up to 1, and share a prefix such as `proba_` or are named after the labels."""
        free, groups = self._free(), dict[str, dict[str, str]]()
        for name in free:
            if match := CLASS_COLUMN.fullmatch(name.strip()):
                groups.setdefault(match[1].lower(), {})[match[2]] = name
        if label := self._roles().fields.get("label"):
            labels = set(self._labels(label))
            groups[""] = {name: name for name in free if name in labels}
        for classes in groups.values():
            total = np.nansum([self._cells(name).numbers()[0] for name in classes.values()], axis=0)
            if len(classes) > 1 and np.mean(np.abs(total - 1) < 0.05) > 0.5:
                return classes
        return {}

    def _positive_of(self, classes: dict[str, str]) -> str | None:
        """Two columns of scores belong to a binary model, if it is plain which class is the positive one."""
        if len(classes) != 2 or "scores" in self._roles().fields or self._roles().classes == classes:
            return None
        wanted = (self._settings.positive_label,) if self._settings.positive_label else _POSITIVE
        return next((name for name in classes if name in wanted or name.lower() in wanted), None)

    def _prediction_is_a_score(self, roles: Roles) -> bool:
        """Evidently and MLflow put a binary model's probability in the column `prediction`."""
        name, label = roles.fields.get("prediction"), roles.fields.get("label")
        if name is None or label is None or "score" in roles.fields or len(self._labels(label)) > 2:
            return False
        return self._holds_probabilities(name) and bool((self._cells(name).numbers()[0] % 1 > 0).any())

    def _labels(self, name: str) -> list[str]:
        cells = self._cells(name)
        return commonest(cells.texts(cells.is_whole_floats()))


def fields_of(settings: ModelSettings) -> tuple[str, ...]:
    """Every field that the model's `columns` may name."""
    task = settings.task_type
    return (*COMMON_FIELDS, *task.prediction_fields, *task.outcome_fields)
