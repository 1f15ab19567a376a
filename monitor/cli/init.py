"""`tidegauge init`: a commented config, inferred from a reference."""

from pathlib import Path
from typing import Any

import click

from monitor.cli.table_options import chosen_keys, errors_naming_options, table_options


@click.command()
@click.option("--reference", "path", required=True, type=click.Path(path_type=Path), metavar="FILE",
              help="Rows that the model scored in normal times: CSV, Parquet or JSON Lines.")  # fmt: skip
@table_options
def init(path: Path, name: str | None, **options: Any) -> None:
    """Print a commented config inferred from a reference."""
    from monitor.drafting.draft import Draft, reading_settings
    from monitor.drafting.timing import label_keys, read_times
    from monitor.drafting.writing import config_text
    from monitor.files.loading import load_table

    chosen = chosen_keys(options)
    with errors_naming_options():
        table = load_table(path, reading_settings(chosen).files.encoding)
        draft = Draft(table, chosen, name)
        times = read_times(table, draft, "timestamp")
        draft.fit_window(None if times is None else times[times >= 0])
        draft.suggest(label_keys(times, read_times(table, draft, "label_timestamp")))
        draft.fit_features(table)
    # As bytes, since a config is UTF-8 whatever the terminal's encoding.
    click.echo(config_text(draft, "init", str(path.absolute())).encode(), nl=False)
