"""Estimates for regression models, from their features and predictions."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np

from detectors.alerting.band import Margins
from detectors.alerting.cause import number
from detectors.column import Array, Column
from detectors.estimation.concept import ConceptRule, ObservedAndExpected
from detectors.estimation.loss import LossEstimator
from monitor.analyses.estimation.reference import Reference
from monitor.common.values import to_categories, to_numbers
from monitor.model.performance.cohorts import CohortContents
from monitor.reference.data import ColumnKind, Rows
from monitor.reference.drift import pick
from monitor.reference.rows import FEATURE, OUTPUT, RowFrame
from monitor.state.frame import Frame
from monitor.tasks.regression import RegressionTask

# Wider than a classifier's, since a loss model is only roughly right in each corner of the inputs.
_MARGINS = Margins(points=0.02, deviations=0.2, days=3.0)
_LEVELS = np.array([0.5, 0.9])
_PREDICTION = OUTPUT + "prediction"


class Regressor(msgspec.Struct, frozen=True, tag="regressor"):
    estimator: LossEstimator
    features: dict[str, ColumnKind]
    cuts: Array
    """The rule watches how often a loss is over these multiples of its estimate."""
    rule: ConceptRule

    @classmethod
    def fit(cls, reference: Reference, rows: Rows, features: dict[str, ColumnKind]) -> Self | None:
        """Pairs find their features among `rows`; if too few do, only the prediction is used."""
        settings = reference.settings
        reference = reference.take(~np.isnan(reference.errors().losses))
        if len(reference) < settings.min_count:
            return None
        own, places = matching(reference, rows)
        if len(own) >= settings.min_count:
            reference = reference.take(own)
        else:
            features = {}
        raw = {name: column[places] for name, column in pick(rows.features, features, len(rows)).items()}
        columns = _columns(reference.pairs.payloads.astype(float), raw, features)
        losses, timeline = reference.errors().losses, reference.timeline()
        estimator = LossEstimator.fit(columns, losses, reference.weights(), reference.windows())
        expected = estimator.expected(estimator.locate(columns))
        cuts = timeline.quantiles(losses / np.maximum(expected, 1e-200), _LEVELS)
        happened = _over(losses, expected, cuts)
        usual = np.average(happened, 1, timeline.weights, keepdims=True) + np.zeros(happened.shape)
        rule = ConceptRule.fit(happened, usual, timeline, _MARGINS, settings.timezone)
        return cls(estimator, features, cuts, rule)

    def summarise(self, rows: RowFrame, weight: float = 1.0) -> tuple[Array, Frame]:
        """Also returns the expected loss of each row that is like the reference's, for `compare`."""
        predictions = rows.column_or_missing(_PREDICTION)
        raw = pick(rows.features, self.features, len(rows))
        columns = _columns(predictions, raw, self.features)
        places, usable = self.estimator.locate(columns), ~np.isnan(predictions)
        expected = Frame(rows.times, {"key": rows.key, "loss": self.estimator.expected(places)})
        judged = usable & self.estimator.familiar(places)
        return self.estimator.tally(places[:, usable], weight), expected.take(judged)

    def compare(
        self, contents: CohortContents[Any], expected: Frame | None
    ) -> tuple[ObservedAndExpected, Array] | None:
        """On the rows that the window's and the cohort's samples share. Also returns sums for `describe`."""
        if (pairs := contents.sample) is None or expected is None:
            return None
        _, own, theirs = np.intersect1d(expected["key"], pairs.key, return_indices=True)
        if not (count := len(own)):
            return None
        payloads, outcomes = (pairs[name][theirs].tolist() for name in ("payload", "outcome"))
        losses = RegressionTask().errors(payloads, outcomes).losses
        estimates = expected["loss"][own]
        happened = _over(losses, estimates, self.cuts).sum(1)
        comparison = ObservedAndExpected(count, happened, count * self.rule.usual, np.zeros(len(happened)))
        return comparison, np.array([[count], [losses.sum()], [estimates.sum()]])

    def describe(self, _event: int, sums: Array) -> str:
        _, expected, happened = self.gap(sums)
        return f"the mean absolute error is {number(happened)}, where the inputs imply {number(expected)}"

    def gap(self, sums: Array) -> tuple[str, float, float]:
        """The main metric, as estimated and as realised."""
        count, happened, expected = sums[:, 0].tolist()
        return "mae", expected / count, happened / count


def matching(reference: Reference, rows: Rows) -> tuple[Array, Array]:
    """The places of the rows that both have, among the pairs and among `rows`."""
    keys = (
        np.arange(size, dtype=np.uint64) if given is None else given.astype(np.uint64)
        for given, size in ((reference.pairs.keys, len(reference)), (rows.keys, len(rows)))
    )
    _, own, theirs = np.intersect1d(next(keys), next(keys), return_indices=True)
    return own, theirs


def _columns(predictions: Array, raw: Mapping[str, Array], kinds: Mapping[str, str]) -> dict[str, Column]:
    """The prediction comes first, and so explains what it can before any feature does."""
    columns: dict[str, Column] = {_PREDICTION: predictions}
    for name, kind in kinds.items():
        columns[FEATURE + name] = (to_numbers if kind == "numeric" else to_categories)(raw[name])[0]
    return columns


def _over(losses: Array, expected: Array, cuts: Array) -> Array:
    # The allowance keeps rounding from deciding where every loss is alike.
    over: Array = losses > cuts[:, None] * expected * (1 + 1e-9)
    return over
