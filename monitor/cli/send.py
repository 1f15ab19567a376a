import heapq
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import click
import numpy as np

from monitor.cli.options import PATH, config_argument, outcomes_option, show_progress
from monitor.cli.posting import Line, Poster
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError, ServiceError
from monitor.common.units import BEFORE_TIME, SECOND, has_begun
from monitor.common.values import Side
from monitor.config.load import load_config
from monitor.config.schema import Config
from monitor.engine.routes import for_files, subscriptions, topics_of
from monitor.events.decoder import Decoder
from monitor.files.events import EventFile
from monitor.kafka.clients import open_producer
from monitor.kafka.interface import Outgoing, Producer, Undeliverable
from monitor.model.watermark import least_of_three

_BATCH = 5_000
_TIMEOUT_SECONDS = 20
_SHORTEST_PAUSE_SECONDS = 0.2


@click.command()
@config_argument
@click.option("--predictions", type=PATH, metavar="FILE", help="JSON Lines, CSV or Parquet; gzip too.")
@outcomes_option
@click.option("--model", metavar="NAME", help="The model of rows that name none, when posting over HTTP.")
@click.option(
    "--url",
    metavar="URL",
    help="Post to the daemon at this address. With `kafka: null` the default is the config's `listen`.",
)
@click.option(
    "--speed",
    type=click.FloatRange(0),
    default=0,
    metavar="N",
    help="Keep to N times the pace of the events' timestamps. The default is as fast as possible.",
)
def send(
    config_path: Path,
    predictions: Path | None,
    outcomes: Path | None,
    model: str | None,
    url: str | None,
    speed: float,
) -> None:
    """Send either file or both, merged by time, to the configured topics or over HTTP.

    Over HTTP it uses a token of the config that can write, or else the variable TIDEGAUGE_TOKEN.
    """
    given: dict[Side, Path | None] = {"predictions": predictions, "outcomes": outcomes}
    paths = {side: path for side, path in given.items() if path is not None}
    if not paths:
        raise click.UsageError("Give --predictions, --outcomes or both.")
    config = load_config(config_path)
    over_http = url is not None or config.kafka is None
    if model is not None:
        if not over_http:
            raise InputError("--model is for posting over HTTP; on a shared topic each row names its model")
        if model not in config.models:
            raise InputError(f"{config_path} has no model {model}")
        config = config.model_copy(update={"models": {model: config.models[model]}})
    file_config = for_files(config, with_outcomes=outcomes is not None)
    if outcomes is not None and "outcomes" not in file_config.topics:
        raise InputError("--outcomes is given, but every model has outcomes_topic: null")
    files = [EventFile(path, side, file_config) for side, path in paths.items()]
    streams = [_lines(file, file_config) for file in files]
    batches = _paced(heapq.merge(*streams, key=itemgetter(0)), speed)
    if over_http:
        _post(Poster(config, url, paths), batches, files)
    else:
        _publish(config, batches, files)


def _lines(file: EventFile, config: Config) -> Iterator[tuple[int, Line]]:
    """Every line as it is, with the time that the file has reached. A bad one goes with its neighbours."""
    readers = subscriptions(config)[file.side]
    decoder, reached = Decoder(readers), BEFORE_TIME
    anyone = (readers[0].model,) if len(readers) == 1 else ()
    for records in file.chunks(_BATCH):
        times = np.full(len(records), BEFORE_TIME)
        models: list[tuple[str, ...]] = [anyone] * len(records)
        keys: list[bytes | None] = [None] * len(records)
        decoded = decoder.decode(records, read_clocks().wall)
        owners = [(each.record, each.model) for each in decoded.rejects if each.model and each.record >= 0]
        for (name, _), events in decoded.events.items():
            times[events.records] = events.times
            for record, event_id in zip(events.records.tolist(), events.ids, strict=True):
                keys[record] = None if event_id is None else event_id.encode()
                owners.append((record, name))
        for record, name in owners:
            if name not in models[record]:
                models[record] += (name,)
        # As for a watermark, a time counts only if the next two agree, so a wild one holds nothing back.
        times[:-2] = least_of_three(times)
        for record, (event_time, value) in enumerate(zip(times.tolist(), records.values, strict=True)):
            reached = max(reached, event_time)
            number = records.envelopes[record].offset()
            yield reached, Line(file.side, number, value or b"", models[record], keys[record])


def _paced(lines: Iterator[tuple[int, Line]], speed: float) -> Iterator[list[Line]]:
    batch: list[Line] = []
    origin: tuple[int, float] | None = None
    for event_time, line in lines:
        if speed and has_begun(event_time):
            origin = origin or (event_time, time.monotonic())
            due = origin[1] + (event_time - origin[0]) / SECOND / speed
            if due - time.monotonic() > _SHORTEST_PAUSE_SECONDS:
                yield batch
                batch = []
                time.sleep(max(0, due - time.monotonic()))
        batch.append(line)
        if len(batch) >= _BATCH:
            yield batch
            batch = []
    yield batch


def _post(poster: Poster, batches: Iterable[list[Line]], files: list[EventFile]) -> None:
    show_progress(map(poster.deliver, batches), files, "Sending")
    click.echo(poster.summary())
    if poster.nothing_was_usable:
        raise InputError("the monitor could use none of the events")


def _publish(config: Config, batches: Iterable[list[Line]], files: list[EventFile]) -> None:
    for name, settings in config.models.items():
        if any(getattr(settings, file.side).needs_registry for file in files):
            raise InputError(f"send writes plain JSON, and models.{name} reads a schema registry's format")
    topics = {(name, side): topic for name, each in config.models.items() for side, topic in topics_of(each)}
    fallbacks = {side: topic for (_, side), topic in reversed(topics.items())}

    def addressed(line: Line) -> Outgoing:
        topic = topics[line.models[-1], line.side] if line.models else fallbacks[line.side]
        return Outgoing(topic, line.value, line.key)

    sent: Counter[str] = Counter()
    with closing(open_producer(config.require_kafka("send"))) as producer:
        show_progress(
            _deliver(producer, (list(map(addressed, each)) for each in batches), sent), files, "Sending"
        )
    click.echo(
        "Sent " + (", ".join(f"{count:,} to {topic}" for topic, count in sent.items()) or "nothing") + "."
    )


def _deliver(producer: Producer, batches: Iterable[list[Outgoing]], sent: Counter[str]) -> Iterator[None]:
    for batch in batches:
        try:
            producer.deliver(batch, _TIMEOUT_SECONDS)
        except Undeliverable as error:
            raise ServiceError(
                f"Kafka refused a message, after {sent.total():,} were sent: {error}"
            ) from None
        sent.update(message.topic for message in batch)
        yield
