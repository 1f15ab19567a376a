"""The routes that answer questions about a period."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from monitor.daemon.api.parameters import MODEL, Calls, ModelName
from monitor.engine.periods import (
    MAX_ROWS,
    column_detail,
    parse_comparison,
    parse_span,
    period_figures,
    sampled_rows,
)
from monitor.model.monitor import ModelMonitor
from sinks.figures import ColumnDetail, PeriodFigures, SampledRows
from sinks.figures_json import column_as_json, figures_as_json
from sinks.row_files import MEDIA_TYPES, RowFormat, encode_rows

router = APIRouter(prefix=MODEL)

Start = Annotated[
    str, Query(alias="from", description="The period's start. By default, that of the history.")
]
End = Annotated[str, Query(alias="to", description="Its end, not included. By default, the latest window's.")]
OtherStart = Annotated[
    str, Query(description="The start of a period to compare with, in place of the reference.")
]
OtherEnd = Annotated[str, Query(description="That period's end.")]


@router.get("/figures")
async def get_figures(
    model: ModelName,
    calls: Calls,
    start: Start = "",
    end: End = "",
    compare_from: OtherStart = "",
    compare_to: OtherEnd = "",
    timeline: Annotated[bool, Query(description="Whether to add the figures over time.")] = False,
) -> dict[str, Any]:
    """Every figure for a period, widened to whole windows. [Periods](periods.md) lists the fields."""

    def ask(own: ModelMonitor) -> PeriodFigures:
        zone = own.settings.timezone
        compare = parse_comparison(compare_from, compare_to, zone)
        return period_figures(own, *parse_span(start, end, zone), compare=compare, timeline=timeline)

    return figures_as_json(await calls.ask_model(model, ask))


@router.get("/column")
async def get_column(
    model: ModelName,
    name: Annotated[str, Query(description="The name of a feature or an output.")],
    calls: Calls,
    start: Start = "",
    end: End = "",
    compare_from: OtherStart = "",
    compare_to: OtherEnd = "",
) -> dict[str, Any]:
    """[One column in detail](periods.md#one-column): its distribution, its history and a few rows."""

    def ask(own: ModelMonitor) -> ColumnDetail:
        zone = own.settings.timezone
        compare = parse_comparison(compare_from, compare_to, zone)
        return column_detail(own, name, *parse_span(start, end, zone), compare=compare)

    return column_as_json(await calls.ask_model(model, ask))


@router.get("/rows")
async def get_rows(
    model: ModelName,
    calls: Calls,
    start: Start = "",
    end: End = "",
    form: Annotated[RowFormat, Query(alias="format", description="`csv`, `json` or `parquet`.")] = "csv",
    limit: Annotated[int, Query(ge=1, le=MAX_ROWS, description="The most rows to give.")] = MAX_ROWS,
) -> Response:
    """The [sampled rows](periods.md#sampled-rows) of a period, with their features, outputs and labels."""

    def ask(own: ModelMonitor) -> SampledRows:
        return sampled_rows(own, *parse_span(start, end, own.settings.timezone), limit)

    body = await run_in_threadpool(encode_rows, await calls.ask_model(model, ask), form)
    headers = {} if form == "json" else {"Content-Disposition": f'attachment; filename="rows.{form}"'}
    return Response(body, media_type=MEDIA_TYPES[form], headers=headers)
