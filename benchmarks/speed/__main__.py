"""Speed and memory on a real broker. Needs Linux, Java, Maven and uv."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import click

from benchmarks.speed import posting, product, soak, stored
from benchmarks.speed.measure import run_counting_cpu
from benchmarks.speed.traffic import PARTITIONS, WINDOW_ROWS, Traffic, reference
from monitor.kafka.local_broker import LocalBroker
from tests.support.daemon import COMMAND, read_topic
from tests.support.programs import free_port

PARTS = ("rivals", "replay", "http", "stored", "models", "features", "events", "soak")
_SMALL_STATE = 500_000


class Bench:
    def __init__(self, folder, broker, checkout):
        self.checkout = checkout
        self.folder, self.broker, self._numbers, self._topics = folder, broker, count(), {}

    def reference(self, features):
        if not (path := self.folder / f"reference{features}.parquet").exists():
            reference(features).to_parquet(path)
        return path

    def topics(self, traffic, *, send=True):
        traffic = replace(traffic, stored=min(traffic.stored, 1))
        if traffic not in self._topics:
            names = self._topics[traffic] = [f"topic{next(self._numbers)}" for _ in range(2)]
            for name in names:
                self.broker.create_topic(name, PARTITIONS)
            if send:
                traffic.send(self.broker.address, names)
        return self._topics[traffic]

    def daemon(self, traffic, client="confluent"):
        folder, path = self.folder / f"daemon{next(self._numbers)}", self.reference(traffic.features)
        return product.configure(folder, traffic, self.broker.address, self.topics(traffic), path, client)

    def tidegauge(self, traffic, client="confluent", *, store=None, cold=False, other_release=False):
        daemon = self.daemon(traffic, client)
        if other_release:
            daemon.command = ["env", "-C", self.checkout, "PYTHONPATH=", *COMMAND]
        if store:
            stored.copy(store, daemon, cold=cold)
        figures = product.measure(daemon, traffic)
        shutil.rmtree(daemon.folder)
        return figures

    def with_stored(self, traffic, size):
        """Outcomes for predictions that are among `size` stored ones."""
        traffic = replace(traffic, stored=size)
        store = stored.fill(self.daemon(traffic), size, max(_SMALL_STATE, traffic.predictions))
        _show(f"{size:,} stored", traffic.events, self.tidegauge(traffic, store=store))
        if size > max(_SMALL_STATE, traffic.predictions):
            _show("  cold page cache", traffic.events, self.tidegauge(traffic, store=store, cold=True))
        shutil.rmtree(store)

    def http(self, traffic, size):
        daemon = posting.configure(self.folder / f"daemon{next(self._numbers)}", self.reference(20))
        requests = posting.requests_of(traffic, size)
        return product.measure(daemon, traffic, lambda: posting.post(daemon, requests))

    def rival(self, name, traffic):
        arguments = [name, self.broker.address, *self.topics(traffic), traffic.events, self.reference(20)]
        return _figures([sys.executable, "-m", "benchmarks.speed.plain", *arguments])

    def replay(self, traffic):
        """Less the cost of starting, which a replay of one line shows."""
        files = [self.folder / name for name in ("predictions", "outcomes")]
        for path, topic in zip(files, self.topics(traffic), strict=True):
            values = [value for value, _ in read_topic(self.broker.address, topic)]
            path.write_bytes(b"\n".join(sorted(values, key=lambda value: value.partition(b'"timestamp"')[2])))
        (one := self.folder / "one").write_bytes(values[0].replace(b'"label"', b'"score"'))
        start = [*COMMAND, "replay", self.daemon(traffic).config_path, "--json", "--predictions"]
        whole, empty = _usage([*start, files[0], "--outcomes", files[1]]), _usage([*start, one])
        return {name: whole[name] - empty[name] for name in whole}


def _figures(command):
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _usage(command):
    began = time.monotonic()
    _, cpu = run_counting_cpu(command, stderr=subprocess.PIPE)
    return {"cpu": cpu, "wall": time.monotonic() - began}


def _show(name, events, figures):
    cost = f"{1e6 * figures['cpu'] / events:7.1f} us {events / figures['wall']:9,.0f} /s"
    units = {
        "peak": "{:.0f} MB",
        "pause": "{:.2f} s",
        "scrape": "{:.2f} s",
        "restart": "{:.1f} s",
        "disk": "{:,.0f} B",
    }
    more = ", ".join(f"{key} {unit.format(figures[key])}" for key, unit in units.items() if key in figures)
    print(f"{name:28} {cost}  {more}", flush=True)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--predictions", default=500_000, show_default=True)
@click.option("--stored", "sizes", default=[10_000_000], multiple=True, show_default=True)
@click.option(
    "--checkout", type=click.Path(exists=True), help="Another release, to run on the usual traffic."
)
@click.option("--days", default=90, show_default=True, help="The length of the soak.")
def main(parts, predictions, sizes, checkout, days):
    parts, base = parts or PARTS, Traffic(predictions)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    variations = {
        "models": ("100 models", replace(base, models=100, per_hour=100 * WINDOW_ROWS)),
        "features": ("500 features", replace(base, features=500, predictions=predictions // 5)),
        "events": (
            "ten times the events",
            replace(base, predictions=10 * predictions, per_hour=10 * WINDOW_ROWS),
        ),
    }
    with tempfile.TemporaryDirectory() as scratch, LocalBroker(Path(scratch, "kafka"), free_port()) as broker:
        bench = Bench(Path(scratch), broker, checkout)
        _show("tidegauge", base.events, bench.tidegauge(base))
        if checkout:
            _show("the other release", base.events, bench.tidegauge(base, other_release=True))
        if "rivals" in parts:
            _show("tidegauge, kafka-python", base.events, bench.tidegauge(base, "kafka-python"))
            for name in ("floor", "plain"):
                _show(name, base.events, bench.rival(name, base))
        if "replay" in parts:
            _show("tidegauge replay", base.events, bench.replay(base))
        for size in (5_000, 1_000, 100) if "http" in parts else ():
            _show(f"HTTP, {size:,} a request", base.events, bench.http(base, size))
        for size in (max(_SMALL_STATE, predictions), *sizes) if "stored" in parts else ():
            bench.with_stored(base, size)
        for name, traffic in (variations[part] for part in parts if part in variations):
            if traffic.models > 1:
                _show("one model, that traffic", traffic.events, bench.tidegauge(replace(traffic, models=1)))
            _show(name, traffic.events, bench.tidegauge(traffic))
        if "soak" in parts:
            traffic = soak.traffic_of(days)
            bench.topics(traffic, send=False)
            soak.run(bench.daemon(traffic), traffic)


if __name__ == "__main__":
    main()
