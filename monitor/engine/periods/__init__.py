"""The period query: a model and a period in, figures out. Everything that shows the past asks it.

Times are microseconds since the epoch. A start or end of None means as far as the history goes. A query
changes nothing, and its answer shares nothing that the engine goes on changing.
"""

from monitor.engine.periods.columns import UnknownColumn, column_detail
from monitor.engine.periods.figures import period_figures
from monitor.engine.periods.rows import MAX_ROWS, sampled_rows
from monitor.engine.periods.spans import parse_comparison, parse_span

__all__ = [
    "MAX_ROWS",
    "UnknownColumn",
    "column_detail",
    "parse_comparison",
    "parse_span",
    "period_figures",
    "sampled_rows",
]
