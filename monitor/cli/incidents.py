import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from monitor.cli.marking import require_model
from monitor.cli.options import config_argument
from monitor.config.load import load_config
from monitor.daemon.commands import submit
from monitor.daemon.control import Incidents
from sinks.incidents_text import heading_lines, incident_lines, mute_line, note_line
from sinks.text import printable


@click.command()
@config_argument
@click.argument("model", required=False)
@click.argument("number", metavar="[ID]", type=int, required=False)
@click.option(
    "--json", "as_json", is_flag=True, help="Print what the HTTP routes give, a line for each model."
)
def incidents(config_path: Path, model: str | None, number: int | None, as_json: bool) -> None:
    """List the incidents, mutes and notes of every model or of MODEL, or show incident ID with its evidence.

    It works whether or not the daemon is running.
    """
    config = load_config(config_path)
    if model is not None:
        require_model(config_path, config, model)
    answers = submit(config, Incidents(list(config.models) if model is None else [model], number))
    for answer in answers:
        if as_json:
            click.echo(json.dumps(answer))
            continue
        for line in _overview(answer) if number is None else incident_lines(answer):
            click.echo(printable(line))
    if not as_json and number is None and any(answer.get("incidents") for answer in answers):
        click.echo(printable(f"To read one: tidegauge incidents {config_path} {model or 'MODEL'} ID"))


def _overview(answer: dict[str, Any]) -> Iterator[str]:
    if "error" in answer:
        yield answer["error"]
        return
    yield answer["model"] + ("" if answer["incidents"] else ": no incidents")
    lines = [line for heading in answer["incidents"] for line in heading_lines(heading)]
    for line in (*lines, *map(mute_line, answer["mutes"]), *map(note_line, answer["notes"])):
        yield f"  {line}"
