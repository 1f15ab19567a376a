"""One model's config, inferred from a table. What the user has chosen always wins."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.limits import MAX_COLUMNS
from monitor.common.units import DAY, HOUR, MINUTE, format_duration
from monitor.config.columns import Columns
from monitor.config.load import build_config
from monitor.config.model import ModelSettings
from monitor.config.schema import Config
from monitor.config.versions import MAX_VERSIONS
from monitor.drafting.features import Feature, draft_feature, seasonal_features, yearly_features
from monitor.drafting.recognition import fields_of, flag, recognise_columns
from monitor.drafting.sample import SERVING_SIGNS, TableSample
from monitor.events.errors import shown
from monitor.files.names import Roles, find_column, list_names
from monitor.files.outputs import find_roles
from monitor.files.reference import event_fields, events_per_hour, to_reference
from monitor.files.table import Table
from monitor.files.usual_names import hinted_field
from monitor.reference.data import FeatureKind
from monitor.tasks.interface import Abilities, Task
from monitor.tasks.registry import TASKS
from monitor.tasks.sample import Suggestion, commonest

# Each window, and the events that it should hold. One under an hour is only for heavy traffic.
_WINDOWS = {5 * MINUTE: 5000, 15 * MINUTE: 5000, HOUR: 100, 3 * HOUR: 100, 6 * HOUR: 100, DAY: 100}
_WEEK = 7 * DAY
_LABELS = ("label", "labels")
_READING_KEYS = ("timezone", "timestamp_format", "files", "features", "positive_label")


def reading_settings(chosen: Mapping[str, Any]) -> ModelSettings:
    """The user's choices on how values are spelled, which are needed before the task is known."""
    keys = {key: value for key, value in chosen.items() if key in _READING_KEYS}
    task = next(name for name, task in TASKS.items() if "positive_label" in task.shared_keys)
    return _config("model", {"task": task} | keys).models["model"]


def chosen_abilities(chosen: Mapping[str, Any]) -> Abilities | None:
    return _chosen_task(chosen["task"]).abilities if chosen.get("task") else None


class Draft:
    """It is built in steps: the columns and the task, then `fit_window`, then `fit_features`."""

    def __init__(
        self, table: Table, chosen: Mapping[str, Any], name: str | None, reference: Table | None = None
    ) -> None:
        """`chosen` holds keys of a model's config. If `table` has no labels, `reference` may."""
        reading = reading_settings(chosen)
        given = _spelled_as_in(table, reference, chosen.get("columns") or {})
        task = chosen_abilities(chosen)
        columns = recognise_columns(table, reading, given, task)
        sample = TableSample(table, reading, columns)
        self.name = name or _name_of(sample)
        if reference is not None and not any(map(sample.has, _LABELS)):
            # Labels also tell what the outputs are, and they make an estimate of performance possible.
            found = recognise_columns(reference, reading, given, task)
            if any(map((labelled := TableSample(reference, reading, found)).has, _LABELS)):
                own = {
                    field: place for field, place in found.items() if field in (*_LABELS, "score", "scores")
                }
                columns = recognise_columns(table, reading, given | own, task)
                sample = labelled if any(each.recognise(labelled) for each in TASKS.values()) else sample
        self.keys: dict[str, Suggestion] = {}
        """The model's keys but `features` and `reference`, in the order in which they are written."""
        self.features: dict[str, Feature] = {}
        self._declared = chosen.get("features")
        self.seasonal: list[str] = []
        self.reference_rows = self.labelled_rows = 0

        kind = _chosen_task(chosen["task"]) if chosen.get("task") else _recognised_task(sample)
        self.keys["task"] = Suggestion("task", kind.name)
        known = fields_of(self.settings)
        columns = {field: place for field, place in columns.items() if field in known or field in given}
        if "score" not in given and "score" not in known and "prediction" not in columns:
            columns |= _prediction_back(sample, known)
        if kind.abilities.predicts_labels or kind.abilities.predicts_quantiles:
            usual = Roles.of([*table.columns, *(reference.columns if reference else ())], known)
            columns = {f: place for f, place in columns.items() if place is None or place != usual.place(f)}
        if columns:
            self.keys["columns"] = Suggestion("columns", columns)
        own = {key: value for key, value in chosen.items() if key not in ("task", "columns", "features")}
        self.keys |= {key: Suggestion(key, value) for key, value in own.items()}
        if columns.get("weight"):
            self.suggest([Suggestion("weighted", True, "each prediction must then carry its weight")])
        self.suggest(kind.suggest(sample, chosen))
        if 1 < len(versions := commonest(sample.texts("version"))) <= MAX_VERSIONS:
            remark = "to judge a version against a reference of its own"
            example = {versions[-1]: {"reference": "its-reference.csv"}}
            self.suggest([Suggestion("versions", example, remark, enabled=False)])
        if kind.abilities.reports_serving and any(map(sample.has, SERVING_SIGNS)):
            self.suggest([Suggestion("serving", {"time_unit": "s"}, "a guess: s, ms, us or ns")])

    def suggest(self, suggestions: Iterable[Suggestion]) -> None:
        for each in suggestions:
            self.keys.setdefault(each.key, each)

    @property
    def feature_kinds(self) -> dict[str, FeatureKind]:
        return {name: feature.kind for name, feature in self.features.items() if feature.kind}

    @property
    def settings(self) -> ModelSettings:
        return self.config().models[self.name]

    def config(self, **changes: Any) -> Config:
        keys = {each.key: each.value for each in self.keys.values() if each.enabled}
        return _config(self.name, keys | {"features": self._declared} | changes)

    def roles(self, table: Table) -> Roles:
        settings = self.settings
        return Roles.of(table.columns, event_fields(settings), settings.features or (), settings.columns)

    def fit_window(self, times: Array | None, most_steps: int | None = None) -> None:
        """A long window is refreshed every hour, or less often if the times would span over `most_steps`."""
        if "window" in self.keys:
            return
        self.suggest([_window(times)])
        if times is not None and self.settings.window >= DAY:
            hours = len(np.unique(times // HOUR))
            step = next((each for each in (1, 3, 6) if most_steps is None or hours <= each * most_steps), 12)
            self.suggest([Suggestion("step", f"{step}h", "how often scores and alerts are refreshed")])

    def fit_features(self, reference: Table, monitored: Table | None = None) -> None:
        """Also reads the reference as the engine will, so that its errors and warnings come now."""
        settings = self.settings
        if settings.features is not None:
            self.features = {name: Feature(kind) for name, kind in settings.features.items()}
        else:
            self.features = dict(self._draft_features(reference, monitored))
        self._declared = self.feature_kinds
        data = to_reference(reference, self.settings)
        self.reference_rows = len(data.rows)
        self.labelled_rows = len(data.labelled.outcomes) if data.labelled else 0
        self.seasonal = list(seasonal_features(data.rows.features, data.rows.times))
        if yearly := yearly_features(self.feature_kinds):
            self.suggest(
                [Suggestion("never_alert_on", yearly, "the calendar moves these; they are still scored")]
            )

    def _draft_features(self, reference: Table, monitored: Table | None) -> Iterator[tuple[str, Feature]]:
        settings = self.settings
        reference, roles = find_roles(reference, event_fields(settings), (), settings.columns)
        if len(roles.features) > MAX_COLUMNS:
            raise InputError(
                f"{reference.path} has over {MAX_COLUMNS:,} features; list those to watch under features"
            )
        later = self.roles(monitored) if monitored is not None else roles
        filled = {*roles.fields, *later.fields, *(["score"] if roles.classes else [])}
        # A field that the task lacks needs no column.
        filled |= {"score", "prediction", "label"} - set(fields_of(settings))
        decisions = _decision_columns(roles) if settings.abilities.predicts_labels else set()
        for name, column in roles.features.items():
            if name in decisions:
                yield name, Feature(None, "it is named like a label's prediction")
            elif find_column(later.features, name) is None:
                advice = (
                    "" if "label" in roles.fields else f"; if it is the label, give {flag('label', name)}"
                )
                yield name, Feature(None, f"only the reference has it{advice}")
            else:
                yield name, draft_feature(reference, name, column, settings, filled)
        for name in later.features:
            if find_column(roles.features, name) is None:
                yield name, Feature(None, "the reference lacks it")


def _decision_columns(roles: Roles) -> set[str]:
    """Those that would hold a 0 or 1 for each label, which `threshold` gives again from the scores."""
    patterns = ("pred_{}", "y_pred_{}", "predicted_{}", "prediction_{}", "{}_pred", "{}_predicted")
    return {pattern.format(label) for pattern in patterns for label in roles.classes}


def _config(name: str, keys: dict[str, Any]) -> Config:
    return build_config({"models": {name: keys}}, Path("settings"))


def _spelled_as_in(table: Table, reference: Table | None, given: Any) -> Columns:
    """A name that the user gives must exist, or a typing error would turn a label into a feature."""
    if not isinstance(given, Mapping):
        raise InputError("columns must map each field to a column's name, as in {score: p}")

    def spelled(field: str, name: Any) -> str:
        names = [*table.columns, *(reference.columns if reference is not None and field in _LABELS else ())]
        if (found := find_column(names, str(name))) is None:
            raise InputError(
                f"{table.path} has no column {shown(name)} for the {field}; {list_names(table.columns)}"
            )
        return found

    columns: Columns = {}
    for field, place in given.items():
        if isinstance(place, Mapping):
            columns[field] = {str(key): spelled(field, name) for key, name in place.items()}
        elif isinstance(place, list | tuple):
            columns[field] = {str(name): spelled(field, name) for name in place}
        else:
            columns[field] = None if place is None else spelled(field, place)
    return columns


def _prediction_back(sample: TableSample, known: Iterable[str]) -> Columns:
    """A column that was taken for a score is the prediction after all, if the chosen task has no score."""
    name = sample.roles.fields.get("score")
    if name is None or name == "prediction" or sample.has("prediction") or "prediction" not in known:
        return {}
    return {"prediction": name}


def _name_of(sample: TableSample) -> str:
    if named := commonest(sample.texts("model")):
        return named[0]
    path = sample.table.path
    stem = path.name.partition(".")[0]
    if stem.lower() in ("reference", "ref"):
        stem = path.absolute().parent.name
    return stem if stem and path.exists() else "model"


def _chosen_task(name: Any) -> type[Task]:
    return _config("model", {"task": name}).models["model"].task_type


def _recognised_task(sample: TableSample) -> type[Task]:
    best = max(TASKS.values(), key=lambda task: task.recognise(sample))
    if best.recognise(sample):
        return best
    names = sample.table.columns
    hints = [flag(field, name) for name in sample.roles.features if (field := hinted_field(name))]
    raise InputError(
        f"{sample.table.path} has no column that is named like a model's output, so the task is unknown. "
        f"Name a probability with {flag('score')}, or a predicted class or number with {flag('prediction')}"
        + (f" (perhaps {' or '.join(hints[:3])})" if hints else "")
        + f". To watch the features alone, give --task; {list_names(names)}"
    )


def _window(times: Array | None) -> Suggestion:
    if times is None or not (rate := events_per_hour(times)):
        return Suggestion("window", "1h", "should hold 100 events or more; the table's rate is unknown")
    # Where times are whole days, as in a nightly job, a shorter window would mostly be empty.
    spacing = np.median(np.diff(np.unique(times)))
    fitting = (each for each, events in _WINDOWS.items() if rate * each / HOUR >= events and each >= spacing)
    window = next(fitting, _WEEK)
    remark = f"about {rate * window / HOUR:,.0f} events at the table's rate"
    return Suggestion("window", format_duration(window), remark)
