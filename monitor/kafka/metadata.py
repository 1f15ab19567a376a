"""Asks the brokers which topics exist and where their partitions begin and end."""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import structlog

from monitor.kafka.access import Access
from monitor.kafka.driver import REQUEST_SECONDS, Cluster, Edge, Topic
from monitor.kafka.interface import Partition

_INTERVAL_SECONDS = 1.0
# Asking costs something for each partition, so many that have not moved are asked about less often.
_PARTITIONS_A_SECOND, _LONGEST_INTERVAL_SECONDS = 32, 3.0
_FRESH_SECONDS = 3.0
"""Past the interval."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Metadata:
    began_at: float
    topics: Mapping[str, Topic]
    spans: Mapping[Partition, range]
    """The offsets held by each partition whose leader answered."""


def fetch_metadata(cluster: Cluster, names: Collection[str], end: Edge, timeout_seconds: float) -> Metadata:
    began_at = time.monotonic()

    def seconds_left() -> float:
        return max(began_at + timeout_seconds - time.monotonic(), 0.1)

    before = cluster.describe(names, seconds_left()) if names else {}
    with_leader = [
        (name, number)
        for name, topic in before.items()
        for number in range(topic.partitions)
        if number not in topic.leaderless
    ]
    if not with_leader:
        return Metadata(began_at, before, {})
    firsts = cluster.offsets(with_leader, "first", seconds_left())
    ends = cluster.offsets(with_leader, end, seconds_left())
    # Offsets are asked for by name, so they count only if the name meant one topic throughout.
    after = cluster.describe(names, seconds_left())
    unchanged = {name for name in before.keys() & after.keys() if before[name].id == after[name].id}
    spans = {
        p: range(firsts[p], ends[p]) for p in with_leader if p[0] in unchanged and p in firsts and p in ends
    }
    return Metadata(began_at, after, spans)


class MetadataPoller:
    """Fetches the metadata about every second on its own thread, so that no caller waits for a broker."""

    def __init__(self, cluster: Cluster, names: Collection[str], access: Access) -> None:
        self._cluster = cluster
        self._names = names
        self._access = access
        self._latest: Metadata | None = None
        self._interval = _INTERVAL_SECONDS
        self._wanted = threading.Event()
        self._stopped = False
        self.thread = threading.Thread(target=self._run, name="kafka-metadata", daemon=True)
        self.thread.start()

    def fresh(self) -> Metadata | None:
        """The latest metadata, unless it is old or a later request has failed."""
        metadata = self._latest
        is_fresh = metadata and time.monotonic() - metadata.began_at < self._interval + _FRESH_SECONDS
        return metadata if is_fresh else None

    def refresh_now(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped = True
        self._wanted.set()

    def _run(self) -> None:
        while not self._stopped:
            try:
                # Lag counts up to the high watermark: records behind an open transaction are still to come.
                metadata = fetch_metadata(self._cluster, self._names, "end", REQUEST_SECONDS)
            except Exception as error:
                self._latest, self._interval = None, _INTERVAL_SECONDS
                if not self._stopped:
                    self._access.warn("cannot use Kafka; retrying", error)
            else:
                if self._latest is None:
                    log.info("connected to Kafka", servers=self._access.settings.servers)
                unmoved = len(metadata.spans) if self._latest and self._latest.spans == metadata.spans else 0
                interval = min(unmoved / _PARTITIONS_A_SECOND, _LONGEST_INTERVAL_SECONDS)
                self._latest, self._interval = metadata, max(interval, _INTERVAL_SECONDS)
            self._wanted.wait(self._interval)
            self._wanted.clear()
