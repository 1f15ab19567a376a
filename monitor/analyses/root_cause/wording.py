"""Findings as an explanation that people can read."""

from detectors.alerting.cause import number, percent
from detectors.root_cause.excess import Part
from monitor.analyses.root_cause.search import CauseFindings, CauseSearch
from monitor.common.units import SECOND
from monitor.model.incidents.spells import Finding
from monitor.tasks.interface import Task
from sinks.analyses.root_cause import ColumnShare, Explanation, SegmentShare
from sinks.page.wording import moment

_LISTED = 5
_SHAPES = {
    "sudden": "It began suddenly at {}.",
    "gradual": "It has built up gradually since about {}.",
    "recurring": "It comes and goes, and has done since {}.",
    "unclear": "The alert's evidence has built since {}; the sample shows no clear onset.",
}


def explanation(
    alert: str, time: int, since: int, search: CauseSearch, found: CauseFindings, task: Task
) -> Explanation:
    total = sum(shift.excess for shift in found.shifts)
    shifts = tuple(
        ColumnShare(
            shift.column,
            _rounded(shift.excess / total),
            f"{percent(shift.now)} of values are {search.words(shift.column, shift.group)},"
            f" normally {percent(shift.normal)}",
        )
        for shift in found.shifts[:_LISTED]
    )
    columns, changed_inputs = shifts, tuple[ColumnShare, ...]()
    if search.subject in ("loss", "calibration"):
        # A forecast has no scores, so its lost coverage is traced by its loss.
        has_scores = not task.abilities.predicts_quantiles
        figure = _Figure(task, calibration=search.subject == "calibration" and has_scores)
        changed_inputs = shifts
        columns = tuple(
            ColumnShare(
                name,
                _rounded(part.share),
                f"where it is {search.words(name, group)} ({percent(part.traffic)} of rows),"
                f" {figure.words(part)}",
            )
            for name, group, part in found.slices[:_LISTED]
        )
        sentences = _about_errors(found, figure, columns)
    else:
        sentences = _about_drift(found, shifts, search)
    onset, shape = (found.onset.time, found.onset.shape) if found.onset else (since, "unclear")
    sentences.append(_about_onset(shape, onset // SECOND))
    if search.subject in ("loss", "calibration"):
        sentences.append(_about_inputs(shifts))
    suspects = columns if found.segment else (*columns, *changed_inputs)
    return Explanation(
        alert,
        time / SECOND,
        " ".join(sentences),
        suspects[0].column if suspects else None,
        found.segment,
        onset // SECOND,
        shape,
        columns,
        tuple(
            SegmentShare(*segment, *map(_rounded, (part.share, part.traffic, part.now, part.normal)))
            for segment, part in found.segments[:_LISTED]
        ),
        changed_inputs,
        tuple(found.examples),
        found.rows,
    )


def as_finding(found: Explanation) -> Finding:
    """For the incident, which says when it began in a place of its own."""
    summary = found.summary.replace(" " + _about_onset(found.shape, found.onset), "")
    segment = found.segment and "=".join(found.segment)
    return Finding(summary, found.column, segment, int(found.onset) * SECOND, found.shape)


def _about_onset(shape: str, seconds: float) -> str:
    return _SHAPES[shape].format(f"{moment(seconds)} UTC")


class _Figure:
    def __init__(self, task: Task, *, calibration: bool) -> None:
        self._name = "gap between scores and outcomes" if calibration else task.loss_name
        self._format = number if not task.loss_is_binary else _points if calibration else percent
        self.excess = "extra gap" if calibration else "extra loss"

    def words(self, part: Part) -> str:
        return f"the {self._name} is {self._format(part.now)}, normally {self._format(part.normal)}"


def _about_drift(found: CauseFindings, shifts: tuple[ColumnShare, ...], search: CauseSearch) -> list[str]:
    if not shifts:
        return [f"No column stands out in the {found.rows:,} rows sampled.", *_about_segment(found, "change")]
    top = shifts[0]
    sentences = [f"{top.column} accounts for {percent(top.share)} of the change: {top.finding}."]
    if top.column in search.outputs:
        sentences.append("No feature has moved enough to explain that, so look at the model or its serving.")
    return sentences + _about_segment(found, "change")


def _about_errors(found: CauseFindings, figure: _Figure, slices: tuple[ColumnShare, ...]) -> list[str]:
    sentences = [f"Overall, {figure.words(found.whole)}."] if found.whole else []
    if found.segment:
        sentences += _about_segment(found, figure.excess)
        if (part := dict(found.segments).get(found.segment)) and not found.new_version:
            sentences.append(f"There, {figure.words(part)}.")
    elif slices:
        top = slices[0]
        sentences.append(
            f"{top.column} marks out {percent(top.share)} of the {figure.excess}: {top.finding}."
        )
    else:
        sentences.append(f"No segment or range of a feature holds the {figure.excess}.")
    return sentences


def _about_inputs(shifts: tuple[ColumnShare, ...]) -> str:
    if shifts:
        return f"Meanwhile {shifts[0].column} has changed: {shifts[0].finding}."
    return "The inputs look normal, so suspect the labels or a change in what drives them."


def _about_segment(found: CauseFindings, what: str) -> list[str]:
    if found.segment is None:
        return []
    name, part = "=".join(found.segment), dict(found.segments).get(found.segment)
    if found.new_version:
        return [f"It came with {name}."]
    if part is None:
        return [f"The alert is about {name}."]
    return [f"{name} holds {percent(part.share)} of the {what}, with {percent(part.traffic)} of the rows."]


def _points(gap: float) -> str:
    return f"{round(100 * gap)} points"


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
