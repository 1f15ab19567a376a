import sys
from pathlib import Path

import click

from monitor.cli.options import config_argument
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import Forget
from sinks.text import printable


@click.command()
@config_argument
@click.argument("model")
@click.option("--id", "ids", multiple=True, metavar="ID ...", help="Delete the predictions with these ids.")
@click.option("--where", metavar="COLUMN=VALUE", help="Delete the predictions whose feature has this value.")
@click.argument("more_ids", nargs=-1, metavar="")
def forget(
    config_path: Path, model: str, ids: tuple[str, ...], where: str | None, more_ids: tuple[str, ...]
) -> None:
    """Delete some of MODEL's predictions, or all that is stored of it, whether or not the daemon is running.

    Afterwards their bytes are in neither the state's files nor a new backup. Counts and summaries stay.
    """
    if more_ids and not ids:
        raise click.UsageError(f"unexpected {more_ids[0]!r}; name predictions with --id")
    if "" in (*ids, *more_ids):
        raise click.UsageError("an id is empty")
    request = Forget(model, [*ids, *more_ids])
    if where is not None:
        request.column, _, request.value = map(str.strip, where.partition("="))
        if not request.column or not request.value:
            raise click.UsageError("write --where like customer=c-1042")
    config = load_config(config_path)
    if not ids and where is None and sys.stdin.isatty():
        click.confirm(f"Delete everything that is stored of {printable(model)}?", abort=True)
    for line in submit(config, request).splitlines():
        click.echo(printable(line))
