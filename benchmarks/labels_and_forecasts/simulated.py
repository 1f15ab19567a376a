"""Simulated multi-label and forecast traffic, healthy or with a break.

Both have a daily cycle, weekends, and shocks that last for hours. A part of each is hidden from the model,
so that even a healthy model has good and bad hours.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks.alerts.traffic import REFERENCE_HOURS, Traffic
from benchmarks.healthy_months import AlertsOnly, messages
from detectors.alerting.loss import LossRule, Occasion
from detectors.alerting.losses import Losses, LossWording
from detectors.alerting.parts import PartRule
from detectors.alerting.timeline import HOUR, Timeline
from detectors.column import Categories
from detectors.performance.forecast import Quantiles
from detectors.performance.trials import Trials
from tests.support.engine import START

LABELS = [f"t{n}" for n in range(12)]
LEVELS = np.array([0.1, 0.5, 0.9])
HORIZONS = np.array([1, 2, 3, 6])
BREAKS = {
    "multilabel": (
        "a common label is never predicted",
        "a rare label is never predicted",
        "a rare label is always predicted",
        "two labels' outcomes are swapped",
        "a third of the outcomes are another case's",
    ),
    "forecast": (
        "intervals are half as wide",
        "the lowest and highest quantiles are swapped",
        "errors double",
        "errors grow by a quarter",
        "outcomes rise by one deviation",
        "one horizon's errors double",
    ),
}
_CHUNK = 10_000


def multilabel(traffic, times, broken, how):
    """The labels are true for 30% of the cases down to 2%. Returns scores and truth."""
    rng, means = traffic.rng, traffic.means[times // HOUR]
    logits = np.linspace(-1.8, -7, len(LABELS)) + 3 * (means[:, 1:13] + rng.normal(size=(len(times), 12)))
    truth = rng.random(logits.shape) < expit(logits + means[:, 13:14])
    scores = expit(logits).round(4)
    if how in BREAKS["multilabel"][:3]:
        scores[broken, 0 if "common" in how else -1] = 0.99 * ("always" in how)
    elif how == "two labels' outcomes are swapped":
        truth[broken, 4:6] = truth[broken][:, [5, 4]]
    elif how:
        wrong = broken & (rng.random(len(times)) < 1 / 3)
        truth[wrong] = rng.permutation(truth[wrong])
    return scores, truth


def forecast(traffic, times, broken, how):
    """Returns quantiles, labels and horizons. Forecasts of one hour share a part of their error."""
    rng, horizons = traffic.rng, traffic.rng.choice(HORIZONS, len(times))
    means = traffic.means[np.minimum(times // HOUR + horizons, len(traffic.means) - 1)]
    centres, spreads = 100 + 20 * (means[:, 1] + rng.normal(size=len(times))), 5 * np.sqrt(horizons)
    errors = 0.95 * rng.normal(size=len(times)) * np.exp(means[:, 2] / 2) + means[:, 3]
    quantiles = np.tile(ndtri(LEVELS), (len(times), 1))
    quantiles[broken] *= dict(zip(BREAKS["forecast"], (0.5, -1), strict=False)).get(how, 1)
    errors[broken] *= {"errors double": 2, "errors grow by a quarter": 1.25}.get(how, 1)
    errors[broken] += how == "outcomes rise by one deviation"
    errors[broken & (horizons == 3)] *= 2 if how == "one horizon's errors double" else 1
    return (
        (centres[:, None] + spreads[:, None] * quantiles).round(2),
        (centres + spreads * errors).round(2),
        horizons,
    )


def _times(traffic, rate, hours):
    return np.sort(traffic.rng.integers(0, hours * HOUR, traffic.rng.poisson(rate * hours)))


def through_engine(task, seed, rate, days=30, how=None, break_hour=0, **settings):
    """The alerts that begin in the days after a reference of 14, with `hours` since `break_hour`."""
    traffic = Traffic.draw([1700, seed], cyclic=True)
    times = _times(traffic, rate, REFERENCE_HOURS + 24 * days)
    broken = (times >= (REFERENCE_HOURS + break_hour) * HOUR) & bool(how)
    rows = pd.DataFrame({"x0": traffic.column("x0", times).round(4)})
    if task == "multilabel":
        scores, truth = multilabel(traffic, times, broken, how)
        outputs = {"scores": [dict(zip(LABELS, row, strict=True)) for row in scores.tolist()]}
        names = np.array(LABELS, object)
        labels, delays = {"labels": [names[row].tolist() for row in truth]}, 1800
    else:
        quantiles, values, horizons = forecast(traffic, times, broken, how)
        levels = list(map(str, LEVELS.tolist()))
        outputs = {"quantiles": [dict(zip(levels, row, strict=True)) for row in quantiles.tolist()]}
        outputs["horizon"], labels, delays = horizons, {"label": values}, 3600 * horizons
    outputs = pd.DataFrame(outputs | {"timestamp": START + times / 1e6})
    labels = pd.DataFrame(labels | {"timestamp": outputs["timestamp"] + delays})
    first = int(np.searchsorted(times, REFERENCE_HOURS * HOUR))
    with tempfile.TemporaryDirectory() as scratch:
        reference = pd.concat([rows, outputs, labels.drop(columns="timestamp")], axis=1)[:first]
        reference.to_parquet(Path(scratch, "reference.parquet"))
        bench = AlertsOnly(Path(scratch), task=task, reference="reference.parquet", **settings)
        predictions, outcomes = (
            messages(outputs[first:], rows[first:]),
            labels[first:].sort_values("timestamp"),
        )
        outcomes = messages(outcomes)
        for start in range(0, len(predictions), _CHUNK):
            bench.play(predictions[start : start + _CHUNK], outcomes[start : start + _CHUNK])
        assert bench.finish()["matched"] == len(predictions)
        bench.close()
    began = START + 3600 * (REFERENCE_HOURS + break_hour)
    alerts = bench.lines("alert", state="firing")
    return [alert | {"hours": (pd.Timestamp(alert["time"]).timestamp() - began) / 3600} for alert in alerts]


def rule_pages(task, seed, rate):
    """Whether the rules that judge by outcomes, alone and on hourly cohorts, page in a healthy month."""
    traffic = Traffic.draw([1701, seed], cyclic=True)
    times = _times(traffic, rate, len(traffic.means))
    losses, trials = _losses_and_trials(task, traffic, times)
    hours = times[trials.rows] // HOUR
    early = hours < REFERENCE_HOURS
    reference = Trials(trials.parts, *(None if each is None else each[early] for each in trials[1:]))
    rule = PartRule.fit(reference, Timeline(early.sum(), hours[early] * HOUR, None, "UTC"))
    edges = np.searchsorted(times, np.arange(len(traffic.means) + 1) * HOUR)
    first = edges[REFERENCE_HOURS]
    loss_rule = LossRule.fit(
        Losses(losses[:first], np.ones(first)), Timeline(first, times[:first], None, "UTC")
    )
    loss_evidence, wording = loss_rule.start(), LossWording("loss")
    size, evidence = len(trials.parts), rule.start()
    sums = [
        np.bincount(hours * size + trials.part, each, len(traffic.means) * size).reshape(-1, size)
        for each in trials[2:5]
        if each is not None
    ]
    for hour in range(REFERENCE_HOURS, len(traffic.means)):
        cohort = Trials(trials.parts, np.arange(size), *(each[hour] for each in sums))
        when = Occasion(hour * HOUR, (hour + 1) * HOUR)
        if rule.update(evidence, cohort, when) + rule.update_trend(evidence, cohort, when):
            return True
        own = losses[edges[hour] : edges[hour + 1]]
        if len(own) and loss_rule.update(loss_evidence, Losses(own, np.ones(len(own))), when, wording):
            return True
    return False


def _losses_and_trials(task, traffic, times):
    healthy = np.zeros(len(times), bool)
    if task == "forecast":
        values, labels, horizons = forecast(traffic, times, healthy, None)
        rows, sizes = np.arange(len(times)).repeat(3), np.full(len(times), 3)
        quantiles = Quantiles(rows, np.tile(LEVELS, len(times)), values.ravel(), sizes)
        names = Categories(HORIZONS.searchsorted(horizons), list(map(str, HORIZONS)))
        return quantiles.pinball(labels)[1], quantiles.trials(labels, names)
    scores, truth = multilabel(traffic, times, healthy, None)
    rows, labels, measures = np.stack([truth, scores >= 0.5], axis=2).nonzero()
    parts = [(f"label={name}", measure) for name in LABELS for measure in ("recall", "precision")]
    wrong = 1.0 * (truth != (scores >= 0.5))
    return wrong.sum(1), Trials(
        parts, 2 * labels + measures, np.ones(len(rows)), wrong[rows, labels], rows=rows
    )
