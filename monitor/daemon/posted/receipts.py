"""What became of a request, and the memory that makes sending it again harmless."""

import msgspec
from pydantic import BaseModel, Field

from monitor.common.units import DAY
from monitor.state.store import Space

MAX_ERRORS = 1_000
_REQUESTS_IN_A_GENERATION = 1_000_000
_STATE = b"state"


class LineError(BaseModel):
    line: int | None = Field(
        description="The line, or the position in an array, from 1. Null for an earlier request's message."
    )
    reason: str = Field(description="As in `tidegauge_rejected_total`.")
    detail: str = Field(
        default="", description="A sentence. It may quote the event, so it is not kept for a repeat."
    )


class Receipt(BaseModel):
    accepted: int = Field(default=0, description="Events that were counted, late and orphaned ones included.")
    matched: int = Field(default=0, description="Predictions that this request joined with an outcome.")
    duplicates: int = Field(default=0, description="Events that the monitor already had, by their ids.")
    late: int = Field(
        default=0, description="Predictions that came after their step had closed, and so miss drift."
    )
    orphaned: int = Field(default=0, description="Outcomes that came too late to wait for a prediction.")
    ignored: int = Field(default=0, description="Events that name another model, or that `where` leaves out.")
    rejected: int = Field(default=0, description="Events that could not be read.")
    errors: list[LineError] = Field(default=[], description=f"The first {MAX_ERRORS:,} rejects.")
    warnings: list[str] = Field(
        default=[], description="A sentence for each of `late`, `orphaned` and `ignored`."
    )
    repeated: bool = Field(
        default=False,
        description="This request had been taken before. Nothing changed; the counts are the first's.",
    )


class _Generation(msgspec.Struct):
    number: int
    began: int
    requests: int = 0


class Receipts:
    """One model's receipts, by their requests' fingerprints, in two generations of a day each.

    Only a new request starts a generation, so that no outage, however long, forgets the last ones.
    """

    def __init__(self, space: Space, now: int) -> None:
        self._space = space
        self._now = now
        self._current = space.load(_STATE, _Generation) or _Generation(1, now)

    def find(self, fingerprint: bytes) -> Receipt | None:
        for number in (self._current.number, self._current.number - 1):
            if stored := self._space.child(str(number)).load(fingerprint, bytes):
                return Receipt.model_validate_json(stored).model_copy(update={"repeated": True})
        return None

    def keep(self, fingerprint: bytes, receipt: Receipt) -> None:
        current = self._current
        if self._now - current.began > DAY or current.requests >= _REQUESTS_IN_A_GENERATION:
            self._space.child(str(current.number - 1)).drop()
            current = self._current = _Generation(current.number + 1, self._now)
        current.requests += 1
        counts = receipt.model_dump_json(
            exclude={"warnings": True, "errors": {"__all__": {"detail"}}}, exclude_defaults=True
        )
        self._space.child(str(current.number)).save(fingerprint, counts.encode())
        self._space.save(_STATE, current)
