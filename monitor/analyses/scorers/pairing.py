"""Brings a sampled prediction's fields together with its outcome's. The engine's pairs carry no texts."""

from typing import Any, TypeAlias

import msgspec
import numpy as np
from xxhash import xxh3_128_digest

from monitor.common.limits import MAX_VERSIONS_OF_AN_ID
from monitor.state.frame import Frame, boxed
from monitor.state.store import Space
from monitor.state.time_queue import TimeQueue

Case: TypeAlias = dict[str, Any]
Met: TypeAlias = tuple[int, str, Case]
"""The later of the two times, the prediction's version, and the fields of both."""


class WaitingFields(msgspec.Struct):
    since: int
    predictions: list[tuple[int, str, Case]] = []
    outcome: tuple[int, Case] | None = None


class FieldJoin:
    """Either side may come first. An id's first outcome stands, and all is deleted at the horizon."""

    def __init__(self, space: Space, horizon: int) -> None:
        self._halves = space.child("halves")
        self._expiries = TimeQueue(space.child("expiries"), Frame)
        self._horizon = horizon

    def add_prediction(self, name: str, time: int, version: str, case: Case) -> list[Met]:
        key, halves = self._fetch(name, time)
        halves.predictions = [*halves.predictions, (time, version, case)][-MAX_VERSIONS_OF_AN_ID:]
        self._halves.save(key, halves)
        return self._meet(halves.predictions[-1:], halves.outcome)

    def add_outcome(self, name: str, time: int, case: Case) -> list[Met]:
        key, halves = self._fetch(name, time)
        if halves.outcome is not None:
            return []
        halves.outcome = time, case
        self._halves.save(key, halves)
        return self._meet(halves.predictions, halves.outcome)

    def expire(self, time: int) -> None:
        while (due := self._expiries.release(time - self._horizon)) is not None:
            for key in map(bytes.fromhex, due["key"]):
                halves = self._halves.load(key, WaitingFields)
                if halves is not None and halves.since < time - self._horizon:
                    self._halves.delete(key)

    def save(self) -> None:
        self._expiries.save()

    def _fetch(self, name: str, time: int) -> tuple[bytes, WaitingFields]:
        key = xxh3_128_digest(name.encode())
        halves = self._halves.load(key, WaitingFields)
        if halves is None or abs(time - halves.since) > self._horizon:
            halves = WaitingFields(time)
            self._expiries.push(Frame(np.array([time]), {"key": boxed([key.hex()])}))
        return key, halves

    @staticmethod
    def _meet(predictions: list[tuple[int, str, Case]], outcome: tuple[int, Case] | None) -> list[Met]:
        if outcome is None:
            return []
        return [(max(time, outcome[0]), version, case | outcome[1]) for time, version, case in predictions]
