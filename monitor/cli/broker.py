import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from monitor.cli.options import PATH, until_stopped
from monitor.kafka.local_broker import LocalBroker


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True)
@click.option("--data", type=PATH, metavar="DIR", help="Keep the topics here. By default they are discarded.")
def broker(port: int, data: Path | None) -> None:
    """Run a real Kafka broker on this machine, to try the daemon. Needs Java 17 and Maven."""
    with until_stopped() as stop, ExitStack() as stack:
        folder = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidegauge-kafka-")))
        running = stack.enter_context(LocalBroker(folder, port))
        click.echo(f"Kafka is listening on {running.address}. Ctrl-C stops it.")
        stop.wait()
