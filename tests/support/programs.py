"""Outside programs that tests start."""

import os
import shutil
import time

import pytest

from monitor.kafka.local_broker import free_port

__all__ = ["free_port", "require", "wait_for"]


def require(program, package):
    """The program's path. Without it a test skips, except in CI, where it fails."""
    path = shutil.which(program)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{program} is not installed (on Debian: apt-get install {package})")
    return path


def wait_for(condition, what, seconds=120):
    """The first true value of `condition`. A server that is not listening yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except OSError:
            pass
        time.sleep(0.1)
    pytest.fail(f"gave up waiting for {what}")
