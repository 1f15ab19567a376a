"""One daemon against the Spark job, on the same topics. Needs Linux, Java, Maven and the extra `spark`."""

import shutil
import tempfile
from itertools import count
from pathlib import Path

import click

from benchmarks.scaling import job, merging
from benchmarks.speed.measure import cpu_seconds
from benchmarks.speed.traffic import PARTITIONS, Traffic, reference
from monitor.kafka.local_broker import LocalBroker
from tests.support.daemon import Daemon
from tests.support.programs import free_port

PARTS = ("prompt", "spread", "state", "merging")
_SEGMENTS = {"segments": ["c0"]}
_COMPACTED = {
    "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": False,
    "spark.sql.streaming.stateStore.rocksdb.compactOnCommit": True,
}


class Bench:
    def __init__(self, folder, broker):
        self.folder, self.broker, self._numbers = folder, broker, count()
        reference(20).to_parquet(path := folder / "reference.parquet")
        self.model = {"task": "binary", "reference": str(path), "idle_after": "1h"}

    def topic(self, partitions=PARTITIONS):
        self.broker.create_topic(name := f"topic{next(self._numbers)}", partitions)
        return name

    def sent(self, traffic):
        traffic.send(self.broker.address, topics := [self.topic(), self.topic()])
        return topics

    def daemon(self, topics, settings):
        kafka = {
            "bootstrap_servers": self.broker.address,
            "predictions_topic": topics[0],
            "outcomes_topic": topics[1],
        }
        config = {"kafka": kafka, "commit_interval": "5s", "models": {"m0": self.model | settings}}
        return Daemon(self.folder / f"daemon{next(self._numbers)}", config)

    def on_spark(self, topics, settings, batch_events, conf=()):
        own = {"summaries_topic": self.topic(1), "checkpoint": "checkpoint", "batch_interval": "1s"}
        own |= {"batch_events": batch_events, "conf": {"spark.ui.enabled": False} | dict(conf)}
        return self.daemon(topics, settings | {"spark": own})

    def alone(self, topics, settings, counter, expected):
        """CPU seconds from ready until the counter is reached and the closed steps are scored."""
        with self.daemon(topics, settings) as daemon:
            before = cpu_seconds(daemon.process.pid)
            daemon.wait_for(lambda: daemon.value(counter) == expected, counter, 3600)
            seconds, size = cpu_seconds(daemon.process.pid) - before, daemon.value("state_bytes")
        shutil.rmtree(daemon.folder)
        return seconds, size

    def compare(self, title, traffic, settings, batch_events, checkout, brief):
        topics = self.sent(traffic)
        click.echo(title)
        if not brief:
            seconds = self.alone(topics, settings, "matched_total", traffic.predictions)[0]
            click.echo(f"  one daemon {seconds / traffic.events * 1e6:.1f} µs an event")
        costs = []
        for other in (None, checkout) if checkout else (None,):
            daemon = self.on_spark(topics, settings, batch_events)
            if other:
                # Spark's Python workers look in the working folder first.
                daemon.command = ["env", "-C", other, f"PYTHONPATH={other}", *daemon.command]
            # A sweep needs more events, which the other checkout would then read too.
            upkeep = not (brief or checkout)
            found = job.measure(daemon, traffic, self.broker, topics, upkeep=upkeep)
            costs.append(found["jvm"] + found["python"] + found["merge"])
            parts = ", ".join(f"{name} {found[name] * 1e6:.1f}" for name in ("jvm", "python", "merge"))
            click.echo(
                f"  Spark{f' from {other}' if other else ''} {costs[-1] * 1e6:.1f} µs an event ({parts})"
            )
            click.echo(f"  {found['rate']:,.0f} events a second, {found['memory'] / 1e6:,.0f} MB")
            if upkeep:
                click.echo(
                    f"  an empty batch {found['empty']:.1f} s; a sweep {found['sweep'] * 1e6:.0f} µs an id"
                )
        if checkout:
            click.echo(f"  {costs[0] / costs[1]:.2f} of the other's CPU")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--predictions", default=2_000_000, show_default=True)
@click.option("--batch-events", default=500_000, show_default=True)
@click.option(
    "--hours", default=120, show_default=True, help="What the predictions span, with spread labels."
)
@click.option(
    "--checkout",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Also run the job of the release in this folder. Empty batches and sweeps are then left out.",
)
@click.option("--brief", is_flag=True, help="Leave out the single daemon, empty batches and sweeps.")
def main(parts, predictions, batch_events, hours, checkout, brief):
    parts, how = parts or PARTS, (batch_events, checkout, brief)
    with tempfile.TemporaryDirectory() as scratch, LocalBroker(Path(scratch, "kafka"), free_port()) as broker:
        bench = Bench(Path(scratch), broker)
        if "prompt" in parts:
            bench.compare("Prompt labels", Traffic(predictions, per_hour=1_000_000), {}, *how)
        if "spread" in parts:
            traffic = Traffic(predictions, per_hour=predictions // hours, answered_last=True)
            bench.compare(f"Labels for {hours} hours at once, 12 segments", traffic, _SEGMENTS, *how)
        if "state" in parts:
            topics = [bench.sent(Traffic(predictions, per_hour=1_000_000))[0], bench.topic()]
            # No lateness, so that rows do not wait in the daemon's queue.
            single = bench.alone(topics, {"lateness": 0}, "predictions_total", predictions)[1]
            spark = job.state_bytes(bench.on_spark(topics, {}, predictions // 20, _COMPACTED), predictions)
            sizes = f"one daemon {single / predictions:.0f} MB, Spark {spark / predictions:.0f} MB"
            click.echo(f"For each million pending predictions: {sizes}")
        for title, settings in (
            (("no segments", {}), ("12 segments", _SEGMENTS)) if "merging" in parts else ()
        ):
            found = merging.measure(Path(scratch, title), bench.model | settings)
            click.echo(
                f"Largest batch, {title}: {found['bytes'] / 1e6:.0f} MB, {found['seconds']:.2f} s to merge"
            )


main()
