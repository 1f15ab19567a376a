"""Responses as one summary for each step."""

from collections.abc import Iterator

from detectors.column import Array
from detectors.serving import Served
from monitor.config.analyses.serving import Serving
from monitor.events.serving import PREFIX, ServingMeasures, tokens_of
from monitor.model.analysis import WindowRows
from monitor.reference.rows import OUTPUT
from monitor.state.frame import runs
from monitor.tasks.interface import Task
from sinks.analyses.serving import TIMINGS

_GAPS = "inter_token_latency"
_AVERAGED = ("input_tokens", "output_tokens", "output_speed", "cost", "error")


def served_steps(rows: WindowRows, task: Task, serving: Serving | None) -> Iterator[tuple[int, Served]]:
    columns = rows.frame.columns
    averaged = {name: columns[OUTPUT + name] for name in task.averaged_columns if OUTPUT + name in columns}
    timings = {}
    if serving:
        own = {name: rows.frame.column_or_missing(OUTPUT + PREFIX + name) for name in (*TIMINGS, *_AVERAGED)}
        timings = {name: own[name] for name in TIMINGS if name != _GAPS}
        tokens = tokens_of(own["input_tokens"], own["output_tokens"])
        # Only an event with both counts towards the cost of a token.
        priced = {"priced_cost": own["cost"] + 0 * tokens, "priced_tokens": tokens + 0 * own["cost"]}
        averaged |= {name: own[name] for name in _AVERAGED} | priced
    for part in runs(rows.steps):
        served = Served(part.stop - part.start)
        for name, values in averaged.items():
            served.add(name, values[part])
        for name, values in timings.items():
            served.spread(name, values[part])
        yield int(rows.steps[part.start]), served


def gap_steps(
    reading: ServingMeasures, times: Array, counted: Array, step: int
) -> Iterator[tuple[int, Served]]:
    """The single gaps between the tokens of the responses that `counted` marks."""
    own = counted[reading.gap_rows]
    gaps, times = reading.gaps[own], times[reading.gap_rows[own]]
    order = times.argsort()
    steps = times[order] - times[order] % step
    for part in runs(steps):
        served = Served()
        served.spread(_GAPS, gaps[order[part]])
        yield int(steps[part.start]), served
