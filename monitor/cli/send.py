import heapq
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import click
import numpy as np

from monitor.backtest.replay import open_files
from monitor.cli.options import config_argument, outcomes_option, predictions_option, show_progress
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError, ServiceError
from monitor.common.units import BEFORE_TIME, SECOND, has_begun
from monitor.config.load import load_config
from monitor.config.schema import Config
from monitor.engine.routes import subscriptions, topics_of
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
@predictions_option
@outcomes_option
@click.option(
    "--speed",
    type=click.FloatRange(0),
    default=0,
    metavar="N",
    help="Keep to N times the pace of the events' timestamps. The default is as fast as possible.",
)
def send(config_path: Path, predictions: Path, outcomes: Path | None, speed: float) -> None:
    """Publish files to the configured topics, merged by time."""
    config = load_config(config_path)
    for name, settings in config.models.items():
        if settings.predictions.needs_registry or (outcomes and settings.outcomes.needs_registry):
            raise InputError(f"send writes plain JSON, and models.{name} reads a schema registry's format")
    file_config, files = open_files(config, predictions, outcomes)
    readers = subscriptions(file_config)
    streams = [_messages(file, Decoder(readers[side]), config) for side, file in files.items()]
    sent: Counter[str] = Counter()
    with closing(open_producer(config.kafka)) as producer:
        batches = _paced(heapq.merge(*streams, key=itemgetter(0)), speed)
        show_progress(_deliver(producer, batches, sent), files.values(), "Sending")
    click.echo(
        "Sent " + (", ".join(f"{count:,} to {topic}" for topic, count in sent.items()) or "nothing") + "."
    )


def _messages(file: EventFile, decoder: Decoder, config: Config) -> Iterator[tuple[int, Outgoing]]:
    """Every line as it is, keyed by its id. One that cannot be read goes with its neighbours."""
    topics = {name: dict(topics_of(settings)).get(file.side) for name, settings in config.models.items()}
    fallback = next(topic for topic in topics.values() if topic)
    reached = BEFORE_TIME
    for records in file.chunks(_BATCH):
        times = np.full(len(records), BEFORE_TIME)
        routes: list[tuple[str, bytes | None]] = [(fallback, None)] * len(records)
        for (name, _), events in decoder.decode(records, read_clocks().wall).events.items():
            times[events.records] = events.times
            for record, event_id in zip(events.records.tolist(), events.ids, strict=True):
                routes[record] = topics[name] or fallback, None if event_id is None else event_id.encode()
        # As for a watermark, a time counts only if the next two agree, so a wild one holds nothing back.
        times[:-2] = least_of_three(times)
        for event_time, (topic, key), value in zip(times.tolist(), routes, records.values, strict=True):
            reached = max(reached, event_time)
            yield reached, Outgoing(topic, value, key)


def _paced(messages: Iterator[tuple[int, Outgoing]], speed: float) -> Iterator[list[Outgoing]]:
    batch: list[Outgoing] = []
    origin: tuple[int, float] | None = None
    for event_time, message in messages:
        if speed and has_begun(event_time):
            origin = origin or (event_time, time.monotonic())
            due = origin[1] + (event_time - origin[0]) / SECOND / speed
            if due - time.monotonic() > _SHORTEST_PAUSE_SECONDS:
                yield batch
                batch = []
                time.sleep(max(0, due - time.monotonic()))
        batch.append(message)
        if len(batch) >= _BATCH:
            yield batch
            batch = []
    yield batch


def _deliver(producer: Producer, batches: Iterator[list[Outgoing]], sent: Counter[str]) -> Iterator[None]:
    for batch in batches:
        try:
            producer.deliver(batch, _TIMEOUT_SECONDS)
        except Undeliverable as error:
            raise ServiceError(
                f"Kafka refused a message, after {sent.total():,} were sent: {error}"
            ) from None
        sent.update(message.topic for message in batch)
        yield
