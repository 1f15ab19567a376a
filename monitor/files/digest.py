"""A file's SHA-256, read once however many models name the file."""

import time
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path

# A file's times may not show a second change that comes this soon after the first.
_SETTLED_SECONDS = 2


def content_digest(path: Path) -> str:
    """Raises `OSError`."""
    status = path.stat()
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return _read.__wrapped__(path)
    return _read(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=64)
def _read(path: Path, *_identity: int) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
