"""Summarises predictions as their steps close, and scores windows."""

from collections.abc import Callable
from functools import cache

import msgspec
import numpy as np
import structlog

from detectors.alerting.bins import add_counts
from detectors.alerting.drift import DriftEvidence
from detectors.column import Array
from detectors.drift.extremes import Extremes
from detectors.drift.grid import Grid
from detectors.drift.summary import Summary
from detectors.weights import RecentWeights
from monitor.common.merging import merge_present
from monitor.common.units import BEFORE_TIME, format_time, has_begun, round_up
from monitor.model.analysis import RowHooks, WindowRows
from monitor.model.context import Context
from monitor.model.drift.alerter import ALERTS, DriftAlerter
from monitor.model.drift.block import Block
from monitor.model.drift.breaks import Breaks
from monitor.model.drift.history import History, Window
from monitor.model.drift.thresholds import breaches
from monitor.model.drift.totals import RowTotals
from monitor.reference.drift import BinnedRows, DriftReference
from monitor.reference.features import FeatureReader
from monitor.reference.rows import RowFrame
from monitor.reference.sample import merge_sample, sample_size, within_vector_budget
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import runs
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.state.table import TimeTable
from sinks.snapshot import DriftView

log = structlog.get_logger()
_STATE = b"state"


class OpenStep(msgspec.Struct):
    start: int
    end: int
    summary: Summary
    counts: Array
    """What the alert rule counted."""


class DriftState(msgspec.Struct):
    closed: int = BEFORE_TIME
    reference: int | None = None
    evidence: DriftEvidence | None = None
    step: OpenStep | None = None
    window: Window | None = None
    learn_from: int = BEFORE_TIME
    recent_weights: RecentWeights | None = None


class DriftTracker:
    """Takes rows in order of time. What it reports depends on the rows alone, not on how they are cut."""

    def __init__(self, space: Space, context: Context) -> None:
        self._context = context
        self._settings = context.settings
        self._step = context.settings.step
        self._has_thresholds = any(threshold.score for threshold in context.settings.thresholds)
        self._state = Stored(space, _STATE, DriftState, DriftState)
        self._steps = TimeTable(space.child("steps"), Summary)
        self.history = History(space, context)
        self.breaks = Breaks(space.child("breaks"), context.settings, context.alerts)
        self.features = FeatureReader(context.settings)
        self.inputs: DriftReference | None = None
        self._view: DriftView | None = None
        self._only_per_version: bool | None = None
        self._alerter = DriftAlerter(context, self.breaks, lambda: self._state.peek.evidence)

    @property
    def closed(self) -> int:
        return self._state.peek.closed

    def follow_reference(self) -> None:
        """Switch to the current reference. Summaries and evidence do not carry over to another."""
        state, reference = self._state.value, self._context.references.current
        self.inputs = self._context.references.inputs(reference) if reference else None
        self.features.expect(self.inputs.features if self.inputs else None)
        version = reference.version if reference else None
        self.history.grid = (reference.version, self.inputs.grid) if reference and self.inputs else None
        if version != state.reference:
            state.reference, state.evidence = version, None
            state.learn_from = reference.start if reference else BEFORE_TIME
            self.forget_steps()
            if state.window is not None:
                state.window.extremes = None
            self.breaks.clear()
            for name in (*ALERTS, "drift_threshold"):
                self._context.alerts.update(name, (), state.closed + self._settings.lateness)
        if self.inputs and state.evidence is None:
            state.evidence = self.inputs.rule.start()
        if reference and self.inputs and not self.breaks.watch.is_fitted:
            self.breaks.fit(self.inputs, self._context.references.rows(reference))
        self._alerter.follow(self.inputs)
        self._context.analyses.send(RowHooks.on_reference, reference, self.inputs)

    def forget_steps(self, *, and_window: bool = False) -> None:
        self._steps.drop_before(None)
        self._state.value.step = self._view = None
        if and_window:
            self._state.value.window = None

    def add_mixed(self, frame: RowFrame, withheld: Array) -> None:
        """Rows of one window, of which some are not for this reference. Then `add` the others, as `mixed`."""
        steps = frame.times - frame.times % self._step
        self._open_window(int(steps[0])).apart += int(withheld.sum())
        rows = WindowRows(frame, steps, {}, {}, None)
        self._context.analyses.send_rows(rows, per_version=False)
        self._context.analyses.send(RowHooks.on_mixed_rows, rows, withheld)

    def add(self, frame: RowFrame, *, mixed: bool = False) -> None:
        self._only_per_version = mixed or None
        while len(frame):
            frame = frame.take(slice(self._add_first_rows(frame), None))

    def add_step(self, start: int, count: int, sample: RowFrame, binned: BinnedRows | None) -> None:
        """A whole step that was summarised elsewhere; without `binned`, on another reference."""
        self._add_to_window(start, count, sample)
        if self.inputs is not None:
            columns, _ = self.inputs.convert(self.inputs.raw_columns(sample))
            self.breaks.add(sample.times, sample.key, columns, start)
        if binned is not None and binned.counts is not None:
            self._add_to_step(start, binned.summary, binned.counts)

    def add_extremes(self, extremes: Extremes | None) -> None:
        """Of the rows that were added last."""
        if (window := self._state.value.window) is not None:
            window.extremes = merge_present([window.extremes, extremes], Extremes.merge)

    def close(self, time: int) -> None:
        """No more rows will come before `time`."""
        if time <= self.closed:
            return
        state = self._state.value
        if state.window is not None and state.window.end < time:
            # Whatever the jump, the analyses see a window's steps close, then the window, then later steps.
            self.close(state.window.end)
        while (due := self._alerter.next_look(state.closed)) < time:
            self.close(due)
        self._context.analyses.send(RowHooks.on_rows_closed, time)
        if state.step is not None and state.step.end <= time:
            self._close_step(state.step)
        self._alerter.close(time)
        if state.window is not None and state.window.end <= time:
            self._close_window(state.window)
        state.closed = time
        if self.inputs is None and (reference := self._context.references.current):
            self._learn(reference)
        self._view = None

    def finish(self) -> None:
        """The input has ended: report the last window as far as it got."""
        state = self._state.value
        if state.window is not None:
            self.close(state.step.end if state.step else state.closed)
        if state.window is not None:
            self._close_window(state.window)

    def learning_ends(self) -> int | None:
        state = self._state.peek
        first = self.history.windows.first_from(state.learn_from)
        if first is None and state.window is not None:
            first = state.window.start
        if first is None:
            return None
        return round_up(
            self._context.alerts.end_of_learning(first, self._settings.learn_for), self._settings.window
        )

    def view(self) -> DriftView | None:
        if self._view is None and self.inputs is not None and has_begun(self.closed):
            start = self.closed - self._settings.window
            summary = self._summary(start, self.closed)
            self._view = self.inputs.view(summary, start, self.closed, self._settings.min_count)
        return self._view

    @property
    def open_window(self) -> Window | None:
        return self._state.peek.window

    def totals(self, start: int, end: int, *, coarse: bool = False) -> RowTotals:
        """Of the windows that begin in a period, the open one included. See `History.coarse_totals`."""
        state, history = self._state.peek, self.history
        totals = (history.coarse_totals if coarse else history.totals).merged(start, end) or RowTotals()
        if (window := state.window) is None or not start <= window.start < end:
            return totals
        steps = [self._summary(window.start, window.end), *([state.step.summary] if state.step else [])]
        so_far = msgspec.structs.replace(window, reference=state.reference, summary=Summary.merge(steps))
        return RowTotals.merge([totals, so_far.totals()])

    def count(self, start: int, end: int) -> int:
        return self.totals(start, end, coarse=True).count

    def grids(self) -> Callable[[int], Grid | None]:
        """Gives the grid of a reference by its version, if it is still kept. Each is read only once."""
        references = self._context.references

        @cache
        def grid(version: int) -> Grid | None:
            reference = next((each for each in references.kept if each.version == version), None)
            inputs = (
                self.inputs if reference is references.current else reference and references.inputs(reference)
            )
            return inputs.grid if inputs else None

        return grid

    def save(self) -> None:
        if self._state.changed:
            self._steps.drop_before(self.closed - self._settings.window)
            self._state.save()
        self._steps.save()
        self.history.save()
        self.breaks.save()

    def _open_window(self, step: int) -> Window:
        state, settings = self._state.value, self._settings
        self.close(step)
        if state.window is None:
            start = step - step % settings.window
            size = sample_size(settings, learning=self.inputs is None)
            state.window = Window(start, start + settings.window, size)
        return state.window

    def _add_to_window(self, step: int, count: int, rows: RowFrame) -> None:
        """`rows` are all that `count` counts, or a sample of them."""
        window = self._open_window(step)
        window.count += count
        sample = merge_sample(window.sample, self.features.for_sample(rows), window.sample_size)
        if self.inputs is None or self.inputs.vectors:
            sample = within_vector_budget(sample, window.sample_size)
        window.sample = sample

    def _add_first_rows(self, frame: RowFrame) -> int:
        """Add as many as can be read in one go, and return their number."""
        window, first = self._settings.window, int(frame.times[0])
        self.close(first - first % self._step)
        count, scored = int(frame.times.searchsorted(first - first % window + window)), False
        if self.inputs is not None:
            # Rows that were queued before a field became a feature lack its value, so they are not scored.
            marks = [mark for name, mark in frame.unwatched.items() if self.features.expects(name)]
            lacking = np.isfinite(np.fmax.reduce(marks)) if marks else np.zeros(len(frame), bool)
            alike, scored = next(runs(lacking)).stop, not lacking[0]
            count = alike if scored else min(alike, count)
        frame = frame.take(slice(count))
        if scored and self.inputs is not None:
            return self._add_block(Block(frame, self.inputs, self._step, window))
        steps = frame.times - frame.times % self._step
        self._add_to_window(int(steps[0]), count, frame)
        self._context.analyses.send_rows(
            WindowRows(frame, steps, {}, {}, None), per_version=self._only_per_version
        )
        return count

    def _add_block(self, block: Block) -> int:
        """Returns how many rows were added: all, unless a window's end brings another reference."""
        settings, frame, grid = self._settings, block.frame, block.inputs.grid
        self._alerter.begin_block(block)
        for part in runs(frame.times // settings.window):
            rows = block.window(part)
            self.close(start := int(rows.steps[0]))
            if self.inputs is not block.inputs:
                return int(part.start)
            self._add_to_window(start, len(rows.frame), rows.frame)
            for name, mask in rows.invalid.items():
                self._context.counts.count_invalid(name, int(mask.sum()))
            assert rows.located is not None
            self.add_extremes(Extremes.of(grid, rows.columns, rows.located, rows.frame.event_weights))
            self._context.analyses.send_rows(rows, per_version=self._only_per_version)
            # Only the sliding window needs a summary for each step, and it is read for thresholds and views.
            slides = self._has_thresholds or start + 2 * settings.window > block.last_step
            for step in block.steps(part, summarise_each=slides):
                self._add_to_step(*step)
        self._alerter.end_block()
        return len(frame)

    def _add_to_step(self, start: int, summary: Summary, counts: Array) -> None:
        state = self._state.value
        self.close(start)
        if state.step is None:
            # After a change of `step`, the first one may begin before what is already closed.
            state.step = OpenStep(max(start, state.closed), start + self._step, summary, counts)
        else:
            state.step.summary = Summary.merge([state.step.summary, summary])
            state.step.counts = add_counts(state.step.counts, counts)

    def _close_step(self, step: OpenStep) -> None:
        self._state.value.step = None
        if step.summary.count:
            self._steps[step.start] = step.summary
        if weights := step.summary.weights:
            recent = self._state.value.recent_weights = self._state.value.recent_weights or RecentWeights()
            step.counts = recent.as_evidence(step.counts, weights)
        if self.inputs is not None:
            self._alerter.weigh(step.counts, step.start, step.end)
            self._apply_thresholds(self.inputs, step)

    def _apply_thresholds(self, inputs: DriftReference, step: OpenStep) -> None:
        settings, causes = self._settings, []
        if self._has_thresholds:
            summary = self._summary(step.end - settings.window, step.end)
            if summary.count < settings.min_count:
                return
            causes = breaches(settings, inputs.grid.scores(summary, settings.min_count), step.start)
        self._context.alerts.update("drift_threshold", causes, step.end + settings.lateness)

    def _close_window(self, window: Window) -> None:
        self._state.value.window = None
        scores: dict[str, dict[str, float]] = {}
        if self.inputs is not None:
            window.reference, window.summary = (
                self._state.value.reference,
                self._summary(window.start, window.end),
            )
            if window.summary.count:
                scores = self.inputs.grid.scores(window.summary, self._settings.min_count)
            effective = {"effective_count": window.summary.effective_rows} if window.summary.weights else {}
            counts = {"count": window.count + window.apart} | (
                {"apart": window.apart} if window.apart else {}
            )
            self._context.reporter.emit_window(
                "drift", window.start, window.end, **counts, **effective, columns=scores
            )
        self.history.add(window, scores)
        self._context.analyses.send(RowHooks.on_window_closed, window, scores)
        if self._settings.on_new_version == "relearn":
            self._notice_version(window)

    def _notice_version(self, window: Window) -> None:
        references, version = self._context.references, window.main_version()
        if version is None or references.current is None or window.count < self._settings.min_count:
            return
        if references.current.model_version not in (None, version):
            log.info("learning a reference for a new version", model=self._context.name, version=version)
            references.add("stream", "the stream", window.end).effective = window.end
            self._state.value.closed = window.end
            self.follow_reference()
        references.current.model_version = version

    def _learn(self, reference: ReferenceVersion) -> None:
        state, settings = self._state.value, self._settings
        while (end := self.learning_ends()) is not None and end <= state.closed:
            rows = self.history.rows(state.learn_from, end)
            if len(rows) >= max(settings.min_count, 3) and rows.times is not None:
                reference.source = (
                    f"the stream from {format_time(int(rows.times.min()))} to {format_time(end)}"
                )
                inputs = self._context.references.fit_inputs(reference, rows)
                log.info("reference learned", model=self._context.name, rows=inputs.rows)
                if inputs.rule.warning:
                    log.warning(inputs.rule.warning, model=self._context.name)
                self.follow_reference()
                return
            # Too few rows, as when a stray old timestamp began the period: begin with the next window.
            state.learn_from = end - round_up(settings.learn_for, settings.window) + 1

    def _summary(self, start: int, end: int) -> Summary:
        return Summary.merge([self._steps[key] for key in self._steps.between(start, end)])
