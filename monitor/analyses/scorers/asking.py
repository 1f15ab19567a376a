"""The thread on which one `judge` or `q2` scorer waits for its endpoint."""

import time
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

import msgspec

from monitor.analyses.scorers.worker import CaseQueue, Reply, Request
from monitor.common.errors import InputError
from monitor.common.units import SECOND
from monitor.config.analyses.scorers import ScorerSettings
from monitor.llm.budget import Budget, OverBudget, Spending
from monitor.llm.endpoint import Endpoint, EndpointError, Unavailable
from monitor.llm.judge import judge
from monitor.llm.q2 import unsupported_share
from sinks.analyses.scorers import BudgetView

T = TypeVar("T")
REST_SECONDS = 60
_FAILURES_IN_A_ROW = 3


class AskingWorker(CaseQueue[T]):
    """It has its own queue, so a slow endpoint takes no other scorer's room."""

    def __init__(self, settings: ScorerSettings, spending: Spending | None) -> None:
        super().__init__()
        self.budget = Budget(settings.budget, spending)
        self.problem: str | None = None
        """Why the latest case failed, if it did."""
        self._settings = settings
        self._endpoint: Endpoint | None = None
        self._cases: SimpleQueue[tuple[bytes, Future[Reply]] | None] = SimpleQueue()
        self._thread: Thread | None = None
        self._closed = False
        self._failures, self._rest_until = 0, 0.0

    def budget_view(self) -> BudgetView:
        spending, limits = self.budget.spending, self.budget.limits
        return BudgetView(spending.calls, limits.calls, spending.tokens, limits.tokens, self.budget.is_spent)

    def close(self) -> None:
        """It does not wait for a request that is under way."""
        self._closed = True
        self._cases.put(None)
        if self._endpoint is not None:
            self._endpoint.close()

    def _enqueue(self, scorer: str, line: bytes) -> Future[Reply]:
        if self._thread is None:
            self._thread = Thread(target=self._serve, name="judge", daemon=True)
            self._thread.start()
        reply: Future[Reply] = Future()
        self._cases.put((line, reply))
        return reply

    # The rest runs on the worker's thread.

    def _serve(self) -> None:
        while (waiting := self._cases.get()) is not None and not self._closed:
            line, future = waiting
            reply = self._score(line)
            self.problem = reply.error
            future.set_result(reply)

    def _score(self, line: bytes) -> Reply:
        # In an outage each case would take its whole timeout, and the scores' windows would wait for all.
        if time.monotonic() < self._rest_until:
            return Reply(error=self.problem, loaded=False)
        settings = self._settings
        assert settings.endpoint is not None
        score = judge if settings.type == "judge" else unsupported_share
        try:
            endpoint = self._endpoint = self._endpoint or Endpoint(settings.endpoint, self.budget)
            case = msgspec.json.decode(line, type=Request).case
            reply = Reply(score(endpoint, settings, case, time.monotonic() + settings.timeout / SECOND))
        except OverBudget:
            return Reply(over_budget=True)
        except (Unavailable, InputError) as error:
            self._failures += 1
            if is_down := self._failures >= _FAILURES_IN_A_ROW:
                self._rest_until = time.monotonic() + REST_SECONDS
            return Reply(error=str(error), loaded=not is_down)
        except Exception as error:
            # Any other message might quote a text.
            reply = Reply(error=str(error) if isinstance(error, EndpointError) else type(error).__name__)
        if reply.value is not None or reply.error is not None:
            self._failures = 0
        return reply
