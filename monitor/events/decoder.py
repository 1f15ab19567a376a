"""From the messages of one topic or file to each model's events."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

import numpy as np

from monitor.common.errors import InputError
from monitor.config.layout import Layout, RegistrySettings
from monitor.events.batch import Decoded
from monitor.events.formats.documents import DocumentReader
from monitor.events.mapping.default import DefaultReader
from monitor.events.mapping.mapped import Documents
from monitor.events.mapping.paths import parse_path
from monitor.events.mapping.routing import Routed, Router, merge_layouts
from monitor.events.presets.readers import make_reader
from monitor.events.records import Records
from monitor.events.subscription import Subscription
from monitor.state.store import Space

__all__ = ["Decoder", "Subscription"]


class Decoder:
    """Raises `InputError` if a layout needs a registry that is not configured or not installed.

    A KServe request waits for its response in `space`, which no other topic may use, or else in memory.
    """

    def __init__(
        self,
        subscriptions: Sequence[Subscription],
        registry: RegistrySettings | None = None,
        space: Space | None = None,
        registry_wait_seconds: float | None = None,
    ) -> None:
        layouts: list[Layout] = []
        for each in subscriptions:
            if each.layout.needs_registry and registry is None:
                key = f"models.{each.model}.{each.side}.format"
                raise InputError(f"{key} is {each.layout.format}, which needs the schema_registry section")
            if each.layout not in layouts:
                layouts.append(each.layout)
        self._default: tuple[DefaultReader, Router] | None = None
        self._mapped: dict[Hashable, tuple[DocumentReader, list[Router]]] = {}
        # KServe's reader changes state, so it runs after those that may raise `RegistryUnavailable`.
        for layout in sorted(layouts, key=lambda layout: layout.preset == "kserve"):
            router = Router(layout, subscriptions)
            if layout == Layout():
                self._default = DefaultReader(router.content), router
                continue
            # Debezium's reader converts the columns that these keys name.
            columns = (layout.decimals, layout.timestamp) if layout.preset == "debezium" else None
            reading = (layout.format, layout.preset, repr(columns))
            if reading not in self._mapped:
                self._mapped[reading] = make_reader(layout, registry, space, registry_wait_seconds), []
            self._mapped[reading][1].append(router)

    def decode(self, records: Records, now: int) -> Decoded:
        """`now` is the clock, in microseconds. Rejects are in record order.

        No content of a message makes this raise. It blocks only to ask the registry for a schema that it
        has not seen, and raises `RegistryUnavailable`, with nothing changed, if that fails or takes
        over `registry_wait_seconds`.
        """
        results = []
        if self._default:
            reader, router = self._default
            results.append(router.route_default(*reader.read(records), records, now))
        for read, routers in self._mapped.values():
            results += _route_mapped(read, routers, records, now)
        decoded = merge_layouts(results, len(records))
        decoded.rejects.sort(key=attrgetter("record"))
        return decoded


def _route_mapped(read: DocumentReader, routers: list[Router], records: Records, now: int) -> list[Routed]:
    documents, ignored = read(records, now)
    whole = Documents.of(documents)
    splits: dict[str | None, tuple[Documents, list[int]]] = {None: (whole, [])}
    results = []
    for router in routers:
        path = router.layout.rows
        if path and path not in splits:
            splits[path] = whole.split(parse_path(path))
        rows, empty = splits[path]
        results.append(router.route(rows, records, now))
        results[-1].ignored.append(np.array(ignored + empty, np.int64))
    return results
