"""Line charts, drawn as SVG by pygal and coloured by the page's style sheet.

They are given numbers and our own words only. Users' text goes through the templates, which escape it.
"""

from collections.abc import Sequence
from math import inf
from typing import Any

from markupsafe import Markup

from detectors.performance.report import Report
from sinks.page.timeline import Axis
from sinks.page.trends import Trend, estimated_part

Line = Sequence[tuple[float, float | None]]

_DIAGONAL = ((0, 0), (1, 1))
_PADDING = 2
"""pygal pads each side of a plot by this percentage of its range."""
_LONGEST_BRIDGE = 0.03
"""A line crosses gaps up to this share of the axis, such as nights without traffic."""


def over_time(trend: Trend, axis: Axis) -> Markup:
    """Stretches to fill its box, so that it lines up with the heat map at any width."""
    level = None if trend.reference is None else _height(trend, trend.reference)
    size = 100 + 2 * _PADDING
    return _draw(
        _broken_line(trend, axis),
        [] if level is None else [(0, level), (100, level)],
        {"viewBox": f"{_PADDING} {_PADDING} 100 100", "preserveAspectRatio": "none", "class": "stretched"},
        width=size,
        height=size,
        margin=0,
        xrange=(0, 100),
        show_x_labels=False,
        show_y_labels=False,
        show_dots=False,
        estimate=_broken_line(estimated_part(trend), axis),
    )


def reliability(report: Report) -> Markup:
    """A dot's area grows with the pairs in its bin."""
    filled = [each for each in report.reliability if each.count]
    most = max((each.count for each in filled), default=1)
    dots = [
        {"value": (each.mean_score, each.observed_rate), "node": {"r": 2 + 4 * (each.count / most) ** 0.5}}
        for each in filled
    ]
    return _unit_square(dots, _DIAGONAL, "Mean score", "Observed rate", show_dots=True)


def roc(report: Report) -> Markup:
    return _unit_square(report.roc, _DIAGONAL, "False positive rate", "True positive rate")


def precision_recall(report: Report) -> Markup:
    counts = [report.metrics.get(name, 0) for name in ("tp", "fn", "fp", "tn")]
    chance = [(recall, sum(counts[:2]) / sum(counts)) for recall in (0, 1)] if any(counts) else []
    return _unit_square(report.precision_recall, chance, "Recall", "Precision")


def _broken_line(trend: Trend, axis: Axis) -> Line:
    """Broken at gaps. A lone point would not show, so it becomes a dash as wide as its slot."""
    reach = max(trend.slot_seconds * 1.5, (axis.end - axis.start) * _LONGEST_BRIDGE)
    starts = list(trend.values)
    line: list[tuple[float, float | None]] = []
    for before, start, after in zip([-inf, *starts], starts, [*starts[1:], inf], strict=False):
        left, right = axis.position(start), axis.position(start + trend.slot_seconds)
        opens, closes = start - before > reach, after - start > reach
        positions = (left, right) if opens and closes else ((left + right) / 2,)
        line += [(position, _height(trend, trend.values[start])) for position in positions]
        if closes:
            line.append((right, None))
    return line


def _height(trend: Trend, value: float) -> float:
    return (value - trend.low) / (trend.high - trend.low)


def _unit_square(line: Sequence[Any], guide: Line, x: str, y: str, show_dots: bool = False) -> Markup:
    ticks = [0, 0.25, 0.5, 0.75, 1]
    return _draw(
        line,
        guide,
        {"class": "square", "role": "img", "aria-label": f"{y} against {x.lower()}"},
        width=320,
        height=280,
        margin=8,
        xrange=(0, 1),
        x_labels=ticks,
        y_labels=ticks,
        x_title=x,
        y_title=y,
        show_dots=show_dots,
        truncate_label=-1,
    )


def _draw(
    line: Sequence[Any], guide: Line, attributes: dict[str, str], estimate: Line = (), **options: Any
) -> Markup:
    import pygal  # type: ignore[import-untyped, unused-ignore]

    chart = pygal.XY(range=(0, 1), show_legend=False, allow_interruptions=True, css=[], js=[], **options)
    chart.add("guide", list(guide), show_dots=False)
    chart.add("line", list(line))
    if estimate:
        chart.add("estimate", list(estimate))
    root = chart.render_tree()
    drawing = root.find("g")
    # Only the drawing is wanted, not the styles, scripts and tooltip data that go with it.
    for parent in list(drawing.iter("g")):
        parent[:] = [child for child in parent if child.tag not in ("desc", "title")]
    etree = pygal.etree.etree  # lxml if it is installed, or else the standard library's
    svg = etree.Element("svg", {"viewBox": root.get("viewBox"), **attributes})
    svg.append(drawing)
    return Markup(etree.tostring(svg, encoding="unicode"))
