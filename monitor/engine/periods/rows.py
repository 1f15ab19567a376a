"""The sampled rows of a period."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from detectors.column import Array
from monitor.common.units import SECOND, format_time
from monitor.common.vectors import unpack
from monitor.engine.periods.spans import whole_windows
from monitor.model.monitor import ModelMonitor
from monitor.reference.performance import LABEL
from monitor.reference.rows import RowFrame
from monitor.state.frame import boxed
from monitor.tasks.weights import WEIGHT
from sinks.figures import SampledRows

MAX_ROWS = 100_000
_MOST_VALUES = 5_000_000
_FEWEST_FROM_A_WINDOW = 10
_OUTCOME = "outcome"


def sampled_rows(
    model: ModelMonitor, start: int | None = None, end: int | None = None, limit: int = MAX_ROWS
) -> SampledRows:
    """All the sampled rows of the period, or `limit` of them, spread evenly over its windows."""
    start, end = whole_windows(model, (start, end))
    columns = model.drift.inputs.width if model.drift.inputs else 1
    monitors = [model, *(each.monitor for each in model.versions if each.monitor.drift.count(start, end))]
    most = min(limit, max(1, _MOST_VALUES // max(1, columns)))
    samples: list[tuple[int, RowFrame]] = []
    for place, each in enumerate(monitors):
        left = most - sum(len(sample) for _, sample in samples)
        if share := -(-left // (len(monitors) - place)):
            samples += read_samples(each, start, end, share)
    return as_rows(model, start, end, samples)


def read_samples(
    model: ModelMonitor, start: int, end: int, limit: int, *, by_traffic: bool = False
) -> list[tuple[int, RowFrame]]:
    """Each window's start and sample. `by_traffic` thins quiet windows, so that all rows weigh alike."""
    starts = model.drift.history.windows.between(start, end)
    if (window := model.drift.open_window) and start <= window.start < end:
        starts.append(window.start)
    if len(starts) > (most := -(-limit // _FEWEST_FROM_A_WINDOW)):
        starts = [starts[int((place + 0.5) * len(starts) / most)] for place in range(most)]
    samples, left = [], limit
    for place, key in enumerate(starts):
        own = window if window and key == window.start else model.drift.history.windows.read(key)
        # A sample is in order of key, so its first rows are a uniform sample too.
        share = -(-left // (len(starts) - place))
        if own.sample is not None and share:
            samples.append((key, own.count, own.sample.take(np.arange(min(share, len(own.sample))))))
            left -= len(samples[-1][2])
    if by_traffic and samples:
        rate = min(len(sample) / count for _, count, sample in samples)
        return [(key, sample.take(slice(max(1, round(rate * count))))) for key, count, sample in samples]
    return [(key, sample) for key, _, sample in samples]


def as_rows(
    model: ModelMonitor,
    start: int,
    end: int,
    samples: list[tuple[int, RowFrame]],
    choose: Callable[[RowFrame], Array] | None = None,
) -> SampledRows:
    """`choose` gives the places of the rows to keep, in their order. By default all are, in order of time."""
    predictions = model.drift.count(start, end)
    if not samples:
        return SampledRows(start / SECOND, end / SECOND, predictions, {"id": [], "timestamp": []})
    frame = RowFrame.concat([sample for _, sample in samples])
    frame = frame.take(choose(frame) if choose else np.lexsort((frame.key, frame.times)))
    columns = {"id": frame.id.tolist(), "timestamp": list(map(format_time, frame.times.tolist()))}
    if any(versions := frame.version.tolist()):
        columns["version"] = versions
    if frame.event_weights is not None:
        columns[WEIGHT] = _plain(frame.event_weights)
    answers = (frame if _OUTCOME in frame.columns else with_outcomes(model, frame))[_OUTCOME].tolist()
    # A stored outcome may also hold a task's own keys, such as one for each judged item.
    declared = model.context.task.outcome_fields if model.settings.has_outcomes else ()
    known = {field for answer in answers for field in answer} | ({LABEL} & {*declared})
    fields = [field for field in dict.fromkeys((*declared, LABEL)) if field in known]
    ours = {name: _plain(column) for name, column in frame.outputs.items()}
    ours = {name: values for name, values in ours.items() if any(each is not None for each in values)}
    ours |= {field: [answer.get(field) for answer in answers] for field in fields}
    order = {
        name: place for place, name in enumerate(model.drift.inputs.features if model.drift.inputs else ())
    }
    for name, column in sorted(
        frame.features.items(), key=lambda item: (order.get(item[0], len(order)), item[0])
    ):
        if model.settings.is_private(name):
            continue
        if name in order or any(value is not None for value in _plain(column)):
            columns[f"features.{name}" if name in columns or name in ours else name] = _plain(column)
    return SampledRows(start / SECOND, end / SECOND, predictions, columns | ours)


def with_outcomes(model: ModelMonitor, frame: RowFrame) -> RowFrame:
    """The rows with their outcomes so far, which `as_rows` then shows even when the cohorts are gone."""
    starts = np.unique(frame.times - frame.times % model.settings.window).tolist()
    monitors = model, *(version.monitor for version in model.versions)
    outcomes = {key: outcome for each in monitors for key, outcome in _outcomes(each, starts, frame.key)}
    answers = boxed([outcomes.get(key, {}) for key in frame.key.tolist()])
    return RowFrame(frame.times, frame.columns | {_OUTCOME: answers})


def _outcomes(model: ModelMonitor, starts: list[int], keys: Array) -> Iterator[tuple[int, dict[str, Any]]]:
    """A cohort samples by the same keys as its window, so it has the outcomes of the window's sample."""
    cohorts, wanted = model.performance.cohorts, set(keys.tolist())
    for start in starts:
        cohort = cohorts.table.get(start)
        if cohort and (contents := cohorts.read(cohort)) and (pairs := contents.sample) is not None:
            # An assumed negative is no outcome until its cohort has reached the horizon.
            known = pairs.take((pairs.revision > 0) | (contents.unanswered is None))
            found = zip(known.key.tolist(), known.outcome.tolist(), strict=True)
            yield from ((key, outcome) for key, outcome in found if key in wanted)


def _plain(column: Array) -> list[Any]:
    """Numbers are stored as floats. A column of whole ones is given as integers."""
    values = [None if value != value else unpack(value) for value in column.tolist()]
    floats = [value for value in values if isinstance(value, float)]
    if all(value.is_integer() and abs(value) < 2**53 for value in floats):
        return [int(value) if isinstance(value, float) else value for value in values]
    return values
