"""Where the daemon's rejected messages go: the log, at a bounded rate, and the dead-letter topic."""

from collections import Counter

import structlog

from monitor.common.units import SECOND
from monitor.events.batch import Reject
from monitor.events.records import Records
from monitor.kafka.interface import Outgoing

log = structlog.get_logger()
_LOG_PERIOD = 60 * SECOND
_LINES_IN_PERIOD = 20
_LINES_OF_A_KIND = 3


class RejectLog:
    def __init__(self) -> None:
        self._period_ends = 0
        self._logged: Counter[tuple[str, str]] = Counter()
        self._unlogged = 0

    def write(self, rejects: list[Reject], records: Records, uptime: int) -> None:
        if uptime >= self._period_ends:
            if self._unlogged:
                log.warning("more messages were rejected than logged", messages=self._unlogged)
            self._period_ends, self._unlogged = uptime + _LOG_PERIOD, 0
            self._logged.clear()
        for reject in rejects:
            kind = reject.model, reject.reason
            if self._logged[kind] < _LINES_OF_A_KIND and self._logged.total() < _LINES_IN_PERIOD:
                self._logged[kind] += 1
                log.warning("message rejected", **_about(reject, records))
            else:
                self._unlogged += 1


def dead_letter(reject: Reject, records: Records, topic: str, *, private: bool = False) -> Outgoing:
    """The message as it came, with the reason and origin in added headers. If `private`, only those."""
    about = [(f"tidegauge.{name}", str(value).encode()) for name, value in _about(reject, records).items()]
    if reject.record < 0 or private:
        return Outgoing(topic, b"", None, about)
    envelope = records.envelopes[reject.record]
    headers = [(name, value or b"") for name, value in envelope.headers() or ()]
    return Outgoing(topic, records.values[reject.record], envelope.key(), headers + about)


def _about(reject: Reject, records: Records) -> dict[str, str | int]:
    about: dict[str, str | int] = {
        "reason": reject.reason,
        "detail": reject.detail,
        "model": reject.model,
        "topic": records.topic,
    }
    if reject.record >= 0:
        about["partition"] = int(records.partitions[reject.record])
        about["offset"] = records.envelopes[reject.record].offset()
    return about
