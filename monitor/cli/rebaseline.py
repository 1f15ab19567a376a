from pathlib import Path

import click

from monitor.cli.options import PATH, config_argument
from monitor.common.errors import InputError
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import Rebaseline
from monitor.events.times import to_micros
from monitor.files.replacement import read_replacement
from sinks.text import printable


@click.command()
@config_argument
@click.argument("model")
@click.option("--from", "start", metavar="TIME", help="The start of a period of the stream that was normal.")
@click.option("--to", "end", metavar="TIME", help="Its end, not included.")
@click.option("--reference", type=PATH, metavar="FILE", help="A table to take as normal instead.")
@click.option("--undo", is_flag=True, help="Go back to the reference before the present one.")
@click.option("--version", metavar="NAME", help="Change the reference of this version, if it has its own.")
def rebaseline(
    config_path: Path,
    model: str,
    start: str | None,
    end: str | None,
    reference: Path | None,
    undo: bool,
    version: str | None,
) -> None:
    """Accept a new normal for MODEL, whether or not the daemon is running."""
    if (start is None) != (end is None) or (start is not None) + (reference is not None) + undo != 1:
        raise click.UsageError("give either --from and --to, or --reference, or --undo")
    config = load_config(config_path)
    if (settings := config.models.get(model)) is None:
        raise InputError(f"{config_path} has no model {model}; it has {', '.join(config.models)}")
    request = Rebaseline(model, version=version)
    if reference is not None:
        if version in settings.versions:
            settings = settings.versions[version].applied_to(settings)
        request.data, request.features = read_replacement(reference, settings)
        request.source = reference.name
    elif start is not None:
        times, unreadable = to_micros([start, end], settings.timezone)
        if unreadable.any():
            raise InputError("write --from and --to like 2025-04-01 or 2025-04-01T09:00:00Z")
        if times[0] >= times[1]:
            raise InputError("--from must be before --to")
        request.period = int(times[0]), int(times[1])
    for line in submit(config, request).splitlines():
        click.echo(printable(line))
