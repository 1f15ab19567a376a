"""One batch of the job, as it crosses the summaries topic."""

from collections.abc import Iterator

import msgspec
import zstandard

from detectors import codec
from monitor.common.units import BEFORE_TIME
from monitor.common.values import Side
from monitor.kafka.interface import Outgoing
from monitor.spark_merge.parts import ArrivalCounts
from monitor.state.store import Space

FORMAT = 1
# Under Kafka's default limit for a message.
PIECE_BYTES = 900_000
MAX_PIECES = 1_000
_STATE = b"state"


class Mark(msgspec.Struct):
    time: int
    first: int
    idle: bool
    silent_until: int = BEFORE_TIME
    latest: int = BEFORE_TIME


class Heading(msgspec.Struct):
    shape: dict[str, str]
    fingerprint: str
    made: int
    """By the job's clock."""
    lag: int | None
    """Offsets that the job had left to read."""
    marks: dict[Side, Mark]
    closed: int
    settled: int
    thresholds: dict[int, float]
    """Of the cohorts in `counts.predictions`."""
    counts: ArrivalCounts


class Batch(msgspec.Struct):
    """The parts are encoded. Each comes after its step, and after its cohort if it has one."""

    heading: Heading
    rows: list[tuple[int, msgspec.Raw]]
    cohorts: list[tuple[int, int, msgspec.Raw]]
    errors: list[tuple[int, msgspec.Raw]]


class Piece(msgspec.Struct):
    """One message. A batch that is run again after a crash comes again, as another attempt."""

    format: int
    checkpoint: str
    batch: int
    attempt: str
    number: int
    count: int
    data: bytes


class _Format(msgspec.Struct):
    format: int


class Unreadable(Exception):
    """The text says why."""


def to_messages(
    topic: str, model: str, checkpoint: str, number: int, attempt: str, batch: Batch
) -> Iterator[Outgoing]:
    """They share a key, so they stay in order."""
    data = zstandard.compress(codec.encode(batch), 1)
    starts = range(0, len(data), PIECE_BYTES)
    for place, start in enumerate(starts):
        piece = Piece(
            FORMAT, checkpoint, number, attempt, place, len(starts), data[start : start + PIECE_BYTES]
        )
        yield Outgoing(topic, codec.encode(piece), model.encode())


def read_piece(value: bytes) -> Piece:
    try:
        if (found := codec.decode(value, _Format).format) > FORMAT:
            raise Unreadable(f"summaries come in format {found}, and this release reads up to {FORMAT}")
        piece = codec.decode(value, Piece)
    except (msgspec.MsgspecError, ValueError, TypeError) as error:
        raise Unreadable(f"a message on the summaries topic is no summary: {error}") from None
    if piece.count > MAX_PIECES:
        raise Unreadable(f"a batch of summaries is over {MAX_PIECES:,} messages; lower spark.batch_events")
    return piece


def _read_batch(data: bytes) -> Batch:
    try:
        return codec.decode(zstandard.decompress(data), Batch)
    except (zstandard.ZstdError, msgspec.MsgspecError, ValueError, TypeError) as error:
        raise Unreadable(f"a batch of summaries is damaged: {error}") from None


class InboxState(msgspec.Struct):
    checkpoint: str | None = None
    last: int = -1
    """The last whole batch of that checkpoint."""
    attempt: str | None = None
    pieces: int = 0
    """How many of that attempt are stored."""


class Inbox:
    """Gives each batch once, and only whole."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.state = space.load(_STATE, InboxState) or InboxState()

    def add(self, piece: Piece) -> Batch | None:
        """Returns the batch that the piece completes. Raises `Unreadable`."""
        state = self.state
        if piece.checkpoint == state.checkpoint and piece.batch <= state.last:
            return None
        if piece.number == 0:
            self._forget_pieces()
            state.attempt = piece.attempt
        if (piece.attempt, piece.number) != (state.attempt, state.pieces):
            return None
        if piece.number + 1 < piece.count:
            self._space.save(_key(piece.number), piece.data)
            state.pieces += 1
            return None
        earlier = [self._space.load(_key(number), bytes) or b"" for number in range(state.pieces)]
        self._forget_pieces()
        batch = _read_batch(b"".join([*earlier, piece.data]))
        state.checkpoint, state.last = piece.checkpoint, piece.batch
        return batch

    def save(self) -> None:
        self._space.save(_STATE, self.state)

    def _forget_pieces(self) -> None:
        for number in range(self.state.pieces):
            self._space.delete(_key(number))
        self.state.attempt, self.state.pieces = None, 0


def _key(number: int) -> bytes:
    return str(number).encode()
