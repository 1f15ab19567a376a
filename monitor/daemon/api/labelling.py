"""The routes behind labelling on the page. Cases hold users' texts, so even reading them is a `POST`."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from monitor.analyses.review.queue import Reason
from monitor.daemon.api.parameters import MODEL, Calls, ModelName
from monitor.daemon.labelling import Case, Offer, answer_case, answered_cases, offer_case
from monitor.events.errors import Refusal
from monitor.events.formats.plain import to_plain
from monitor.events.limits import MAX_ID_LENGTH

router = APIRouter(prefix=MODEL + "/review")


class NewAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(max_length=MAX_ID_LENGTH, description="The case's id.")
    answer: dict[str, Any] = Field(description='The fields of an outcome, such as `{"label": 1}`.')


class Answered(BaseModel):
    cases: list[Case] = Field(
        description="Up to 200. Ask again with a greater `offset` until there are none."
    )


@router.post("/next")
async def next_case(
    model: ModelName,
    calls: Calls,
    only: Annotated[Reason | None, Query(description="`random` or `worst`. By default, both.")] = None,
) -> Offer:
    """A case [to label](../how-to/review.md#label-on-the-page). It then goes to the back for five minutes."""
    return await calls.ask_model(model, lambda own: offer_case(own, only))


@router.post("/answers")
async def post_answer(model: ModelName, given: NewAnswer, calls: Calls) -> Case:
    """Answer a case, or correct its answer. The reply comes once the outcome is on disk."""
    try:
        id, answer = to_plain(given.id), to_plain(given.answer)
    except Refusal as refusal:
        raise HTTPException(400, refusal.detail) from None
    return await calls.change_model(model, lambda own: answer_case(own, id, answer))


@router.post("/export")
async def export_answers(
    model: ModelName,
    calls: Calls,
    offset: Annotated[int, Query(ge=0, description="How many cases to pass over.")] = 0,
) -> Answered:
    """The cases that were answered on the page and are within `outcome_horizon`, oldest window first."""
    return Answered(cases=await calls.ask_model(model, lambda own: answered_cases(own, offset)))
