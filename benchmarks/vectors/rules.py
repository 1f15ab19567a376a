"""The two rules that judge a vector feature, without the costly engine around them."""

from copy import deepcopy

import numpy as np

from benchmarks.vectors.traffic import packed
from detectors.alerting.timeline import HOUR
from detectors.breaks.rule import BreakRule
from detectors.breaks.sample import scrambled
from detectors.breaks.watch import BreakWatch
from monitor.config.model import ModelSettings
from monitor.model.drift.breaks import reference_columns
from monitor.model.drift.vectors import as_features, columns_for_breaks
from monitor.reference.data import Rows
from monitor.reference.drift import DriftReference, measure_vectors

_SETTINGS = ModelSettings(task="binary", features={"emb": "vector"})
_EPOCH = 20_000 * 24 * HOUR


class Rules:
    def __init__(self, reference, times):
        rows, vectors = measure_vectors(Rows({"emb": packed(reference)}, {}, _EPOCH + times), _SETTINGS)
        self._inputs = inputs = DriftReference.fit(rows, _SETTINGS, vectors)
        columns = columns_for_breaks(reference_columns(inputs, rows), vectors)
        self._watch, self._evidence = BreakWatch(*BreakRule.fit(columns, rows.times)), inputs.rule.start()

    def branch(self):
        """A copy that goes on by itself from here."""
        return deepcopy(self, {id(self._inputs): self._inputs})

    def alerts(self, vectors, times, end, step):
        """The first warning and the first critical alert up to `end`, at the ends of their steps."""
        inputs, times, found = self._inputs, _EPOCH + times, {}
        columns = inputs.convert(inputs.raw_features({"emb": packed(vectors)}, len(times)))[0]

        def note(severity, time, causes):
            if severity not in found and (causes := as_features(causes, inputs.vectors, ())):
                hours = (-(-time // step) * step - _EPOCH) / HOUR
                found[severity] = {"severity": severity, "hours": hours, "summary": causes[0].summary}

        self._watch.add(times, scrambled(times), columns_for_breaks(columns, inputs.vectors))
        for change in self._watch.advance(_EPOCH + end):
            note("critical", *change)
        steps, places = np.unique(times - times % step, return_inverse=True)
        for start, counts in zip(steps.tolist(), inputs.rule.count(columns, places, len(steps)), strict=True):
            causes = inputs.rule.update(self._evidence, counts, start, start + step, "normal")
            note("warning", start + step, causes)
        return list(found.values())
