"""Champion against challenger, from the moment that a second version appears."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import structlog

from detectors.column import Array
from monitor.analyses.comparison.evidence import PairEvidence, trial_view
from monitor.analyses.comparison.history import ComparisonHistory
from monitor.analyses.comparison.pairs import VersionPairs
from monitor.analyses.segments.negatives import Negatives
from monitor.analyses.segments.tracked_values import ABSENT, named
from monitor.common.units import format_time
from monitor.events.batch import Events
from monitor.model.analysis import (
    Analysis,
    ArrivalHooks,
    LifecycleHooks,
    PairHooks,
    RowHooks,
    WindowRows,
)
from monitor.model.drift.history import Window
from monitor.model.pairs import PairFrame
from monitor.model.performance.cohorts import Cohort
from monitor.model.performance.error_stream import losses_of
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.state.frame import boxed
from monitor.state.store import Space
from monitor.state.stored import Stored
from sinks.analyses.comparison import ComparisonView
from sinks.figures import Section

log = structlog.get_logger()
_STATE = b"state"
_RETIRED_KEPT = 100
_PAIR_COLUMNS = ("predicted", "id", "version", "payload", "outcome", "weight")


class ComparisonState(msgspec.Struct):
    shape: str
    compared: VersionPairs = msgspec.field(name="lineup")
    retired: list[dict[str, Any]] = []
    """The final figures of each comparison that has ended, for a backtest's totals."""


class Comparison(Analysis, ArrivalHooks, RowHooks, PairHooks, LifecycleHooks):
    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        settings = self.settings
        self._shape = repr((settings.champion, settings.challenger, settings.threshold, settings.step))
        if (stored := space.load(_STATE, ComparisonState)) and stored.shape != self._shape:
            if stored.compared.pairs:
                log.warning("changed settings restart the comparison of versions", model=model.name)
            space.drop()
        self._open()

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        if self._negatives and (rows := np.flatnonzero(kept & late).tolist()):
            self._negatives.add_late(events.take(rows), np.zeros(len(rows)))

    def on_rows(self, rows: WindowRows) -> None:
        frame, compared = rows.frame, self._compared
        versions = frame.version.tolist()
        only = versions[0] or ABSENT if versions.count(versions[0]) == len(versions) else None
        if only is not None and only == compared.leader and not compared.running():
            compared.counts[only] = compared.counts.get(only, 0) + len(frame)
            return
        values = named(versions)
        compared.admit(values, frame.times, self.settings)
        self._open_evidence()
        names = boxed(values.names)[values.codes]
        running = compared.running()
        for version in {compared.leader or ABSENT, *(each for pair in running for each in pair.versions)}:
            compared.counts[version] = compared.counts.get(version, 0) + int((names == version).sum())
        start = int(frame.times[0] - frame.times[0] % self.settings.window)
        for pair in running:
            for role, version in enumerate(pair.versions):
                count = int(((names == version) & (frame.times >= pair.began)).sum())
                self._evidence[pair.serial].count(start, role, count)
        if self._negatives and running:
            later = frame.take(frame.times >= min(pair.began for pair in running))
            self._negatives.add_rows(later, np.zeros(len(later)))

    def on_window_closed(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        self._compared.close_window(window.end, self.settings)

    def on_pairs(self, cohort: Cohort, pairs: PairFrame) -> None:
        if self._evidence and self._during(cohort):
            self._gathered.append(pairs)
            if self._negatives:
                self._gathered.append(self._negatives.taken_back(pairs))

    def on_cohort_mature(self, cohort: Cohort, time: int) -> None:
        if self._negatives:
            self._gathered += self._negatives.release(cohort)
        self._hand_over()
        for evidence in self._during(cohort):
            if evidence.weigh(cohort.start, final=self._negatives is not None):
                self._report(evidence, time, cohort.start)

    def on_cohort_closed(self, cohort: Cohort) -> None:
        for _ in self._negatives.release(cohort) if self._negatives else ():
            pass
        self._hand_over()
        for evidence in list(self._evidence.values()):
            evidence.close(cohort.start, mature=cohort.mature)
            if cohort.start >= evidence.pair.until:
                self._retire(evidence, cohort.end + self.settings.outcome_horizon)

    def on_reset(self) -> None:
        self.space.drop()
        self._open()

    def totals(self) -> Mapping[str, Any]:
        for evidence in self._evidence.values():
            evidence.resample()
        running = [_fields(evidence, bootstrap=True) for evidence in self._evidence.values()]
        found = self._state.value.retired + [each for each in running if each["labelled"]["challenger"]]
        return {"comparisons": found} if found else {}

    def save(self) -> None:
        self._hand_over()
        for part in (*self._evidence.values(), self._negatives):
            if part:
                part.save()
        self._state.save()
        self._history.save(self.model.kept_from)

    def figures(self, period: Period) -> Section | None:
        """The bootstrap's sample spans a whole comparison, so only a period that holds all of one has it."""
        differences = self._history.final_differences(period)
        for serial, evidence in self._evidence.items():
            to_its_end = period.is_everything or period.end >= min(
                evidence.pair.until, self.model.rows_closed
            )
            if period.start <= evidence.pair.since and to_its_end:
                differences[serial] = evidence.state.peek.differences
        views = tuple(
            trial_view(self.model, first.versions, first.since, total, differences.get(serial, {}))
            for serial, first, total in self._history.totals(period)
            if total.challengers
        )
        if not views:
            return None
        count = sum(view.labelled["challenger"] for view in views)
        return Section(ComparisonView(views, self.model.task.loss_name), count, "labelled prediction")

    def view(self) -> ComparisonView | None:
        # Two versions may meet again while their last comparison still awaits its labels.
        latest = {evidence.pair.versions: evidence for evidence in self._evidence.values()}
        views = tuple(evidence.view(bootstrap=True) for evidence in latest.values())
        return ComparisonView(views, self.model.task.loss_name) if views else None

    @property
    def _compared(self) -> VersionPairs:
        return self._state.value.compared

    def _open(self) -> None:
        fresh = ComparisonState(self._shape, VersionPairs(self.settings.champion))
        self._state = Stored(self.space, _STATE, ComparisonState, lambda: fresh)
        self._history = ComparisonHistory(self.space.child("history"))
        self._evidence: dict[int, PairEvidence] = {}
        self._gathered: list[PairFrame] = []
        fills = self.settings.missing_outcome == "negative"
        self._negatives = Negatives(self.space.child("negatives"), self.model) if fills else None
        self._open_evidence()

    def _open_evidence(self) -> None:
        for pair in self._compared.pairs:
            if pair.serial not in self._evidence:
                if self._negatives:
                    # The rows before this were not kept, so there would be no negatives for them.
                    pair.since = pair.began
                self._evidence[pair.serial] = PairEvidence(
                    self.space.child(str(pair.serial)), self.model, pair, self._history
                )

    def _during(self, cohort: Cohort) -> list[PairEvidence]:
        return [
            evidence
            for evidence in self._evidence.values()
            if evidence.pair.since < cohort.end and cohort.start < evidence.pair.until
        ]

    def _hand_over(self) -> None:
        if not self._gathered:
            return
        frames = [
            PairFrame(each.times, {name: each[name] for name in _PAIR_COLUMNS}) for each in self._gathered
        ]
        pairs, self._gathered = PairFrame.concat(frames), []
        if not len(pairs):
            return
        losses = losses_of(self.model.task, pairs)
        versions = named(pairs.version)
        columns = pairs.columns | {"loss": losses, "version": boxed(versions.names)[versions.codes]}
        usable = PairFrame(pairs.times, columns).take(~np.isnan(losses))
        for evidence in self._evidence.values():
            evidence.add(usable)

    def _report(self, evidence: PairEvidence, time: int, cohort: int) -> None:
        fields = _fields(evidence, bootstrap=False)
        if fields["verdict"] not in ("undecided", *evidence.state.value.verdicts):
            evidence.state.value.verdicts.append(fields["verdict"])
            evidence.resample()
            fields = _fields(evidence, bootstrap=True)
        self._emit(evidence, time, cohort, fields)

    def _retire(self, evidence: PairEvidence, time: int) -> None:
        evidence.resample()
        if (fields := _fields(evidence, bootstrap=True))["labelled"]["challenger"]:
            self._emit(evidence, time, None, fields | {"final": True})
            if self.model.backtest:
                self._state.value.retired = [*self._state.value.retired, fields][-_RETIRED_KEPT:]
        self._history.end(evidence.pair, evidence.state.peek.differences)
        self._compared.pairs.remove(evidence.pair)
        self._evidence.pop(evidence.pair.serial).space.drop()

    def _emit(self, evidence: PairEvidence, time: int, cohort: int | None, fields: Mapping[str, Any]) -> None:
        identity = (evidence.pair.versions, evidence.pair.since, cohort)
        self.model.reporter.emit(
            "comparison", identity, time=format_time(time + self.settings.lateness), **fields
        )


def _fields(evidence: PairEvidence, *, bootstrap: bool) -> dict[str, Any]:
    fields = msgspec.to_builtins(evidence.view(bootstrap=bootstrap)) | {
        "since": format_time(evidence.pair.since)
    }
    return {name: value for name, value in fields.items() if value}
