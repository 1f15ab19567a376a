"""Drift, performance and calibration for each value of the `segments` columns, and for each version."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import structlog

from detectors.alerting.cause import Cause
from detectors.column import Array, Categories
from monitor.analyses.segments import alerter, drift
from monitor.analyses.segments.breakdown import as_fields, break_down
from monitor.analyses.segments.cohorts import TAG, SplitCohorts
from monitor.analyses.segments.negatives import Negatives
from monitor.analyses.segments.slices import SlicedReference, is_same
from monitor.analyses.segments.splitting import Splitter
from monitor.analyses.segments.tracked_values import (
    ABSENT,
    POOLED,
    VERSION,
    Segment,
    TrackedValues,
    named,
    patience,
    segment_columns,
)
from monitor.common.units import BEFORE_TIME, format_time
from monitor.events.batch import Events
from monitor.events.uniform import UniformFeatures
from monitor.model.analysis import Analysis, WindowRows
from monitor.model.drift.history import Window
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import Cohort, merged
from monitor.reference.drift import BinnedRows, DriftReference, pick
from monitor.reference.performance import PerformanceReference
from monitor.reference.rows import FEATURE, with_prefix
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import Frame, boxed
from monitor.state.store import Space
from monitor.tasks.interface import CohortSummary
from sinks.analyses.segments import Breakdown, Drift, SegmentsView, SegmentView

log = structlog.get_logger()
_STATE, _TOTALS = b"state", b"totals"
_WHOLE_DRIFT = ("input_drift", "prediction_drift")


class SegmentsState(msgspec.Struct):
    shape: str
    since: int
    """Earlier cohorts were not followed from their start."""
    rosters: dict[str, TrackedValues]
    inputs: int | None = None
    baseline: int | None = None
    said: set[str] = set()
    """The columns on which the whole model has alerted during the open window."""


def create(model: ModelMonitor, space: Space) -> Analysis:
    return Segments(model, space)


class Segments(Analysis):
    def __init__(self, model: ModelMonitor, space: Space) -> None:
        super().__init__(model, space)
        self._columns = segment_columns(self.settings)
        shape = repr((self._columns, self.settings.max_segments))
        state = space.load(_STATE, SegmentsState)
        self._changed = state is None or state.shape != shape
        if state is None or self._changed:
            if state is not None:
                log.warning("a change of segments or max_segments resets the segments", model=model.name)
                space.drop()
            state = SegmentsState(
                shape, model.drift.closed, {name: TrackedValues() for name in (*self._columns, VERSION)}
            )
        self._state, self._versions = state, state.rosters[VERSION]
        self._drift = drift.SegmentDrift(space.child("drift"), self.context)
        self._judge = alerter.SegmentAlerter(space.child("judge"), self.context)
        self._cohorts = SplitCohorts(space, model, state.rosters)
        # Summaries from Spark have their negatives in them.
        fills = self.settings.missing_outcome == "negative" and not self.settings.spark
        self._negatives = Negatives(space.child("negatives"), model) if fills else None
        kind: Any = self.context.task.summary_type
        self._totals: dict[Segment, Any] = space.load(_TOTALS, dict[Segment, kind]) or {}
        self._breakdowns: dict[str, Breakdown] | None = None
        self._view: SegmentsView | None = None
        self._declare_alerts()

    def tags(self, events: Events) -> list[Any] | None:
        if not self._columns or not self.settings.has_outcomes:
            return None
        return self._tags([named(_feature(events.features, column)) for column in self._columns], len(events))

    def see_predictions(self, events: Events, kept: Array, late: Array) -> None:
        if self._negatives and (rows := np.flatnonzero(kept & late).tolist()):
            events = events.take(rows)
            self._negatives.add_late(events, _as_in_pairs(self.tags(events) or [None] * len(rows)))

    def follow_inputs(self, edition: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        self._drift.whole = inputs
        if features := (inputs.features if inputs else self.settings.features):
            self.model.drift.columns.expect([*features, *self._columns])
        version = edition.version if edition and inputs else None
        if version != self._state.inputs:
            self._state.inputs, time = version, self.model.drift.closed
            self._drift.start_afresh(time)
            if edition and inputs:
                reference = SlicedReference(self.model, edition)
                self._drift.slices.replace(reference.fit_inputs(inputs))
                for column in self._columns:
                    values = reference.commonest.get(column, [])
                    self._state.rosters[column].pin(values, time, self.settings.max_segments)
            self._touch()

    def add_rows(self, rows: WindowRows) -> None:
        frame, self._changed = rows.frame, True
        versions, known = frame["version"].tolist(), self._versions.current()
        lone = known.get(versions[0] or ABSENT) if len(known) == 1 else None
        values = {}
        if lone and versions.count(versions[0]) == len(versions):
            lone.idle = -1
        else:
            values[VERSION] = named(versions)
        if self._columns:
            raw = pick(with_prefix(frame, FEATURE), dict.fromkeys(self._columns), len(frame))
            values |= {column: named(raw[column]) for column in self._columns}
        for column, own in values.items():
            self._split_rows(rows, column, own)
        if self._negatives and values:
            tags = self._tags([values[column] for column in self._columns], len(frame))
            self._negatives.add_rows(frame, _as_in_pairs(tags))

    def splitter(self, inputs: DriftReference) -> Splitter:
        pinned = {
            column: {
                value for value, tenure in self._state.rosters[column].current().items() if tenure.pinned
            }
            for column in self._columns
        }
        cap = self.settings.max_segments
        return Splitter(pinned, cap, self._cohorts.layout, inputs, self._drift.slices.fits)

    def add_row_summaries(
        self, step: int, arrivals: Mapping[Segment, tuple[int, int]], binned: Mapping[Segment, BinnedRows]
    ) -> None:
        """A whole step that a `Splitter` split. `arrivals` has each value's first time and its count."""
        window, self._changed = step - step % self.settings.window, True
        for column, roster in self._state.rosters.items():
            firsts = sorted((first, value) for (own, value), (first, _) in arrivals.items() if own == column)
            values = Categories.of(value for _, value in firsts)
            roster.admit(values, np.array([first for first, _ in firsts]), self.settings.max_segments)
            if (start := self._followed_from(column, window)) is None:
                continue
            placed = roster.current()
            for _, value in firsts:
                segment = column, value if value in placed else POOLED
                if own := binned.get((column, value)):
                    self._drift.add_binned(segment, own, start)
                if self.settings.has_outcomes:
                    self._cohorts.count(window, segment, arrivals[column, value][1])

    def add_pair_summaries(self, cohort: Cohort, summaries: Mapping[Segment, CohortSummary]) -> None:
        if cohort.start >= self._state.since:
            self._cohorts.add_summaries(cohort, summaries)
            if cohort.mature:
                self._breakdowns = self._view = None

    def close_window(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        for roster in self._state.rosters.values():
            roster.close_window(window.end, patience(self.settings))
        standing = self.context.alerts.views(()) if self._state.said or self._drift.followed else ()
        still = {cause.column for alert in standing if alert.name in _WHOLE_DRIFT for cause in alert.causes}
        self._drift.close_window(window, self._state.said | still)
        self._state.said = still
        self._changed, self._view = True, None

    def follow_baseline(
        self, edition: ReferenceVersion | None, baseline: PerformanceReference | None
    ) -> None:
        self._judge.whole = baseline
        version = edition.baseline if edition and baseline else None
        if version != self._state.baseline:
            self._state.baseline = version
            timed = edition is not None and edition.effective != BEFORE_TIME
            self._judge.start_afresh(
                edition.effective if edition and timed else self.model.performance.closed
            )
            fits = SlicedReference(self.model, edition).fit_baselines() if edition and baseline else {}
            self._judge.slices.replace(fits)
            self._touch()

    def add_pairs(self, cohort: Cohort, pairs: Frame) -> None:
        if cohort.start >= self._state.since:
            self._cohorts.add(cohort, pairs)
            if self._negatives:
                self._cohorts.add(cohort, self._negatives.taken_back(pairs))
            if cohort.mature:
                self._breakdowns = self._view = None

    def mature(self, cohort: Cohort, time: int) -> None:
        if cohort.start < self._state.since:
            return
        for pairs in self._negatives.release(cohort) if self._negatives else ():
            self._cohorts.add(cohort, pairs)
            self._cohorts.summarise(cohort.start)
        if self.model.performance.judge.judges(cohort):
            summaries = self._cohorts.summaries(cohort, versions=self._cohorts.has_versions(cohort))
            self._judge.weigh(cohort, summaries, self._cohorts.predictions(cohort), time)
        self._breakdowns = self._view = None

    def close_cohort(self, cohort: Cohort) -> None:
        if self._negatives and not cohort.mature:
            # The engine assumed no negatives, so there are no figures to split.
            for _ in self._negatives.release(cohort):
                pass
        elif cohort.start >= self._state.since:
            self._report(cohort)
        self._breakdowns = self._view = None

    def explain(self, alert: str, causes: Sequence[Cause], time: int) -> None:
        if alert in _WHOLE_DRIFT:
            self._state.said.update(cause.column for cause in causes)
            self._changed = True

    def forget(self) -> None:
        self._state.since = self.model.drift.closed
        self._cohorts.drop_before(None)
        self._drift.start_afresh(self.model.drift.closed)
        self._touch()

    def totals(self) -> Mapping[str, Any]:
        columns = {column: as_fields(each) for column, each in self._break_down(self._totals).items()}
        return {"segments": columns} if columns else {}

    def save(self) -> None:
        if self._changed:
            self._drop_old()
            self._declare_alerts()
            self.space.save(_STATE, self._state)
            self._changed = False
        for part in (self._cohorts, self._drift, self._judge, self._negatives):
            if part:
                part.save()
        if self._totals:
            self.space.save(_TOTALS, self._totals)

    def view(self) -> SegmentsView | None:
        if self._view is None and self.alerts:
            self._view = self._build_view()
        return self._view if self.alerts else None

    def _touch(self) -> None:
        self._changed, self._breakdowns, self._view = True, None, None

    def _declare_alerts(self) -> None:
        names = (drift.ALERT, alerter.ALERT) if self.settings.has_outcomes else (drift.ALERT,)
        self.alerts = names if self._columns or len(self._versions.tenures) > 1 else ()

    def _tags(self, columns: list[Categories], count: int) -> list[Any]:
        texts = (boxed(each.names)[each.codes].tolist() for each in columns)
        return list(zip([self._cohorts.layout] * count, *texts, strict=True))

    def _split_rows(self, rows: WindowRows, column: str, values: Categories) -> None:
        roster, times = self._state.rosters[column], rows.frame.times
        roster.admit(values, times, self.settings.max_segments)
        window = int(times[0] - times[0] % self.settings.window)
        if (start := self._followed_from(column, window)) is None:
            return
        for value, mask in roster.split(values, times).items():
            if len(own := np.flatnonzero(mask & (times >= start))):
                self._drift.add((column, value), rows.columns, own, start)
                if self.settings.has_outcomes:
                    self._cohorts.count(window, (column, value), len(own))

    def _followed_from(self, column: str, window: int) -> int | None:
        """Versions are followed only from the moment that there are two."""
        if column != VERSION:
            return window
        arrivals = [tenure.since for tenure in self._versions.current().values()]
        return max(window, arrivals[1]) if len(arrivals) > 1 else None

    def _report(self, cohort: Cohort) -> None:
        versions, totals = self._cohorts.has_versions(cohort), self._totals
        totalling_versions = any(column == VERSION for column, _ in totals)
        summaries = self._cohorts.summaries(cohort, versions=versions or totalling_versions)
        for column, breakdown in self._break_down(summaries).items():
            if versions or column != VERSION:
                period = {"start": format_time(cohort.start), "end": format_time(cohort.end)}
                identity = (column, cohort.start, cohort.end)
                self.context.reporter.emit(
                    "segment_performance", identity, **period, column=column, **as_fields(breakdown)
                )
        if self.context.backtest:
            if versions and not totalling_versions and (so_far := self.model.performance.total):
                totals[VERSION, self._cohorts.oldest_version(cohort)] = so_far
            for segment, summary in summaries.items():
                totals[segment] = merged([totals.get(segment), summary])

    def _break_down(self, summaries: Mapping[Segment, CohortSummary]) -> dict[str, Breakdown]:
        whole = self._judge.whole
        return break_down(summaries, self.settings, whole.naive_error if whole else None)

    def _shown_cohorts(self) -> list[Cohort]:
        """Those behind the whole model's gauges."""
        performance, settings = self.model.performance, self.settings
        cohorts = [each for each in performance.gauges.quality_window() if each.start >= self._state.since]
        reach = settings.outcome_horizon + max(settings.quality_window, settings.window)
        return cohorts if cohorts and cohorts[-1].end + reach >= performance.closed else []

    def _drop_old(self) -> None:
        if not self._columns and len(self._versions.tenures) < 2 and self._cohorts.is_empty():
            return
        oldest = self.model.performance.closed - self.settings.outcome_horizon - 2 * self.settings.window
        oldest = min([oldest, *(cohort.start for cohort in self._shown_cohorts()[:1])])
        self._cohorts.drop_before(oldest)
        for roster in self._state.rosters.values():
            roster.forget_before(oldest)

    def _recent_breakdowns(self) -> dict[str, Breakdown]:
        cohorts = self._shown_cohorts()
        versions = any(map(self._cohorts.has_versions, cohorts))
        parts: dict[Segment, list[CohortSummary]] = {}
        for cohort in cohorts:
            for segment, summary in self._cohorts.summaries(cohort, versions=versions).items():
                parts.setdefault(segment, []).append(summary)
        return self._break_down({segment: first.merged(rest) for segment, (first, *rest) in parts.items()})

    def _build_view(self) -> SegmentsView:
        if self._breakdowns is None:
            self._breakdowns = self._recent_breakdowns()
        columns, followed = self._breakdowns, self._drift.followed
        performances = {
            (column, value): each
            for column, breakdown in columns.items()
            for value, each in breakdown.values.items()
            if each.labelled >= self.settings.min_count
        }
        drifts = {
            segment: Drift(state.scored.count, state.scored.psi, state.scored.own_reference)
            for segment, state in followed.items()
            if state.scored
        }
        segments = tuple(
            SegmentView(
                *segment, drifts.get(segment), performances.get(segment), normal.metrics if normal else {}
            )
            for segment in sorted({*performances, *drifts})
            for normal in [self._judge.baseline(segment)]
        )
        return SegmentsView(segments, columns, self.context.task.loss_name)


def _feature(rows: Sequence[dict[str, Any]], column: str) -> list[Any]:
    """A name matches exactly, or else whatever its case, as for the scored features."""
    if isinstance(rows, UniformFeatures) and [name for name in rows.names if is_same(name, column)] == [
        column
    ]:
        return rows.values_of(column)
    rows = list(rows)
    values = [row.get(column) for row in rows]
    if None in values:
        for name in sorted(set().union(*rows)):
            if name != column and is_same(name, column):
                values = [
                    row.get(name) if each is None else each for row, each in zip(rows, values, strict=True)
                ]
    return values


def _as_in_pairs(tags: list[Any]) -> Array:
    return boxed([{TAG: tag} for tag in tags])
