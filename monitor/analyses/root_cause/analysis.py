"""Decides when to search for each alert's cause. It does nothing until an alert fires.

An alert of the rows' lane waits for its window to close, since the open window's sample depends on batching.
"""

from collections.abc import Mapping, Sequence

import msgspec

from detectors.alerting.cause import Cause
from detectors.performance.weighted import unweighted
from detectors.root_cause.onset import Onset
from detectors.root_cause.trail import LossTrail
from monitor.analyses.root_cause.samples import Samples
from monitor.analyses.root_cause.search import CauseSearch, Subject
from monitor.analyses.root_cause.wording import as_finding, explanation
from monitor.common.merging import merge_by_key
from monitor.common.units import END_OF_TIME, SECOND, format_time
from monitor.model.analysis import AlertHooks, Analysis, PairHooks, RowHooks
from monitor.model.drift.history import Window
from monitor.model.performance.cohorts import Cohort
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.drift import DriftReference
from monitor.reference.performance import PerformanceReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored
from sinks.analyses.root_cause import Explanation, RootCauseView
from sinks.figures import Section

_OF_ROWS: dict[str, Subject] = {
    "input_drift": "inputs",
    "prediction_drift": "outputs",
    "drift_threshold": "outputs",
    "segment_drift": "outputs",
    "data_quality": "outputs",
}
_OF_PAIRS: dict[str, Subject] = {
    "performance": "loss",
    "performance_trend": "loss",
    "performance_threshold": "loss",
    "segment_performance": "loss",
    "concept_drift": "loss",
    "calibration": "calibration",
}
_LONGEST_PAUSE = 24  # windows
_STATE = b"state"


class ExplainedAlert(msgspec.Struct):
    """One kind of alert."""

    causes: list[str]
    since: int
    standing: bool = True
    wait: int = 0
    """The windows or cohorts that pass before it is explained again."""
    pause: int = 0
    """The last such wait; each is twice as long. 0 until the newest cause has been explained."""
    latest: Explanation | None = None
    began_earlier: bool = False
    """Whether the loss was already high in the first of the windows that were read."""


class RootCauseState(msgspec.Struct):
    reference: int | None = None
    cases: dict[str, ExplainedAlert] = {}
    baseline: int | None = None
    trail: LossTrail | None = None
    """Of the cohorts that have been judged against that baseline."""


class RootCauseAnalysis(Analysis, RowHooks, PairHooks, AlertHooks):
    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        self._state = Stored(space, _STATE, RootCauseState, RootCauseState)
        self._rows_reference: ReferenceVersion | None = None
        self._pairs_reference: ReferenceVersion | None = None
        self._explained: SummaryTable[Mapping[tuple[str, int], Explanation]] = SummaryTable(
            space.child("history"), dict[tuple[str, int], Explanation], self.settings.window, _latest_of_each
        )
        """By the kind of alert and the time at which its cause began, so that no break replaces another."""
        self._normal_loss = 0.0
        self._samples: dict[tuple[int, int], Samples] = {}

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        self._rows_reference = reference if inputs else None
        if (version := reference.version if reference else None) != self._state.value.reference:
            self._state.value.reference = version
            self._samples.clear()
            for alert, case in list(self._state.value.cases.items()):
                if alert in _OF_ROWS and not case.standing and not case.pause:
                    del self._state.value.cases[alert]

    def on_baseline(self, reference: ReferenceVersion | None, baseline: PerformanceReference | None) -> None:
        self._pairs_reference = reference if baseline else None
        self._normal_loss = baseline.scale.mean if baseline else 0.0
        if reference and reference.baseline != self._state.peek.baseline:
            self._state.value.baseline, self._state.value.trail = (
                reference.baseline,
                LossTrail(self.settings.window),
            )

    def on_alert(self, alert: str, causes: Sequence[Cause], time: int) -> None:
        cases, inputs = self._state.value.cases, self.model.inputs
        if alert == "data_quality" and causes:
            # A fault of volume or of a new column leaves no trace in the reference's columns.
            causes = [cause for cause in causes if inputs and cause.column in inputs.grid.kinds]
            if not causes:
                return
        before = cases.get(alert)
        if causes and alert in _OF_ROWS | _OF_PAIRS:
            latest = before.latest if before and before.standing else None
            cases[alert] = ExplainedAlert([cause.column for cause in causes], causes[0].since, latest=latest)
            if alert in _OF_PAIRS:
                self._take_turn(alert, time - self.settings.lateness)
        elif before:
            before.standing = False

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        for alert in self._state.peek.cases:
            if alert in _OF_ROWS:
                self._take_turn(alert, window.end)

    def on_cohort_mature(self, cohort: Cohort, time: int) -> None:
        contents = self.model.cohorts.judged(cohort)[1] if self.model.is_judged(cohort) else None
        summary = contents.summary if contents else None
        if summary is not None and (trail := self._state.value.trail):
            losses, counts = unweighted(summary).losses()
            if counts.sum() > 0:
                trail.add(cohort.start, float(losses @ counts), float(counts.sum()))
        for alert, case in self._state.peek.cases.items():
            just_explained = case.latest and case.latest.time == (time + self.settings.lateness) / SECOND
            if alert in _OF_PAIRS and not just_explained:
                self._take_turn(alert, time)

    def save(self) -> None:
        self._state.save()
        self._explained.drop_before(self.model.kept_from)
        self._explained.save()
        if not any(case.standing for case in self._state.peek.cases.values()):
            self._samples.clear()

    def view(self) -> RootCauseView | None:
        cases = sorted(self._state.peek.cases.items())
        standing = tuple(case.latest for _, case in cases if case.latest and case.standing)
        ended = tuple(case.latest for _, case in cases if case.latest and not case.standing)
        awaited = tuple(alert for alert, case in cases if not case.pause)
        return RootCauseView(standing, ended, awaited) if standing or ended or awaited else None

    def figures(self, period: Period) -> Section | None:
        """The last explanation that each alert got during the period."""
        found = (
            self._explained.merged(period.start, END_OF_TIME if period.is_everything else period.end) or {}
        )
        cases = self._state.peek.cases
        firing = {(alert, case.since) for alert, case in cases.items() if case.standing}
        standing = tuple(each for key, each in found.items() if key in firing)
        ended = tuple(each for key, each in found.items() if key not in firing)
        is_current = period.is_everything or period.end >= self.model.rows_closed
        awaited = tuple(sorted(alert for alert, case in cases.items() if is_current and not case.pause))
        if not (found or awaited):
            return None
        rows = max((each.rows for each in found.values()), default=0)
        return Section(RootCauseView(standing, ended, awaited), rows, "sampled row")

    def _take_turn(self, alert: str, end: int) -> None:
        case = self._state.value.cases[alert]
        if case.pause and not case.standing:
            return
        case.wait -= 1
        if case.wait <= 0:
            case.wait = case.pause = min(2 * case.pause or 1, _LONGEST_PAUSE)
            self._investigate(alert, case, end)

    def _investigate(self, alert: str, case: ExplainedAlert, end: int) -> None:
        of_rows = alert in _OF_ROWS
        samples = self._samples_for(self._rows_reference if of_rows else self._pairs_reference)
        if (
            samples is None
            or (observed := samples.predictions(end) if of_rows else samples.pairs(end)) is None
        ):
            return
        subject = (_OF_ROWS | _OF_PAIRS)[alert]
        if alert == "performance_trend" and case.causes == ["score"]:
            subject = "calibration"
        search = CauseSearch(
            subject,
            observed,
            samples.bins,
            samples.outputs,
            case.causes,
            self.settings.window,
            self.settings.is_private,
        )
        if (found := search.run(case.since)) is None:
            return
        before = case.latest
        # An onset that is older than the windows read is remembered, since it cannot be found again.
        if before and case.pause > 1 and (onset := int(before.onset) * SECOND) < observed.recent.times[0]:
            found.onset = Onset(onset, before.shape)
        if subject == "loss" and found.segment is None:
            found.onset = self._earlier_onset(case, found.onset, int(observed.recent.times[0]))
        time = end + self.settings.lateness
        case.latest = latest = explanation(alert, time, case.since, search, found, self.model.task)
        self.model.alerts.explain(alert, case.causes[0], as_finding(latest), time)
        self._explained.add(end - 1, {(alert, case.since): latest})
        fields = msgspec.to_builtins(latest) | {
            "time": format_time(time),
            "onset": format_time(int(latest.onset) * SECOND),
            "segment": latest.segment and dict(zip(("column", "value"), latest.segment, strict=True)),
        }
        defined = {name: value for name, value in fields.items() if value is not None}
        self.model.reporter.emit("root_cause", (time, alert, case.causes, latest.rows), **defined)

    def _earlier_onset(self, case: ExplainedAlert, onset: Onset | None, first_read: int) -> Onset | None:
        """A slow decay is under way before the first sampled row, and would look like a step there."""
        if case.pause == 1:
            case.began_earlier = onset is None or onset.time < first_read + 2 * self.settings.window
        trail = self._state.peek.trail
        if not case.began_earlier or trail is None or (earlier := trail.onset(self._normal_loss)) is None:
            return onset
        return earlier if earlier.time + trail.width < (onset.time if onset else first_read) else onset

    def _samples_for(self, reference: ReferenceVersion | None) -> Samples | None:
        if reference is None:
            return None
        key, references = (reference.version, reference.baseline), self.model.references
        if (
            key not in self._samples
            and (inputs := references.inputs(reference))
            and (rows := references.rows(reference))
        ):
            self._samples[key] = Samples(self.model, reference, inputs, rows)
        return self._samples.get(key)


def _latest_of_each(
    parts: list[Mapping[tuple[str, int], Explanation]],
) -> Mapping[tuple[str, int], Explanation]:
    return merge_by_key(parts, lambda own: max(own, key=lambda each: each.time))
