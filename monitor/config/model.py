"""The settings of one model."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from detectors.alerting.cause import Sensitivity
from detectors.days_off import holidays_of
from detectors.performance.weighted import WeightedSummary
from detectors.sequential.registry import create
from monitor.common.limits import MAX_COLUMNS, MAX_STEPS_IN_WINDOW, MAX_WINDOWS_KEPT
from monitor.common.settings import ConfigPath, Duration, Secret, Text, TimeZone, TopicName, fold_case
from monitor.common.units import DAY, HOUR, MINUTE, SECOND, format_duration
from monitor.common.values import fold_name
from monitor.common.vectors import feature_of
from monitor.config.analyses.keys import AnalysisKeys
from monitor.config.analyses.registry import ANALYSES
from monitor.config.columns import Columns, check_columns
from monitor.config.files import FileSettings
from monitor.config.layout import Layout
from monitor.config.probe import ProbeSettings
from monitor.config.spark import SparkSettings, unsupported
from monitor.config.thresholds import Threshold
from monitor.config.versions import DeclaredVersions, Kind, check_versions
from monitor.tasks.interface import Abilities, Task
from monitor.tasks.keys import TaskKeys
from monitor.tasks.registry import TASKS
from monitor.tasks.weights import WEIGHT
from sinks.prometheus.metrics import RESERVED_LABELS

Span = Annotated[Duration, Field(ge=SECOND)]

if TYPE_CHECKING:
    TaskName = str
    KeysOfTasks = TaskKeys
else:
    TaskName = Literal[tuple(TASKS)]
    _OWN_KEYS = [task.keys for task in TASKS.values() if task.keys is not TaskKeys]
    KeysOfTasks = type("KeysOfTasks", tuple(reversed(_OWN_KEYS)), {"__module__": __name__})


def keys_of(task: type[Task]) -> set[str]:
    """The keys that a task takes, among those that only some tasks take."""
    return {*task.shared_keys, *task.keys.model_fields.keys() - TaskKeys.model_fields.keys()}


class ModelSettings(KeysOfTasks, AnalysisKeys):
    task: Annotated[TaskName, BeforeValidator(fold_case)]
    """The kind of model."""

    # A topic that is left out is the one named under `kafka`; loading fills it in.
    predictions_topic: TopicName = "predictions"
    """The topic of this model's predictions. By default it is `kafka.predictions_topic`."""
    outcomes_topic: TopicName | None = "outcomes"
    """The topic of its outcomes, or `null` if it has none. By default it is `kafka.outcomes_topic`."""
    predictions: Layout = Layout()
    """Where the fields of a prediction are, if not in the default layout."""
    outcomes: Layout = Layout()
    """Where the fields of an outcome are, if not in the default layout."""
    timezone: TimeZone = "UTC"
    """The time zone in which times without one are read, and in which the hour of the day is taken."""
    holidays: str | None = None
    """A country, such as `GB`, or a part of one, such as `GB-SCT`. Low volume is expected on its holidays."""
    timestamp_format: str | None = None
    """A `strptime` pattern, for times that are neither RFC 3339 nor epoch numbers."""
    columns: Columns = Field(default_factory=dict)
    """Which column of the reference, and of CSV and Parquet event files, holds each field, as in
    `{id: request_id, score: p}`. It takes `id`, `timestamp`, `label_timestamp`, `model`, `version`, `weight`
    and the task's fields. `scores` may name a column for each class, and `null` says that there is none."""
    files: FileSettings = FileSettings()
    """How the model's files are spelled, where that is ambiguous."""

    reference: ConfigPath | None = None
    """A table of normal traffic, best with timestamps, labels and two weeks of rows. Without one, the
    reference is learned from the stream."""
    learn_for: Span = 7 * DAY
    """How much of the stream a learned reference covers."""
    history: Span = 35 * DAY
    """How long windows are kept, for the page and for `rebaseline`."""
    on_new_version: Annotated[Literal["keep", "relearn"], BeforeValidator(fold_case)] = "keep"
    """Whether to keep the reference or learn a new one when another version takes over."""
    features: Annotated[dict[Text, Kind], Field(max_length=MAX_COLUMNS)] | None = None
    """The features to watch, each with its kind. By default they are those of the reference. The values of
    other fields are not stored. A `vector` is an embedding of up to 4,096 dimensions."""
    versions: DeclaredVersions = Field(default_factory=dict)
    """Versions of the model that are judged against references of their own, by the `version` in their
    predictions. There may be 16."""
    private: tuple[Text, ...] = Field((), max_length=MAX_COLUMNS)
    """Features that are monitored, but whose values are never stored or shown. Changing this list resets
    everything but the model's counters."""
    private_key: Secret | None = None
    """The key from which the stand-ins for private values are made. By default it is random, and is kept in
    the state."""
    weighted: bool = False
    """Whether drift and performance use each prediction's `weight`, as for sampled logs or amounts at stake.
    Changing it resets everything but the model's counters."""

    window: Span = HOUR
    """The span of event time that a drift score covers, and the span of a cohort."""
    chosen_step: Span | None = Field(None, alias="step")
    """How often the window moves on; by default a twelfth of it. It must divide `window`, into at most 1,440
    steps."""
    lateness: Duration = 5 * MINUTE
    """How long a step waits for predictions that come out of order."""
    idle_after: Span = MINUTE
    """How long a silent partition holds event time back."""
    max_future: Duration = HOUR
    """Events that are further than this ahead of the clock are rejected."""
    min_count: int = Field(30, ge=1)
    """The fewest values that give a score. The alert rule does not depend on it."""

    outcome_horizon: Span = 7 * DAY
    """How long a prediction waits for its outcome, or an outcome for its prediction."""
    expected_coverage: float = Field(1.0, gt=0, le=1)
    """The share of predictions that ever get an outcome."""
    missing_outcome: Annotated[Literal["unknown", "negative"], BeforeValidator(fold_case)] = "unknown"
    """Binary and ranking: what the lack of an outcome means. Choose `negative` where only positives, or
    clicks, are reported."""
    min_positives: float = Field(0.8, ge=0, le=1)
    """With `missing_outcome: negative`, a window with less than this share of the usual positives is taken
    for an outage of the label feed, and is not judged."""
    quality_window: Span = DAY
    """The span of the performance gauges. It must be at least one window."""
    beta: float = Field(2.0, gt=0, le=1000)
    """How many times as much recall counts as precision, in `f_beta`."""
    mase_period: int = Field(1, ge=1)
    """For `mase`: the naive forecast repeats the label from this many reference rows earlier."""
    detectors: dict[str, dict[str, Any]] = Field({"ddm": {}, "page_hinkley": {}})
    """The sequential detectors to run, as a list of names or as names with their settings."""

    spark: SparkSettings | None = None
    """Has a Spark job decode, join and summarise this model's events."""
    probe: ProbeSettings | None = None
    """For a text model: what `tidegauge probe` asks, and of which endpoint."""

    sensitivity: Annotated[Sensitivity, BeforeValidator(fold_case)] = "normal"
    """How readily the alerts fire. Higher is quicker, and gives more false alarms."""
    never_alert_on: tuple[Text, ...] = ()
    """Columns that are scored but raise no alert, such as seasonal ones."""
    thresholds: tuple[Threshold, ...] = Field((), max_length=100)
    """Your own limits on drift scores and performance metrics."""
    labels: dict[str, Annotated[Text, Field(max_length=256)]] = Field({}, max_length=20)
    """Prometheus labels that are added to `model_info` and to the model's alerts, for routing."""

    @property
    def step(self) -> int:
        if self.chosen_step is not None:
            return self.chosen_step
        return next(
            self.window // parts
            for parts in range(12, 0, -1)
            if parts == 1 or self.window % (parts * SECOND) == 0
        )

    @property
    def has_outcomes(self) -> bool:
        return self.outcomes_topic is not None

    @property
    def id_horizon(self) -> int:
        """Without outcomes, ids are remembered only to catch redeliveries."""
        return self.outcome_horizon if self.has_outcomes else self.window + self.lateness

    def watched_features(self, of_reference: Sequence[str] | None) -> list[str] | None:
        """The features whose values are kept, given those of the reference. None is all of them."""
        # A new version may bring new features, and its first rows are queued before it is noticed.
        learns_more = of_reference is None or self.on_new_version == "relearn"
        if self.features is None and learns_more:
            return None
        return [*(of_reference or ()), *(self.features or ()), *self.extra_features()]

    def is_private(self, column: str) -> bool:
        return any(fold_name(name) in map(fold_name, self.private) for name in self._names_of(column))

    def never_alerts_on(self, column: str) -> bool:
        return any(name in self.never_alert_on for name in self._names_of(column))

    @property
    def vector_features(self) -> list[str]:
        """Those that are declared. Without `features`, the reference may bring others."""
        return [name for name, kind in (self.features or {}).items() if kind == "vector"]

    def _names_of(self, column: str) -> tuple[str, ...]:
        """What is said of a vector also holds for the columns that describe it, such as its norm."""
        return (column,) if column in (self.features or ()) else (column, feature_of(column))

    def closed_by(self, mark: Any) -> Any:
        """The end of the last step that a watermark closes, for one mark or an array of them."""
        step = self.step
        return (mark - self.lateness) // step * step

    @property
    def scoring(self) -> str:
        """The settings that give stored scores their meaning."""
        return self._chosen(self.task_type.scoring_keys)

    @property
    def measuring(self) -> str:
        """The settings that decide which output columns there are, and what they mean."""
        chosen = self._chosen(self.task_type.measuring_keys)
        return chosen + (self.serving.model_dump_json() if self.serving else "")

    @property
    def task_type(self) -> type[Task]:
        return TASKS[self.task]

    @property
    def abilities(self) -> Abilities:
        return self.task_type.abilities

    def create_task(self) -> Task:
        task = self.task_type.from_settings(self, self.has_outcomes)
        if self.weighted:
            generic: Any = WeightedSummary
            task.summary_type = generic[task.summary_type]
        return task

    def extra_fields(self, side: str) -> tuple[str, ...]:
        return super().extra_fields(side) + (WEIGHT,) * (self.weighted and side == "predictions")

    @property
    def unweighted(self) -> tuple[str, ...]:
        """The names of the checks and analyses that count each row once, though the model is weighted."""
        if not self.weighted:
            return ()
        labelled = {"detectors": self.detectors, "review_capacity": self.review_capacity}
        analyses = (each.name for each in ANALYSES if not each.uses_weights and each.enabled(self))
        return ("breaks", *(name for name, on in labelled.items() if on and self.has_outcomes), *analyses)

    def _chosen(self, keys: Mapping[str, Any]) -> str:
        """Empty while they all have their defaults. It is stored, so its spelling must not change."""
        chosen = self.model_dump(mode="json", include=dict(keys), exclude_defaults=True)
        return ", ".join(f"{key}: {chosen[key]}" for key in keys if chosen.get(key))

    @field_validator("holidays", mode="before")
    @classmethod
    def _known_region(cls, value: Any) -> Any:
        region = "NO" if value is False else value  # YAML reads Norway's code as false.
        if isinstance(region, str):
            region = re.sub(r"[\s_/-]+", "-", region.strip().upper())
            holidays_of(region, 2020)
        return region

    @field_validator("detectors", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if isinstance(value, list):
            value = dict.fromkeys(map(str, value))
        if isinstance(value, dict):
            return {fold_case(name): settings or {} for name, settings in value.items()}
        return value

    @field_validator("detectors")
    @classmethod
    def _can_be_created(cls, detectors: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, settings in detectors.items():
            create(name, settings)
        return detectors

    @field_validator("labels")
    @classmethod
    def _fit_prometheus(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} is not a label name; use letters, digits and underscores")
            if name in RESERVED_LABELS:
                raise ValueError(f"{name!r} is a label that Prometheus or tidegauge already uses")
        return labels

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        window = format_duration(self.window)
        if self.window % self.step:
            raise ValueError(f"step ({format_duration(self.step)}) must divide window ({window})")
        if self.window // self.step > MAX_STEPS_IN_WINDOW:
            raise ValueError(f"step is too short: a window holds at most {MAX_STEPS_IN_WINDOW:,} steps")
        if "quality_window" in self.model_fields_set and self.quality_window < self.window:
            raise ValueError(f"quality_window must be at least one window ({window})")
        for key in ("learn_for", "outcome_horizon", "quality_window", "history"):
            if key in self.model_fields_set and getattr(self, key) // self.window > MAX_WINDOWS_KEPT:
                raise ValueError(f"{key} spans over {MAX_WINDOWS_KEPT:,} windows of {window}; shorten it")
        task = self.create_task()
        extra = self.extra_fields("predictions") + self.extra_fields("outcomes")
        check_columns(self.columns, task.prediction_fields + task.outcome_fields + extra)
        metrics = task.metric_names
        for limit in self.thresholds:
            if limit.metric is not None and limit.metric not in metrics:
                raise ValueError(f"thresholds: {limit.metric} is not one of {', '.join(metrics)}")
        if self.probe and "text" not in task.prediction_fields:
            raise ValueError("probe publishes texts, so it needs task: text")
        if self.missing_outcome == "negative" and not self.has_outcomes:
            raise ValueError("missing_outcome: negative needs an outcomes_topic")
        if self.private and "kserve" in (self.predictions.preset, self.outcomes.preset):
            raise ValueError(
                "private does not work with preset: kserve, whose requests wait on disk as they came"
            )
        self._check_vectors()
        rules = self.data_quality
        if (
            checked := [name for name in (*rules.formats, *rules.ranges) if self.is_private(name)]
            if rules
            else []
        ):
            raise ValueError(f"data_quality: {checked[0]} is private, so its values cannot be held to a rule")
        check_versions(self)
        if self.spark and (reasons := list(unsupported(self))):
            raise ValueError("spark does not work with " + "; nor with ".join(reasons))
        return self

    def _check_vectors(self) -> None:
        rules = self.data_quality
        for name in self.vector_features:
            if clash := next(
                (each for each in self.features or () if each != name == feature_of(each)), None
            ):
                raise ValueError(f"features: {clash} is a column of the vector {name}; choose another name")
            if fold_name(name) in map(fold_name, self.segments):
                raise ValueError(f"segments: {name} is a vector, and a segment needs categories")
            if rules and fold_name(name) in map(fold_name, (*rules.formats, *rules.ranges)):
                raise ValueError(f"data_quality: {name} is a vector, so it has no format or range")

    @staticmethod
    def keys_foreign_to(task: Any) -> tuple[str, ...]:
        """Keys that mean nothing to a task. They are refused in a model, and skipped in `defaults`."""
        own = keys_of(TASKS[name]) if (name := str(fold_case(task))) in TASKS else set()
        return tuple(sorted({key for each in TASKS.values() for key in keys_of(each)} - own))
