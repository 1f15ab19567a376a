"""Drift, performance and calibration for each value of the `segments` columns, and for each version."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import structlog

from detectors.alerting.cause import Cause
from detectors.alerting.drift import Outputs
from detectors.column import Array, Categories
from monitor.analyses.segments import alerter, drift
from monitor.analyses.segments.breakdown import as_fields, break_down
from monitor.analyses.segments.cohorts import TAG, SplitCohorts
from monitor.analyses.segments.negatives import Negatives
from monitor.analyses.segments.periods import SegmentPeriods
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
from monitor.common.units import BEFORE_TIME, END_OF_TIME, format_time
from monitor.events.batch import Events
from monitor.model.analysis import (
    AlertHooks,
    Analysis,
    ArrivalHooks,
    LifecycleHooks,
    PairHooks,
    RowHooks,
    WindowRows,
)
from monitor.model.drift.history import Window
from monitor.model.pairs import APART, PairFrame
from monitor.model.performance.cohorts import Cohort
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.drift import BinnedRows, DriftReference, pick
from monitor.reference.features import FeatureTable, is_present
from monitor.reference.performance import PerformanceReference
from monitor.reference.rows import RowFrame
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import boxed
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.tasks.interface import CohortSummary
from sinks.analyses.segments import Breakdown, Drift, SegmentsView, SegmentView
from sinks.figures import Section

log = structlog.get_logger()
_STATE = b"state"
_WHOLE_DRIFT = ("input_drift", "prediction_drift")


class SegmentsState(msgspec.Struct):
    shape: str
    since: int
    """Earlier cohorts were not followed from their start."""
    tracked_values: dict[str, TrackedValues] = msgspec.field(name="rosters")
    inputs: int | None = None
    baseline: int | None = None
    alerted: set[str] = msgspec.field(name="said", default_factory=set)
    """The columns on which the whole model has alerted during the open window."""
    outputs: Outputs | None = None
    """Those for which the segments' drift rules were fitted."""


class Segments(Analysis, ArrivalHooks, RowHooks, PairHooks, AlertHooks, LifecycleHooks):
    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        self._columns = segment_columns(self.settings)
        shape = repr((self._columns, self.settings.max_segments))
        if (stored := space.load(_STATE, SegmentsState)) and stored.shape != shape:
            log.warning("a change of segments or max_segments resets the segments", model=model.name)
            space.drop()
        tracked = {name: TrackedValues() for name in (*self._columns, VERSION)}
        self._state = Stored(
            space, _STATE, SegmentsState, lambda: SegmentsState(shape, model.rows_closed, tracked)
        )
        self._drift = drift.SegmentDrift(space.child("drift"), self.model)
        self._alerter = alerter.SegmentAlerter(space.child("judge"), self.model)
        self._cohorts = SplitCohorts(space, model, self._state.peek.tracked_values)
        # Summaries from Spark have their negatives in them.
        fills = self.settings.missing_outcome == "negative" and not self.settings.spark
        self._negatives = Negatives(space.child("negatives"), model) if fills else None
        self._periods = SegmentPeriods(space.child("periods"), model, self._cohorts)
        self._breakdowns: dict[str, Breakdown] | None = None
        self._view: SegmentsView | None = None
        self._declare_alerts()

    def tags(self, events: Events) -> list[Any] | None:
        if not self._columns or not self.settings.has_outcomes:
            return None
        return self._tags([named(_feature(events.features, column)) for column in self._columns], len(events))

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        if self._negatives and (rows := np.flatnonzero(kept & late).tolist()):
            events = events.take(rows)
            self._negatives.add_late(events, _as_in_pairs(self.tags(events) or [None] * len(rows)))

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        self._drift.whole, self._drift.breaks.reference = inputs, reference
        version = reference.version if reference and inputs else None
        if version != self._state.value.inputs:
            self._state.value.inputs, time = version, self.model.rows_closed
            self._drift.start_afresh(time)
            if reference and inputs:
                sliced = SlicedReference(self.model, reference)
                self._drift.slices.replace(sliced.fit_inputs(inputs))
                for column in self._columns:
                    values = sliced.commonest.get(column, [])
                    self._state.value.tracked_values[column].pin(values, time, self.settings.max_segments)
            self._breakdowns = self._view = None
        elif reference and inputs and inputs.rule.outputs != self._state.value.outputs:
            self._drift.replace_rules(SlicedReference(self.model, reference).fit_inputs(inputs))
        self._state.value.outputs = inputs.rule.outputs if inputs else None

    def on_rows(self, rows: WindowRows) -> None:
        frame = rows.frame
        versions, known = frame.version.tolist(), self._versions.current()
        lone = known.get(versions[0] or ABSENT) if len(known) == 1 else None
        values = {}
        if lone and versions.count(versions[0]) == len(versions):
            lone.idle = -1
        else:
            values[VERSION] = named(versions)
        if self._columns:
            raw = pick(frame.features, dict.fromkeys(self._columns), len(frame))
            values |= {column: named(raw[column]) for column in self._columns}
        for column, own in values.items():
            self._split_rows(rows, column, own)
        if self._negatives and values:
            tags = self._tags([values[column] for column in self._columns], len(frame))
            self._negatives.add_rows(frame, _as_in_pairs(tags))

    def on_mixed_rows(self, rows: WindowRows, withheld: Array) -> None:
        """A version with a reference of its own has figures here, but splits its own columns' segments."""
        frame = rows.frame
        self._versions.admit(named(frame.version), frame.times, self.settings.max_segments)
        if self._negatives:
            frame = frame.take(withheld)
            raw = pick(frame.features, dict.fromkeys(self._columns), len(frame))
            tags = _as_in_pairs(self._tags([named(raw[column]) for column in self._columns], len(frame)))
            tags[frame[APART]] = None
            self._negatives.add_rows(frame, tags)

    def splitter(self, inputs: DriftReference) -> Splitter:
        pinned = {
            column: {
                value
                for value, period in self._state.value.tracked_values[column].current().items()
                if period.pinned
            }
            for column in self._columns
        }
        cap = self.settings.max_segments
        return Splitter(pinned, cap, self._cohorts.layout, inputs, self._drift.slices.fits)

    def add_row_summaries(
        self, step: int, arrivals: Mapping[Segment, tuple[int, int]], binned: Mapping[Segment, BinnedRows]
    ) -> None:
        """A whole step that a `Splitter` split. `arrivals` has each value's first time and its count."""
        window = step - step % self.settings.window
        for column, tracked in self._state.value.tracked_values.items():
            firsts = sorted((first, value) for (own, value), (first, _) in arrivals.items() if own == column)
            values = Categories.of(value for _, value in firsts)
            tracked.admit(values, np.array([first for first, _ in firsts]), self.settings.max_segments)
            if (start := self._followed_from(column, window)) is None:
                continue
            placed = tracked.current()
            for _, value in firsts:
                segment = column, value if value in placed else POOLED
                if own := binned.get((column, value)):
                    self._drift.add_binned(segment, own, start)
                if self.settings.has_outcomes:
                    self._cohorts.count(window, segment, arrivals[column, value][1])

    def add_row_sample(self, step: int, sample: RowFrame) -> None:
        """The sampled rows of a step whose summaries have been added."""
        window, inputs = step - step % self.settings.window, self._drift.whole
        raw = pick(sample.features, dict.fromkeys(self._columns), len(sample)) | {VERSION: sample.version}
        followed = [column for column in raw if self._followed_from(column, window) is not None]
        if inputs is None or not followed:
            return
        columns, _ = inputs.convert(inputs.raw_columns(sample))
        for column in followed:
            tracked = self._state.value.tracked_values[column]
            for value, mask in tracked.split(named(raw[column]), sample.times).items():
                self._drift.watch_for_breaks((column, value), sample, columns, np.flatnonzero(mask))

    def add_pair_summaries(self, cohort: Cohort, summaries: Mapping[Segment, CohortSummary]) -> None:
        if cohort.start >= self._state.peek.since:
            self._cohorts.add_summaries(cohort, summaries)
            if cohort.mature:
                self._breakdowns = self._view = None

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        for tracked in self._state.value.tracked_values.values():
            tracked.close_window(window.end, patience(self.settings))
        still = {cause.column for alert in _WHOLE_DRIFT for cause in self.model.alerts.causes(alert)}
        self._drift.close_window(window, self._state.value.alerted | still)
        self._state.value.alerted = still
        self._view = None

    def on_baseline(self, reference: ReferenceVersion | None, baseline: PerformanceReference | None) -> None:
        self._alerter.whole = baseline
        version = reference.baseline if reference and baseline else None
        if version != self._state.value.baseline:
            self._state.value.baseline = version
            timed = reference is not None and reference.effective != BEFORE_TIME
            self._alerter.start_afresh(
                reference.effective if reference and timed else self.model.pairs_closed
            )
            fits = SlicedReference(self.model, reference).fit_baselines() if reference and baseline else {}
            self._alerter.slices.replace(fits)
            self._breakdowns = self._view = None

    def on_pairs(self, cohort: Cohort, pairs: PairFrame) -> None:
        if cohort.start >= self._state.peek.since:
            self._cohorts.add(cohort, pairs)
            if self._negatives:
                self._cohorts.add(cohort, self._negatives.taken_back(pairs))
            if cohort.mature:
                self._breakdowns = self._view = None

    def on_cohort_mature(self, cohort: Cohort, time: int) -> None:
        if cohort.start < self._state.peek.since:
            return
        for pairs in self._negatives.release(cohort) if self._negatives else ():
            self._cohorts.add(cohort, pairs)
            self._cohorts.summarise(cohort.start)
        if self.model.is_judged(cohort):
            summaries = self._cohorts.summaries(cohort, versions=self._cohorts.has_versions(cohort))
            summaries = {
                (column, value): summary
                for (column, value), summary in summaries.items()
                if column != VERSION or not self.model.is_apart(value, cohort)
            }
            self._alerter.weigh(cohort, summaries, self._cohorts.predictions(cohort), time)
        self._breakdowns = self._view = None

    def on_cohort_closed(self, cohort: Cohort) -> None:
        if self._negatives and not cohort.mature:
            # The engine assumed no negatives, so there are no figures to split.
            for _ in self._negatives.release(cohort):
                pass
        elif cohort.start >= self._state.peek.since:
            self._report(cohort)
        self._breakdowns = self._view = None

    def on_alert(self, alert: str, causes: Sequence[Cause], time: int) -> None:
        if alert in _WHOLE_DRIFT:
            self._state.value.alerted.update(cause.column for cause in causes)

    def on_reset(self) -> None:
        self._state.value.since = self.model.rows_closed
        self._cohorts.drop_before(None)
        self._periods.rollups.drop_before(None)
        self._drift.start_afresh(self.model.rows_closed)
        self._breakdowns = self._view = None

    def figures(self, period: Period) -> Section | None:
        breakdowns, drifts = self._breakdowns_of(period.start, period.end), self._drift.scores(period)
        if not (self._columns or breakdowns or drifts):
            return None
        view = self._as_view(breakdowns, drifts)
        counts = [sum(each.labelled for each in own.values.values()) for own in breakdowns.values()]
        if counts:
            return Section(view, max(counts), "labelled prediction")
        first = next(iter(drifts), ("", ""))[0]
        return Section(view, sum(each.count for (column, _), each in drifts.items() if column == first))

    def totals(self) -> Mapping[str, Any]:
        columns = {
            column: as_fields(each) for column, each in self._breakdowns_of(BEFORE_TIME, END_OF_TIME).items()
        }
        return {"segments": columns} if columns else {}

    def save(self) -> None:
        if self._state.changed:
            self._drop_old()
            self._declare_alerts()
            self._state.save()
        for part in (self._cohorts, self._drift, self._alerter, self._negatives, self._periods.rollups):
            if part:
                part.save()

    def view(self) -> SegmentsView | None:
        if self._view is None and self.alerts:
            self._view = self._build_view()
        return self._view if self.alerts else None

    @property
    def _versions(self) -> TrackedValues:
        return self._state.value.tracked_values[VERSION]

    def _declare_alerts(self) -> None:
        names = (drift.ALERT, alerter.ALERT) if self.settings.has_outcomes else (drift.ALERT,)
        recently = self.model.pairs_closed - self.settings.outcome_horizon - 2 * self.settings.window
        self.alerts = names if self._columns or len(self._versions.during(recently, END_OF_TIME)) > 1 else ()

    def _tags(self, columns: list[Categories], count: int) -> list[Any]:
        texts = (boxed(each.names)[each.codes].tolist() for each in columns)
        return list(zip([self._cohorts.layout] * count, *texts, strict=True))

    def _split_rows(self, rows: WindowRows, column: str, values: Categories) -> None:
        tracked, times = self._state.value.tracked_values[column], rows.frame.times
        tracked.admit(values, times, self.settings.max_segments)
        window = int(times[0] - times[0] % self.settings.window)
        if (start := self._followed_from(column, window)) is None:
            return
        for value, mask in tracked.split(values, times).items():
            if len(own := np.flatnonzero(mask & (times >= start))):
                if rows.columns or self.model.inputs is None:
                    self._drift.add((column, value), rows.columns, own, start, rows.frame.event_weights)
                    self._drift.watch_for_breaks((column, value), rows.frame, rows.columns, own)
                if self.settings.has_outcomes:
                    self._cohorts.count(window, (column, value), len(own))

    def _followed_from(self, column: str, window: int) -> int | None:
        """Versions are followed only from the moment that there are two."""
        if column != VERSION:
            return window
        arrivals = [period.since for period in self._versions.current().values()]
        return max(window, arrivals[1]) if len(arrivals) > 1 else None

    def _report(self, cohort: Cohort) -> None:
        summaries = self._cohorts.summaries(cohort, versions=self._cohorts.has_versions(cohort))
        for column, breakdown in self._break_down(summaries).items():
            period = {"start": format_time(cohort.start), "end": format_time(cohort.end)}
            identity = (column, cohort.start, cohort.end)
            self.model.reporter.emit(
                "segment_performance", identity, **period, column=column, **as_fields(breakdown)
            )
        if self._is_split:
            self._periods.rollups.seal(cohort.start)

    @property
    def _is_split(self) -> bool:
        """Whether any cohort that is kept can have segments."""
        return bool(self._columns) or len(self._state.peek.tracked_values[VERSION].periods) > 1

    def _breakdowns_of(self, start: int, end: int) -> dict[str, Breakdown]:
        if not self._is_split:
            return {}
        state = self._state.peek
        versions = len(state.tracked_values[VERSION].periods) > 1
        return self._break_down(self._periods.summaries(max(start, state.since), end, versions=versions))

    def _break_down(self, summaries: Mapping[Segment, CohortSummary]) -> dict[str, Breakdown]:
        whole = self._alerter.whole
        return break_down(summaries, self.settings, whole.naive_error if whole else None)

    def _shown_cohorts(self) -> list[Cohort]:
        """Those behind the whole model's gauges."""
        settings = self.settings
        cohorts = [each for each in self.model.latest_cohorts() if each.start >= self._state.peek.since]
        reach = settings.outcome_horizon + max(settings.quality_window, settings.window)
        return cohorts if cohorts and cohorts[-1].end + reach >= self.model.pairs_closed else []

    def _drop_old(self) -> None:
        if not self._columns and len(self._versions.periods) < 2 and self._cohorts.is_empty():
            return
        oldest = self.model.pairs_closed - self.settings.outcome_horizon - 2 * self.settings.window
        oldest = min([oldest, *(cohort.start for cohort in self._shown_cohorts()[:1])])
        kept_from = min(oldest, self.model.kept_from)
        self._cohorts.drop_before(kept_from)
        self._periods.rollups.drop_before(kept_from)
        for column, tracked in self._state.value.tracked_values.items():
            # A past period's versions are worked out when it is asked about.
            tracked.forget_before(kept_from if column == VERSION else oldest)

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
        scored = {
            segment: state.scored for segment, state in self._drift.followed.peek.items() if state.scored
        }
        return self._as_view(self._breakdowns, scored)

    def _as_view(
        self, columns: dict[str, Breakdown], scored: Mapping[Segment, drift.SegmentScores]
    ) -> SegmentsView:
        performances = {
            (column, value): each
            for column, breakdown in columns.items()
            for value, each in breakdown.values.items()
            if each.labelled >= self.settings.min_count
        }
        drifts = {segment: Drift(own.count, own.psi, own.own_reference) for segment, own in scored.items()}
        segments = tuple(
            SegmentView(
                *segment, drifts.get(segment), performances.get(segment), normal.metrics if normal else {}
            )
            for segment in sorted({*performances, *drifts})
            for normal in [self._alerter.baseline(segment)]
        )
        return SegmentsView(segments, columns, self.model.task.loss_name)


def _feature(rows: Sequence[dict[str, Any]], column: str) -> Array:
    """A name matches exactly, or else whatever its case, as for the scored features."""
    if isinstance(rows, FeatureTable):
        columns = rows.watched
    else:
        columns = {name: boxed([row.get(name) for row in rows]) for name in set().union(*rows)}
    values = columns.get(column, np.full(len(rows), np.nan))
    for name in sorted(columns):
        if name != column and is_same(name, column):
            values = np.where(is_present(values), values, columns[name])
    return values


def _as_in_pairs(tags: list[Any]) -> Array:
    return boxed([{TAG: tag} for tag in tags])
