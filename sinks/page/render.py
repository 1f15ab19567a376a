"""The live page and the one-file report."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from sinks.page import charts, columns, fleet, health, heat, timeline, trends, wording
from sinks.page.address import Address, Answer
from sinks.snapshot import AnalysisView, ModelSnapshot, Snapshot

if TYPE_CHECKING:
    from jinja2 import Environment, Template

REFRESH_SECONDS = 5

_OWN_SECTIONS = (
    "incidents", "timeline", "explained_incidents", "distributions", "performance", "actions",
    "alert_history", "traffic",
)  # fmt: skip
_FIRST = (
    "incidents", "timeline", "explained_incidents", "root_cause", "versions", "distributions", "performance",
    "estimation", "segments", "comparison", "decisions", "multivariate", "serving", "scorers", "review",
    "data_quality",
)  # fmt: skip
_LAST = ("actions", "alert_history", "traffic")

# A report may be made while pages are served, and both use the heat map's cache.
_rendering = threading.Lock()


def model_shown(snapshot: Snapshot, address: Address) -> ModelSnapshot | None:
    """The model named, or the only one that there is."""
    if address.model:
        return next((each for each in snapshot.models if each.name == address.model), None)
    is_alone = len(snapshot.models) == 1 and not (snapshot.starting or address.label)
    return snapshot.models[0] if is_alone else None


def render_page(
    snapshot: Snapshot, address: Address, answer: Answer | None = None, can_write: bool = False
) -> str:
    """The page that keeps itself current. Without an answer, a model shows its latest figures."""
    show_fleet, model, answer = not address.model, model_shown(snapshot, address), answer or Answer()
    if model is not None:
        address = replace(address, model=model.name)
        model = answer.figures.shown_in(model) if answer.figures else model
    return _render(
        snapshot=snapshot,
        detailed=[model] if model else [],
        show_fleet=show_fleet,
        live=True,
        address=address,
        answer=answer,
        can_write=can_write,
    )


def render_report(snapshot: Snapshot) -> str:
    """The fleet and every model in one self-contained file."""
    return _render(
        snapshot=snapshot,
        detailed=health.worst_first(snapshot.models, live=False),
        show_fleet=True,
        live=False,
        address=Address(),
        answer=Answer(),
        can_write=False,
    )


def _render(**context: Any) -> str:
    page = _environment().get_template("page.html")
    with _rendering:
        return page.render(context)


def _sections(model: ModelSnapshot) -> Iterator[tuple["str | Template", AnalysisView | None]]:
    """Each section's template, with its view if it is an analysis's. New analyses come before `_LAST`."""
    for name in dict.fromkeys((*_FIRST, *model.analyses, *_LAST)):
        if name in _OWN_SECTIONS:
            yield f"sections/{name}.html", None
        elif view := model.analyses.get(name):
            source = getattr(view, "template", None)
            yield _compile(source) if source else f"analyses/{name}.html", view


@cache
def _compile(source: str) -> "Template":
    return _environment().from_string(source)


@cache
def _environment() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sinks.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({name: getattr(wording, name) for name in wording.__all__})
    environment.globals.update(
        charts=charts,
        columns=columns,
        fleet=fleet,
        health=health,
        heat=heat,
        timeline=timeline,
        trends=trends,
        sections=_sections,
        Address=Address,
        REFRESH_SECONDS=REFRESH_SECONDS,
    )
    return environment
