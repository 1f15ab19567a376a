"""Each segment's pairs in any period."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

from monitor.analyses.segments.cohorts import SplitCohorts
from monitor.analyses.segments.tracked_values import VERSION, Segment
from monitor.common.merging import merge_by_key
from monitor.model.performance.cohorts import merged
from monitor.model.view import ModelView
from monitor.state.rollups import Rollups
from monitor.state.store import Space
from monitor.tasks.interface import CohortSummary


class SegmentPeriods:
    def __init__(self, space: Space, model: ModelView, cohorts: SplitCohorts) -> None:
        self._model, self._cohorts = model, cohorts
        kind: Any = model.task.summary_type
        self.rollups: Rollups[Mapping[Segment, Any]] = Rollups(
            space,
            dict[Segment, kind],
            model.settings.window,
            partial(merge_by_key, merge=merged),
            model.cohorts.starts,
            self._read,
        )

    def summaries(self, start: int, end: int, *, versions: bool) -> dict[Segment, CohortSummary]:
        """`versions` says whether the model has had more than one."""
        summaries = dict(self.rollups.merged(start, end) or {})
        if not versions:
            return summaries
        # A cohort with one version has no summary for it, since that is the summary of the whole.
        runs = [
            (version, [cohort.start for cohort in own])
            for version, own in groupby(
                self._model.cohorts.between(start, end),
                lambda cohort: (
                    None if self._cohorts.has_versions(cohort) else self._cohorts.oldest_version(cohort)
                ),
            )
        ]
        if len(runs) > 1:
            for version, starts in runs:
                if version and (whole := self._model.period_summary(starts[0], starts[-1] + 1)):
                    summaries[VERSION, version] = merged([summaries.get((VERSION, version)), whole])
        return summaries

    def _read(self, start: int) -> Mapping[Segment, Any] | None:
        cohort = self._model.cohorts.at(start)
        if self._model.cohorts.fills_missing and not cohort.mature:
            return None  # Without its negatives, a segment has nothing but positives.
        return self._cohorts.summaries(cohort, versions=self._cohorts.has_versions(cohort)) or None
