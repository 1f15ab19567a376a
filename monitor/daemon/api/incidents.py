"""The routes of incidents, mutes and notes, and the runbook that they point to."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from monitor.common.clock import read_clocks
from monitor.daemon.api.parameters import MODEL, Calls, ModelName
from monitor.engine.incidents import headings, incident
from monitor.engine.mutes import lift_mute, mute_column
from monitor.engine.notes import add_note, note_warning, remove_note
from monitor.model.monitor import ModelMonitor
from sinks.incidents_json import headings_as_json, incident_as_json, mute_as_json, note_as_json
from sinks.runbook import runbook_page

router = APIRouter(prefix=MODEL)
runbook_router = APIRouter()
_UNNAMED = "someone with a token"


class _Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    who: str = Field("", description="Who asks. Tokens have no names, so it is taken on trust.")


class NewMute(_Signed):
    column: str = Field(description="A feature, an output, or a segment such as `carrier=F9`.")
    duration: str = Field(alias="for", description="How long, on the wall clock, such as `3d`.")
    why: str = Field(description="The reason, for others to read.")


class NewNote(_Signed):
    start: str | None = Field(None, alias="from", description="The period's start. By default, now.")
    end: str | None = Field(None, alias="to", description="Its end. Without one, the note marks a moment.")
    text: str = Field(description="What happened.")
    exclude: bool = Field(False, description="Whether to keep the period out of every baseline.")


@runbook_router.get("/runbook", response_class=HTMLResponse)
def runbook() -> str:
    """The runbook of this release, which incidents and notifications link to."""
    return runbook_page()


@router.get("/incidents")
async def list_incidents(model: ModelName, calls: Calls) -> dict[str, Any]:
    """The model's [incidents](incidents.md) of the last year, oldest first."""
    return headings_as_json(await calls.ask_model(model, headings))


@router.get("/incidents/{id}")
async def get_incident(
    model: ModelName, id: Annotated[int, Path(description="The incident's number.")], calls: Calls
) -> dict[str, Any]:
    """One incident with [its evidence](incidents.md#fields)."""
    return incident_as_json(await calls.ask_model(model, lambda own: incident(own, id)))


@router.get("/mutes")
async def list_mutes(model: ModelName, calls: Calls) -> dict[str, Any]:
    """The mutes that are in force."""
    return {"mutes": await calls.ask_model(model, lambda own: [*map(mute_as_json, own.context.alerts.mutes)])}


@router.post("/mutes")
async def post_mute(model: ModelName, mute: NewMute, calls: Calls) -> dict[str, Any]:
    """Stop one column's alerts for a time, as `tidegauge mute` does."""
    asked = mute.column, mute.duration, mute.why, mute.who.strip() or _UNNAMED, read_clocks().wall
    return mute_as_json(await calls.change_model(model, lambda own: mute_column(own, *asked)))


@router.delete("/mutes")
async def delete_mute(
    model: ModelName, column: Annotated[str, Query(description="The muted column.")], calls: Calls
) -> dict[str, Any]:
    """Lift a mute before its time."""
    return mute_as_json(await calls.change_model(model, lambda own: lift_mute(own, column)))


@router.get("/notes")
async def list_notes(model: ModelName, calls: Calls) -> dict[str, Any]:
    """The notes, in order of their start."""
    return {"notes": await calls.ask_model(model, lambda own: [*map(note_as_json, own.context.alerts.notes)])}


@router.post("/notes")
async def post_note(model: ModelName, note: NewNote, calls: Calls) -> dict[str, Any]:
    """Mark a period, as `tidegauge note` does. The answer may have a `warning`."""
    asked = note.start or "", note.end or "", note.text, note.who.strip() or _UNNAMED, read_clocks().wall

    def change(own: ModelMonitor) -> dict[str, Any]:
        added = add_note(own, *asked, exclude=note.exclude)
        warning = note_warning(own, added)
        return note_as_json(added) | ({"warning": warning} if warning else {})

    return await calls.change_model(model, change)


@router.delete("/notes/{id}")
async def delete_note(
    model: ModelName, id: Annotated[int, Path(description="The note's number.")], calls: Calls
) -> dict[str, Any]:
    """Remove a note. Its period is no longer excluded."""
    return note_as_json(await calls.change_model(model, lambda own: remove_note(own, id)))
