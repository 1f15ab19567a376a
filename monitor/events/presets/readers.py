"""The reader for each format and preset."""

from functools import partial
from importlib import import_module

from monitor.common.errors import InputError
from monitor.common.extras import OTLP_ADVICE, has_otlp
from monitor.config.layout import Layout, RegistrySettings
from monitor.events.formats.documents import Document, DocumentReader, Opener, Parser, read_each
from monitor.events.formats.json import parse_json
from monitor.events.presets.cloudevents import open_cloudevent
from monitor.events.presets.debezium import ChangeOpener
from monitor.events.presets.kserve import KServeReader
from monitor.events.presets.opentelemetry import read_exports
from monitor.events.records import Records
from monitor.state.store import Space


def make_reader(
    layout: Layout, registry: RegistrySettings | None, space: Space | None, wait_seconds: float | None
) -> DocumentReader:
    if layout.preset == "kserve":
        return KServeReader(space)
    if layout.preset == "opentelemetry":
        if layout.format == "protobuf" and not has_otlp():
            raise InputError(OTLP_ADVICE)
        return read_exports
    if registry is None or not layout.needs_registry:
        opener = _opener(layout, parse_json)
        return lambda records, now: read_each(records, opener)
    try:
        import_module(f"confluent_kafka.schema_registry.{layout.format}")
        from monitor.events.formats.registry import RegistryParser
    except ImportError as error:
        advice = "install tidegauge[registry]"
        raise InputError(f"format: {layout.format} needs an extra; {advice} ({error})") from None
    parser = RegistryParser(layout.format, registry, wait_seconds)
    opener = _opener(layout, parser.parse)

    def read(records: Records, now: int) -> tuple[list[Document], list[int]]:
        parser.expect(records, now)
        return read_each(records, opener)

    return read


def _opener(layout: Layout, parse: Parser) -> Opener:
    if layout.preset == "cloudevents":
        return partial(open_cloudevent, parse)
    if layout.preset == "debezium":
        return ChangeOpener(parse, layout)
    return partial(_open_bare, parse)


def _open_bare(parse: Parser, document: Document, value: bytes) -> bool:
    document.body = document.message = parse(value, document.envelope)
    return True
