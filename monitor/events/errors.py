"""What can go wrong while decoding."""

import reprlib
from typing import Any

from monitor.common.errors import ServiceError
from monitor.common.reasons import Reason

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel = 2
_BRIEF.maxstring = _BRIEF.maxother = 60


class RegistryUnavailable(ServiceError):
    """The schema registry gave no answer. Nothing has changed, so decode the same records again later."""


class SchemaPending(RegistryUnavailable):
    """A schema is still being fetched in the background."""


class Refusal(Exception):
    """One message cannot be read. It never leaves the decoder, which turns it into a `Reject`."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = detail


def shown(value: Any) -> str:
    """A user's value as a short, printable piece of one line."""
    return _BRIEF.repr(value)
