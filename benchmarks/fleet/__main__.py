"""What a large fleet and a large reference cost, beside another checkout. Needs Linux, Java and Maven."""

import tempfile
from pathlib import Path

import click

from benchmarks.fleet import daemons, large_reference
from benchmarks.speed.traffic import reference
from monitor.kafka.local_broker import LocalBroker
from tests.support.programs import free_port

PARTS = ("distinct", "shared", "other-shared", "csv", "parquet")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--checkout", type=click.Path(exists=True), help="Measure another checkout too.")
@click.option("--models", default=300, help="The models that share a reference.")
@click.option("--distinct", default=12, help="The models that have a reference each.")
def main(parts, checkout, models, distinct):
    checkouts = {"this": Path(__file__).parents[2]} | (
        {"other": Path(checkout).resolve()} if checkout else {}
    )
    parts, rows = parts or PARTS, reference(20)
    with tempfile.TemporaryDirectory() as scratch, LocalBroker(Path(scratch, "kafka"), free_port()) as broker:
        folder = Path(scratch)
        for topic in daemons.TOPICS:
            broker.create_topic(topic, daemons.PARTITIONS)

        def fleets(references):
            for name, path in checkouts.items():
                yield name, daemons.fleet(folder / name, path, broker.address, references)

        rows.to_csv(shared := folder / "shared.csv", index=False)
        if "distinct" in parts:
            paths = [folder / f"own{number}.csv" for number in range(distinct)]
            header, *lines = shared.read_text().splitlines(keepends=True)
            for number, path in enumerate(paths):
                path.write_text("".join([header, *lines[number:]]))
            for name, daemon in fleets(paths):
                _show(name, f"{distinct} distinct references", daemons.first_start(daemon))
        lives = [name for name, part in (("this", "shared"), ("other", "other-shared")) if part in parts]
        events = daemons.send_traffic(broker.address, models) if lives else 0
        for name, daemon in fleets([shared] * models):
            for stage, figures in daemons.whole_life(daemon, events) if name in lives else ():
                _show(name, f"{models} models, {stage}", figures)
        for suffix in (each for each in ("csv", "parquet") if each in parts):
            large_reference.write(path := folder / f"large.{suffix}")
            for name, daemon in fleets([path]):
                _show(name, f"a million rows of {suffix}", daemons.first_start(daemon))


def _show(checkout, case, figures):
    print(
        f"{checkout}: {case}:",
        ", ".join(f"{key} {round(value, 2):g}" for key, value in figures.items()),
        flush=True,
    )


if __name__ == "__main__":
    main()
