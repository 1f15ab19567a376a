"""The real daemon, forked from a process that has done its imports, which are most of what a start costs.

Each one is still a process of its own, which opens the state from disk and can be killed at any moment.
"""

import multiprocessing
import os
import sys

from monitor.config.analyses.registry import ANALYSES
from tests.support.daemon import Daemon

_IMPORTED = [
    "pytest",  # A forked process imports its parent's main module.
    __name__,
    "monitor.cli.run",
    "monitor.daemon.http",
    "monitor.kafka.confluent",
    "scipy.special",
    "sklearn.isotonic",
    *(each.factory.partition(":")[0] for each in ANALYSES),
]


class ForkedDaemon(Daemon):
    def spawn(self):
        self.log_path.touch()
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_IMPORTED)
        process = context.Process(target=_run, args=(self.config_path, self.log_path))
        process.start()
        self.process = _LikePopen(process)


class _LikePopen:
    def __init__(self, process):
        self._process, self.pid = process, process.pid
        self.kill, self.terminate = process.kill, process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        return self.poll()


def _run(config_path, log_path):
    from monitor.cli import main
    from monitor.daemon.posted import intake

    log = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    # No life would outlast the wait for other senders, and no posted event would be judged between two kills.
    intake._WAIT_AFTER_STARTING = 0
    sys.argv[1:] = ["run", str(config_path)]
    main()
