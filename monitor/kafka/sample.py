"""A look at the newest records of some topics, which changes nothing."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from monitor.common.errors import ServiceError
from monitor.config.kafka import KafkaSettings
from monitor.events.records import Records
from monitor.kafka.access import Access
from monitor.kafka.clients import open_cluster
from monitor.kafka.driver import Cluster, Fetched
from monitor.kafka.interface import Partition
from monitor.kafka.metadata import Metadata, fetch_metadata


@dataclass(frozen=True)
class TopicSample:
    records: Records
    partitions: int
    retained: int
    """Offsets that the topic holds. Transactions and compaction make this more than its records."""
    per_second: float | None
    """The rate at which the sampled records were written, by their Kafka timestamps."""


def sample_topics(
    settings: KafkaSettings, topics: Collection[str], limit: int, timeout_seconds: float
) -> dict[str, TopicSample]:
    """About `limit` records from the ends of each topic's partitions. Absent topics are left out.

    Raises `ServiceError`, naming the cause, if the time runs out before a topic has yielded anything.
    """
    deadline = time.monotonic() + timeout_seconds
    access = Access(settings)
    with closing(open_cluster(access)) as cluster:
        metadata = _await_metadata(cluster, topics, deadline)
        spans = {name: {p: s for p, s in metadata.spans.items() if p[0] == name} for name in metadata.topics}
        tails = {p: tail for name in spans for p, tail in _tails(spans[name], limit).items()}
        fetched, unfinished = _read(cluster, tails, deadline)
    found = {records.topic: records for records in fetched.records()}
    if silent := sorted({name for name, _ in unfinished} - found.keys()):
        raise ServiceError(f"no record of {', '.join(silent)} came in time; is reading it authorized?")
    samples = {}
    for name, topic in metadata.topics.items():
        records = found.get(name) or Records(name, [], np.empty(0, np.int32), [])
        cut = [p[1] for p, span in spans[name].items() if p in tails and tails[p].start > span.start]
        retained = sum(map(len, spans[name].values()))
        samples[name] = TopicSample(records, topic.partitions, retained, _rate(records, cut))
    return samples


def _await_metadata(cluster: Cluster, topics: Collection[str], deadline: float) -> Metadata:
    while True:
        try:
            metadata = fetch_metadata(cluster, topics, "committed_end", deadline - time.monotonic())
            with_leader = sum(topic.partitions - len(topic.leaderless) for topic in metadata.topics.values())
            if len(metadata.spans) < with_leader:
                raise ServiceError("Kafka answers, but the leaders of some partitions are unreachable")
            return metadata
        except ServiceError:
            if time.monotonic() + 1 >= deadline:
                raise
            time.sleep(0.2)


def _tails(spans: Mapping[Partition, range], limit: int) -> dict[Partition, range]:
    """Share `limit` evenly; what short partitions leave goes to longer ones."""
    tails = {}
    for done, partition in enumerate(sorted(spans, key=lambda p: len(spans[p]))):
        # The last offset may be only a transaction's marker.
        share = max(limit // (len(spans) - done), 2)
        if tail := spans[partition][-share:]:
            tails[partition] = tail
            limit -= len(tail)
    return tails


def _read(
    cluster: Cluster, tails: Mapping[Partition, range], deadline: float
) -> tuple[Fetched, set[Partition]]:
    fetched, unfinished = Fetched(), set(tails)
    if tails:
        with closing(cluster.open_reader({p: tail.start for p, tail in tails.items()})) as reader:
            while unfinished and time.monotonic() < deadline:
                reader.read(fetched, 1000, 0.02)
                unfinished -= fetched.out_of_range
                unfinished = {p for p in unfinished if fetched.offsets.get(p, 0) < tails[p].stop}
    return fetched, unfinished


def _rate(records: Records, cut_partitions: Collection[int]) -> float | None:
    stamps = np.array([envelope.timestamp() for envelope in records.envelopes]).reshape(-1, 2)
    stamped = stamps[:, 0] != 0
    times, partitions = stamps[stamped, 1], records.partitions[stamped]
    if not times.size:
        return None
    # Only from this moment on does the sample hold every partition's records.
    since = max(
        (times[partitions == p].min() for p in np.intersect1d(partitions, list(cut_partitions))),
        default=times.min(),
    )
    seconds = (times.max() - since) / 1000
    return float((times > since).sum() / seconds) if seconds else None
