"""The settings of one model."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from detectors.alerting.cause import Sensitivity
from detectors.ranking.measures import Measures
from detectors.sequential.registry import create
from monitor.common.limits import MAX_COLUMNS, MAX_STEPS_IN_WINDOW, MAX_WINDOWS_KEPT
from monitor.common.settings import ConfigPath, Duration, Text, TimeZone, TopicName, fold_case
from monitor.common.units import DAY, HOUR, MINUTE, SECOND, format_duration
from monitor.config.analyses.keys import AnalysisKeys
from monitor.config.files import FileSettings
from monitor.config.layout import Layout
from monitor.config.spark import SparkSettings, unsupported
from monitor.config.thresholds import Threshold
from monitor.tasks.binary import BinaryTask
from monitor.tasks.interface import Task
from monitor.tasks.multiclass import MulticlassTask
from monitor.tasks.ranking import RANKING_QUALITIES, RankingTask
from monitor.tasks.regression import RegressionTask
from monitor.tasks.text.settings import SCORING_KEYS, TextSettings
from monitor.tasks.text.task import TEXT_QUALITIES, TextTask
from sinks.prometheus.metrics import RESERVED_LABELS

Kind = Annotated[Literal["numeric", "categorical"], BeforeValidator(fold_case)]
Span = Annotated[Duration, Field(ge=SECOND)]
_TASKS_OF_KEY = {
    "threshold": ("binary",),
    "positive_label": ("binary", "text"),
    "missing_outcome": ("binary", "ranking"),
    "costs": ("binary",),
    "review_capacity": ("binary",),
    "k": ("ranking",),
    "gain": ("ranking",),
    "min_grade": ("ranking",),
    "quality": ("ranking", "text"),
    "text": ("text",),
}


class ModelSettings(AnalysisKeys):
    task: Annotated[
        Literal["binary", "multiclass", "regression", "ranking", "text"], BeforeValidator(fold_case)
    ]

    # A topic that is left out is the one named under `kafka`; loading fills it in.
    predictions_topic: TopicName = "predictions"
    outcomes_topic: TopicName | None = "outcomes"
    predictions: Layout = Layout()
    outcomes: Layout = Layout()
    timezone: TimeZone = "UTC"
    timestamp_format: str | None = None
    files: FileSettings = FileSettings()

    reference: ConfigPath | None = None
    learn_for: Span = 7 * DAY
    history: Span = 35 * DAY
    on_new_version: Annotated[Literal["keep", "relearn"], BeforeValidator(fold_case)] = "keep"
    features: Annotated[dict[Text, Kind], Field(max_length=MAX_COLUMNS)] | None = None

    window: Span = HOUR
    chosen_step: Span | None = Field(None, alias="step")
    lateness: Duration = 5 * MINUTE
    idle_after: Span = MINUTE
    max_future: Duration = HOUR
    min_count: int = Field(30, ge=1)

    outcome_horizon: Span = 7 * DAY
    expected_coverage: float = Field(1.0, gt=0, le=1)
    missing_outcome: Annotated[Literal["unknown", "negative"], BeforeValidator(fold_case)] = "unknown"
    min_positives: float = Field(0.8, ge=0, le=1)
    quality_window: Span = DAY
    threshold: float = Field(0.5, ge=0, le=1)
    positive_label: Text | None = None
    beta: float = Field(2.0, gt=0, le=1000)
    mase_period: int = Field(1, ge=1)
    detectors: dict[str, dict[str, Any]] = Field({"ddm": {}, "page_hinkley": {}})

    k: int = Field(10, ge=1, le=1_000)
    gain: Annotated[Literal["linear", "exponential"], BeforeValidator(fold_case)] = "linear"
    min_grade: float = Field(1.0, gt=0)
    quality: Annotated[str | None, BeforeValidator(fold_case)] = None
    text: TextSettings = TextSettings.model_validate({})

    spark: SparkSettings | None = None

    sensitivity: Annotated[Sensitivity, BeforeValidator(fold_case)] = "normal"
    never_alert_on: tuple[Text, ...] = ()
    thresholds: tuple[Threshold, ...] = Field((), max_length=100)
    labels: dict[str, Annotated[Text, Field(max_length=256)]] = Field({}, max_length=20)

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

    def closed_by(self, mark: Any) -> Any:
        """The end of the last step that a watermark closes, for one mark or an array of them."""
        step = self.step
        return (mark - self.lateness) // step * step

    @property
    def scoring(self) -> str:
        """The settings that give stored scores their meaning."""
        return self._chosen(
            {"k": True, "gain": True, "min_grade": True, "quality": True, "text": SCORING_KEYS}
        )

    @property
    def measuring(self) -> str:
        """The settings that decide which output columns there are, and what they mean."""
        text = self._chosen({"text": TextSettings.model_fields.keys() - SCORING_KEYS})
        return text + (self.serving.model_dump_json() if self.serving else "")

    def create_task(self) -> Task:
        if self.task == "ranking":
            measures = Measures(self.k, self.gain, self.min_grade)
            return RankingTask(measures, self._quality(list(RANKING_QUALITIES)))
        if self.task == "text":
            computed = [name for name in TEXT_QUALITIES if name in (*self.text.metrics, "label")]
            # With nothing to score it against, the join need not keep a text.
            text = self.text if self.has_outcomes else self.text.model_copy(update={"chosen_metrics": ()})
            return TextTask(text, self._quality(computed), self.positive_label)
        if self.task == "binary":
            return BinaryTask(self.threshold, self.positive_label)
        return MulticlassTask() if self.task == "multiclass" else RegressionTask()

    def _chosen(self, keys: dict[str, Any]) -> str:
        """Empty while they all have their defaults."""
        chosen = self.model_dump(mode="json", include=keys, exclude_defaults=True)
        return ", ".join(f"{key}: {value}" for key, value in chosen.items() if value)

    def _quality(self, choices: list[str]) -> str:
        if self.quality not in (None, *choices):
            raise ValueError(f"quality: {self.quality} is not one of {', '.join(choices)}")
        return self.quality or choices[0]

    @field_validator("text", mode="before")
    @classmethod
    def _empty_text_section(cls, value: Any) -> Any:
        return {} if value is None else value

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
        metrics = self.create_task().metric_names
        for limit in self.thresholds:
            if limit.metric is not None and limit.metric not in metrics:
                raise ValueError(f"thresholds: {limit.metric} is not one of {', '.join(metrics)}")
        if self.missing_outcome == "negative" and not self.has_outcomes:
            raise ValueError("missing_outcome: negative needs an outcomes_topic")
        if self.spark and (reasons := list(unsupported(self))):
            raise ValueError("spark does not work with " + "; nor with ".join(reasons))
        return self

    @staticmethod
    def keys_foreign_to(task: Any) -> tuple[str, ...]:
        """Keys that mean nothing to a task. They are refused in a model, and skipped in `defaults`."""
        return tuple(key for key, tasks in _TASKS_OF_KEY.items() if fold_case(task) not in tasks)
