"""The rows' lane: each segment's drift scores and evidence."""

from collections.abc import Mapping
from functools import partial

import msgspec

from detectors.alerting.bins import add_counts
from detectors.alerting.drift import DriftEvidence, DriftRule
from detectors.column import Array, Column
from detectors.drift.summary import Summary
from detectors.segments import one_of_many
from detectors.weights import RecentWeights, WeightSums
from monitor.analyses.segments.alert_state import SegmentAlertState, alert_causes, most_segments
from monitor.analyses.segments.breaks import SegmentBreaks
from monitor.analyses.segments.slices import SegmentFits, is_same
from monitor.analyses.segments.tracked_values import VERSION, Segment, patience
from monitor.common.merging import merge_by_key, merge_present
from monitor.common.units import format_time
from monitor.model.drift.history import Window
from monitor.model.drift.vectors import as_features, muted_with_parts
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.drift import BinnedRows, DriftReference
from monitor.reference.rows import RowFrame
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored

ALERT = "segment_drift"


class SegmentScores(msgspec.Struct):
    count: int
    psi: dict[str, float]
    own_reference: bool


class SegmentDriftState(SegmentAlertState):
    start: int = 0
    summary: Summary | None = None
    """The rows since `start`: those of as many windows as it takes to reach `min_count`."""
    counts: Array | None = None
    """What the alert rule counted in the open window."""
    seen: bool = False
    evidence: DriftEvidence | None = None
    scored: SegmentScores | None = None
    carried: Summary | None = None
    """The part of `summary` that is from earlier windows, made coarse."""
    weights: WeightSums | None = None
    """Of the rows behind `counts`."""
    recent_weights: RecentWeights | None = None


class SegmentDrift:
    def __init__(self, space: Space, model: ModelView) -> None:
        self._model = model
        self._settings = model.settings
        self.slices: SegmentFits[DriftReference] = SegmentFits(space, dict[Segment, DriftReference])
        self.whole: DriftReference | None = None
        self.followed = Stored(space, b"followed", dict[Segment, SegmentDriftState], dict)
        self._windows: SummaryTable[Mapping[Segment, Summary]] = SummaryTable(
            space.child("history"),
            dict[Segment, Summary],
            model.settings.window,
            partial(merge_by_key, merge=Summary.merge),
        )
        """Coarse summaries. They go with the reference, since the segments' grids do."""
        self._rules: dict[Segment | None, DriftRule] = {}
        self._ratios: dict[str, float] | None = None
        self.breaks = SegmentBreaks(space.child("breaks"), model)
        model.alerts.add_gauge(ALERT, self._evidence)
        model.alerts.add_gauge(ALERT, self.breaks.ratios)

    def start_afresh(self, time: int) -> None:
        self.followed.value.clear()
        self._windows.drop_before(None)
        self.breaks.clear()
        self._rules.clear()
        self._ratios = None
        self._model.alerts.update(ALERT, (), time + self._settings.lateness)

    def add(
        self, segment: Segment, columns: Mapping[str, Column], rows: Array, start: int, weights: Array | None
    ) -> None:
        """`rows` are positions in `columns` and `weights`, all within one window."""
        if self.whole is None:
            return
        grid = self.slices.fits.get(segment, self.whole).grid
        own = {name: columns[name][rows] for name in grid.axes}
        weights = None if weights is None else weights[rows]
        self.add_binned(segment, BinnedRows.of(own, grid, self._rule(segment), weights), start)

    def watch_for_breaks(
        self, segment: Segment, frame: RowFrame, columns: Mapping[str, Column], rows: Array
    ) -> None:
        if inputs := (self.whole if segment[0] == VERSION else self.slices.fits.get(segment)):
            self.breaks.add(segment, inputs, frame, columns, rows)

    def add_binned(self, segment: Segment, binned: BinnedRows, start: int) -> None:
        state = self.followed.value.setdefault(segment, SegmentDriftState())
        if state.summary is None:
            state.start, state.summary = start, binned.summary
        else:
            state.summary = Summary.merge([state.summary, binned.summary])
        if binned.counts is not None:
            state.counts = binned.counts if state.counts is None else add_counts(state.counts, binned.counts)
        state.weights = merge_present([state.weights, binned.summary.weights], WeightSums.merge)
        state.seen = True

    def close_window(self, window: Window, alerted: set[str]) -> None:
        """`alerted` are the columns on which the whole model alerted at any time in the window."""
        if self.whole is None or not self.followed.peek:
            return
        alerts, self._ratios = self._model.alerts, None
        self._windows.append(window.start, self._open_window(self.whole))
        for segment, state in sorted(self.followed.value.items()):
            if state.seen:
                self._score(segment, state, self.whole, window.end)
                self._weigh(segment, state, window, alerted)
            elif state.miss(segment, patience(self._settings)):
                del self.followed.value[segment]
                self._rules.pop(segment, None)
                self.breaks.drop(segment)
            state.seen, state.counts, state.weights = False, None, None
            state.carried = state.summary and self.slices.fits.get(segment, self.whole).grid.coarse(
                state.summary
            )
        alerts.update(
            ALERT, alert_causes(self.followed.value, critical=False), window.end + self._settings.lateness
        )

    def save(self) -> None:
        self.followed.save()
        self.breaks.save()
        self._windows.drop_before(self._model.kept_from)
        self._windows.save()

    def scores(self, period: Period) -> dict[Segment, SegmentScores]:
        """For the segments that have enough rows in the period."""
        if self.whole is None:
            return {}
        so_far = None if period.open_window is None else self._open_window(self.whole)
        scores = {}
        for segment, summary in (self._windows.merged(period.start, period.end, so_far) or {}).items():
            inputs = self.slices.fits.get(segment, self.whole)
            if psi := inputs.grid.psi(summary, self._settings.min_count):
                psi = {name: score for name, score in psi.items() if not is_same(name, segment[0])}
                scores[segment] = SegmentScores(int(summary.count), psi, inputs is not self.whole)
        return scores

    def _open_window(self, whole: DriftReference) -> dict[Segment, Summary]:
        """Each segment's rows in the open window alone."""
        summaries = {}
        for segment, state in self.followed.peek.items():
            if state.seen and state.summary is not None:
                summary = self.slices.fits.get(segment, whole).grid.coarse(state.summary)
                summaries[segment] = summary.without(state.carried) if state.carried else summary
        return summaries

    def replace_rules(self, refitted: Mapping[Segment, DriftReference]) -> None:
        """Take rules that were fitted on the same rows. The grids stay, so open summaries stay true."""
        self.slices.replace(
            {
                segment: msgspec.structs.replace(fit, rule=refitted.get(segment, fit).rule)
                for segment, fit in self.slices.fits.items()
            }
        )
        self._rules.clear()

    def _evidence(self) -> dict[str, float]:
        """For each segment, the ratio of the column that is nearest to firing."""
        if self._ratios is None:
            self._ratios = {
                "=".join(segment): max(
                    rule.ratios(state.evidence, self._settings.sensitivity).values(), default=0
                )
                for segment, state in self.followed.peek.items()
                if state.evidence and (rule := self._rule(segment))
            }
        return self._ratios

    def _rule(self, segment: Segment) -> DriftRule | None:
        """None if the reference lacks this segment: comparing it with all traffic would always show drift."""
        key = None if segment[0] == VERSION else segment
        inputs = self.whole if key is None else self.slices.fits.get(key)
        if inputs is not None and key not in self._rules:
            self._rules[key] = one_of_many(inputs.rule, most_segments(self._settings))
        return self._rules.get(key)

    def _score(self, segment: Segment, state: SegmentDriftState, whole: DriftReference, end: int) -> None:
        if state.summary is None or state.summary.count < self._settings.min_count:
            return
        column, value = segment
        inputs = self.slices.fits.get(segment, whole)
        others = {name for name in inputs.grid.axes if not is_same(name, column)}
        scores = inputs.grid.scores(state.summary, self._settings.min_count, others)
        psi = {name: own["psi"] for name, own in scores.items() if "psi" in own}
        state.scored, state.summary = SegmentScores(int(state.summary.count), psi, inputs is not whole), None
        self._model.reporter.emit(
            "segment_drift",
            (column, value, state.start, end),
            start=format_time(state.start),
            end=format_time(end),
            column=column,
            value=value,
            reference="whole" if inputs is whole else "own",
            count=state.scored.count,
            columns=scores,
        )

    def _weigh(self, segment: Segment, state: SegmentDriftState, window: Window, alerted: set[str]) -> None:
        state.idle = 0
        if (rule := self._rule(segment)) and state.counts is not None:
            muted = {*state.already_alerted(alerted), *self._settings.never_alert_on}
            muted.update(name for name in rule.names if self._model.alerts.is_muted(name, window.end))
            state.evidence = state.evidence or rule.start()
            period = window.start, window.end
            if state.weights:
                state.recent_weights = state.recent_weights or RecentWeights()
                state.counts = state.recent_weights.as_evidence(state.counts, state.weights)
            vectors = self.whole.vectors if self.whole else {}
            muted = muted_with_parts(muted, vectors)
            drift = rule.update(state.evidence, state.counts, *period, self._settings.sensitivity, muted)
            state.causes = [*self.breaks.causes(segment, window.end), *as_features(drift, vectors, muted)]
