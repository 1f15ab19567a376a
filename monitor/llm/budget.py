"""The calls and tokens that may be spent in a day."""

import time
from threading import Lock

import msgspec
from msgspec.structs import replace

from monitor.config.endpoint import BudgetSettings

_DAY_SECONDS = 86_400


class OverBudget(Exception):
    pass


class Spending(msgspec.Struct, frozen=True):
    day: int = 0
    """Counted in UTC from the Unix epoch."""
    calls: int = 0
    tokens: int = 0
    refused: int = 0
    """The tokens of the latest call, if there was no room for it."""


def today() -> int:
    """By the clock and not by event time, since a backlog of old events costs today's money."""
    return int(time.time() // _DAY_SECONDS)


class Budget:
    """A call is charged before it is sent, so one whose reply never comes still counts. It is thread-safe."""

    def __init__(self, limits: BudgetSettings, spending: Spending | None = None) -> None:
        self.limits = limits
        self._spending = spending or Spending()
        self._lock = Lock()

    @property
    def spending(self) -> Spending:
        """A clock that is set back does not renew the budget."""
        spending, day = self._spending, today()
        return spending if spending.day >= day else Spending(day)

    @property
    def is_spent(self) -> bool:
        spending = self.spending
        return not self._has_room(spending, max(spending.refused, 1))

    def charge(self, tokens: int) -> int:
        """Takes one call with an estimate of its tokens, and returns the day. Raises `OverBudget`."""
        with self._lock:
            spending = self.spending
            if not self._has_room(spending, tokens):
                self._spending = replace(spending, refused=tokens)
                raise OverBudget
            self._spending = Spending(spending.day, spending.calls + 1, spending.tokens + tokens)
            return spending.day

    def correct(self, day: int, tokens: int) -> None:
        """Adds the difference between a call's true tokens and their estimate."""
        with self._lock:
            if self._spending.day == day:
                self._spending = replace(self._spending, tokens=self._spending.tokens + tokens)

    def _has_room(self, spending: Spending, tokens: int) -> bool:
        return spending.calls < self.limits.calls and spending.tokens + tokens <= self.limits.tokens
