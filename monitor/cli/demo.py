import math
import tempfile
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import click

from monitor.backtest.replay import Backtest, open_backtest
from monitor.cli.options import PATH, report_option, until_stopped, write_report
from monitor.common.units import SECOND, has_begun
from monitor.config.load import load_config
from monitor.config.schema import parse_address
from monitor.daemon.calls import EngineCalls
from monitor.daemon.http import serving
from monitor.demo.story import INCIDENT, write_story, write_table
from sinks.results import Result
from sinks.snapshot import Snapshot

_DEFAULT_SPEED = 15_000
_ROWS_IN_A_CHUNK = 100
_LONGEST_SLEEP_SECONDS = 0.2


@click.command()
@click.option("--exit", "exit_at_end", is_flag=True, help="Stop at the end of the data.")
@click.option("--listen", type=parse_address, metavar="HOST:PORT", help="The default is 127.0.0.1:8470.")
@click.option(
    "--speed",
    type=click.FloatRange(0),
    metavar="N",
    help=f"Times real time; 0 is as fast as possible. The default is {_DEFAULT_SPEED}, or 0 with --exit.",
)
@report_option
@click.option(
    "--export", type=PATH, metavar="DIR", help="Only write the config and files, dated recently, to DIR."
)
def demo(
    exit_at_end: bool,
    listen: tuple[str, int] | None,
    speed: float | None,
    report: Path | None,
    export: Path | None,
) -> None:
    """Watch real flights, and an injected incident. Needs no service."""
    if export is not None:
        write_story(export, datetime.now(UTC))
        write_table(export / "flights.csv")
        names = "config.yaml, reference.csv.gz, predictions.jsonl.gz, outcomes.jsonl.gz and flights.csv"
        click.echo(f"Wrote {names} to {export}.")
        return
    if speed is None:
        speed = 0 if exit_at_end else _DEFAULT_SPEED
    with until_stopped() as stop, tempfile.TemporaryDirectory(prefix="tidegauge-demo-") as scratch:
        folder = Path(scratch)
        write_story(folder)
        config = load_config(folder / "config.yaml")
        config = config.model_copy(update={"listen": listen or config.listen})
        with open_backtest(
            config, folder / "predictions.jsonl.gz", folder / "outcomes.jsonl.gz", _narrate
        ) as backtest:
            latest, calls = [backtest.snapshot()], EngineCalls()
            calls.open()
            with serving(config, lambda: latest[0], calls, lambda: None, lambda: None) as url:
                click.echo(f"Watch at {url}; Prometheus can scrape {url}/metrics.", err=True)
                start, end = (f"{each:%Y-%m-%d %H:%M}" for each in INCIDENT)
                click.echo(f"Nine days of New York flights. From {start} to {end}, distance comes in metres.")
                _play(backtest, speed, latest, calls, stop)
                if report is not None:
                    write_report(report, backtest.final_snapshot())
                if not exit_at_end and not stop.is_set():
                    click.echo(f"The data has ended; the page stays at {url}. Ctrl-C stops it.", err=True)
                    _answer_until(math.inf, backtest, calls, stop)


def _play(
    backtest: Backtest, speed: float, latest: list[Snapshot], calls: EngineCalls, stop: threading.Event
) -> None:
    origin: tuple[int, float] | None = None
    for _ in backtest.run(_ROWS_IN_A_CHUNK):
        calls.serve(backtest.engine)
        if speed and has_begun(reached := backtest.reached("predictions")):
            latest[0] = backtest.snapshot()
            origin = origin or (reached, time.monotonic())
            _answer_until(origin[1] + (reached - origin[0]) / SECOND / speed, backtest, calls, stop)
        if stop.is_set():
            return
    latest[0] = backtest.snapshot()


def _answer_until(deadline: float, backtest: Backtest, calls: EngineCalls, stop: threading.Event) -> None:
    """The demo has no token that can write, so the calls are all questions."""
    while not stop.is_set() and (left := deadline - time.monotonic()) > 0:
        calls.wait(min(left, _LONGEST_SLEEP_SECONDS))
        calls.serve(backtest.engine)


def _narrate(result: Result) -> None:
    if result["kind"] == "alert":
        when = result["time"][:16].replace("T", " ")
        summary = result["summary"] if result["state"] == "firing" else ""
        click.echo(f"{when}  {result['state']:8}  {result['name']:16}  {summary}".rstrip())
    elif result["kind"] == "totals":
        counts = f"{result['predictions']:,} predictions, {result['matched']:,} matched with an outcome"
        click.echo(f"{counts}; ROC AUC {result['metrics']['roc_auc']:.3f}.")
