import sys
from pathlib import Path
from typing import cast

import click
import msgspec

from monitor.cli.options import PATH, config_argument
from monitor.common.errors import InputError
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import Export
from monitor.engine.periods import MAX_ROWS, parse_span
from sinks.figures import SampledRows
from sinks.row_files import MEDIA_TYPES, RowFormat, encode_rows


@click.command()
@config_argument
@click.argument("model")
@click.option("--from", "start", metavar="TIME", help="The period's start. By default, that of the history.")
@click.option("--to", "end", metavar="TIME", help="Its end, not included. By default, the latest window's.")
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write here instead of to standard output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(MEDIA_TYPES), case_sensitive=False),
    help="By default, what the output's name ends in, or else CSV.",
)
@click.option("--limit", type=click.IntRange(1, MAX_ROWS), default=MAX_ROWS, help="The most rows to write.")
def export(
    config_path: Path,
    model: str,
    start: str | None,
    end: str | None,
    output: Path | None,
    form: str | None,
    limit: int,
) -> None:
    """Write the sampled rows of a period, whether or not the daemon is running."""
    config = load_config(config_path)
    if (settings := config.models.get(model)) is None:
        raise InputError(f"{config_path} has no model {model}; it has {', '.join(config.models)}")
    suffix = output.suffix[1:].lower() if output else ""
    form = form or (suffix if suffix in MEDIA_TYPES else "csv")
    if form == "parquet" and output is None and sys.stdout.isatty():
        raise click.UsageError("Parquet is not text; give --output")
    answer = submit(config, Export(model, *parse_span(start, end, settings.timezone), limit))
    rows = msgspec.convert(answer, SampledRows, from_attributes=True)
    body = encode_rows(rows, cast(RowFormat, form))
    if output is None:
        sys.stdout.buffer.write(body)
    else:
        output.write_bytes(body)
    told = f"{len(rows):,} rows, sampled from {rows.predictions:,} predictions."
    click.echo(told if len(rows) else "No rows are kept of that period.", err=True)
