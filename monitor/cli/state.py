import json
import shutil
from pathlib import Path

import click

from monitor.cli.options import PATH, config_argument
from monitor.common.errors import InputError
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import Checkpoint, Inspect, Reopen
from monitor.state.directory import StateDirectory

_folder_argument = click.argument("folder", metavar="DIR", type=PATH)


@click.group()
def state() -> None:
    """Back up, restore or inspect the state, whether or not the daemon is running."""


@state.command()
@config_argument
@_folder_argument
def backup(config_path: Path, folder: Path) -> None:
    """Copy the state, as of one commit, to the new folder DIR."""
    config = load_config(config_path)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; name a new folder")
    # The daemon only makes hard links; the slow copy happens here, and shares no file with the store.
    with StateDirectory(config.state_dir).scratch() as scratch:
        checkpoint = Path(scratch) / "checkpoint"
        submit(config, Checkpoint(str(checkpoint)))
        shutil.copytree(checkpoint, folder, ignore=shutil.ignore_patterns("CURRENT"), dirs_exist_ok=True)
        # Last, so that an interrupted copy is never taken for a backup.
        shutil.copy(checkpoint / "CURRENT", folder)
    click.echo(f"Backed up to {folder}.")


@state.command()
@config_argument
@_folder_argument
def restore(config_path: Path, folder: Path) -> None:
    """Replace the state with the backup in DIR. Reading resumes from the backup's offsets."""
    config = load_config(config_path)
    StateDirectory(config.state_dir).stage_restore(folder)
    submit(config, Reopen())
    click.echo(
        f"Restored from {folder}. Any state that it replaces is kept in {config.state_dir / 'replaced'}."
    )


@state.command()
@config_argument
def inspect(config_path: Path) -> None:
    """Print the state's format, size, offsets, counters, references and alerts as JSON."""
    click.echo(json.dumps(submit(load_config(config_path), Inspect()), indent=2))
