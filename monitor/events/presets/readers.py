"""The reader for each format and preset."""

from monitor.events.formats.documents import Document, Reader, read_each
from monitor.events.formats.json import parse_json
from monitor.events.layout import Layout, RegistrySettings
from monitor.state.store import Space


def make_reader(layout: Layout, registry: RegistrySettings | None, space: Space | None) -> Reader:
    def open_bare(document: Document, value: bytes) -> bool:
        document.body = document.message = parse_json(value)
        return True

    return lambda records, now: read_each(records, open_bare)
