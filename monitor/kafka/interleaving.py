"""Reading a backlog in about the order in which it was written.

One client reads a topic of small messages far ahead of another. All the outcomes would then be stored, to be
read back and stored again when their predictions came. Read in step, most pairs meet in memory.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from monitor.kafka.driver import Cluster, Fetched, Reader
from monitor.kafka.interface import Partition

# Each client has its own connections and prefetch queue, so only a long backlog is worth another.
LONG_BACKLOG = 50_000
_MOST_APART = 2
# Producers may stamp records as they like, so no topic waits for more than this many reads of others.
_MOST_PASSES = 16


def topics_to_read_apart(lags: Mapping[Partition, int], so_far: frozenset[str]) -> frozenset[str]:
    """The two with the longest backlogs, if both are long. They stay apart until they have caught up."""
    totals = Counter[str]()
    for (topic, _), lag in lags.items():
        totals[topic] += lag
    if any(totals[topic] > LONG_BACKLOG // 10 for topic in so_far):
        return so_far
    longest = [topic for topic, lag in totals.most_common(_MOST_APART) if lag >= LONG_BACKLOG]
    return frozenset(longest if len(longest) > 1 else ())


def open_reader(cluster: Cluster, offsets: Mapping[Partition, int], apart: frozenset[str]) -> Reader:
    """Each of the topics `apart` gets a client of its own, and the rest share one."""
    groups: dict[str | None, dict[Partition, int]] = {}
    for partition, offset in offsets.items():
        groups.setdefault(partition[0] if partition[0] in apart else None, {})[partition] = offset
    if len(groups) == 1:
        return cluster.open_reader(offsets)
    readers = []
    with ExitStack() as undo:
        for group in groups.values():
            readers.append(cluster.open_reader(group))
            undo.callback(readers[-1].close)
        undo.pop_all()
    return InterleavedReader(readers)


@dataclass
class _Source:
    reader: Reader
    reached: int = 0
    """Kafka's timestamp of the last record read."""
    passes: int = 0


class InterleavedReader:
    """Takes from the reader that is furthest behind, of those that have records ready."""

    def __init__(self, readers: list[Reader]) -> None:
        self._sources = list(map(_Source, readers))

    def read(self, into: Fetched, max_records: int, wait_seconds: float) -> None:
        sources = sorted(self._sources, key=lambda each: (each.passes < _MOST_PASSES, each.reached))
        for source in sources:
            source.passes += 1
        for source in sources:
            before, source.passes = into.count, 0
            source.reader.read(into, max_records, wait_seconds if source is sources[-1] else 0)
            if into.last is not None and into.count > before:
                source.reached = into.last.timestamp()[1]
                return

    def close(self) -> None:
        with ExitStack() as closing:
            for source in self._sources:
                closing.callback(source.reader.close)
