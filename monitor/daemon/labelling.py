"""Labelling on the page. An answer enters its model as an outcome, whatever the layout of its topic."""

from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from monitor.analyses.review.analysis import Review
from monitor.analyses.review.questions import Question, question_about
from monitor.analyses.review.queue import MAX_CASE_BYTES, CaseQueue, QueuedCase, Reason
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.units import format_time
from monitor.config.analyses.review import REASON_FIELD
from monitor.daemon.posted.senders import SHARED_PARTITION
from monitor.engine.arrival import Arrival, add_arrival
from monitor.events.batch import Events
from monitor.model.monitor import ModelMonitor

ANSWERS_AT_ONCE = 200
_MAX_ANSWER_BYTES = 2 * MAX_CASE_BYTES


class UnknownCase(InputError):
    pass


class Case(BaseModel):
    id: str = Field(description="The prediction's id.")
    time: str = Field(description="The prediction's time.")
    review: Reason = Field(description="`random` or `worst`.")
    case: dict[str, Any] = Field(description="The fields that `review.fields` names, and the features.")
    cut: list[str] = Field(description="Those of them that were too long to keep whole.")
    answer: dict[str, Any] = Field(
        description="The outcome's fields. It is empty until the case is answered."
    )


class Offer(BaseModel):
    waiting: int = Field(description="How many cases have no answer, this one included.")
    case: Case | None = Field(description="Null if no case is waiting.")
    question: Question | None = Field(description="What to ask about it.")


def offer_case(model: ModelMonitor, reason: Reason | None) -> Offer:
    queue, moment = _queue(model), read_clocks()
    if (case := queue.offer(reason, _event_time(model, moment.wall), moment.uptime)) is None:
        return Offer(waiting=len(queue), case=None, question=None)
    question = question_about(case, model.context.task, model.settings)
    return Offer(waiting=len(queue), case=_shown(case), question=question)


def answered_cases(model: ModelMonitor, offset: int) -> list[Case]:
    return list(map(_shown, _queue(model).answered(offset, ANSWERS_AT_ONCE)))


def answer_case(model: ModelMonitor, id: str, answer: dict[str, Any]) -> Case:
    """Raises `InputError` with nothing changed. The same answer again changes nothing."""
    queue, moment, task = _queue(model), read_clocks(), model.context.task
    now, case = _event_time(model, moment.wall), queue.find(id)
    if case is None or model.join.deadline(case.time) <= max(now, model.state.join.settled):
        raise UnknownCase("that case is not in the queue; it was answered elsewhere, or waited too long")
    if foreign := sorted(answer.keys() - set(task.outcome_fields)):
        raise InputError(f"an answer holds {' or '.join(task.outcome_fields)}, and not {foreign[0][:60]}")
    if len(msgspec.json.encode(answer)) > _MAX_ANSWER_BYTES:
        raise InputError(f"the answer is over the limit of {_MAX_ANSWER_BYTES >> 10} KiB")
    fields = {name: [answer.get(name)] for name in task.outcome_fields}
    if isinstance(problem := task.read_outcomes(fields)[0], str):
        raise InputError(problem)
    if answer != case.answer:
        # Of two outcomes the later wins, so a correction must not tie with what it corrects.
        case.answer, case.answered_at = answer, max(now, case.time, case.answered_at + 1)
        queue.record(case)
        times, records = np.array([case.answered_at]), np.zeros(1, np.int64)
        events = Events([id], times, records, [""], [{}], fields | {REASON_FIELD: [case.reason]})
        add_arrival(model, Arrival("outcomes", events, np.full(1, SHARED_PARTITION, np.int32)), moment)
    return _shown(case)


def _queue(model: ModelMonitor) -> CaseQueue:
    review = model.analyses.running.get("review")
    if not isinstance(review, Review) or review.queue is None:
        is_on = "review" in model.analyses.faults
        why = "its review is switched off by a fault" if is_on else "set review.on_page in its config"
        raise InputError(f"{model.name} keeps no cases to label; {why}")
    return review.queue


def _event_time(model: ModelMonitor, wall: int) -> int:
    """For a model that is behind, the wall clock would carry the outcomes' time past its predictions."""
    marks = model.state.predictions
    return min(wall, max(marks.presumed, marks.front))


def _shown(case: QueuedCase) -> Case:
    time = format_time(case.time)
    return Case(
        id=case.id, time=time, review=case.reason, case=case.content, cut=case.cut, answer=case.answer
    )
