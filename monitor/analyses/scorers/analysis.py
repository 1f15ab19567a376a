"""Scores from a field, a model, a judge or a plug-in, each with windows and a reference of its own."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import structlog
from xxhash import xxh3_64_hexdigest

from detectors.column import Array
from detectors.scorers.topics import unit
from monitor.analyses.scorers.agreement import Agreement
from monitor.analyses.scorers.asking import AskingWorker
from monitor.analyses.scorers.cases import event_name, has_any, sampled_cases, score_keys
from monitor.analyses.scorers.pairing import Case, FieldJoin
from monitor.analyses.scorers.windows import ScorerWindows
from monitor.analyses.scorers.worker import CaseQueue, Reply, Worker
from monitor.common.errors import InputError
from monitor.common.units import BEFORE_TIME
from monitor.common.values import MAX_MAGNITUDE, to_numbers
from monitor.common.vectors import parse
from monitor.config.analyses.scorers import ScorerSettings
from monitor.events.batch import Events
from monitor.llm.budget import Spending, today
from monitor.model.analysis import Analysis, ArrivalHooks, LifecycleHooks, RowHooks
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.reference.drift import DriftReference
from monitor.reference.versions import ReferenceVersion
from monitor.state.store import Space
from sinks.analyses.scorers import OVER_BUDGET, ScorersView, ScorerView
from sinks.figures import Section

log = structlog.get_logger()
ALERT = "score_drift"
_STATE = b"state"
_ERRORS_LOGGED = 100
# Settings that can change without changing what a score means.
_NOT_MEANING: dict[str, Any] = dict.fromkeys(("sample", "timeout", "budget", "label_field"), True) | {
    "endpoint": {"url", "key", "ca"}
}
Then: TypeAlias = Callable[[float], None] | None


class ScorersState(msgspec.Struct):
    closed: int = BEFORE_TIME
    """Every window before this is closed."""
    spaces: dict[str, str] = msgspec.field(name="tracks", default_factory=dict)
    """For each scorer, the name of its space, which changes with what its scores mean."""
    waiting: dict[str, int] = {}
    """Cases in the worker's queue, which is not stored."""
    reference: tuple[int, int] | None = msgspec.field(name="edition", default=None)
    """The model's reference: its `version` and `baseline`."""
    deaths: int = 0
    spending: dict[str, Spending] = {}
    """By the scorer's name, so that a change of its settings does not renew its budget."""


class PendingScore(NamedTuple):
    scorer: str
    name: str
    time: int
    key: int
    then: Then


class Scorers(Analysis, ArrivalHooks, RowHooks, LifecycleHooks):
    alerts = (ALERT,)

    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        self._state = state = space.load(_STATE, ScorersState) or ScorersState()
        scorers = self.settings.scorers
        homes = {name: _home(name, scorer) for name, scorer in scorers.items()}
        for name, home in state.spaces.items():
            if homes.get(name) != home:
                log.warning("a change of a scorer resets its scores", model=model.name, scorer=name)
                space.child(home).drop()
        self._windows = {
            name: ScorerWindows(name, scorers[name], self.model, space.child(homes[name])) for name in homes
        }
        self._pairings = {
            name: FieldJoin(space.child(homes[name]).child("pairing"), self.settings.outcome_horizon)
            for name, scorer in scorers.items()
            if scorer.in_worker and scorer.from_outcome
        }
        for name in state.waiting.keys() & self._windows.keys():
            self._windows[name].count("lost", state.waiting[name])
        state.spaces, state.waiting = homes, {}
        self._worker: Worker[PendingScore] = Worker(scorers)
        self._asking: dict[str, AskingWorker[PendingScore]] = {
            name: AskingWorker(scorer, state.spending.get(name))
            for name, scorer in scorers.items()
            if scorer.endpoint
        }
        self._queues: list[CaseQueue[PendingScore]] = [self._worker, *self._asking.values()]
        self._agreements = {
            name: Agreement(scorer, field, model, space.child(homes[name]).child(f"labels {field}"))
            for name, scorer in scorers.items()
            if (field := self.settings.label_field_of(scorer))
        }
        self._deaths_before = state.deaths
        self._logged: set[tuple[str, str | int]] = set()
        self._reads_outcomes = any(scorer.from_outcome for scorer in scorers.values())
        self.followers: dict[str, Callable[[Events, int], Then]] = {}
        """By scorer: given a prediction that goes to the worker, what to call with its score."""
        for name in sorted(self._windows.keys() - set(self.settings.never_alert_on)):
            model.alerts.add_gauge(ALERT, self._windows[name].ratios)
        self._alert(state.closed)

    @property
    def closed(self) -> int:
        return self._state.closed

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        for name, windows in self._windows.items():
            scorer = windows.scorer
            if pairing := self._pairings.get(name):
                for row, case in sampled_cases(events, kept, scorer.from_prediction, scorer.sample):
                    time, key = int(events.times[row]), event_name(events, row)
                    for met in pairing.add_prediction(key, time, events.versions[row], case):
                        self._submit(name, key, *met)
            elif scorer.in_worker:
                follower = self.followers.get(name)
                for row, case in sampled_cases(events, kept & ~late, scorer.from_prediction, scorer.sample):
                    then = follower(events, row) if follower else None
                    self._submit(
                        name,
                        event_name(events, row),
                        int(events.times[row]),
                        events.versions[row],
                        case,
                        then,
                    )
            elif scorer.side == "predictions":
                self._read_field(windows, events, kept & ~late)

    def on_outcomes(self, events: Events) -> Sequence[int]:
        """An outcome that holds scorers' fields and none of the task's is not joined."""
        ours = np.zeros(len(events), bool)
        for name, windows in self._windows.items():
            if not (fields := windows.scorer.from_outcome):
                continue
            ours |= (present := has_any(events, fields))
            if pairing := self._pairings.get(name):
                for row, case in sampled_cases(events, present, fields, windows.scorer.sample):
                    for met in pairing.add_outcome(event_name(events, row), int(events.times[row]), case):
                        self._submit(name, event_name(events, row), *met)
            else:
                self._read_field(windows, events, present)
        for name, agreement in self._agreements.items():
            ours |= (present := has_any(events, [agreement.field]))
            for row, case in sampled_cases(
                events, present, [agreement.field], self._windows[name].scorer.sample
            ):
                agreement.add_label(event_name(events, row), int(events.times[row]), case[agreement.field])
        if not ours.any():
            return ()
        return list(map(int, np.flatnonzero(ours & ~has_any(events, self.model.task.outcome_fields))))

    def on_reference(self, reference: ReferenceVersion | None, inputs: DriftReference | None) -> None:
        """The scores relearn their normal when the model gets a new reference, but not at a refit of it."""
        if reference is None:
            return
        known, self._state.reference = self._state.reference, (reference.version, reference.baseline)
        if known is not None and known[0] != reference.version and known[1] != reference.baseline:
            for windows in self._windows.values():
                windows.relearn_from(self.model.rows_closed)
        for windows in self._windows.values():
            windows.take_vectors(reference)

    def on_reset(self) -> None:
        for windows in self._windows.values():
            windows.forget_windows()
        for agreement in self._agreements.values():
            agreement.forget_windows()

    def poll(self) -> None:
        self._collect()
        model, window = self.model, self.settings.window
        times = [model.late_before, model.rows_closed]
        if self._reads_outcomes:
            times.append(model.joined_until)
        if min(times) - min(times) % window <= self.closed:
            return
        # A window waits for its cases in the worker, which the queue bounds.
        complete = min([*times, *(ticket.time for ticket in self._tickets())]) // window * window
        if complete > self.closed:
            self._close_windows(complete)
            self._state.closed = complete
            for pairing in self._pairings.values():
                pairing.expire(complete)
            for agreement in self._agreements.values():
                agreement.expire(min(complete, model.joined_until))
            for windows in self._windows.values():
                windows.age(complete)

    def on_input_end(self) -> None:
        self.poll()
        self._close_windows(None)

    def totals(self) -> Mapping[str, Any]:
        totals = {name: windows.totals() for name, windows in self._windows.items()}
        for name, asking in self._asking.items():
            totals[name]["budget"] = asdict(asking.budget_view())
        for name, agreement in self._agreements.items():
            totals[name]["agreement"] = asdict(agreement.view())
        return {"scorers": totals}

    def save(self) -> None:
        self.poll()
        self._state.waiting = dict(Counter(ticket.scorer for ticket in self._tickets()))
        self._state.spending = {name: asking.budget.spending for name, asking in self._asking.items()}
        self._state.deaths = self._deaths_before + self._worker.deaths
        for parts in (self._windows, self._pairings, self._agreements):
            for part in parts.values():
                part.save()
        self.space.save(_STATE, self._state)

    def view(self) -> ScorersView:
        views = {
            name: self._with_judging(name, windows.view(self._state.waiting.get(name, 0)))
            for name, windows in self._windows.items()
        }
        has_worker = any(each.in_worker and not each.endpoint for each in self.settings.scorers.values())
        return ScorersView(views, self._state.deaths if has_worker else None)

    def figures(self, period: Period) -> Section:
        waiting = self._state.waiting
        views = {
            name: self._with_judging(name, windows.figures(period, waiting.get(name, 0)), period)
            for name, windows in self._windows.items()
        }
        return Section(
            replace(self.view(), scorers=views), sum(view.count for view in views.values()), "score"
        )

    def close(self) -> None:
        for queue in self._queues:
            queue.close()

    def _tickets(self) -> list[PendingScore]:
        return [ticket for queue in self._queues for ticket in queue.tickets]

    def _with_judging(self, name: str, view: ScorerView, period: Period | None = None) -> ScorerView:
        if (asking := self._asking.get(name)) is None:
            return view
        agreement = self._agreements[name].view(period) if name in self._agreements else None
        return replace(view, budget=asking.budget_view(), agreement=agreement, problem=asking.problem)

    def _read_field(self, windows: ScorerWindows, events: Events, wanted: Array) -> None:
        sent = events.fields[windows.scorer.field]
        if dimensions := windows.scorer.dimensions:
            values = np.array([_vector(each, dimensions) for each in sent], np.float32)
            usable = ~np.isnan(values[:, 0])
            invalid = ~usable & has_any(events, [windows.scorer.field])
        else:
            values, invalid = to_numbers(sent)
            usable = ~np.isnan(values)
        windows.count("failed", int((wanted & invalid).sum()))
        windows.count("missing", int((wanted & ~usable & ~invalid).sum()))
        rows = np.flatnonzero(wanted & usable)
        keys = score_keys([(event_name(events, row), events.versions[row]) for row in rows.tolist()])
        windows.add(events.times[rows], keys, values[rows], self.closed)

    def _submit(self, scorer: str, name: str, time: int, version: str, case: Case, then: Then = None) -> None:
        ticket = PendingScore(scorer, name, time, int(score_keys([(name, version)])[0]), then)
        if not self._asking.get(scorer, self._worker).submit(scorer, case, ticket):
            self._windows[scorer].count("skipped")
        if self.model.backtest:
            self._collect()

    def _collect(self) -> None:
        """A backtest waits, so that its results are complete and repeatable."""
        replies = (each for queue in self._queues for each in queue.replies(wait=self.model.backtest))
        for ticket, reply in replies:
            windows = self._windows[ticket.scorer]
            values = np.array([reply.value], np.float32 if windows.scorer.gives_vectors else float)
            if reply.over_budget:
                windows.count(OVER_BUDGET)
                self._warn_once(windows, "a scorer has spent its budget for today", today())
            elif reply.error is not None:
                self._fail(windows, reply)
            elif not (np.abs(values, dtype=float) <= MAX_MAGNITUDE).all():
                windows.count("missing")
            else:
                windows.add(np.array([ticket.time]), np.array([ticket.key], np.uint64), values, self.closed)
                if agreement := self._agreements.get(ticket.scorer):
                    agreement.add_score(ticket.name, ticket.time, float(values[0]))
                if ticket.then is not None:
                    ticket.then(float(values[0]))

    def _fail(self, windows: ScorerWindows, reply: Reply) -> None:
        fault = "cannot use its endpoint" if windows.scorer.endpoint else "cannot be loaded"
        if self.model.backtest and not reply.loaded:
            raise InputError(f"the scorer {windows.name} of {self.model.name} {fault}: {reply.error}")
        windows.count("failed")
        event = "a scorer failed on a case" if reply.loaded else f"a scorer {fault}"
        self._warn_once(windows, event, str(reply.error), cause=reply.error)

    def _warn_once(self, windows: ScorerWindows, event: str, key: str | int, **details: Any) -> None:
        if (seen := (windows.name, key)) not in self._logged and len(self._logged) < _ERRORS_LOGGED:
            self._logged.add(seen)
            log.warning(event, model=self.model.name, scorer=windows.name, **details)

    def _close_windows(self, before: int | None) -> None:
        """In step, so that the alert does not depend on which scores came first. None ends the input."""
        scorers = self._windows.values()
        for start in sorted({start for windows in scorers for start in windows.open_windows(before)}):
            for windows in scorers:
                windows.close_window(start)
            if before is not None:
                self._alert(start + self.settings.window)

    def _alert(self, time: int) -> None:
        silenced = self.settings.never_alert_on
        causes = [
            cause
            for name, windows in self._windows.items()
            for cause in windows.state.peek.causes
            if name not in silenced and cause.column not in silenced
        ]
        self.model.alerts.update(ALERT, causes, time + self.settings.lateness)


def _home(name: str, scorer: ScorerSettings) -> str:
    meaning = scorer.model_dump(exclude=_NOT_MEANING, exclude_defaults=True)
    return xxh3_64_hexdigest(msgspec.json.encode([name, meaning], order="sorted"))


def _vector(value: Any, dimensions: int) -> Array:
    """Of unit length, or with NaN in it."""
    value = parse(value) if type(value) is str else value
    if isinstance(value, list) and len(value) == dimensions and (numbers := to_numbers(value)[0]).any():
        return unit(numbers)
    return np.full(dimensions, np.nan)
