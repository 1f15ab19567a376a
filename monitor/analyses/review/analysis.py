"""Sends a random share and the worst cases to people, and keeps the figures to the random part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import structlog

from detectors.column import Array
from monitor.analyses.review.queue import CaseQueue, Reason
from monitor.analyses.review.signals import read_signal
from monitor.analyses.scorers.analysis import Scorers, Then
from monitor.analyses.scorers.sampling import id_hashes, in_sample
from monitor.common.units import BEFORE_TIME, END_OF_TIME, SECOND, format_time
from monitor.config.analyses.review import CONFIDENCE, REASON_FIELD
from monitor.events.batch import Events
from monitor.model.analysis import Analysis, ArrivalHooks, LifecycleHooks
from monitor.model.period import Period
from monitor.model.view import ModelView
from monitor.state.frame import runs, totals_by
from monitor.state.rollups import SummaryTable
from monitor.state.store import Space
from monitor.state.table import TimeTable
from sinks.analyses.review import QueueView, ReviewView, ShownCase
from sinks.figures import Section

log = structlog.get_logger()
_STATE = b"state"
_QUEUE = "queue"
_SEED = 3
_RANDOM, _WORST, _SET_ASIDE = np.eye(3, dtype=np.int64)
_CASES_SHOWN = 10
_CHARACTERS_SHOWN = 300


class ReviewCase(msgspec.Struct):
    id: str
    version: str
    time: int
    content: dict[str, Any]


class Candidate(msgspec.Struct):
    rank: tuple[float, int, str]
    """The worst is the lowest. The id's hash breaks ties."""
    value: float
    case: ReviewCase


class Shortlist(msgspec.Struct):
    signal: str
    candidates: list[Candidate] = []


class ReviewState(msgspec.Struct):
    closed: int = BEFORE_TIME
    sent_random: int = 0
    sent_worst: int = 0
    set_aside: int = 0
    shown: list[ShownCase] = []
    has_queue: bool = False


class Review(Analysis, ArrivalHooks, LifecycleHooks):
    """A random case leaves at once. Of the others, only an open window's worst are kept.

    With `on_page`, each case that leaves also waits in `queue`.
    """

    def __init__(self, model: ModelView, space: Space) -> None:
        super().__init__(model, space)
        review = self.settings.review
        assert review is not None
        self._review = review
        self._state = space.load(_STATE, ReviewState) or ReviewState()
        self._shortlists = TimeTable(space.child("shortlists"), Shortlist)
        self._counts: SummaryTable[Array] = SummaryTable(
            space.child("history"), np.ndarray, self.settings.window, np.add.reduce
        )
        """For each window: the random cases sent, the worst cases sent, and the outcomes set aside."""
        self._fields = self.model.task.prediction_fields if review.fields is None else review.fields
        self._signal = review.worst_by or CONFIDENCE
        has_signal = review.worst_by is not None or model.task.abilities.has_confidence
        self._most = review.worst_per_window if has_signal else 0
        scorer = self.settings.scorers.get(self._signal)
        high_is_bad = (
            review.worst_is == "high" if review.worst_is else scorer and scorer.good_direction == "lower"
        )
        self._sign = -1 if high_is_bad else 1
        self._scorers: Scorers | None = None
        scorers = model.needed(Scorers)
        if self._most and scorer and scorer.in_worker and scorers:
            self._scorers = scorers
            scorers.followers[self._signal] = self._follow
        self._signal_checked = False
        if not review.show_cases:
            self._state.shown = []
        self.queue: CaseQueue | None = None
        if review.on_page and not model.backtest:
            self.queue, self._state.has_queue = CaseQueue(space.child(_QUEUE), self.settings), True
        elif self._state.has_queue:
            space.child(_QUEUE).drop()
            self._state.has_queue = False

    def outcome_chances(self, events: Events) -> Array | None:
        """A window's random cases vary in number, so its cohort must wait for those that it really has."""
        if self._review.other_outcomes:
            return None
        return in_sample(_hashes(events.ids), self._review.random_share) * self._review.answered

    def on_predictions(self, events: Events, kept: Array, late: Array) -> None:
        hashes = _hashes(events.ids)
        is_random = in_sample(hashes, self._review.random_share)
        for row in np.flatnonzero(kept & is_random).tolist():
            self._send(self._case(events, row), "random")
            self._state.sent_random += 1
        self._count(events.times[kept & is_random], _RANDOM)
        if not self._most or self._scorers is not None:
            return
        values = read_signal(self._signal, events, self.model)
        if not self._signal_checked and np.isnan(values).all():
            log.warning(
                "predictions lack the number that review.worst_by names",
                model=self.model.name,
                signal=self._signal,
            )
        self._signal_checked = True
        rows = np.flatnonzero(kept & ~late & ~is_random & ~np.isnan(values))
        windows = events.times[rows] // self.settings.window
        order = np.lexsort((hashes[rows], self._sign * values[rows], windows))
        for part in runs(windows[order]):
            for row in rows[order[part][: self._most]].tolist():
                self._offer(self._case(events, row), int(hashes[row]), float(values[row]))

    def on_outcomes(self, events: Events) -> Sequence[int]:
        self._withdraw_answered(events)
        aside = ~in_sample(_hashes(events.ids), self._review.random_share)
        if self._review.other_outcomes:
            aside &= np.array([reason == "worst" for reason in events.fields[REASON_FIELD]], bool)
        self._state.set_aside += int(aside.sum())
        self._count(events.times[aside], _SET_ASIDE)
        return list(map(int, np.flatnonzero(aside)))

    def on_reset(self) -> None:
        self._send_worst(None)

    def poll(self) -> None:
        closed = self.model.late_before if self._scorers is None else self._scorers.closed
        if (closed := closed - closed % self.settings.window) > self._state.closed:
            self._state.closed = closed
            self._send_worst(closed)
            oldest = (closed - self.settings.outcome_horizon) / SECOND
            self._state.shown = [case for case in self._state.shown if case.time >= oldest]

    def on_input_end(self) -> None:
        self._send_worst(None)

    def totals(self) -> Mapping[str, Any]:
        state = self._state
        return {
            "review": {"random": state.sent_random, "worst": state.sent_worst, "set_aside": state.set_aside}
        }

    def save(self) -> None:
        self.poll()
        if self.queue is not None:
            self.queue.save(max(self.model.late_before, self.model.joined_until))
        self._shortlists.save()
        self._counts.drop_before(self.model.kept_from)
        self._counts.save()
        self.space.save(_STATE, self._state)

    def view(self) -> ReviewView:
        state, signal = self._state, self._signal if self._most else None
        counts = state.sent_random, state.sent_worst, state.set_aside
        queue = self.queue
        queued = None if queue is None else QueueView(len(queue), queue.counts.answered, queue.counts.dropped)
        return ReviewView(self._review.random_share, signal, *counts, tuple(state.shown), queued)

    def figures(self, period: Period) -> Section | None:
        """A case counts at its prediction's time, and an outcome that is set aside at its own."""
        span = (BEFORE_TIME, END_OF_TIME) if period.is_everything else (period.start, period.end)
        counts = self._counts.merged(*span)
        random, worst, set_aside = (0, 0, 0) if counts is None else counts.tolist()
        shown = tuple(case for case in self._state.shown if period.start <= case.time * SECOND < period.end)
        view = replace(self.view(), sent_random=random, sent_worst=worst, set_aside=set_aside, shown=shown)
        return Section(view, random + worst, "case")

    def _withdraw_answered(self, events: Events) -> None:
        """An outcome that the task cannot read, such as a judge's grade alone, answers no case."""
        if self.queue is not None and (rows := self.queue.waits_for(events.ids)):
            own = events.take(rows)
            for id, outcome in zip(own.ids, self.model.task.read_outcomes(own.fields), strict=True):
                if id and not isinstance(outcome, str):
                    self.queue.withdraw(id)

    def _count(self, times: Array, kind: Array) -> None:
        for start, count in totals_by(times - times % self.settings.window).items() if len(times) else ():
            self._counts.add(start, count * kind)

    def _follow(self, events: Events, row: int) -> Then:
        hashes = _hashes(events.ids[row : row + 1])
        if in_sample(hashes, self._review.random_share)[0]:
            return None
        case = self._case(events, row)
        return lambda value: self._offer(case, int(hashes[0]), value)

    def _case(self, events: Events, row: int) -> ReviewCase:
        content = {field: value for field in self._fields if (value := events.fields[field][row]) is not None}
        if self._review.features and events.features[row]:
            content["features"] = events.features[row]
        return ReviewCase(events.ids[row] or "", events.versions[row], int(events.times[row]), content)

    def _offer(self, case: ReviewCase, id_hash: int, value: float) -> None:
        start = case.time - case.time % self.settings.window
        shortlist = self._shortlists.get(start)
        if shortlist is None or shortlist.signal != self._signal:
            shortlist = Shortlist(self._signal)
        candidate, kept = (
            Candidate((self._sign * value, id_hash, case.version), value, case),
            shortlist.candidates,
        )
        if len(kept) < self._most or candidate.rank < kept[-1].rank:
            shortlist.candidates = sorted([*kept, candidate], key=lambda each: each.rank)[: self._most]
            self._shortlists[start] = shortlist

    def _send_worst(self, before: int | None) -> None:
        state = self._state
        for start in self._shortlists.between(None, before):
            shortlist = self._shortlists[start]
            for each in shortlist.candidates:
                self._send(each.case, "worst", signal=shortlist.signal, value=each.value)
            state.sent_worst += len(shortlist.candidates)
            self._count(np.full(len(shortlist.candidates), start), _WORST)
            if self._review.show_cases:
                state.shown = [*map(_shown, shortlist.candidates), *state.shown][:_CASES_SHOWN]
        self._shortlists.drop_before(before)

    def _send(self, case: ReviewCase, reason: Reason, **why: Any) -> None:
        if self.queue is not None:
            self.queue.add(case.id, case.time, reason, case.content)
        about = {"prediction_id": case.id} | ({"version": case.version} if case.version else {})
        self.model.reporter.emit(
            "review",
            (case.id, case.version, case.time),
            **about,
            time=format_time(case.time),
            review=reason,
            **why,
            case=case.content,
        )


def _hashes(ids: Sequence[str | None]) -> Array:
    return id_hashes([name or "" for name in ids], _SEED)


def _shown(candidate: Candidate) -> ShownCase:
    case = candidate.case
    texts = {
        field: (value if isinstance(value, str) else msgspec.json.encode(value).decode())[:_CHARACTERS_SHOWN]
        for field, value in case.content.items()
    }
    return ShownCase(case.id, case.time / SECOND, candidate.value, texts)
