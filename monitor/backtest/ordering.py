"""Event files that cannot be replayed as they stand: out of order, or with labels that have no times.

The start of each file is looked at first. An ordinary file is then streamed, and any other is held in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import structlog

from detectors.column import Array
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.engine.routes import subscriptions
from monitor.events.batch import Decoded
from monitor.events.decoder import Decoder
from monitor.events.records import Records
from monitor.files.events import EventFile, Line
from monitor.files.loading import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from monitor.model.watermark import least_of_three

log = structlog.get_logger()
_RECORDS_LOOKED_AT = 5_000
_UNKNOWN = -1


def in_time_order(
    config: Config, files: Mapping[Side, EventFile], rows: int
) -> dict[Side, Iterator[Records]]:
    """Each file's records, `rows` at a time. Raises `InputError` if the predictions have no times."""
    streams = {side: _Stream(config, file, rows) for side, file in files.items()}
    predictions, outcomes = streams["predictions"], streams.get("outcomes")
    if predictions.missing_times:
        raise InputError(
            f"{predictions.path} has no timestamps ({predictions.missing_times}). Name their column under "
            "`columns`, as in {timestamp: created_at}. If there is none, `tidegauge backtest FILE` compares "
            "the rows with the reference in their own order"
        )
    if outcomes is not None and outcomes.missing_times:
        log.warning(f"{outcomes.path} has no timestamps, so each label is taken to come with its prediction")
        held = predictions.hold()
        labels = outcomes.hold(stamp=0)
        predicted = dict(zip(held.ids[::-1], held.times[::-1], strict=True))
        # A label that has no prediction comes last, and is counted as an orphan.
        last = max(held.times, default=0)
        labels.times = [predicted.get(name, last) for name in labels.ids]
        return {"predictions": held.chunks(rows, predictions.is_unsorted), "outcomes": labels.chunks(rows)}
    return {
        side: stream.hold().chunks(rows) if stream.is_unsorted else stream.chunks
        for side, stream in streams.items()
    }


class _Stream:
    def __init__(self, config: Config, file: EventFile, rows: int) -> None:
        self.path, self._side = file.path, file.side
        self._subscriptions = subscriptions(config)[file.side]
        rest, start = file.chunks(rows), list[Records]()
        while sum(map(len, start)) < _RECORDS_LOOKED_AT and (records := next(rest, None)) is not None:
            start.append(records)
        self.chunks: Iterator[Records] = chain(start, rest)

        values = [value for records in start for value in records.values][:_RECORDS_LOOKED_AT]
        decoded = self._decode(
            Decoder(self._subscriptions), _records(self._side, values, [Line(0)] * len(values))
        )
        untimed = [reject for reject in decoded.rejects if reject.reason == "missing_timestamp"]
        self.missing_times = (
            untimed[0].detail if not decoded.events and 2 * len(untimed) > len(values) else None
        )
        """What was found in place of a time, if no message has one."""
        late = total = 0
        for (name, _), events in decoded.events.items():
            marks = np.maximum.accumulate(least_of_three(events.times))[:-1]
            settings = config.models[name]
            grace = (
                settings.lateness + settings.step if self._side == "predictions" else settings.outcome_horizon
            )
            late, total = late + int((events.times[3:] < marks - grace).sum()), total + len(events)
        # A topic's own disorder is replayed as it was. Here, the file was plainly sorted by something else.
        self.is_unsorted = 2 * late > total or _runs_backwards(decoded)
        if self.is_unsorted:
            log.warning(f"{self.path} is not in order of time, so it is sorted first")

    def hold(self, stamp: int = _UNKNOWN) -> "_Held":
        """`stamp` stands in for a missing time, so that the ids of such messages are read too."""
        held, decoder = _Held(self.path, self._side), Decoder(self._subscriptions)
        for records in self.chunks:
            lines = [Line(envelope.offset(), stamp) for envelope in records.envelopes]
            held.add(records, self._decode(decoder, _records(self._side, list(records.values), lines)))
        return held

    @staticmethod
    def _decode(decoder: Decoder, records: Records) -> Decoded:
        return decoder.decode(records, read_clocks().wall) if len(records) else Decoded()


def _runs_backwards(decoded: Decoded) -> bool:
    """Newest first. So many events may share a step that none of the first few thousand would be late."""
    steps = np.concatenate([[], *(np.diff(events.times) for events in decoded.events.values())])
    return bool((steps < 0).sum() > 20 * (steps > 0).sum() + 10)


@dataclass
class _Held:
    """A file's messages, each with its line, and its id and time where it could be read."""

    path: Path
    side: Side
    values: list[bytes | None] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    ids: list[str | None] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    size: int = 0

    def add(self, records: Records, decoded: Decoded) -> None:
        ids, times = np.full(len(records), None), np.full(len(records), _UNKNOWN)
        for events in decoded.events.values():
            ids[events.records], times[events.records] = events.ids, events.times
        self.values += records.values
        self.lines += (envelope.offset() for envelope in records.envelopes)
        self.ids += ids.tolist()
        self.times += times.tolist()
        self.size += sum(len(value or b"") for value in records.values)
        if len(self.values) > MAX_TABLE_ROWS or self.size > MAX_TABLE_BYTES:
            raise InputError(
                f"{self.path} is over the limit of {MAX_TABLE_ROWS:,} rows or {MAX_TABLE_BYTES >> 30} GiB "
                "for sorting in memory; sort the files by time, and give every label a timestamp"
            )

    def chunks(self, rows: int, sort: bool = True) -> Iterator[Records]:
        times: Array = np.array(self.times, np.int64)
        order = (times.argsort(kind="stable") if sort else np.arange(len(times))).tolist()
        # Rounded up, so that no label comes before its prediction.
        millis = np.where(times == _UNKNOWN, _UNKNOWN, -(-times // 1000)).tolist()
        for start in range(0, len(order), rows):
            own = order[start : start + rows]
            yield _records(
                self.side,
                [self.values[row] for row in own],
                (Line(self.lines[row], millis[row]) for row in own),
            )


def _records(side: Side, values: list[bytes | None], lines: Iterable[Line]) -> Records:
    return Records(side, values, np.zeros(len(values), np.int32), list(lines))
