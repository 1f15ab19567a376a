from pathlib import Path

import click

from monitor.cli.marking import require_model, who_option
from monitor.cli.options import config_argument
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import AddMute, LiftMute
from sinks.text import printable


@click.command()
@config_argument
@click.argument("model")
@click.option("--column", required=True, help="A feature, an output, or a segment such as carrier=F9.")
@click.option("--for", "duration", metavar="DURATION", help="How long, on the wall clock, such as 3d.")
@click.option("--why", metavar="TEXT", help="The reason, for others to read.")
@who_option
@click.option("--lift", is_flag=True, help="End the column's mute now.")
def mute(
    config_path: Path, model: str, column: str, duration: str | None, why: str | None, who: str, lift: bool
) -> None:
    """Stop one column's alerts for a time, whether or not the daemon is running."""
    if lift != (duration is None) or lift != (why is None):
        raise click.UsageError("give either --for and --why, or --lift")
    config = load_config(config_path)
    require_model(config_path, config, model)
    request = LiftMute(model, column) if lift else AddMute(model, column, duration or "", why or "", who)
    click.echo(printable(submit(config, request)))
