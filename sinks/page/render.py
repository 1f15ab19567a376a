"""The live page and the one-file report."""

import threading
from functools import cache
from typing import TYPE_CHECKING

from sinks.analyses import ANALYSES
from sinks.page import charts, columns, health, heat, timeline, trends, wording
from sinks.snapshot import ModelSnapshot, Snapshot

if TYPE_CHECKING:
    from jinja2 import Environment

REFRESH_SECONDS = 5
MAX_CACHED_PAGES = 16

_FIRST = ("alerts", "root_cause", "timeline", "distributions", "performance")
SECTIONS = tuple(dict.fromkeys((*_FIRST, *ANALYSES, "alert_history", "traffic")))
"""A model's sections, in order. Each is a template in `sections/`, or in `analyses/` with a `view`."""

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
        ANALYSES=ANALYSES,
        SECTIONS=SECTIONS,
        REFRESH_SECONDS=REFRESH_SECONDS,
    )
    return environment
