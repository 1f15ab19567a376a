"""Mature cohorts as a few slices of time with about as many labels each, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectors.performance.multiclass import first_classes
from detectors.performance.weighted import unweighted, weights_of
from detectors.recalibration import Scored
from monitor.model.performance.cohorts import Cohort, CohortContents, Cohorts, merged
from monitor.state.frame import runs
from monitor.tasks.multiclass import class_scores

_MOST_SCORES = 1_000_000


@dataclass(frozen=True, slots=True)
class Slice:
    start: int
    end: int
    rows: Scored


def read_slices(
    cohorts: Cohorts, start: int | None, most: int, *, binary: bool
) -> tuple[list[Slice], list[str]]:
    """The slices that have scores, in order, and the classes of a multiclass model's columns."""
    mature = [cohort for cohort in cohorts.between(start) if cohort.mature and cohort.labelled > 0]
    labels = np.array([cohort.labelled for cohort in mature])
    groups = [mature[part] for part in runs((labels.cumsum() - labels / 2) * most // labels.sum())]
    classes: list[str] = []
    if not binary:
        summaries = (unweighted(contents.summary) for _, contents in _contents(cohorts, mature))
        names = {name for summary in summaries if summary for name in summary.class_scores}
        classes = sorted(first_classes(names))
        if len(classes) < 2:
            return [], classes
    quota = max(1, _MOST_SCORES // max(1, len(mature) * len(classes)))
    found = (
        _histogram(cohorts, each) if binary else _samples(cohorts, each, classes, quota) for each in groups
    )
    return [
        Slice(group[0].start, group[-1].end, rows)
        for group, rows in zip(groups, found, strict=True)
        if rows is not None and len(rows.weights)
    ], classes


def _contents(cohorts: Cohorts, group: Sequence[Cohort]) -> Iterator[tuple[Cohort, CohortContents[Any]]]:
    for cohort in group:
        if (contents := cohorts.contents(cohort)) is not None and contents.summary is not None:
            yield cohort, contents
        cohorts.save()  # Saving frees the contents that were read.


def _histogram(cohorts: Cohorts, group: Sequence[Cohort]) -> Scored | None:
    summary = None
    for _, contents in _contents(cohorts, group):
        summary = merged([summary, contents.summary])
    if summary is None or (histogram := summary.calibration()) is None:
        return None
    scores, counts, hits = histogram
    weights = np.append(hits, counts - hits).astype(float)
    if (sums := weights_of(summary)) and sums.total:
        weights *= sums.rows / sums.total  # The fit takes their sum for the number of rows.
    rows = Scored(np.tile(scores, 2)[:, None], np.repeat([True, False], len(scores))[:, None], weights)
    return Scored(*(part[weights > 0] for part in rows))


def _samples(cohorts: Cohorts, group: Sequence[Cohort], classes: list[str], quota: int) -> Scored | None:
    """Rows without scores are left out, and so are those whose label is never scored."""
    places = {name: place for place, name in enumerate(classes)}
    rows = []
    for cohort, contents in _contents(cohorts, group):
        if contents.sample:
            sample = contents.sample.take(slice(quota))
            own = np.ones(len(sample)) if sample.event_weights is None else sample.event_weights
            rows += [
                ([scores.get(name, 0.0) for name in classes], label, cohort.labelled / len(sample), weight)
                for payload, outcome, weight in zip(sample["payload"], sample["outcome"], own, strict=True)
                if weight
                and (scores := class_scores(payload))
                and (label := places.get(outcome["label"])) is not None
            ]
    if not rows:
        return None
    table, labels, weights, own = map(np.array, zip(*rows, strict=True))
    weights *= own / np.average(own, weights=weights)
    return Scored(table, labels[:, None] == np.arange(len(classes)), weights)
