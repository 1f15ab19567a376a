"""The `tidegauge` command. Each subcommand is imported only when it is used."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from monitor.common.errors import InputError, ServiceError
from monitor.common.limits import GC_THRESHOLDS
from monitor.common.logs import configure_logs
from monitor.files.arrow_start import do_without_pandas
from sinks.text import printable

_COMMANDS = (
    "demo",
    "backtest",
    "init",
    "check",
    "run",
    "spark",
    "replay",
    "drill",
    "send",
    "probe",
    "incidents",
    "mute",
    "note",
    "export",
    "rebaseline",
    "recalibrate",
    "forget",
    "state",
    "broker",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, ServiceError, OSError) as error:
            click.echo("error: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tidegauge")
def cli() -> None:
    """A streaming drift monitor for models in production. Start with `tidegauge demo`."""
    configure_logs(as_json=False)


def main() -> None:
    # The arrays are too small for threads to help, and idle ones spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(*GC_THRESHOLDS)
    if sys.argv[1:2] != ["spark"]:
        do_without_pandas()
    cli(prog_name="tidegauge")
