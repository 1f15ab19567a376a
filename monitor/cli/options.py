"""Arguments that several commands take."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from monitor.common.errors import InputError
from monitor.files.events import EventFile
from sinks.results import JsonLines, Result
from sinks.snapshot import Snapshot

PATH = click.Path(path_type=Path)
config_argument = click.argument("config_path", metavar="CONFIG", type=PATH)
predictions_option = click.option(
    "--predictions", required=True, type=PATH, metavar="FILE", help="JSON Lines, CSV or Parquet; gzip too."
)
outcomes_option = click.option("--outcomes", type=PATH, metavar="FILE", help="In the same formats.")


def _writable(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"cannot write the report to {path}: it must name a file in a folder that exists")
    return path


report_option = click.option(
    "--report", type=PATH, metavar="FILE.html", callback=_writable, help="Also write the page as one file."
)


def write_report(path: Path | None, snapshot: Snapshot) -> None:
    if path is not None:
        from sinks.page.render import render_report

        path.write_text(render_report(snapshot), "utf-8")


def json_lines(report: Path | None) -> Callable[[Result], None]:
    """Prints results. If the reader leaves, as `head` does, a run with a report to write goes on."""
    print_line = JsonLines(sys.stdout.buffer)

    def print_while_read(result: Result) -> None:
        try:
            print_line(result)
        except BrokenPipeError:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())

    return print_line if report is None else print_while_read


def show_progress(
    steps: Iterator[None], files: Iterable[EventFile], title: str, *, shown: bool = True
) -> None:
    """Run `steps` to the end, with a bar on stderr if that is a terminal."""
    listed, console = list(files), Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not (shown and console.is_terminal)
    ) as bar:
        task = bar.add_task(title, total=sum(file.size for file in listed) or None)
        for _ in steps:
            bar.update(task, completed=sum(file.position for file in listed))


@contextmanager
def until_stopped() -> Iterator[threading.Event]:
    """An event that SIGINT and SIGTERM set, in place of ending the process."""
    stop = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
