"""Where to read each partition next, and what was lost on the way. No I/O."""

from collections.abc import Collection, Mapping

from monitor.config.kafka import Start
from monitor.kafka.driver import NO_TOPIC_ID, is_same_topic
from monitor.kafka.interface import Loss, Partition, Position
from monitor.kafka.metadata import Metadata


class Positions:
    def __init__(
        self, topics: Collection[str], stored: Mapping[Partition, Position], start: Mapping[str, Start]
    ) -> None:
        self.current = {partition: at for partition, at in stored.items() if partition[0] in topics}
        self.out_of_range: set[Partition] = set()
        """Partitions whose position a broker has refused."""
        # A topic with stored positions was looked up in an earlier run, so its other partitions came later.
        known = {topic for topic, _ in self.current}
        self._topics_from_end = {topic for topic in topics if start.get(topic) == "latest"} - known
        self._from_end: dict[Partition, str] = {}

    def reconcile(
        self, metadata: Metadata, reading: Collection[Partition]
    ) -> tuple[set[Partition], list[Loss]]:
        """Move positions that no longer exist. Returns the partitions to read, and the losses.

        A partition in `reading` may be ahead of the metadata, so only its reader can find it out of range.
        """
        for name in self._topics_from_end & metadata.topics.keys():
            topic = metadata.topics[name]
            self._from_end |= {(name, number): topic.id for number in range(topic.partitions)}
        self._topics_from_end.clear()

        losses = self._forget_recreated(metadata)
        self._adopt_new_ids(metadata)
        readable = {p for p in reading if p in self.current and p[0] in metadata.topics} - self.out_of_range
        for partition in sorted(metadata.spans.keys() - readable):
            span, topic_id = metadata.spans[partition], metadata.topics[partition[0]].id
            if partition not in self.current:
                from_end = self._from_end.pop(partition, None) == topic_id
                self.current[partition] = Position(topic_id, span.stop if from_end else span.start)
            elif loss := self._loss(partition, span):
                losses.append(loss)
                self.current[partition] = Position(topic_id, span.start)
            self.out_of_range.discard(partition)
            readable.add(partition)
        return readable, losses

    def _forget_recreated(self, metadata: Metadata) -> list[Loss]:
        gone = [
            partition
            for partition, position in sorted(self.current.items())
            if (topic := metadata.topics.get(partition[0])) and not is_same_topic(topic.id, position.topic_id)
        ]
        for partition in gone:
            del self.current[partition]
            self.out_of_range.discard(partition)
        return [Loss(partition, "topic_recreated", None) for partition in gone]

    def _adopt_new_ids(self, metadata: Metadata) -> None:
        for partition, position in self.current.items():
            if position.topic_id == NO_TOPIC_ID and (topic := metadata.topics.get(partition[0])):
                self.current[partition] = Position(topic.id, position.offset)

    def _loss(self, partition: Partition, span: range) -> Loss | None:
        offset = self.current[partition].offset
        if offset < span.start:
            return Loss(partition, "retention", span.start - offset)
        # A refused position that now fits means that the log was cut and has grown again.
        if offset > span.stop or partition in self.out_of_range:
            return Loss(partition, "truncated", None)
        return None
