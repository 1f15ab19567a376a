"""Forecasts that give quantiles of a number."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
from pydantic import Field

from detectors.column import Array, Categories
from detectors.performance.forecast import NO_HORIZON, ForecastSummary, Quantiles
from detectors.performance.trials import Trials
from monitor.common.values import to_numbers
from monitor.tasks.fields import (
    count_invalid,
    from_json_text,
    label_outcomes,
    table_fields,
    to_texts,
    usable_pairs,
    was_sent,
    with_none,
)
from monitor.tasks.interface import Abilities, Errors, Fields, Outcome, Outputs, Task
from monitor.tasks.keys import TaskKeys
from monitor.tasks.levels import parse_level
from monitor.tasks.regression import RegressionTask
from monitor.tasks.sample import Match, Sample, Suggestion

Forecast: TypeAlias = list[Any] | None
"""[horizon, levels in ascending order, their values]."""
MAX_QUANTILES = 200
_MOST_COLUMNS = 20
_CROSSING = np.array(["false", "true"], object)


class ForecastKeys(TaskKeys):
    quantile_levels: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field((), max_length=MAX_QUANTILES)
    """Forecast: the level of each item, such as `[0.1, 0.5, 0.9]`, where `quantiles` is a list."""


class ForecastTask(Task[Forecast]):
    name = "forecast"
    abilities = Abilities(predicts_quantiles=True, spark_obstacle=None)
    keys = ForecastKeys
    measuring_keys: ClassVar = {"quantile_levels": True}
    prediction_fields = ("quantiles", "horizon")
    context_fields = ("horizon",)
    outcome_fields = ("label",)
    summary_type: type[Any] = ForecastSummary
    loss_name = "pinball loss"
    loss_is_binary = False
    awaits_stragglers = True
    metric_names: tuple[str, ...] = (
        "pinball", "coverage", "promised_coverage", "interval_width", "crossing_share",
        *RegressionTask.metric_names,
    )  # fmt: skip
    headline_metrics = ("pinball", "coverage", "interval_width", "mae", "bias")

    def __init__(self, levels: Sequence[float] = ()) -> None:
        self._levels = list(map(repr, levels))

    @classmethod
    def from_settings(cls, settings: ForecastKeys, has_outcomes: bool) -> Self:
        if len(set(settings.quantile_levels)) < len(settings.quantile_levels):
            raise ValueError("quantile_levels gives a level twice")
        return cls(settings.quantile_levels)

    @classmethod
    def recognise(cls, sample: Sample) -> Match:
        return Match.OWN_FIELD if sample.has("quantiles") else Match.NONE

    @classmethod
    def suggest(cls, sample: Sample, chosen: Mapping[str, Any]) -> Iterator[Suggestion]:
        if sample.has("horizon") and not sample.has("label_timestamp"):
            yield Suggestion("outcome_horizon", "7d", "must exceed the longest horizon and the labels' delay")

    def read_predictions(self, fields: Fields) -> Outputs[Forecast]:
        sent = fields["quantiles"]
        given = list(map(self._by_level, sent))
        numbers, bad = to_numbers(list(chain.from_iterable(map(dict.values, given))))
        horizons, bad_horizons = to_texts(fields["horizon"])
        invalid = np.array([raw is not None and not row for raw, row in zip(sent, given, strict=True)], bool)
        invalid[np.arange(len(given)).repeat(np.fromiter(map(len, given), np.intp))[bad]] = True
        values = iter(numbers.tolist())
        payloads: list[Forecast] = []
        for place, (row, horizon) in enumerate(zip(given, horizons.tolist(), strict=True)):
            read = dict(zip(map(parse_level, map(str, row)), islice(values, len(row)), strict=True))
            if None in read or len(read) < len(row):
                invalid[place] = True
            levels = sorted(level for level, value in read.items() if level and value == value)
            payloads.append([horizon, levels, [read[level] for level in levels]] if levels else None)
        columns = _columns(payloads) | ({"forecast_horizon": horizons} if was_sent(fields["horizon"]) else {})
        masks = {"quantiles": invalid, "horizon": bad_horizons}
        return Outputs(columns, payloads, count_invalid(**masks), masks)

    def read_outcomes(self, fields: Fields) -> list[Outcome | str]:
        labels, _ = to_numbers(fields["label"])
        return label_outcomes(with_none(labels), fields["label"], "a number between -1e100 and 1e100")

    def read_table(self, table: Mapping[str, Array]) -> tuple[Fields, set[str]]:
        return table_fields(table, self.prediction_fields + self.outcome_fields)

    def summarise(
        self, payloads: Sequence[Forecast], outcomes: Sequence[Outcome], weights: Array
    ) -> ForecastSummary:
        usable, labels, weights = usable_pairs(payloads, outcomes, weights)
        return ForecastSummary.of(_quantiles(usable), np.array(labels, float), _horizons(usable), weights)

    def errors(self, payloads: Sequence[Forecast], outcomes: Sequence[Outcome]) -> Errors:
        usable, labels, rows = usable_pairs(payloads, outcomes, np.arange(len(payloads)))
        losses = np.full(len(payloads), np.nan)
        losses[rows] = _quantiles(usable).pinball(np.array(labels, float))[1]
        return Errors(losses)

    def trials(self, payloads: Sequence[Any], outcomes: Sequence[Outcome]) -> Trials:
        labels = np.array([outcome["label"] for outcome in outcomes], float)
        return _quantiles(payloads).trials(labels, _horizons(payloads))

    def summarised_trials(self, summary: ForecastSummary) -> Trials:
        return summary.trials()

    def _by_level(self, sent: Any) -> dict[Any, Any]:
        """Empty where the value is unusable as a whole."""
        sent = from_json_text(sent)
        if isinstance(sent, list) and len(sent) == len(self._levels):
            return dict(zip(self._levels, sent, strict=True))
        return sent if isinstance(sent, dict) and len(sent) <= MAX_QUANTILES else {}


def _quantiles(payloads: Sequence[list[Any]]) -> Quantiles:
    return Quantiles.of([payload[1] for payload in payloads], [payload[2] for payload in payloads])


def _horizons(payloads: Sequence[list[Any]]) -> Categories:
    return Categories.of(payload[0] or NO_HORIZON for payload in payloads)


def _columns(payloads: Sequence[Forecast]) -> dict[str, Array]:
    """The lowest quantile, the median and the highest, then what an interval shows without its label."""
    rows = np.flatnonzero([payload is not None for payload in payloads])
    forecasts = _quantiles(list(filter(None, payloads)))
    watched = forecasts.levels == 0.5
    watched[forecasts.lowest] = watched[forecasts.highest] = True
    levels, counts = np.unique(forecasts.levels[watched], return_counts=True)
    columns = {}
    for level in np.sort(levels[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]]).tolist():
        entries = watched & (forecasts.levels == level)
        columns[f"quantile_{level}"] = column = np.full(len(payloads), np.nan)
        column[rows[forecasts.rows[entries]]] = forecasts.values[entries]
    if (intervals := forecasts.sizes > 1).any():
        columns["interval_width"] = widths = np.full(len(payloads), np.nan)
        widths[rows[intervals]] = _without_rounding_error(forecasts.span(forecasts.values)[intervals])
        columns["quantiles_cross"] = crossing = np.full(len(payloads), None, object)
        crossing[rows[intervals]] = _CROSSING[1 * forecasts.crossing()[intervals]]
    return columns


def _without_rounding_error(widths: Array) -> Array:
    """A fixed width, as conformal intervals have, must be one value and not follow the median's last bits."""
    fractions, exponents = np.frexp(widths)
    rounded: Array = np.ldexp(np.rint(fractions * 2**24) / 2**24, exponents)
    return rounded
