"""The parameters of the page's address."""

from typing import Annotated

from fastapi import Query

from sinks.page.address import Address


async def read_address(
    *,
    model: Annotated[str, Query(description="Show this model.")] = "",
    column: Annotated[str, Query(description="Show this column of the model.")] = "",
    incident: Annotated[str, Query(description="Show the incident of this number, or the `latest`.")] = "",
    last: Annotated[str, Query(description="A period up to the latest window: `6h`, `7d` or `all`.")] = "",
    start: Annotated[str, Query(alias="from", description="A period's start, in place of `last`.")] = "",
    end: Annotated[str, Query(alias="to", description="Its end, not included.")] = "",
    compare: Annotated[str, Query(description="`previous` compares it with the period before.")] = "",
    compare_from: Annotated[str, Query(description="The start of another period to compare with.")] = "",
    compare_to: Annotated[str, Query(description="That period's end.")] = "",
    label: Annotated[
        list[str] | None, Query(description="List only models with this `NAME=VALUE`. It may be repeated.")
    ] = None,
) -> Address:
    labels = tuple(dict.fromkeys(filter(None, label or ())))
    return Address(model, column, incident, last, start, end, compare, compare_from, compare_to, labels)
