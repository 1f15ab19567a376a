"""Works out what changed, where and since when.

Every question is put to one figure of each row: its loss, its gap in calibration, or whether the most
changed column has one of the values that became commoner.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from detectors.column import Array
from detectors.root_cause.bins import MISSING, Bins, in_group
from detectors.root_cause.columns import Shift, rank_shifts
from detectors.root_cause.excess import Excess, Part
from detectors.root_cause.onset import Onset, find_onset
from monitor.analyses.root_cause.samples import Observed
from monitor.analyses.segments.tracked_values import ABSENT, VERSION, Segment
from monitor.reference.private import hide_numbers
from monitor.tasks.interface import Errors

Subject: TypeAlias = Literal["inputs", "outputs", "loss", "calibration"]
_LEAST_ROWS = 15
_ROWS_FOR_OWN_REFERENCE = 100
_FEATURE_EXPLAINS_OUTPUT = 0.1
_WORTH_LISTING = 2.5  # standard errors
_SLICE_HANDICAP = 1.0  # standard errors: a column has many more ways to look guilty than a segment
_EXAMPLES = 5


@dataclass
class CauseFindings:
    rows: int
    shifts: list[Shift]
    slices: list[tuple[str, list[int], Part]] = field(default_factory=list)
    segments: list[tuple[Segment, Part]] = field(default_factory=list)
    segment: Segment | None = None
    new_version: bool = False
    """Whether `segment` is a version that took over as the change began."""
    whole: Part | None = None
    onset: Onset | None = None
    examples: list[str] = field(default_factory=list)


@dataclass
class CauseSearch:
    subject: Subject
    observed: Observed
    bins: Mapping[str, Bins]
    outputs: Collection[str]
    alerting: list[str]
    """What the alert names, newest first: columns, or segments as `column=value`."""
    window: int
    is_private: Callable[[str], bool] = lambda column: False
    _errors: tuple[Array, Array] = field(init=False)

    def words(self, column: str, group: list[int]) -> str:
        """Which values a group of a column's bins holds."""
        words = self.bins[column].words(group)
        return hide_numbers(words) if self.is_private(column) else words

    def run(self, since: int) -> CauseFindings | None:
        """The alert's own onset gives a first period to look at, and that gives a better onset."""
        if self.subject in ("loss", "calibration") and not self._keep_scored_rows():
            return None
        first = self._examine(since)
        if first.onset is None or abs(first.onset.time - since) < self.window // 4:
            return first
        second = self._examine(first.onset.time)
        return second if second.onset else first

    def _examine(self, start: int, *, focused: bool = True) -> CauseFindings:
        reference, recent = self.observed[:2]
        period = recent.times >= min(start, recent.times[-_LEAST_ROWS:][0])
        focus = self._focus(period) if focused else None
        found = CauseFindings(int(period.sum()), self._shifts(period, focus), segment=focus)
        if self.subject in ("loss", "calibration"):
            normal, values = self._error_figures(period)
        elif found.shifts:
            top = found.shifts[0]
            normal, values = (
                1.0 * in_group(each.bins[top.column], top.group) for each in (reference, recent)
            )
        else:
            return found
        excess = Excess(reference, normal, recent, values)
        found.whole = excess.part(excess.residuals, period, period)
        self._find_segments(found, excess, period)
        part = dict(found.segments).get(focus) if focus else None
        if part and not part.holds_change and part.share < 2 * part.traffic < 1:
            # A change in all rows may be noticed in one segment first.
            return self._examine(start, focused=False)
        if self.subject in ("loss", "calibration"):
            self._find_slices(found, excess, period)
            if found.slices:
                found.segment = focus

        rows, own, usual = np.ones(len(recent), bool), excess.residuals, np.ones(len(reference), bool)
        if found.segment:
            rows, own = recent.within(found.segment), excess.against_segment(found.segment[0])
            usual = known if (known := reference.within(found.segment)).any() else usual
        if self.subject in ("inputs", "outputs") and MISSING not in top.group:
            rows &= recent.bins[top.column] != MISSING  # a gap in the data is no return to normal
        # Odd hours come several in a row, which the fit would otherwise take for episodes.
        found.onset = find_onset(recent.times[rows], own[rows], self.window, 3 * excess.clumping(usual))
        if found.onset and found.segment is None:
            self._find_new_version(found, excess, found.onset.time)
        if found.slices and found.segment is None:
            rows = in_group(recent.bins[found.slices[0][0]], found.slices[0][1])
        candidates = np.flatnonzero(rows & period & (own > 0))
        worst = candidates[values[candidates].argsort(kind="stable")[::-1][:_EXAMPLES]]
        found.examples = [name for name in dict.fromkeys(self.observed.ids[worst].tolist()) if name]
        return found

    def _focus(self, period: Array) -> Segment | None:
        """The segment that the alert itself names."""
        recent = self.observed.recent
        for column in recent.segments:
            segment = column, self.alerting[0].removeprefix(f"{column}=")
            if "=".join(segment) == self.alerting[0] and recent.within(segment)[period].any():
                return segment
        return None

    def _shifts(self, period: Array, focus: Segment | None) -> list[Shift]:
        reference, recent = self.observed[:2]
        bins = dict(self.bins)
        if focus:
            period, known = period & recent.within(focus), reference.within(focus)
            reference = reference.take(known) if known.sum() >= _ROWS_FOR_OWN_REFERENCE else reference
            bins.pop(focus[0], None)
        shifts = rank_shifts(bins, reference, recent.take(period), self.alerting)
        # The output follows the features, so it is a cause only where they do not account for it.
        features = [shift for shift in shifts if shift.column not in self.outputs]
        explained = features and features[0].excess >= _FEATURE_EXPLAINS_OUTPUT * shifts[0].excess
        return features if explained or self.subject == "inputs" else shifts

    def _find_segments(self, found: CauseFindings, excess: Excess, period: Array) -> None:
        # A column that is itself the change says nothing as a segment.
        own = found.shifts[0].column if found.shifts and self.subject in ("inputs", "outputs") else None
        parts = [
            ((column, value), part)
            for column in self.observed.recent.segments
            if column != own
            for value, part in excess.segments(column, period).items()
            if part.certainty >= _WORTH_LISTING or (column, value) == found.segment
        ]
        found.segments = sorted(
            parts, key=lambda each: (each[0] != found.segment, not each[1].holds_change, -each[1].certainty)
        )
        if found.segment is None and parts and found.segments[0][1].holds_change:
            found.segment = found.segments[0][0]

    def _find_slices(self, found: CauseFindings, excess: Excess, period: Array) -> None:
        slices = [
            (name, *best)
            for name, bins in self.bins.items()
            if name not in self.outputs
            and (best := excess.slice(name, bins, period))
            and best[1].holds_change
        ]
        rival = dict(found.segments).get(found.segment) if found.segment else None
        least = max(3.5, rival.certainty if rival else 0) + _SLICE_HANDICAP
        found.slices = sorted(
            (each for each in slices if each[2].certainty > least), key=lambda each: -each[2].certainty
        )

    def _find_new_version(self, found: CauseFindings, excess: Excess, onset: int) -> None:
        """A version that serves every row has no others to stand out from, except those before it."""
        recent = self.observed.recent
        versions, period = recent.segments[VERSION], recent.times >= onset
        newest = versions.names[np.bincount(versions.codes[period]).argmax()]
        rows = recent.within((VERSION, newest))
        arrived = not rows[0] and abs(recent.times[rows.argmax()] - onset) <= self.window
        if newest != ABSENT and arrived and rows[period].mean() >= 0.9:
            found.segment, found.new_version = (VERSION, newest), True
            others = [each for each in found.segments if each[0] != found.segment]
            found.segments = [(found.segment, excess.part(excess.residuals, period, rows)), *others]

    def _keep_scored_rows(self) -> bool:
        """Drop the pairs whose payload cannot give the figure. Returns whether any are left."""
        seen = self.observed
        (known, normal), (rows, errors) = map(self._scored, (seen.normal_errors, seen.errors))
        reference = seen.reference if len(known) == len(seen.reference) else seen.reference.take(known)
        self.observed = Observed(reference, seen.recent.take(rows), seen.ids[rows])
        self._errors = normal, errors
        return bool(len(known) and len(rows))

    def _scored(self, errors: Errors | None) -> tuple[Array, Array]:
        """The usable rows, and for them either the loss, or the confidence and its gap to the outcome."""
        assert errors is not None
        figures = errors.losses[None]
        if self.subject == "calibration" and errors.confidences is not None and errors.hits is not None:
            figures = np.array([errors.confidences, errors.hits - errors.confidences])
        rows = np.flatnonzero(~np.isnan(figures).any(0))
        return rows, figures[:, rows]

    def _error_figures(self, period: Array) -> tuple[Array, Array]:
        normal, recent = self._errors
        if len(normal) == 1:
            return normal[0], recent[0]
        # Scores can be too high in one range and too low in another, so each range has its own sign.
        edges = np.quantile(normal[0], [0.2, 0.4, 0.6, 0.8])
        known, found = edges.searchsorted(normal[0]), edges.searchsorted(recent[0])
        usual = np.bincount(known, normal[1], 5) / np.maximum(np.bincount(known, minlength=5), 1)
        signs = np.sign(np.bincount(found[period], (recent[1] - usual[found])[period], 5))
        return normal[1] * signs[known], recent[1] * signs[found]
