"""The consumer, for either client. Whatever can wait on a broker runs off the caller's thread."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait

from monitor.common.background import in_background
from monitor.common.errors import ServiceError
from monitor.config.kafka import Start
from monitor.events.records import Records
from monitor.kafka.access import Access
from monitor.kafka.driver import REQUEST_SECONDS, Cluster, Fetched, Reader, Topic, is_same_topic
from monitor.kafka.interface import Loss, Partition, Position, Progress
from monitor.kafka.interleaving import open_reader, topics_to_read_apart
from monitor.kafka.metadata import Metadata, MetadataPoller
from monitor.kafka.positions import Positions

POLL_BYTES = 32 << 20
_WAIT_SECONDS = 0.02
# Waking fifty times a second is most of what an idle daemon would cost.
_QUIET_AFTER_SECONDS, _QUIET_WAIT_SECONDS = 2.0, 0.125
_CONFIRM_SECONDS = 0.25
_CLOSE_SECONDS = 2.0


class ClusterConsumer:
    """Reads topics by name, and notices when one has been deleted and created again.

    Both clients would go on reading the new topic at the old offsets. So records are held back until a
    broker, asked after they arrived, confirms that their topic still has the expected id.
    """

    def __init__(
        self,
        cluster: Cluster,
        access: Access,
        topics: Collection[str],
        positions: Mapping[Partition, Position],
        start: Mapping[str, Start],
    ) -> None:
        self._cluster = cluster
        self._access = access
        self._topics = frozenset(topics)
        self._positions = Positions(self._topics, positions, start)
        self._missing: frozenset[str] = frozenset()
        self._fetched_ends: dict[Partition, int] = {}
        self._reading: set[Partition] = set()
        self._paused: frozenset[str] = frozenset()
        self._apart: frozenset[str] = frozenset()
        self._reader: Future[Reader] | None = None
        self._quiet_from = time.monotonic() + _QUIET_AFTER_SECONDS
        self._metadata_after = 0.0
        self._held: Fetched | None = None
        self._confirmation: Future[dict[str, Topic]] | None = None
        self._unpublished: dict[Partition, int] = {}
        self._publishing: Future[None] | None = None
        self._poller = MetadataPoller(cluster, self._topics, access)

    def poll(self, max_records: int, timeout_seconds: float) -> tuple[list[Records], list[Loss]]:
        deadline = time.monotonic() + timeout_seconds
        self._publish()
        losses: list[Loss] = []
        while self._held is None:
            losses += self._apply_metadata()
            self._held = self._gather(max_records, deadline)
            if time.monotonic() >= deadline:
                break
        return self._release(deadline), losses

    def pause(self, topics: Collection[str]) -> None:
        if self._paused != frozenset(topics):
            self._paused = frozenset(topics)
            self._restart_with_new_metadata()
            self._poller.refresh_now()

    def progress(self) -> Progress:
        metadata = self._poller.fresh()
        positions = dict(self._positions.current)
        placed = Counter(name for name, _ in positions)
        # A topic is not caught up while one of its partitions has yet to be placed.
        topics = metadata.topics if metadata else {}
        whole = {name for name, topic in topics.items() if placed[name] >= topic.partitions}
        lag = {p: self._lag(p, metadata) if metadata and p[0] in whole else None for p in positions}
        return Progress(
            positions, lag, self._missing, connected=metadata is not None and self._metadata_after > 0
        )

    def publish_positions(self, positions: Mapping[Partition, Position]) -> None:
        self._unpublished = {partition: position.offset for partition, position in positions.items()}
        self._publish()

    def close(self) -> None:
        connected = self._poller.fresh() is not None
        self._poller.stop()
        reader, self._reader = self._reader, None

        def finish() -> None:
            while connected and self._publishing and (self._unpublished or not self._publishing.done()):
                wait([self._publishing])
                self._publish()
            self._cluster.close()
            self._poller.thread.join()

        wait([in_background(finish), in_background(_close, reader)], _CLOSE_SECONDS)

    def _apply_metadata(self) -> list[Loss]:
        metadata = self._poller.fresh()
        if metadata is None or metadata.began_at <= self._metadata_after:
            return []
        self._metadata_after = metadata.began_at
        readable, losses = self._positions.reconcile(metadata, self._reading)
        readable = {partition for partition in readable if partition[0] not in self._paused}
        self._missing = self._topics - {
            name for name, _ in self._positions.current if name in metadata.topics
        }
        for loss in losses:
            self._fetched_ends.pop(loss.partition, None)
        offsets = {partition: self._positions.current[partition].offset for partition in readable}
        lags = {p: metadata.spans[p].stop - offset for p, offset in offsets.items() if p in metadata.spans}
        apart = topics_to_read_apart(lags, self._apart)
        if losses or readable != self._reading or apart != self._apart:
            self._stop_reading()
            self._apart = apart
            if readable:
                self._reader = in_background(open_reader, self._cluster, offsets, apart)
                self._reading = readable
        return losses

    def _gather(self, max_records: int, deadline: float) -> Fetched | None:
        """None, after a short wait, if there is nothing new."""
        fetched, is_quiet = Fetched(), time.monotonic() > self._quiet_from
        while fetched.count < max_records and fetched.value_bytes < POLL_BYTES and not fetched.out_of_range:
            longest = _QUIET_WAIT_SECONDS if is_quiet and not fetched.count else _WAIT_SECONDS
            wait_seconds = min(max(deadline - time.monotonic(), 0), longest)
            if self._reader is None or not self._reader.done():
                time.sleep(wait_seconds)
                break
            try:
                self._reader.result().read(fetched, max_records - fetched.count, wait_seconds)
            except ServiceError as error:
                self._access.warn("cannot read from Kafka; retrying", error)
                self._restart_with_new_metadata()
            if not fetched.count or time.monotonic() >= deadline:
                break
        self._fetched_ends |= fetched.ends
        if fetched.count:
            self._quiet_from = time.monotonic() + _QUIET_AFTER_SECONDS
        return fetched if fetched.offsets or fetched.out_of_range else None

    def _release(self, deadline: float) -> list[Records]:
        """The held records, once their topics are confirmed."""
        fetched = self._held
        if fetched is None:
            return []
        if self._confirmation is None:
            self._confirmation = in_background(self._cluster.describe, self._topics, REQUEST_SECONDS)
            deadline = max(deadline, time.monotonic() + _CONFIRM_SECONDS)
        if not wait([self._confirmation], max(deadline - time.monotonic(), 0)).done:
            return []
        confirmation, self._confirmation = self._confirmation, None
        try:
            topics = confirmation.result()
        except ServiceError:
            time.sleep(max(deadline - time.monotonic(), 0))
            return []
        self._held = None

        current = self._positions.current
        gone = {
            name
            for (name, _), at in current.items()
            if name not in topics or not is_same_topic(topics[name].id, at.topic_id)
        }
        for partition, offset in fetched.offsets.items():
            if partition[0] not in gone:
                current[partition] = Position(current[partition].topic_id, offset)
        self._positions.out_of_range |= {p for p in fetched.out_of_range if p[0] not in gone}
        if fetched.out_of_range or any(name in gone for name, _ in self._reading):
            self._restart_with_new_metadata()
            self._poller.refresh_now()
        return [records for records in fetched.records() if records.topic not in gone]

    def _lag(self, partition: Partition, metadata: Metadata) -> int | None:
        position = self._positions.current[partition]
        if (
            (partition not in self._reading and partition[0] not in self._paused)
            or partition not in metadata.spans
            or not is_same_topic(metadata.topics[partition[0]].id, position.topic_id)
        ):
            return None
        end = max(metadata.spans[partition].stop, self._fetched_ends.get(partition, 0))
        return max(end - position.offset, 0)

    def _restart_with_new_metadata(self) -> None:
        self._stop_reading()
        self._metadata_after = time.monotonic()

    def _stop_reading(self) -> None:
        if self._reader:
            in_background(_close, self._reader)
        self._reader, self._reading = None, set()

    def _publish(self) -> None:
        if self._unpublished and (self._publishing is None or self._publishing.done()):
            offsets, self._unpublished = self._unpublished, {}
            self._publishing = in_background(self._cluster.commit, offsets)


def _close(reader: Future[Reader] | None) -> None:
    if reader:
        reader.result().close()
