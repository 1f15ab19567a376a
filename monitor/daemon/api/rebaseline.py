"""The route that accepts a new normal."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from monitor.common.errors import InputError
from monitor.daemon.api.parameters import MODEL, Calls, ModelName
from monitor.engine.periods import parse_span
from monitor.engine.rebaseline import rebaseline_on_period, undo_rebaseline
from monitor.model.monitor import ModelMonitor

router = APIRouter(prefix=MODEL)


class RebaselineRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: str = Field("", alias="from", description="The start of the period that is to be the reference.")
    end: str = Field("", alias="to", description="Its end, not included.")
    undo: bool = Field(False, description="Go back to the previous reference, in place of giving a period.")


class Rebaselined(BaseModel):
    message: str = Field(description="What was done, with any warning, as when the period holds an incident.")


@router.post("/rebaseline")
async def rebaseline(model: ModelName, request: RebaselineRequest, calls: Calls) -> Rebaselined:
    """Make a period of the stream the model's reference, as `tidegauge rebaseline` does."""

    def change(own: ModelMonitor) -> str:
        if own.settings.spark:
            raise InputError(f"rebaseline does not work with spark; give {model} another reference file")
        start, end = parse_span(request.start, request.end, own.settings.timezone)
        if request.undo and start is None and end is None:
            return undo_rebaseline(own)
        if request.undo or start is None or end is None:
            raise InputError("give either from and to, or undo")
        return rebaseline_on_period(own, start, end)

    return Rebaselined(message=await calls.change_model(model, change))
