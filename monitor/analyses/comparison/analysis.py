"""Champion against challenger, from the moment that a second version appears."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import structlog

from detectors.column import Array
from monitor.analyses.comparison.evidence import PairEvidence
from monitor.analyses.comparison.pairs import VersionPairs
from monitor.analyses.segments.negatives import Negatives
from monitor.analyses.segments.tracked_values import ABSENT, named
from monitor.common.units import format_time
from monitor.events.batch import Events
from monitor.model.analysis import Analysis, WindowRows
from monitor.model.drift.history import Window
from monitor.model.monitor import ModelMonitor
from monitor.model.performance.cohorts import Cohort
from monitor.model.performance.error_stream import losses_of
from monitor.state.frame import Frame, boxed
from monitor.state.store import Space
from sinks.analyses.comparison import ComparisonView

log = structlog.get_logger()
_STATE = b"state"
_RETIRED_KEPT = 100
_PAIR_COLUMNS = ("predicted", "id", "version", "payload", "outcome", "weight")


class ComparisonState(msgspec.Struct):
    shape: str
    lineup: VersionPairs
    retired: list[dict[str, Any]] = []
    """The last word on each comparison that is over, for a backtest's totals."""


def create(model: ModelMonitor, space: Space) -> Analysis | None:
    return Comparison(model, space) if model.settings.has_outcomes and not model.settings.spark else None


class Comparison(Analysis):
    def __init__(self, model: ModelMonitor, space: Space) -> None:
        super().__init__(model, space)
        settings = self.settings
        self._shape = repr((settings.champion, settings.challenger, settings.threshold, settings.step))
        state = space.load(_STATE, ComparisonState)
        if state is not None and state.shape != self._shape:
            if state.lineup.bouts:
                log.warning("changed settings restart the comparison of versions", model=model.name)
            space.drop()
            state = None
        self._open(state)

    def see_predictions(self, events: Events, kept: Array, late: Array) -> None:
        if self._negatives and (rows := np.flatnonzero(kept & late).tolist()):
            self._negatives.add_late(events.take(rows), np.zeros(len(rows)))

    def add_rows(self, rows: WindowRows) -> None:
        frame, lineup = rows.frame, self._lineup
        versions, self._changed = frame["version"].tolist(), True
        only = versions[0] or ABSENT if versions.count(versions[0]) == len(versions) else None
        if only is not None and only == lineup.leader and not lineup.running():
            lineup.counts[only] = lineup.counts.get(only, 0) + len(frame)
            return
        values = named(versions)
        lineup.admit(values, frame.times, self.settings)
        self._open_trials()
        names = boxed(values.names)[values.codes]
        running = lineup.running()
        for version in {lineup.leader or ABSENT, *(each for bout in running for each in bout.versions)}:
            lineup.counts[version] = lineup.counts.get(version, 0) + int((names == version).sum())
        start = int(frame.times[0] - frame.times[0] % self.settings.window)
        for bout in running:
            for role, version in enumerate(bout.versions):
                count = int(((names == version) & (frame.times >= bout.began)).sum())
                self._trials[bout.serial].count(start, role, count)
        if self._negatives and running:
            later = frame.take(frame.times >= min(bout.began for bout in running))
            self._negatives.add_rows(later, np.zeros(len(later)))

    def close_window(self, window: Window, scores: Mapping[str, Mapping[str, float]]) -> None:
        self._lineup.close_window(window.end, self.settings)
        self._changed = True

    def add_pairs(self, cohort: Cohort, pairs: Frame) -> None:
        if self._trials and self._during(cohort):
            self._gathered.append(pairs)
            if self._negatives:
                self._gathered.append(self._negatives.taken_back(pairs))

    def mature(self, cohort: Cohort, time: int) -> None:
        if self._negatives:
            self._gathered += self._negatives.release(cohort)
        self._hand_over()
        for trial in self._during(cohort):
            if trial.weigh(cohort.start, final=self._negatives is not None):
                self._report(trial, time, cohort.start)

    def close_cohort(self, cohort: Cohort) -> None:
        for _ in self._negatives.release(cohort) if self._negatives else ():
            pass
        self._hand_over()
        for trial in list(self._trials.values()):
            trial.close(cohort.start, mature=cohort.mature)
            if cohort.start >= trial.bout.until:
                self._retire(trial, cohort.end + self.settings.outcome_horizon)

    def forget(self) -> None:
        self.space.drop()
        self._open(None)

    def totals(self) -> Mapping[str, Any]:
        for trial in self._trials.values():
            trial.resample()
        running = [_fields(trial, bootstrap=True) for trial in self._trials.values()]
        found = self._retired + [each for each in running if each["labelled"]["challenger"]]
        return {"comparisons": found} if found else {}

    def save(self) -> None:
        self._hand_over()
        for part in (*self._trials.values(), self._negatives):
            if part:
                part.save()
        if self._changed:
            self.space.save(_STATE, ComparisonState(self._shape, self._lineup, self._retired))
            self._changed = False

    def view(self) -> ComparisonView | None:
        # Two versions may meet again while their last comparison still awaits its labels.
        latest = {trial.bout.versions: trial for trial in self._trials.values()}
        views = tuple(trial.view(bootstrap=True) for trial in latest.values())
        return ComparisonView(views, self.context.task.loss_name) if views else None

    def _open(self, state: ComparisonState | None) -> None:
        self._lineup = state.lineup if state else VersionPairs(self.settings.champion)
        self._retired = state.retired if state else []
        self._changed = state is None
        self._trials: dict[int, PairEvidence] = {}
        self._gathered: list[Frame] = []
        fills = self.settings.missing_outcome == "negative"
        self._negatives = Negatives(self.space.child("negatives"), self.model) if fills else None
        self._open_trials()

    def _open_trials(self) -> None:
        for bout in self._lineup.bouts:
            if bout.serial not in self._trials:
                if self._negatives:
                    # The rows before this were not kept, so there would be no negatives for them.
                    bout.since = bout.began
                self._trials[bout.serial] = PairEvidence(
                    self.space.child(str(bout.serial)), self.context, bout
                )

    def _during(self, cohort: Cohort) -> list[PairEvidence]:
        return [
            trial
            for trial in self._trials.values()
            if trial.bout.since < cohort.end and cohort.start < trial.bout.until
        ]

    def _hand_over(self) -> None:
        if not self._gathered:
            return
        frames = [Frame(each.times, {name: each[name] for name in _PAIR_COLUMNS}) for each in self._gathered]
        pairs, self._gathered = Frame.concat(frames), []
        if not len(pairs):
            return
        losses = losses_of(self.context.task, pairs)
        versions = named(pairs["version"])
        columns = pairs.columns | {"loss": losses, "version": boxed(versions.names)[versions.codes]}
        usable = Frame(pairs.times, columns).take(~np.isnan(losses))
        for trial in self._trials.values():
            trial.add(usable)

    def _report(self, trial: PairEvidence, time: int, cohort: int) -> None:
        fields = _fields(trial, bootstrap=False)
        if fields["verdict"] not in ("undecided", *trial.state.verdicts):
            trial.state.verdicts.append(fields["verdict"])
            trial.resample()
            fields = _fields(trial, bootstrap=True)
        self._emit(trial, time, cohort, fields)

    def _retire(self, trial: PairEvidence, time: int) -> None:
        trial.resample()
        if (fields := _fields(trial, bootstrap=True))["labelled"]["challenger"]:
            self._emit(trial, time, None, fields | {"final": True})
            if self.context.backtest:
                self._retired = [*self._retired, fields][-_RETIRED_KEPT:]
        self._lineup.bouts.remove(trial.bout)
        self._trials.pop(trial.bout.serial).space.drop()
        self._changed = True

    def _emit(self, trial: PairEvidence, time: int, cohort: int | None, fields: Mapping[str, Any]) -> None:
        identity = (trial.bout.versions, trial.bout.since, cohort)
        self.context.reporter.emit(
            "comparison", identity, time=format_time(time + self.settings.lateness), **fields
        )


def _fields(trial: PairEvidence, *, bootstrap: bool) -> dict[str, Any]:
    fields = msgspec.to_builtins(trial.view(bootstrap=bootstrap)) | {"since": format_time(trial.bout.since)}
    return {name: value for name, value in fields.items() if value}
