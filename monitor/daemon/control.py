"""Commands reach a running daemon through a Unix socket in `state_dir`."""

import contextlib
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import structlog

from detectors import codec
from monitor.common.errors import InputError, ServiceError
from monitor.reference.data import FeatureKind, ReferenceData

log = structlog.get_logger()
_SOCKET = "control.sock"
_PATIENCE_SECONDS = 5
_ANSWER_SECONDS = 600


class Rebaseline(msgspec.Struct, tag=True):
    """With neither a period nor data, it undoes the last change of reference."""

    model: str
    period: tuple[int, int] | None = None
    data: ReferenceData | None = None
    source: str = ""
    features: dict[str, FeatureKind] | None = None
    """Those of `data`, if it lacks some that the config declares."""
    version: str | None = None


class Forget(msgspec.Struct, tag=True):
    """With neither ids nor a column, the whole model."""

    model: str
    ids: list[str] = []
    column: str | None = None
    value: str = ""


class Export(msgspec.Struct, tag=True):
    model: str
    start: int | None
    end: int | None
    limit: int


class Incidents(msgspec.Struct, tag=True):
    models: list[str]
    number: int | None = None


class AddMute(msgspec.Struct, tag=True):
    model: str
    column: str
    duration: str
    why: str
    who: str


class LiftMute(msgspec.Struct, tag=True):
    model: str
    column: str


class AddNote(msgspec.Struct, tag=True):
    model: str
    start: str
    end: str
    text: str
    who: str
    exclude: bool


class RemoveNote(msgspec.Struct, tag=True):
    model: str
    number: int


class Checkpoint(msgspec.Struct, tag=True):
    path: str


class Inspect(msgspec.Struct, tag=True):
    pass


class Reopen(msgspec.Struct, tag=True):
    """Take up a staged restore."""


Marking: TypeAlias = AddMute | LiftMute | AddNote | RemoveNote
Question: TypeAlias = Export | Incidents
Change: TypeAlias = Rebaseline | Forget | Marking
Request: TypeAlias = Question | Change | Checkpoint | Inspect | Reopen


class _Reply(msgspec.Struct):
    answer: Any = None
    refusal: str | None = None
    failure: str | None = None


class ControlSocket:
    """Only the daemon's own user may connect. It needs the state's lock."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _SOCKET
        self._path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        # By a relative name, since a socket's path is limited to about 100 bytes.
        with contextlib.chdir(folder):
            self._listener.bind(_SOCKET)
        self._path.chmod(0o600)
        self._listener.listen()
        self._listener.setblocking(False)

    def serve(self, handle: Callable[[Request], Any]) -> None:
        """Answer one waiting command, if there is one."""
        try:
            connection, _ = self._listener.accept()
        except BlockingIOError:
            return
        with connection:
            connection.settimeout(_PATIENCE_SECONDS)
            try:
                request: Request = codec.decode(_receive(connection), Request)  # type: ignore[arg-type]
            except (OSError, msgspec.DecodeError) as error:
                log.warning("a command could not be read", cause=str(error))
                return
            try:
                reply = _Reply(handle(request))
            except InputError as error:
                reply = _Reply(refusal=str(error))
            except CommandFailed as error:
                reply = _Reply(failure=str(error))
            with contextlib.suppress(OSError):
                connection.sendall(codec.encode(reply))

    def close(self) -> None:
        self._listener.close()
        self._path.unlink(missing_ok=True)


class CommandFailed(ServiceError):
    """The command failed and changed nothing, so the daemon goes on."""


def ask(folder: Path, request: Request) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_ANSWER_SECONDS)
        try:
            with contextlib.chdir(folder):
                connection.connect(_SOCKET)
            connection.sendall(codec.encode(request))
            connection.shutdown(socket.SHUT_WR)
            reply = codec.decode(_receive(connection), _Reply)
        except (OSError, msgspec.DecodeError) as error:
            raise ServiceError(f"the process that holds {folder} did not answer: {error}") from None
    if reply.refusal:
        raise InputError(reply.refusal)
    if reply.failure:
        raise ServiceError(reply.failure)
    return reply.answer


def _receive(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()
