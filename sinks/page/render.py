"""The live page and the one-file report."""

import threading
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from sinks.page import charts, columns, health, heat, timeline, trends, wording
from sinks.snapshot import AnalysisView, ModelSnapshot, Snapshot

if TYPE_CHECKING:
    from jinja2 import Environment, Template

REFRESH_SECONDS = 5
MAX_CACHED_PAGES = 16

_OWN_SECTIONS = ("alerts", "timeline", "distributions", "performance", "alert_history", "traffic")
_FIRST = (
    "alerts", "root_cause", "timeline", "distributions", "performance", "estimation", "segments",
    "comparison", "decisions", "multivariate", "serving", "scorers", "review", "data_quality",
)  # fmt: skip
_LAST = ("alert_history", "traffic")

_cached: tuple[Snapshot | None, dict[str | None, str]] = (None, {})
_rendering = (
    threading.Lock()
)  # A report may be made while pages are served, and both use the heat map's cache.


def render_page(snapshot: Snapshot, model: str | None) -> str:
    """The fleet, or the model named, as a page that refreshes itself. LookupError if there is none such."""
    global _cached
    rendered_from, pages = _cached
    if rendered_from is not snapshot or len(pages) >= MAX_CACHED_PAGES:
        pages = {}
        _cached = (snapshot, pages)
    if model not in pages:
        if model is None:
            detailed = list(snapshot.models) if len(snapshot.models) == 1 else []
        elif not (detailed := [each for each in snapshot.models if each.name == model]):
            raise LookupError(f"no model is named {model!r}")
        pages[model] = _render(snapshot, detailed, show_fleet=model is None, live=True)
    return pages[model]


def render_report(snapshot: Snapshot) -> str:
    """The fleet and every model in one self-contained file."""
    return _render(snapshot, health.worst_first(snapshot.models), show_fleet=True, live=False)


def _render(snapshot: Snapshot, detailed: list[ModelSnapshot], *, show_fleet: bool, live: bool) -> str:
    page = _environment().get_template("page.html")
    with _rendering:
        return page.render(snapshot=snapshot, detailed=detailed, show_fleet=show_fleet, live=live)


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
        health=health,
        heat=heat,
        timeline=timeline,
        trends=trends,
        sections=_sections,
        REFRESH_SECONDS=REFRESH_SECONDS,
    )
    return environment
