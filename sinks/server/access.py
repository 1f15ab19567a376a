"""Who may read and write which models."""

import base64
import hmac
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from sinks.snapshot import Snapshot

EVERY_MODEL = ("*",)


@dataclass(frozen=True, slots=True)
class Access:
    """The names of the models that a caller may read and write, as shell patterns."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()

    def __or__(self, other: "Access") -> "Access":
        return Access(self.read + other.read, self.write + other.write)

    def may_read(self, model: str) -> bool:
        return _matches(model, self.read)

    def may_write(self, model: str) -> bool:
        return _matches(model, self.write)

    def confine(self, snapshot: Snapshot) -> Snapshot:
        """The part that this caller may read. Topics are left out too, since their names tell of models."""
        if "*" in self.read:
            return snapshot
        daemon = snapshot.daemon and replace(
            snapshot.daemon, lag={}, missing_topics=(), data_losses={}, lost_offsets={}
        )
        models = tuple(model for model in snapshot.models if self.may_read(model.name))
        starting = tuple(filter(self.may_read, snapshot.starting))
        return Snapshot(
            snapshot.version,
            snapshot.taken,
            models,
            daemon=daemon,
            public_url=snapshot.public_url,
            starting=starting,
        )


def _matches(model: str, patterns: tuple[str, ...]) -> bool:
    return any(model == pattern or fnmatchcase(model, pattern) for pattern in patterns)


class Tokens:
    """Anyone may read until some token is given the right to. Nobody may write without a token."""

    def __init__(self, tokens: Iterable[tuple[str, Access]] = ()) -> None:
        self._tokens: dict[bytes, Access] = {}
        for secret, access in tokens:
            self._tokens[secret.encode()] = self._tokens.get(secret.encode(), Access()) | access
        self._open = not any(access.read for access in self._tokens.values())
        self.any_can_write = any(access.write for access in self._tokens.values())

    def identify(self, authorization: str, *, writing: bool) -> Access | None:
        """What an `Authorization` header allows, or None if the caller has to present a token."""
        if self._open and not writing:
            return Access(read=EVERY_MODEL)
        scheme, _, credentials = authorization.partition(" ")
        offered = credentials.strip().encode("latin-1", "replace")  # The bytes as they were sent.
        # A browser adds a remembered password to any request by itself, so a password never writes.
        if scheme.lower() == "basic" and not writing:
            try:
                offered = base64.b64decode(offered).partition(b":")[2]
            except ValueError:
                return None
        elif scheme.lower() != "bearer":
            return None
        found = [access for secret, access in self._tokens.items() if hmac.compare_digest(offered, secret)]
        return found[0] if found else None
