"""The summaries of one step. Parts of a kind merge in any order, and their size does not grow with traffic.

They travel between releases and wait in the daemon's state, so their fields are a stored format.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np

from detectors.column import Array
from detectors.drift.extremes import Extremes
from detectors.serving import Served
from monitor.analyses.data_quality.findings import QualityFindings
from monitor.analyses.segments.tracked_values import Segment
from monitor.common.merging import merge_by_key, merge_present
from monitor.model.context import EventCounts
from monitor.model.pairs import PairFrame
from monitor.model.performance.cohorts import CohortAddition, merged
from monitor.reference.drift import BinnedRows
from monitor.reference.rows import RowFrame
from monitor.reference.sample import SAMPLE_ROWS, merge_sample

S = TypeVar("S")
MAX_ERRORS_IN_STEP = 10_000


class Measured(msgspec.Struct):
    """The summaries of some predictions that are valid only with the reference that made them."""

    whole: BinnedRows
    segments: dict[Segment, BinnedRows]
    invalid: dict[str, int]
    findings: QualityFindings | None
    estimate: Array | None
    extremes: Extremes | None = None

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            BinnedRows.merge([part.whole for part in parts]),
            merge_by_key([part.segments for part in parts], BinnedRows.merge),
            merge_by_key([part.invalid for part in parts], sum),
            merge_present([part.findings for part in parts], QualityFindings.merge),
            merge_present([part.estimate for part in parts], _add_arrays),
            merge_present([part.extremes for part in parts], Extremes.merge),
        )


class RowPart(msgspec.Struct):
    """The predictions of a step that were neither late nor repeated."""

    count: int
    sample: RowFrame
    arrivals: dict[Segment, tuple[int, int]]
    """Each segment's first time, and its count."""
    served: Served | None
    measured: dict[str, Measured]
    """By the fingerprint of the reference, which may change within a step."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls(
            sum(part.count for part in parts),
            merge_sample(None, RowFrame.concat([part.sample for part in parts]), SAMPLE_ROWS),
            merge_by_key([part.arrivals for part in parts], _merge_arrivals),
            merge_present([part.served for part in parts], Served.merge),
            merge_by_key([part.measured for part in parts], Measured.merge),
        )


class CohortPart(msgspec.Struct, Generic[S]):
    """What a step adds to one cohort."""

    labelled: int
    added: CohortAddition[S]
    segments: dict[Segment, S]
    sample_size: int

    @classmethod
    def merge(cls, parts: Sequence["CohortPart[Any]"]) -> "CohortPart[Any]":
        size, added = max(part.sample_size for part in parts), [part.added for part in parts]
        samples = [each.sample for each in added if each.sample is not None]
        return CohortPart(
            sum(part.labelled for part in parts),
            CohortAddition(
                merged([each.summary for each in added]),
                merged([each.unanswered for each in added]),
                merge_sample(None, PairFrame.concat(samples), size) if samples else None,
                merge_present([each.delays for each in added], _add_arrays),
            ),
            merge_by_key([part.segments for part in parts], merged),
            size,
        )


class ErrorPart(msgspec.Struct):
    """The first errors of a step, with what orders them. Of too many, those with the lowest keys."""

    errors: PairFrame

    @classmethod
    def of(cls, errors: PairFrame) -> Self:
        if len(errors) > MAX_ERRORS_IN_STEP and len(keys := np.unique(errors.key)) > MAX_ERRORS_IN_STEP:
            errors = errors.take(errors.key < keys[MAX_ERRORS_IN_STEP])
        return cls(errors)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        return cls.of(PairFrame.concat([part.errors for part in parts]))


class ArrivalCounts(msgspec.Struct):
    """What counts as soon as it arrives, whatever its step."""

    events: EventCounts = msgspec.field(name="tally", default_factory=EventCounts)
    predictions: dict[int, int] = {}
    """By open cohort, as is `matches`."""
    matches: dict[int, int] = {}
    repeats: dict[int, int] = {}
    """Repeated predictions, by step."""
    waiting: dict[int, int] = {}
    """The change in `JoinState.waiting`."""
    ignored: dict[str, int] = {}
    """By topic."""
    unattributed_rejects: dict[str, dict[str, int]] = {}
    """By topic, then reason."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        events = EventCounts()
        for part in parts:
            events.add(part.events)
        return cls(
            events,
            merge_by_key([part.predictions for part in parts], sum),
            merge_by_key([part.matches for part in parts], sum),
            merge_by_key([part.repeats for part in parts], sum),
            merge_by_key([part.waiting for part in parts], sum),
            merge_by_key([part.ignored for part in parts], sum),
            merge_by_key([part.unattributed_rejects for part in parts], lambda each: merge_by_key(each, sum)),
        )


def _add_arrays(arrays: list[Array]) -> Array:
    return reduce(np.add, arrays)


def _merge_arrivals(arrivals: list[tuple[int, int]]) -> tuple[int, int]:
    return min(first for first, _ in arrivals), sum(count for _, count in arrivals)
