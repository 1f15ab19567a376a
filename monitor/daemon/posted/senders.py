"""Gives each sender a partition, so that event time is judged sender by sender.

After an outage every client sends its backlog at once. In one partition, the quickest would carry time to
the present and make the others' events late.
"""

import msgspec
from xxhash import xxh3_64_hexdigest

MAX_SENDERS = 256
SHARED_PARTITION = -2
"""For senders that have none of their own. Kafka's count up from 0, and -1 stands for a missing topic."""

# A partition has no time until its third event, and holds the watermark meanwhile. A stream of short-lived
# senders with an event or two each would hold it for ever, so past the first few, those share a partition.
_EVENTS_FOR_A_TIME = 3
_SMALL_SENDERS = 16


class Sender(msgspec.Struct, array_like=True):
    partition: int
    heard: int
    """The wall clock at its last request."""


class Senders(msgspec.Struct):
    """Those of one side of one model, by a digest of their names, which may be addresses."""

    known: dict[str, Sender] = {}

    @property
    def partitions(self) -> list[int]:
        return [SHARED_PARTITION, *(each.partition for each in self.known.values())]

    def partition_of(self, name: str, events: int, now: int, idle_after: int) -> int:
        """When all are taken, a new sender inherits the partition that has been silent longest, if idle."""
        digest, known = xxh3_64_hexdigest(name.encode(errors="replace")), self.known
        if digest not in known:
            if events < _EVENTS_FOR_A_TIME and len(known) >= _SMALL_SENDERS:
                return SHARED_PARTITION
            if len(known) < MAX_SENDERS:
                known[digest] = Sender(SHARED_PARTITION - 1 - len(known), now)
            else:
                quietest = min(known, key=lambda each: known[each].heard)
                if now - known[quietest].heard < idle_after:
                    return SHARED_PARTITION
                known[digest] = known.pop(quietest)
        known[digest].heard = now
        return known[digest].partition
