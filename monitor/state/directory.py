"""The layout of `state_dir`, its lock, and replacing its store with a backup."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.common.errors import InputError
from monitor.state.store import StateError, Store


class StateInUse(StateError):
    pass


class StateDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._store = path / "store"
        self._incoming = path / "incoming"
        self.replaced = path / "replaced"

    def exists(self) -> bool:
        return self._store.exists() or self._incoming.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel releases the lock when the process dies, so none is ever stale."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (self.path / "lock").open("a")
        except OSError as error:
            raise StateError(f"cannot use {self.path} as state_dir: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StateInUse(f"{self.path} is in use by another tidegauge process") from None
            yield

    def open_store(self) -> Store:
        """Needs the lock. Finishes a restore first, from whichever step a crash left it at."""
        if self._incoming.exists():
            if self._store.exists():
                shutil.rmtree(self.replaced, ignore_errors=True)
                self._store.rename(self.replaced)
            self._incoming.rename(self._store)
        return Store(self._store)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """On the store's own file system, so that hard links and renames work."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="scratch-", dir=self.path)

    def stage_restore(self, backup: Path) -> None:
        """Checks a copy of the backup, and leaves it for the next `open_store` to swap in."""
        if not (backup / "CURRENT").is_file():
            raise InputError(f"{backup} is not a backup made by `tidegauge state backup`")
        with self.scratch() as scratch:
            copy = Path(scratch) / "copy"
            shutil.copytree(backup, copy, copy_function=shutil.copyfile)
            copy.chmod(0o700)
            try:
                with closing(Store(copy)) as store:
                    store.verify()
            except StateError as error:
                raise InputError(f"the backup in {backup} is damaged: {error.__cause__ or error}") from None
            shutil.rmtree(self._incoming, ignore_errors=True)
            copy.rename(self._incoming)
