"""False alerts from the rules that need labels, and how soon a model that is worse is reported."""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from benchmarks.alerts.labels import QUALITIES, WORDING, LabelRules, summed
from benchmarks.alerts.traffic import MONTH_HOURS, REFERENCE_HOURS, SCORES, Traffic
from detectors.alerting.band import Band
from detectors.alerting.calibration import LEAST_VARIANCE, CalibrationRule
from detectors.alerting.cause import Cause, Sensitivity
from detectors.alerting.cusum import Evidence, FiringShare, ShareCusum
from detectors.alerting.expectation import Observed
from detectors.alerting.loss import LossRule, Occasion
from detectors.alerting.losses import Losses
from detectors.alerting.timeline import DAY, HOUR
from detectors.column import Array

Rows = Iterator[list[object]]
_ERROR_RATE = 0.1
_TRIALS = 10
_START = REFERENCE_HOURS * HOUR


def _runs(options: argparse.Namespace, table: int, count: int, cyclic: bool = True) -> Iterator[Traffic]:
    return (Traffic.draw([options.seed, table, cyclic, run], cyclic) for run in range(count))


def healthy_labels(options: argparse.Namespace) -> Rows:
    months = options.months
    yield [
        "model",
        "traffic",
        "events an hour",
        "sensitivity",
        f"performance, of {months}",
        "calibration",
        "trend",
    ]
    for model in ("binary", *QUALITIES):
        for traffic in ("cyclic", "steady") if model == "binary" else ("cyclic",):
            for rate in options.rates:
                drawn = [
                    healthy_month(model, run, rate) for run in _runs(options, 6, months, traffic == "cyclic")
                ]
                hardest = (model, traffic, rate) == ("binary", "cyclic", max(options.rates))
                levels: list[Sensitivity] = ["normal", "low", "high"] if hardest else ["normal"]
                for level in levels:
                    yield [model, traffic, rate, level, *alerts_in(drawn, level).sum(0).tolist()]


Month = tuple[LossRule, CalibrationRule | None, Losses]
"""The rules, and a month of cohorts whose counts have a row for each hour."""


def healthy_month(model: str, run: Traffic, rate: int) -> Month:
    if quality := QUALITIES.get(model):
        counts = quality.counts(run, rate, REFERENCE_HOURS, MONTH_HOURS)
        return quality.rule(run, rate), None, Losses(1 - quality.levels, counts)
    negatives, positives = run.cohorts(rate, REFERENCE_HOURS, MONTH_HOURS)
    rules = LabelRules.simulated(run, rate)
    return rules.loss, rules.calibration, summed(negatives + positives, positives)


def alerts_in(months: Sequence[Month], sensitivity: Sensitivity) -> Array:
    """For each month, whether `performance`, `calibration` and `performance_trend` fire.

    For speed, the bands of all months are watched side by side, and the trend is given whole days.
    """
    fired = np.zeros((len(months), 3), bool)
    fired[:, 0] = _side_by_side(
        [(rule.watch, _loss_counts(rule, month)) for rule, _, month in months], sensitivity
    )
    if scored := [(rule.watch, _score_counts(rule, month)) for _, rule, month in months if rule]:
        fired[:, 1] = _side_by_side(scored, sensitivity)
    for row, month in zip(fired, months, strict=True):
        row[0] |= _gross_rise(month[0], month[2], sensitivity)
        row[2] = _trend(month, sensitivity)
    return fired


def _loss_counts(rule: LossRule, month: Losses) -> Array:
    bad = month.counts @ (month.values[:, None] > rule.cuts).astype(float)
    return np.array([bad, np.broadcast_to(month.counts.sum(1, keepdims=True), bad.shape)], np.float32)


def _score_counts(rule: CalibrationRule, month: Losses) -> Array:
    assert month.scores is not None
    _, rows, hits = month.scores
    fifths = np.eye(len(rule.usual))[np.searchsorted(rule.cuts, SCORES)]
    observed = Observed(rows @ fifths, hits @ fifths, rows * SCORES @ fifths)
    counts: Array = observed.shares(rule.usual) * rule.discount(observed, LEAST_VARIANCE)
    return counts.astype(np.float32)


def _side_by_side(months: Sequence[tuple[ShareCusum, Array]], sensitivity: Sensitivity) -> Array:
    fired = np.zeros(len(months), bool)
    for size in {watch.shares for watch, _ in months}:
        places = [place for place, (watch, _) in enumerate(months) if watch.shares == size]
        watch = replace(months[places[0]][0], band=Band.join([months[place][0].band for place in places]))
        counts, evidence = np.dstack([months[place][1] for place in places]), Evidence.empty(watch.shares)

        def describe(firing: FiringShare, places: list[int] = places, size: int = size) -> Cause:
            return Cause(str(places[firing.position // size]), "", 0, False, 0.0)

        for hour in range(MONTH_HOURS):
            start = _START + hour * HOUR
            for cause in watch.update(evidence, counts[:, hour], start, start + HOUR, sensitivity, describe):
                fired[int(cause.column)] = True
    return fired


def _gross_rise(rule: LossRule, month: Losses, sensitivity: Sensitivity) -> bool:
    """Evidence is 0 until some hour passes a limit, so the hours before that are skipped."""
    assert rule.gross is not None
    counted = ((share.limit, share.kind.count(month)) for share in rule.gross.shares)
    over = np.any([rows[0].sum(1) > limit * rows[1].sum(1) for limit, rows in counted if rows], 0)
    evidence = rule.start().gross
    for hour in range(int(over.argmax()), MONTH_HOURS) if over.any() else ():
        start = _START + hour * HOUR
        if rule.gross.update(evidence, _hours(month, hour, 1), 1, start, start + HOUR, sensitivity, WORDING):
            return True
    return False


def _trend(month: Month, sensitivity: Sensitivity) -> bool:
    loss, calibration, cohorts = month
    of_loss, of_scores = loss.start(), calibration.start() if calibration else None
    for hour in range(0, MONTH_HOURS, 24):
        day, when = (
            _hours(cohorts, hour, 24),
            Occasion(_START + hour * HOUR, _START + hour * HOUR + DAY, sensitivity),
        )
        if loss.update_trend(of_loss, day, when, WORDING):
            return True
        if calibration and of_scores and day.scores and calibration.update_trend(of_scores, day.scores, when):
            return True
    return False


def _hours(month: Losses, first: int, count: int) -> Losses:
    """Some of a month's hours as one cohort."""
    hours = slice(first, first + count)
    if month.scores is None:
        return Losses(month.values, month.counts[hours].sum(0))
    return summed(month.scores[1][hours].sum(0), month.scores[2][hours].sum(0))


def loss_delays(options: argparse.Namespace) -> Rows:
    """Hours of traffic until each alert, as the median and the 90th percentile."""
    yield ["fault", "events an hour", "hours to performance", "to performance_trend"]
    for error_rate, hours, rates in ((0.9, 48, (1, 10, 100_000)), (0.135, 21 * 24, (10, 200))):
        flipped = (error_rate - _ERROR_RATE) / (1 - 2 * _ERROR_RATE)
        for rate in rates:
            firsts = []
            for run in _runs(options, 7, _TRIALS):
                cohorts = run.cohorts(rate, REFERENCE_HOURS, hours, flipped)
                verdicts = LabelRules.simulated(run, rate).verdicts(cohorts, REFERENCE_HOURS, "normal")
                firsts.append(_first_hours(np.array(list(verdicts))[:, [0, 2]]))
            yield [f"errors from 10% to {error_rate:.1%}", rate, *_spread(firsts)]
    for name, quality in QUALITIES.items():
        for shift, hours, rate in ((2.0, 48, 1), (1.0, 24, 200), (0.25, 14 * 24, 200)):
            firsts = []
            for run in _runs(options, 8, _TRIALS):
                counts = quality.counts(run, rate, REFERENCE_HOURS, hours, shift)
                fired = list(quality.verdicts(quality.rule(run, rate), counts, REFERENCE_HOURS))
                firsts.append(_first_hours(np.array(fired)))
            yield [f"{name} falls by {shift:g} sigma", rate, *_spread(firsts)]


def _first_hours(fired: Array) -> Array:
    return np.where(fired.any(0), fired.argmax(0) + 1, np.inf)


def _spread(firsts: list[Array]) -> list[str]:
    medians, slow = np.quantile(firsts, [0.5, 0.9], axis=0, method="higher")
    return [f"{median:.0f} ({late:.0f})" for median, late in zip(medians, slow, strict=True)]
