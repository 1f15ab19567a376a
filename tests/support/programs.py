"""Outside programs that tests start."""

import os
import shutil
import time

import pytest

from monitor.kafka.local_broker import free_port

__all__ = ["free_port", "require", "unavailable", "wait_for"]


def unavailable(reason):
    """Skips the test, except in CI, which must provide everything and so fails it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require(program, package):
    """The path of a program that the test cannot do without."""
    path = shutil.which(program)
    if path is None:
        unavailable(f"{program} is not installed (on Debian: apt-get install {package})")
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
