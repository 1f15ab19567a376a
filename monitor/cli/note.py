from pathlib import Path

import click

from monitor.cli.marking import require_model, who_option
from monitor.cli.options import config_argument
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import AddNote, RemoveNote
from sinks.text import printable


@click.command()
@config_argument
@click.argument("model")
@click.argument("text", required=False)
@click.option("--from", "start", metavar="TIME", default="", help="The period's start. By default, now.")
@click.option("--to", "end", metavar="TIME", default="", help="Its end. Without it, the note marks a moment.")
@click.option("--exclude", is_flag=True, help="Keep the period out of every baseline.")
@who_option
@click.option("--remove", type=int, metavar="ID", help="Remove that note instead.")
def note(
    config_path: Path,
    model: str,
    text: str | None,
    start: str,
    end: str,
    exclude: bool,
    who: str,
    remove: int | None,
) -> None:
    """Mark a deploy or a known event on MODEL's timeline, whether or not the daemon is running."""
    if (text is None) == (remove is None) or (remove is not None and (start or end or exclude)):
        raise click.UsageError("give either the note's text, or --remove alone")
    config = load_config(config_path)
    require_model(config_path, config, model)
    request = (
        AddNote(model, start, end, text or "", who, exclude) if remove is None else RemoveNote(model, remove)
    )
    for line in submit(config, request).splitlines():
        click.echo(printable(line))
