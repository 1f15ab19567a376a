"""A snapshot in Prometheus's text format, within a limit on series."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain, islice
from typing import TypeAlias

from prometheus_client import ProcessCollector, generate_latest

from sinks.prometheus.collector import Series, collect_model, collect_shared
from sinks.prometheus.declaration import METRICS, Rank
from sinks.prometheus.metrics import SERIES_DROPPED
from sinks.snapshot import ModelSnapshot, Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Lines: TypeAlias = dict[str, str]
"""By metric."""
_PROCESS = ProcessCollector(registry=None)
_PROCESS_SERIES = 6
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", '"': '\\"'})


def render(snapshot: Snapshot, max_series: int) -> bytes:
    """At most `max_series` series, unless the essential ones alone are more."""
    return Exposition(max_series).render(snapshot)


class Exposition:
    """Renders each snapshot once, however many threads ask for it, and each unchanged model only once."""

    def __init__(self, max_series: int) -> None:
        self._max_series = max_series
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._models: dict[str, _ModelLines] = {}
        self._text = b""

    def render(self, snapshot: Snapshot) -> bytes:
        with self._lock:
            if snapshot is not self._snapshot:
                self._text = self._render(snapshot)
                self._snapshot = snapshot
            text = self._text
        return text + generate_latest(_PROCESS)

    def _render(self, snapshot: Snapshot) -> bytes:
        known, self._models = self._models, {}
        for model in snapshot.models:
            own = known.get(model.name)
            self._models[model.name] = own if own and own.model is model else _ModelLines(model)
        models, write = self._models.values(), _Writer()
        shared = [series for series in collect_shared(snapshot) if series[2] is not None]
        # One series is reserved for the count of those dropped.
        room = self._max_series - _PROCESS_SERIES - len(shared) - 1
        shares = _share_out([model.sizes for model in models], room)
        dropped = sum(sum(model.sizes) for model in models) - sum(map(sum, shares))
        parts = [write([*shared, (SERIES_DROPPED, (), dropped)])]
        parts += (model.lines(share, write) for model, share in zip(models, shares, strict=True))
        return _join(parts)


class _Writer:
    """prometheus_client's writer validates and escapes every label of every series, which more than doubles
    the time for a large fleet. Here each distinct text is escaped once."""

    def __init__(self) -> None:
        self._escape = cache(lambda text: text.translate(_ESCAPES))
        self._template = cache(_template)

    def __call__(self, series: Iterable[Series]) -> _Lines:
        escape, template, lines = self._escape, self._template, defaultdict(list)
        for metric, values, value in series:
            lines[metric.name].append(template(metric.name, metric.labels) % (*map(escape, values), value))
        return {name: "".join(own) for name, own in lines.items()}


class _ModelLines:
    """Keeps only the text, which takes far less memory than the series."""

    def __init__(self, model: ModelSnapshot) -> None:
        self.model = model
        self._ranked: list[list[Series]] | None = _by_rank(model)
        self.sizes = list(map(len, self._ranked))
        self._shares: list[int] = []
        self._lines: _Lines = {}

    def lines(self, shares: list[int], write: _Writer) -> _Lines:
        """Of so many series of each rank."""
        if shares != self._shares:
            ranked = self._ranked or _by_rank(self.model)
            self._lines = write(chain.from_iterable(map(islice, ranked, shares)))
            self._shares, self._ranked = shares, None
        return self._lines


def _share_out(sizes: list[list[int]], room: int) -> list[list[int]]:
    """From how many series of each rank each model has, how many it keeps."""
    shares = [[model[Rank.ESSENTIAL]] for model in sizes]
    room = max(0, room - sum(map(sum, shares)))
    for rank in list(Rank)[1:]:
        # Models get equal shares of the limit. Small ones go first, so what they leave goes to the rest.
        wanted = sorted((model[rank], place) for place, model in enumerate(sizes))
        for served, (size, place) in enumerate(wanted):
            shares[place].append(min(size, room // (len(wanted) - served)))
            room -= shares[place][-1]
    return shares


def _by_rank(model: ModelSnapshot) -> list[list[Series]]:
    ranked: list[list[Series]] = [[] for _ in Rank]
    for series in collect_model(model):
        if series[2] is not None:
            ranked[series[0].rank].append(series)
    return ranked


def _template(name: str, labels: tuple[str, ...]) -> str:
    pairs = ",".join(f'{label}="%s"' for label in labels)
    return f"{name}{{{pairs}}} %s\n" if labels else f"{name} %s\n"


def _join(parts: Iterable[_Lines]) -> bytes:
    lines = defaultdict(list)
    for part in parts:
        for name, own in part.items():
            lines[name].append(own)
    text = []
    for metric in METRICS:
        if metric.name in lines:
            text.append(f"# HELP {metric.name} {metric.help}\n# TYPE {metric.name} {metric.kind}\n")
            text += lines[metric.name]
    # One lone surrogate in a user's text would otherwise fail the whole scrape.
    return "".join(text).encode(errors="replace")
