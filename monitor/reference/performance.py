"""The half of a reference that needs labels: how well the model normally does."""

from typing import Self

import msgspec
import numpy as np

from detectors.alerting.calibration import CalibrationRule
from detectors.alerting.loss import LossRule
from detectors.alerting.losses import Losses
from detectors.alerting.parts import PartRule
from detectors.alerting.timeline import Timeline
from detectors.column import Array, Categories
from detectors.drift.grid import Grid
from monitor.common.values import to_categories, to_numbers
from monitor.config.model import ModelSettings
from monitor.reference.data import Labelled, rule_weights
from monitor.tasks.interface import CohortSummary, Errors, Task
from monitor.tasks.weights import summarise

LABEL = "label"
_ROWS_AT_ONCE = 50_000


class LossScale(msgspec.Struct, frozen=True):
    """Makes change detectors blind to the loss's units."""

    mean: float
    deviation: float
    large: float
    """Above this a real-valued loss counts as an error, for detectors that want 0 or 1."""

    @classmethod
    def of(cls, losses: Array, *, binary: bool) -> Self:
        mean = float(losses.mean())
        constant = losses.min() == losses.max()
        deviation = (0.5 if binary else abs(mean) or 1.0) if constant else float(losses.std())
        return cls(mean, deviation, 0.5 if binary else float(np.quantile(losses, 0.9)))


class PerformanceReference(msgspec.Struct):
    loss_rule: LossRule
    calibration_rule: CalibrationRule | None
    labels: Grid
    scale: LossScale
    positive_share: float
    naive_error: float | None
    metrics: dict[str, float]
    part_rule: PartRule | None = None

    @classmethod
    def fit(cls, pairs: Labelled, settings: ModelSettings) -> Self | None:
        """None if no pair has a usable prediction."""
        task = settings.create_task()
        errors = task.errors(pairs.payloads.tolist(), pairs.outcomes.tolist())
        usable = ~np.isnan(errors.losses)
        if not usable.any() or (pairs.event_weights is not None and not pairs.event_weights[usable].any()):
            return None

        loss_rule = _fit_loss_rule(pairs, errors, settings)
        scored = _scored(pairs, errors, settings)
        calibration_rule = CalibrationRule.fit(*scored, settings.timezone) if scored else None

        even = _evenly_weighted(np.flatnonzero(usable), _some(pairs.weights, usable))
        summary = _summarise(task, pairs, even)
        raw_labels = task.label_values(pairs.outcomes[even].tolist())
        numeric = not isinstance(summary.labels()[0], Categories)
        labels = (to_numbers if numeric else to_categories)(raw_labels)[0]
        naive_error = _naive_error(pairs, settings.mase_period) if "mase" in task.metric_names else None
        shown, label_weights = summary, None
        if (own := pairs.event_weights) is not None:
            label_weights = own[even].repeat(
                [len(task.label_values([each])) for each in pairs.outcomes[even]]
            )
            weights = own if pairs.weights is None else own * pairs.weights
            shown = _summarise(task, pairs, np.arange(len(own)), weights)
        return cls(
            loss_rule,
            calibration_rule,
            Grid.fit({LABEL: labels}, label_weights),
            LossScale.of(errors.losses[even], binary=task.loss_is_binary),
            positives(summary) / len(even),
            naive_error,
            shown.report(settings.beta, naive_error, curves=False).metrics,
            _fit_part_rule(pairs, np.flatnonzero(usable), settings),
        )

    @property
    def is_complete(self) -> bool:
        """False for one that was stored before the rules for gross rises and for trends existed."""
        return self.loss_rule.gross is not None

    def completed(self, pairs: Labelled, settings: ModelSettings) -> Self:
        """With those rules fitted on its stored `pairs`. Its bands stay, and so does their evidence."""
        errors = settings.create_task().errors(pairs.payloads.tolist(), pairs.outcomes.tolist())
        calibration_rule, scored = self.calibration_rule, _scored(pairs, errors, settings)
        return msgspec.structs.replace(
            self,
            loss_rule=self.loss_rule.completed(_fit_loss_rule(pairs, errors, settings)),
            calibration_rule=calibration_rule.completed(*scored) if calibration_rule and scored else None,
        )


def number_pairs(payloads: Array, outcomes: Array) -> Array:
    """The predictions and the labels of a model that predicts a number, of shape (2, rows)."""
    return np.array([payloads.tolist(), [outcome[LABEL] for outcome in outcomes.tolist()]], float)


def positives(summary: CohortSummary) -> float:
    labels, counts = summary.labels()
    if not isinstance(labels, Categories) or "1" not in labels.names:
        return 0.0
    return float(counts[labels.codes == labels.names.index("1")].sum())


def _summarise(task: Task, pairs: Labelled, rows: Array, weights: Array | None = None) -> CohortSummary:
    """In parts, since summarising takes hundreds of bytes for each row."""
    first, *others = (
        summarise(
            task,
            pairs.payloads[part].tolist(),
            pairs.outcomes[part].tolist(),
            np.ones(len(part), np.int64),
            _some(weights, part),
        )
        for part in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    )
    summary: CohortSummary = first.merged(others) if others else first
    return summary


def _fit_loss_rule(pairs: Labelled, errors: Errors, settings: ModelSettings) -> LossRule:
    rows = np.flatnonzero(~np.isnan(errors.losses))
    if pairs.times is not None:
        rows = rows[np.argsort(pairs.times[rows], kind="stable")]
    losses = Losses(errors.losses[rows], np.ones(len(rows)))
    if errors.confidences is not None and errors.hits is not None:
        confidences, hits = errors.confidences[rows], errors.hits[rows]
        if (known := ~np.isnan(confidences + hits)).any():
            losses = losses._replace(scores=(confidences, 1.0 * known, np.where(known, hits, 0)))
    # The test for errors that jump from row to row has no weighted form.
    if settings.abilities.predicts_number and pairs.event_weights is None:
        losses = losses._replace(pairs=number_pairs(pairs.payloads[rows], pairs.outcomes[rows]))
    threshold = settings.threshold if settings.abilities.has_threshold else 0
    return LossRule.fit(losses, _timeline(pairs, rows, settings), settings.timezone, threshold)


def _fit_part_rule(pairs: Labelled, rows: Array, settings: ModelSettings) -> PartRule | None:
    trials = settings.create_task().trials(pairs.payloads[rows].tolist(), pairs.outcomes[rows].tolist())
    if trials is None or trials.rows is None or not len(trials.rows):
        return None
    return PartRule.fit(trials, _timeline(pairs, rows[trials.rows], settings), settings.timezone)


def _scored(pairs: Labelled, errors: Errors, settings: ModelSettings) -> tuple[Array, Array, Timeline] | None:
    """The confidences, hits and times of the pairs that have a score."""
    if errors.confidences is None or errors.hits is None:
        return None
    rows = np.flatnonzero(~np.isnan(errors.confidences + errors.hits))
    return (
        (errors.confidences[rows], errors.hits[rows], _timeline(pairs, rows, settings)) if len(rows) else None
    )


def _timeline(pairs: Labelled, rows: Array, settings: ModelSettings) -> Timeline:
    weights = _some(rule_weights(pairs, settings.window), rows)
    return Timeline(len(rows), _some(pairs.times, rows), weights, settings.timezone)


def _some(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]


def _evenly_weighted(rows: Array, weights: Array | None) -> Array:
    """As many rows again, each repeated in proportion to its weight (systematic resampling)."""
    if weights is None:
        return rows
    totals = np.cumsum(weights)
    picked: Array = rows[np.searchsorted(totals, (np.arange(len(rows)) + 0.5) * totals[-1] / len(rows))]
    return picked


def _naive_error(pairs: Labelled, period: int) -> float | None:
    """MASE's denominator: the mean error of repeating the label from `period` rows before."""
    labels = np.array([outcome[LABEL] for outcome in pairs.outcomes.tolist()], float)
    order = np.arange(len(labels)) if pairs.times is None else np.argsort(pairs.times, kind="stable")
    errors, weights = (
        np.abs(labels[order[period:]] - labels[order[:-period]]),
        _some(pairs.event_weights, order[period:]),
    )
    if not len(errors) or (weights is not None and not weights.any()):
        return None
    return float(np.average(errors, weights=weights)) or None
