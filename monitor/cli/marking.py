"""What the commands `incidents`, `mute` and `note` share."""

import getpass
from pathlib import Path

import click

from monitor.common.errors import InputError
from monitor.config.schema import Config


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run under a number that has no name.
        return "someone at the command line"


who_option = click.option(
    "--who", metavar="NAME", default=_login_name, help="Who asks. By default, your login."
)


def require_model(config_path: Path, config: Config, model: str) -> None:
    if model not in config.models:
        raise InputError(f"{config_path} has no model {model}; it has {', '.join(config.models)}")
