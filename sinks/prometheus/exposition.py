"""A snapshot in Prometheus's text format, within a limit on series."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain

from prometheus_client import ProcessCollector, generate_latest

from sinks.prometheus.collector import Series, collect_model, collect_shared
from sinks.prometheus.declaration import METRICS, Rank
from sinks.prometheus.metrics import SERIES_DROPPED
from sinks.snapshot import ModelSnapshot, Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PROCESS = ProcessCollector(registry=None)
_PROCESS_SERIES = 6
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", '"': '\\"'})


def render(snapshot: Snapshot, max_series: int) -> bytes:
    """At most `max_series` series, unless the essential ones alone are more."""
    return Exposition(max_series).render(snapshot)


class Exposition:
    """Renders each snapshot once, however many threads ask for it."""

    def __init__(self, max_series: int) -> None:
        self._max_series = max_series
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._text = b""

    def render(self, snapshot: Snapshot) -> bytes:
        with self._lock:
            if snapshot is not self._snapshot:
                self._text = _write(_select(snapshot, self._max_series - _PROCESS_SERIES))
                self._snapshot = snapshot
            text = self._text
        return text + generate_latest(_PROCESS)


def _select(snapshot: Snapshot, max_series: int) -> Iterable[Series]:
    ranked = [_by_rank(model) for model in snapshot.models]
    shared = [series for series in collect_shared(snapshot) if series[2] is not None]
    kept = [shared, *(model[Rank.ESSENTIAL] for model in ranked)]
    room = max(
        0, max_series - sum(map(len, kept)) - 1
    )  # One series is reserved for the count of those dropped.
    dropped = 0
    for rank in list(Rank)[1:]:
        # Models get equal shares of the limit. Small ones go first, so what they leave goes to the rest.
        wanted = sorted((model[rank] for model in ranked), key=len)
        for served, series in enumerate(wanted):
            share = min(len(series), room // (len(wanted) - served))
            kept.append(series[:share])
            room -= share
            dropped += len(series) - share
    kept.append([(SERIES_DROPPED, (), dropped)])
    return chain.from_iterable(kept)


def _by_rank(model: ModelSnapshot) -> list[list[Series]]:
    ranked: list[list[Series]] = [[] for _ in Rank]
    for series in collect_model(model):
        if series[2] is not None:
            ranked[series[0].rank].append(series)
    return ranked


def _write(series: Iterable[Series]) -> bytes:
    # prometheus_client's writer validates and escapes every label of every series, which more than
    # doubles the time for a large fleet. Here each distinct text is escaped once.
    escape = cache(lambda text: text.translate(_ESCAPES))

    @cache
    def template(name: str, labels: tuple[str, ...]) -> str:
        pairs = ",".join(f'{label}="%s"' for label in labels)
        return f"{name}{{{pairs}}} %s\n" if labels else f"{name} %s\n"

    lines = defaultdict(list)
    for metric, values, value in series:
        lines[metric.name].append(template(metric.name, metric.labels) % (*map(escape, values), value))
    text = []
    for metric in METRICS:
        if metric.name in lines:
            text.append(f"# HELP {metric.name} {metric.help}\n# TYPE {metric.name} {metric.kind}\n")
            text += lines[metric.name]
    # One lone surrogate in a user's text would otherwise fail the whole scrape.
    return "".join(text).encode(errors="replace")
