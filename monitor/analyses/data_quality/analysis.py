"""Checks the stream for breakage, as opposed to drift."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detectors.column import Array, Categories
from detectors.data_quality.distinct import estimate, merged, with_values
from detectors.data_quality.volume import Volume
from detectors.days_off import DaysOff, silent_weekdays
from monitor.analyses.data_quality.alerter import QualityAlerter, has_high_cardinality
from monitor.analyses.data_quality.findings import QualityFindings
from monitor.analyses.data_quality.inspection import (
    FAR_OUTSIDE,
    DeclaredRules,
    ReferenceRules,
    identifiers,
    names_among,
)
from monitor.analyses.data_quality.profile import Profile
from monitor.analyses.data_quality.state import Finding, Learned, QualityState, Step
from monitor.analyses.data_quality.totals import QualityTotals
from monitor.common.units import END_OF_TIME, has_begun
from monitor.events.batch import Events
from monitor.model.analysis import (
    Analysis,
    ArrivalHooks,
    RowHooks,
    WindowRows,
)
from monitor.model.drift.history import Window
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.model.watermark import PartitionMark
from monitor.reference.drift import DriftReference
from monitor.reference.features import FeatureTable, identifier_hashes
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import runs, totals_by
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.state.table import TimeTable
from sinks.analyses.data_quality import SHARES, QualityView
from sinks.figures import Section

ALERT = "data_quality"
_STATE, _VOLUME, _PROFILE = b"state", b"volume", b"profile"


class DataQualityAnalysis(Analysis, ArrivalHooks, RowHooks):
    alerts = (ALERT,)

    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        step, window = self.settings.step, self.settings.window
        rules = self.settings.data_quality
        assert rules is not None
        self._rules = rules
        self._state = Stored(space, _STATE, QualityState, lambda: QualityState(step, window))
        state = self._state.value
        self._steps = TimeTable(space.child("steps"), Step, resident=True)
        if (state.step, state.window) != (step, window):
            state.step, state.window, state.sketches = step, window, {}
            self._steps.drop_before(None)
        fresh = Volume.for_steps(step)
        self._volume = Stored(space, _VOLUME, Volume, lambda: fresh)
        if self._volume.peek.slot != fresh.slot or "volume" in rules.skip:
            self._volume.value, state.silence = fresh, None
        self._days_off = DaysOff(self.settings.timezone, self.settings.holidays)
        self._windows = SummaryTable(space.child("history"), QualityTotals, window, QualityTotals.merge)
        self._silent_volume: Volume | None = None
        """A copy that takes the present silence for real, while the stored one waits for overdue rows."""
        self._declared = DeclaredRules(rules)
        self._reference: ReferenceRules | None = None
        self._alerter = QualityAlerter(self.settings, rules, state)
        self._view: QualityView | None = None
        self._firing = ALERT in self.model.alerts.standing()

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        if isinstance(events.features, FeatureTable) and "new_columns" not in self._rules.skip:
            self._sketch_unwatched(events.features.unwatched, events.times, kept & ~late)
        if "duplicates" in self._rules.skip:
            return
        marks = self._state.value.arrivals.partitions.setdefault(0, PartitionMark()).advance(events.times)[
            :-1
        ]
        if not kept.all():
            # A repeat whose own step has closed counts in the step that the stream has reached.
            times = np.where(late, np.maximum(marks, self.model.late_before), events.times)[~kept]
            self.count_duplicates(totals_by(times - times % self._state.value.step))

    def count_duplicates(self, by_step: Mapping[int, int]) -> None:
        for start, count in by_step.items() if "duplicates" not in self._rules.skip else ():
            self._step_at(start).duplicates += count

    @property
    def profile(self) -> Profile | None:
        return self._reference.profile if self._reference else None

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        state = self._state.value
        version = reference.version if reference and inputs else None
        if version != state.reference:
            state.reference, state.learned, state.distinct = version, Learned(), {}
            state.watches = {
                key: watch for key, watch in state.watches.items() if self._outlives_reference(key)
            }
            for start in self._steps.between():
                step = self._step_at(start)
                step.found = {
                    key: count for key, count in step.found.items() if self._outlives_reference(key)
                }
            if reference and inputs and (rows := self.model.references.rows(reference)) is not None:
                self.space.save(_PROFILE, Profile.fit(inputs, rows))
                state.silent_weekdays = silent_weekdays(rows.times, rows.weights, self.settings.timezone)
        self._days_off = replace(self._days_off, weekdays=frozenset(state.silent_weekdays))
        self._reference = None
        if inputs and (profile := self.space.load(_PROFILE, Profile)):
            self._reference = ReferenceRules(self._rules, inputs, profile, state.learned)
        self._alerter.columns = self._reference.profile.columns if self._reference else {}
        self._follow_settings()
        self._view = None
        if has_begun(state.closed):
            self._publish(state.closed)

    def on_rows(self, rows: WindowRows) -> None:
        found = list(self._declared.inspect(rows))
        unseen: dict[str, Categories] = {}
        if self._reference and rows.located is not None:
            more, unseen = self._reference.inspect(rows)
            found += more
        firsts = [0, *((rows.steps[1:] != rows.steps[:-1]).nonzero()[0] + 1).tolist()]
        parts = list(zip(firsts, [*firsts[1:], len(rows.steps)], strict=True))
        steps = [self._step_at(start) for start in rows.steps[firsts].tolist()]
        for step, (first, stop) in zip(steps, parts, strict=True):
            step.rows += stop - first
        for finding, mask in found:
            for step, count in zip(steps, np.add.reduceat(mask, firsts, dtype=int).tolist(), strict=True):
                if count:
                    step.found[finding] = step.found.get(finding, 0) + count
        for name, values in unseen.items():
            for step, (first, stop) in zip(steps, parts, strict=True):
                if names := names_among(Categories(values.codes[first:stop], values.names)):
                    step.unseen[name] = with_values(step.unseen.get(name, b""), names)
        if "distinct" not in self._rules.skip:
            sketches = self._state.value.sketches
            for name, column in rows.columns.items():
                if isinstance(column, Categories):
                    sketches[name] = with_values(sketches.get(name, b""), column.names)

    def on_mixed_rows(self, rows: WindowRows, withheld: Array) -> None:
        for start, count in totals_by(rows.steps[withheld]).items():
            self._step_at(start).withheld += count

    def add_findings(self, start: int, rows: int, findings: QualityFindings | None) -> None:
        """A whole step that was inspected elsewhere; without `findings`, against another reference."""
        step, sketches = self._step_at(start), self._state.value.sketches
        step.rows = rows
        if findings and self._reference:
            step.found = findings.found | self._reference.count_outside(findings.extremes, findings.outside)
            step.unseen = findings.unseen
            for name, sketch in findings.sketches.items():
                sketches[name] = merged(sketches.get(name, b""), sketch)

    def on_rows_closed(self, time: int) -> None:
        """Takes the steps and the volume's slots in order of their ends, however far `time` jumps."""
        state, volume, self._silent_volume = self._state.value, self._volume.value, None
        volume.exclude(self.model.alerts.excluded_periods)
        while state.closed < time:
            start = self._steps.first_from(state.closed)
            step_end = END_OF_TIME if start is None else start + state.step
            end = min(step_end, END_OF_TIME if volume.end is None else volume.end)
            if end > time:
                break
            if start is not None and end == step_end:
                step = self._steps[start]
                if step.found or step.unseen:
                    self._steps[start] = step  # `weigh` changes it in place, so it must be saved again.
                self._alerter.weigh(start, step)
                if (step.rows or step.withheld) and "volume" not in self._rules.skip:
                    volume.add(start, step.rows + step.withheld)
                    state.silence = None
            if end == volume.end:
                volume.close_slot(end, self._alerter.threshold, self._days_off)
            state.closed = end
            self._publish(end)
        state.closed = max(state.closed, time)
        self._view = None

    def on_silence(self, time: int) -> None:
        if self._silent_volume is None:
            self._silent_volume = self._volume.peek.copy()
        volume = self._silent_volume
        while (end := volume.end) is not None and end <= time:
            volume.close_slot(end, self._alerter.threshold, self._days_off)
            self._view = None
            if volume.fault and volume.fault.kind != "high" and volume.fault != self._state.peek.silence:
                self._state.value.silence = volume.fault
                self._publish(end)

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        state = self._state.value
        state.distinct = {name: estimate(sketch) for name, sketch in state.sketches.items()}
        if self._reference:
            self._reference.end_window()
        totals, state.sketches = self._totals(window.start, window.end, state.sketches), {}
        self._windows.append(window.start, totals)
        figures = {
            name: value for name, value in vars(totals.view(state.distinct)).items() if value is not None
        }
        self.model.reporter.emit_window("quality", window.start, window.end, **figures)
        self._view = None

    def save(self) -> None:
        if self._state.changed:
            self._steps.drop_before(self._state.value.closed - self._state.value.window)
            self._state.save()
        self._steps.save()
        self._volume.save()
        self._windows.drop_before(self.model.kept_from)
        self._windows.save()

    def figures(self, period: Period) -> Section | None:
        so_far = None
        if (start := period.open_window) is not None:
            so_far = self._totals(start, start + self.settings.window, self._state.peek.sketches)
            so_far.volume = (0, 0.0)  # That of the last window's length, which overlaps the one before.
        totals = self._windows.merged(period.start, period.end, so_far)
        return Section(totals.view(), totals.rows) if totals else None

    def view(self) -> QualityView | None:
        if self._view is None and has_begun(closed := self._state.peek.closed):
            figures = self._totals(closed - self._state.peek.window, closed, {}).view(
                self._state.peek.distinct
            )
            volume = self._silent_volume or self._volume.peek
            now = closed if volume.end is None else max(closed, volume.end - volume.slot)
            days_off = volume.next_days_off(now, self._days_off)
            recent, usual = volume.against_usual(self._state.peek.window) or (0, 0.0)
            self._view = replace(figures, days_off=days_off, volume_ratio=recent / usual if usual else None)
        return self._view

    def _sketch_unwatched(self, columns: Mapping[str, Array], times: Array, rows: Array) -> None:
        """Distinct values are counted as they arrive, since they are not queued with their rows."""
        new = [name for name in columns if self._reference is None or self._reference.is_new(name)]
        if not new:
            return
        order = np.flatnonzero(rows)[np.argsort(times[rows], kind="stable")]
        starts = times[order] - times[order] % self.settings.step
        for name in new:
            values = identifiers(identifier_hashes(columns[name][order]))
            for part in runs(starts):
                if names := names_among(values[part]):
                    step = self._step_at(int(starts[part.start]))
                    step.unseen[name] = with_values(step.unseen.get(name, b""), names)

    def _step_at(self, start: int) -> Step:
        """Marks the step as changed."""
        self._steps[start] = step = self._steps.get(start) or Step()
        return step

    def _outlives_reference(self, finding: Finding) -> bool:
        return finding[0] == "duplicates" or finding in self._declared.findings

    def _is_checked(self, finding: Finding) -> bool:
        check, column, detail = finding
        if detail == FAR_OUTSIDE:
            return self._reference is not None and column in self._reference.ranged
        if check in ("required", "formats", "ranges"):
            return finding in self._declared.findings
        return check not in self._rules.skip

    def _follow_settings(self) -> None:
        """Drop the evidence of checks that have been switched off or changed."""
        state, learned, skip = self._state.value, self._state.value.learned, self._rules.skip
        state.watches = {
            finding: watch
            for finding, watch in state.watches.items()
            if self._is_checked(finding) and watch.allowed == self._alerter.allowed(finding)
        }
        for start in self._steps.between():
            if not all(map(self._is_checked, self._steps[start].found)):
                step = self._step_at(start)
                step.found = {key: count for key, count in step.found.items() if self._is_checked(key)}
        if "new_columns" in skip:
            learned.new = {}
        if "vanished_columns" in skip:
            learned.empty, learned.vanished = {}, []
        if "distinct" in skip:
            learned.surges, state.sketches, state.distinct = {}, {}, {}

    def _publish(self, end: int) -> None:
        state = self._state.value
        fault = state.silence or self._volume.peek.fault
        if self._firing or fault or state.watches or state.learned.vanished or state.learned.surges:
            causes = self._alerter.causes(fault)
            self.model.alerts.update(ALERT, causes, end + self.settings.lateness)
            self._firing = bool(causes)

    def _totals(self, start: int, end: int, sketches: Mapping[str, bytes]) -> QualityTotals:
        """Of the steps of one window's length. The volume and the lists of columns are today's."""
        state = self._state.peek
        steps = [self._steps[key] for key in self._steps.between(start, end)]
        bad = dict.fromkeys((finding[:2] for finding in self._declared.findings), 0)
        for step in steps:
            for (check, column, _), rows in step.found.items():
                if check in SHARES:
                    bad[check, column] = bad.get((check, column), 0) + rows
        new, checks_duplicates = state.learned.new, steps and "duplicates" not in self._rules.skip
        return QualityTotals(
            sum(step.rows + step.withheld for step in steps),
            sum(step.duplicates for step in steps) if checks_duplicates else None,
            bad,
            dict(sketches),
            self._volume.peek.against_usual(state.window) or (0, 0.0),
            tuple(sorted(new)),
            tuple(name for name in sorted(new) if has_high_cardinality(new[name])),
            tuple(state.learned.vanished),
        )
