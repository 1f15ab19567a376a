"""The route that lists the models."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from sinks.page import health
from sinks.snapshot import ModelSnapshot, Snapshot

router = APIRouter(prefix="/api/v1")


async def _visible(request: Request) -> Snapshot:
    snapshot: Snapshot = request.app.state.visible(request.state.access)
    return snapshot


VisibleSnapshot = Annotated[Snapshot, Depends(_visible)]
"""The latest snapshot, with only the models that the caller may read."""


class FiringAlert(BaseModel):
    name: str = Field(description="The kind of alert, such as `input_drift`.")
    severity: str = Field(description="`warning` or `critical`.")
    since: datetime = Field(description="The event time at which it began.")
    causes: list[str] = Field(description="A sentence for each cause.")


class FleetModel(BaseModel):
    name: str = Field(description="Its name in the config.")
    task: str = Field(description="The kind of model, such as `binary`.")
    status: str = Field(description="`learning`, `monitoring` or `disabled`.")
    labels: dict[str, str] = Field(description="Its own labels from the config.")
    predictions: int = Field(description="Predictions accepted since the state was created.")
    outcomes: int = Field(description="Outcomes accepted.")
    matched: int = Field(description="Predictions joined with an outcome.")
    metrics: dict[str, float] = Field(description="Its latest performance, once there is any.")
    start: datetime | None = Field(description="The start of the period that `metrics` covers.")
    end: datetime | None = Field(description="Its end. The `figures` route answers for any other period.")
    labelled: int = Field(description="The labelled predictions behind `metrics`.")
    alerts: list[FiringAlert] = Field(description="The alerts that are firing.")


class Fleet(BaseModel):
    time: datetime = Field(description="When these figures were taken.")
    models: list[FleetModel] = Field(description="Worst first.")


@router.get("/models")
async def list_models(snapshot: VisibleSnapshot) -> Fleet:
    """The models that the token may read, with their counts and firing alerts."""
    return Fleet(time=_time(snapshot.taken), models=list(map(_describe, health.worst_first(snapshot.models))))


def _describe(model: ModelSnapshot) -> FleetModel:
    return FleetModel(
        name=model.name,
        task=model.task,
        status=model.status,
        labels=dict(model.labels),
        predictions=model.counts.predictions,
        outcomes=model.counts.outcomes,
        matched=model.counts.matched,
        metrics=dict(model.performance.report.metrics) if model.performance else {},
        start=_time(model.performance.start) if model.performance else None,
        end=_time(model.performance.end) if model.performance else None,
        labelled=model.performance.labelled if model.performance else 0,
        alerts=[
            FiringAlert(
                name=alert.name,
                severity=alert.severity,
                since=_time(health.since(alert)),
                causes=[cause.summary for cause in alert.causes],
            )
            for alert in health.firing(model)
        ],
    )


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
