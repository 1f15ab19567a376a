import os
import sys
from pathlib import Path

import click

from monitor.cli.options import config_argument
from monitor.common.logs import configure_logs
from monitor.daemon.process import Daemon
from monitor.engine.calls import any_left_running


@click.command()
@config_argument
def run(config_path: Path) -> None:
    """Monitor the configured Kafka topics, or events that are posted over HTTP.

    Serves /metrics, /healthz, /readyz, /api/v1 and a page at /.
    SIGTERM commits and exits; SIGHUP reloads CONFIG.
    """
    configure_logs(as_json=not sys.stderr.isatty())
    Daemon(config_path).run()
    if any_left_running():
        # Everything is committed. A thread inside a compiled library would abort the interpreter's shutdown.
        sys.stderr.flush()
        os._exit(0)
