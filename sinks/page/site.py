"""The live page: it asks the engine as seldom as it can, and never waits long for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from sinks.page.address import Address, Answer
from sinks.page.wording import duration
from sinks.snapshot import ModelSnapshot, Snapshot

MAX_KEPT = 32
_PATIENCE_SECONDS = 5
_FRESH_SECONDS = 2
# An answer that took long is kept for longer, so that an open page costs a model little of its time.
_KEPT_FOR_EACH_SECOND = 10
_LONGEST_KEPT_SECONDS = 30


@dataclass(slots=True)
class _Question:
    asking: asyncio.Future[None] | None = None
    answer: Answer | None = None
    answered: float = 0
    expires: float = 0


class Site:
    """Its methods run on the server's event loop."""

    def __init__(self, ask: Callable[[Address], Awaitable[Answer]], *, can_write: bool = False) -> None:
        self._ask = ask
        self._can_write = can_write
        self._questions: dict[Address, _Question] = {}
        self._pages: dict[Address, tuple[Snapshot, Answer | None, str]] = {}
        self._rendering = asyncio.Lock()

    async def page(self, snapshot: Snapshot, address: Address) -> tuple[int, str]:
        """The status and the HTML. `snapshot` holds only the models that the reader may see."""
        from sinks.page.render import model_shown, render_page

        model = model_shown(snapshot, address)
        answer = await self._answer(model, replace(address, model=model.name, label=())) if model else None
        # One at a time, so that a room full of browsers cannot starve the engine of the GIL.
        async with self._rendering:
            kept = self._pages.pop(address, None)
            if kept is None or kept[0] is not snapshot or kept[1] is not answer:
                html = await asyncio.to_thread(render_page, snapshot, address, answer, self._can_write)
                kept = snapshot, answer, html
            self._pages[address] = kept
            if len(self._pages) > MAX_KEPT:
                del self._pages[next(iter(self._pages))]
        unknown = address.model and model is None and address.model not in snapshot.starting
        # The browser's clock may be wrong, so the server says how old the figures are. A demo's never age.
        age = max(time.time() - snapshot.taken, 0) if snapshot.daemon else 0
        html = kept[2].replace('data-age=""', f'data-age="{age:.1f}"', 1)
        return 404 if unknown else answer.status if answer else 200, html

    async def _answer(self, model: ModelSnapshot, address: Address) -> Answer:
        question = self._questions[address] = self._questions.pop(address, _Question())
        if len(self._questions) > MAX_KEPT:
            del self._questions[next(iter(self._questions))]
        if question.asking is None and time.monotonic() >= question.expires:
            question.asking = asyncio.ensure_future(self._renew(question, address))
        if asking := question.asking:
            await asyncio.wait([asking], timeout=0 if model.busy_seconds else _PATIENCE_SECONDS)
            if not asking.done():
                return _while_busy(question)
            asking.result()
        return question.answer or Answer()

    async def _renew(self, question: _Question, address: Address) -> None:
        began = time.monotonic()
        try:
            question.answer = await self._ask(address)
        finally:
            question.asking = None
        question.answered = time.monotonic()
        kept = min(_KEPT_FOR_EACH_SECOND * (question.answered - began), _LONGEST_KEPT_SECONDS)
        question.expires = question.answered + max(kept, _FRESH_SECONDS)


def _while_busy(question: _Question) -> Answer:
    if question.answer is None:
        return Answer(problem="The model is busy. What you asked for will appear when it answers.")
    age = duration(time.monotonic() - question.answered)
    return replace(question.answer, problem=f"The model is busy, so these figures are {age} old.")
