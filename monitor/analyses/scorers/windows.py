"""One scorer's windows, and the reference that it learns from them."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import structlog

from detectors.alerting.cause import Cause
from detectors.alerting.loss import Occasion
from detectors.column import Array
from detectors.drift.summary import Summary
from detectors.scorers.standard import ScoreEvidence, Standard
from detectors.scorers.topics import SAMPLE_SIZE
from monitor.analyses.scorers.given import reference_vectors
from monitor.common.merging import merge_by_key
from monitor.common.units import BEFORE_TIME, END_OF_TIME, format_time
from monitor.config.analyses.scorers import ScorerSettings
from monitor.model.drift.breaks import StoredWatch, first_of_each
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.sample import merge_sample
from monitor.reference.versions import ReferenceVersion
from monitor.state.frame import Frame
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.stored import Stored
from monitor.state.table import TimeTable
from sinks.analyses.scorers import CASE_STATES, OVER_BUDGET, ScorerView

log = structlog.get_logger()
_STATE, _STANDARD, _GIVEN = b"state", b"standard", b"given"
# The most values that are kept of a window, and of the period to learn from: for numbers, and for vectors.
_IN_WINDOW = {False: 10_000, True: SAMPLE_SIZE}
_TO_LEARN_FROM = {False: 100_000, True: 8_000}


class LearningWindow(msgspec.Struct):
    """A closed window that waits to be part of the reference."""

    count: int
    rows: Frame


class GivenVectors(msgspec.Struct):
    """A reference file's vectors, which wait for the first window that is judged against them."""

    vectors: Array
    times: Array | None


class ClosedWindow(msgspec.Struct):
    count: int
    mean: float | None
    summary: Summary | None = None
    of_vectors: dict[str, float] = {}


class ScoreTotals(msgspec.Struct):
    """Closed windows added up."""

    count: int
    total: float
    counted: int
    """The scores in `total`: vectors have no mean until a reference is learned."""
    summaries: dict[int, Summary]
    """By the number of the reference on whose grid they lie."""
    of_vectors: dict[str, float]
    """Of the last window."""

    @staticmethod
    def merge(parts: list["ScoreTotals"]) -> "ScoreTotals":
        return ScoreTotals(
            sum(part.count for part in parts),
            sum(part.total for part in parts),
            sum(part.counted for part in parts),
            merge_by_key([part.summaries for part in parts], Summary.merge),
            parts[-1].of_vectors,
        )


class ScorerWindowsState(msgspec.Struct):
    cases: dict[str, int] = {}
    shape: tuple[int, ...] | None = None
    evidence: ScoreEvidence | None = None
    causes: tuple[Cause, ...] = ()
    relearn_at: list[int] = []
    total: float = 0.0
    counted: int = 0
    references: int = 0
    """How many have been learned."""
    offered: int | None = None
    """The version of the model's reference that was last searched for this scorer's vectors."""
    has_given: bool = False


class ScorerWindows:
    """Scores come in any order. A window keeps those of the lowest keys, and the latest of each key."""

    def __init__(self, name: str, scorer: ScorerSettings, model: ModelView, space: Space) -> None:
        self.name, self.scorer = name, scorer
        self._model, self._settings, self._space = model, model.settings, space
        self.state = Stored(space, _STATE, ScorerWindowsState, ScorerWindowsState)
        stored = space.load(_STANDARD, Standard) if self.state.peek.evidence else None
        self._standard = stored.completed(scorer.good_direction) if stored else None
        self._open = TimeTable(space.child("open"), Frame)
        self._learning = TimeTable(space.child("lessons"), LearningWindow)
        self._recent = TimeTable(space.child("recent"), ClosedWindow, resident=True)
        self._alerts = model.alerts
        self._breaks = StoredWatch(space.child("breaks"), model.settings, model.alerts)
        self._history = SummaryTable(
            space.child("history"), ScoreTotals, self._settings.window, ScoreTotals.merge
        )
        self._figures: tuple[int, float | None, dict[str, dict[str, float]]] | None = None

    def count(self, state: str, cases: int = 1) -> None:
        if cases:
            self.state.value.cases[state] = self.state.value.cases.get(state, 0) + cases

    def add(self, times: Array, keys: Array, values: Array, closed: int) -> None:
        """A score whose window is closed counts in the first open one."""
        if not len(values):
            return
        if self.state.value.shape not in (None, values.shape[1:]):
            # Another model was put in the same folder.
            self.count("failed", len(values))
            return
        self.state.value.shape = values.shape[1:]
        self.count("scored", len(values))
        rows = Frame(np.maximum(times, closed), {"key": keys, "revision": times, "value": values})
        starts = rows.times - rows.times % self._settings.window
        size = _IN_WINDOW[self.scorer.gives_vectors]
        for start in np.unique(starts).tolist():
            self._open[start] = merge_sample(self._open.get(start), rows.take(starts == start), size)

    def relearn_from(self, time: int) -> None:
        self.state.value.relearn_at.append(time)

    def take_vectors(self, reference: ReferenceVersion) -> None:
        """If a `vector` scorer is about to learn, the reference's own vectors stand in for the stream's."""
        state = self.state.peek
        learns = self._standard is None or state.relearn_at
        if self.scorer.type != "vector" or state.offered == reference.version or not learns:
            return
        state, found = self.state.value, reference_vectors(self._model, reference, self.scorer)
        state.offered, state.has_given = reference.version, found is not None
        if found is None:
            self._space.delete(_GIVEN)
        else:
            self._space.save(_GIVEN, GivenVectors(*found))

    def forget_windows(self) -> None:
        for table in (self._open, self._learning, self._recent):
            table.drop_before(None)
        self._figures = None

    def open_windows(self, before: int | None) -> list[int]:
        return self._open.between(None, before)

    def close_window(self, start: int) -> None:
        """Windows close in order. One in which this scorer has no score leaves no trace."""
        if (rows := self._open.get(start)) is None:
            return
        self._open.drop_before(start + 1)
        self._follow_reference(start)
        state, settings, values = self.state.value, self._settings, rows["value"]
        end, mean = start + settings.window, None if values.ndim == 2 else float(values.mean())
        closed = ClosedWindow(len(rows), mean)
        if (standard := self._standard) is None or state.evidence is None:
            size = max(10, _TO_LEARN_FROM[self.scorer.gives_vectors] * settings.window // settings.learn_for)
            self._learning[start] = LearningWindow(len(rows), rows.take(slice(size)))
        else:
            columns = standard.columns(values)
            closed.mean = float(columns[self.name].mean())
            closed.summary = standard.grid.summarise(standard.grid.locate(columns))
            if standard.topics and len(rows) >= max(settings.min_count, 2):
                closed.of_vectors = standard.topics.compare(values)
            when = Occasion(start, end, settings.sensitivity)
            shifts = standard.judge(state.evidence, columns, self.scorer.good_direction, when)
            if self._breaks.is_fitted:
                self._breaks.add(rows.times, rows["key"], columns)
            elif len(rows) >= settings.min_count:
                # An earlier release learned the reference, and kept none of its rows.
                self._breaks.fit(columns, rows.times, [self.name], relate=False)
            breaks = [
                self._graded(cause, closed.mean - standard.mean, end)
                for cause in self._breaks.causes_until(end)
            ]
            state.causes = tuple(first_of_each([*breaks, *shifts]))
        self._recent[start] = closed
        summaries = {} if closed.summary is None else {state.references: closed.summary}
        counted = 0 if closed.mean is None else len(rows)
        self._history.append(
            start, ScoreTotals(len(rows), (closed.mean or 0) * counted, counted, summaries, closed.of_vectors)
        )
        if closed.mean is not None:
            state.total, state.counted = state.total + closed.mean * len(rows), state.counted + len(rows)
        self._figures = None
        figures: dict[str, Any] = {"count": len(rows), "mean": closed.mean, "columns": self._drift([closed])}
        heading = {"scorer": self.name, "start": format_time(start), "end": format_time(end)}
        self._model.reporter.emit("score", (self.name, start, end), **heading, **_defined(figures))

    def age(self, closed: int) -> None:
        """Gauges cover the last `quality_window`, and go when the scores stop."""
        oldest = closed - max(self._settings.quality_window, self._settings.window)
        if self._recent.between(None, oldest):
            self._recent.drop_before(oldest)
            self._figures = None

    def ratios(self) -> dict[str, float]:
        evidence = self.state.peek.evidence
        return (
            self._standard.ratios(evidence, self._settings.sensitivity) if self._standard and evidence else {}
        )

    def totals(self) -> dict[str, Any]:
        mean = self.state.peek.total / self.state.peek.counted if self.state.peek.counted else None
        return _defined(self._cases() | {"mean": mean})

    def view(self, waiting: int) -> ScorerView:
        if self._figures is None:
            windows = [self._recent[start] for start in self._recent.between()]
            known = [(each.mean, each.count) for each in windows if each.mean is not None]
            mean = sum(m * n for m, n in known) / sum(n for _, n in known) if known else None
            self._figures = sum(each.count for each in windows), mean, self._drift(windows)
        scorer, normal = self.scorer, self._standard.mean if self._standard else None
        sample, backlog = (scorer.sample, waiting) if scorer.in_worker else (None, None)
        return ScorerView(
            scorer.plugin or scorer.type, *self._figures, normal, self._cases(), sample, backlog
        )

    def figures(self, period: Period, waiting: int) -> ScorerView:
        """Cases that were not scored have no window, so only the whole history counts them."""
        span = (BEFORE_TIME, END_OF_TIME) if period.is_everything else (period.start, period.end)
        totals = self._history.merged(*span) or ScoreTotals(0, 0, 0, {}, {})
        mean = totals.total / totals.counted if totals.counted else None
        window = ClosedWindow(
            totals.count, mean, totals.summaries.get(self.state.peek.references), totals.of_vectors
        )
        cases = self._cases() if period.is_everything else {"scored": totals.count}
        return replace(
            self.view(waiting), count=totals.count, mean=mean, drift=self._drift([window]), cases=cases
        )

    def save(self) -> None:
        self._history.drop_before(self._model.kept_from)
        self._history.save()
        for table in (self._open, self._learning, self._recent):
            table.save()
        self.state.save()
        self._breaks.save()

    def _graded(self, cause: Cause, rise: float, end: int) -> Cause:
        """A broken score pages, unless it is for the better, or a broken column has paged already."""
        if known := next((each for each in self.state.peek.causes if each.summary == cause.summary), None):
            return known
        is_better = self.scorer.good_direction == ("higher" if rise > 0 else "lower")
        is_explained = bool(self._model.alerts.broken_between(cause.since, end))
        return msgspec.structs.replace(cause, broken=not is_better and not is_explained)

    def _cases(self) -> dict[str, int]:
        states = (*CASE_STATES, OVER_BUDGET) if self.scorer.endpoint else CASE_STATES
        return dict.fromkeys(states, 0) | self.state.peek.cases

    def _drift(self, windows: list[ClosedWindow]) -> dict[str, dict[str, float]]:
        summaries = [each.summary for each in windows if each.summary is not None]
        if self._standard is None or not summaries:
            return {}
        scores = self._standard.grid.scores(Summary.merge(summaries), self._settings.min_count)
        for column in scores.values():
            del column["missing_share"]
        scores[self.name] |= windows[-1].of_vectors
        return {name: column for name, column in scores.items() if column}

    def _follow_reference(self, time: int) -> None:
        state, learning, settings, alerts = self.state.value, self._learning, self._settings, self._alerts
        if state.relearn_at and state.relearn_at[0] <= time:
            state.relearn_at = [later for later in state.relearn_at if later > time]
            self._standard, state.evidence, state.causes = None, None, ()
            self._breaks.clear()
            learning.drop_before(None)
            self._recent.drop_before(None)
        if state.has_given and not state.relearn_at and (given := self._space.load(_GIVEN, GivenVectors)):
            state.has_given = False
            self._space.delete(_GIVEN)
            self._fit(given.vectors, given.times, np.ones(len(given.vectors)))
        needed = max(settings.min_count, 3) * (2 if self.scorer.gives_vectors else 1)
        starts = [each for each in learning.between() if not alerts.is_excluded(each, each + settings.window)]
        while starts and (end := alerts.end_of_learning(starts[0], settings.learn_for)) <= time:
            first = [start for start in starts if start < end]
            if sum(learning[start].count for start in first) >= needed:
                self._learn([learning[start] for start in starts])
                return
            # Too few, as when a stray old timestamp began the period: begin with the next window.
            learning.drop_before(starts.pop(0) + 1)

    def _learn(self, learning: list[LearningWindow]) -> None:
        rows = Frame.concat([window.rows for window in learning])
        weights = np.concatenate([np.full(len(each.rows), each.count / len(each.rows)) for each in learning])
        # By a second hash, since quiet windows keep higher keys than busy ones.
        order = np.argsort(rows["key"].byteswap(), kind="stable")
        self._fit(rows["value"][order], rows.times[order], weights[order])

    def _fit(self, values: Array, times: Array | None, weights: Array) -> None:
        better, zone = self.scorer.good_direction, self._settings.timezone
        self._standard = Standard.fit(self.name, values, times, weights, better, zone)
        self.state.value.evidence = self._standard.start()
        self._breaks.fit(self._standard.columns(values), times, [self.name], relate=False)
        self.state.value.references += 1
        self._space.save(_STANDARD, self._standard)
        self._learning.drop_before(None)
        log.info("a score's reference learned", model=self._model.name, scorer=self.name, rows=len(values))


def _defined(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: figure for name, figure in figures.items() if figure is not None}
