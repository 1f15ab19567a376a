"""Day-long breaks in five real streams, through the whole engine, with the code of `tidegauge drill`."""

import logging
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import numpy as np
import yaml

from benchmarks.breaks import other_release
from benchmarks.breaks.further_kinds import FURTHER_KINDS
from monitor.common.logs import configure_logs
from monitor.common.units import DAY, HOUR, format_time
from monitor.config.load import load_config
from monitor.drill.kinds import KINDS
from monitor.drill.rehearsal import open_rehearsals, pages, sightings
from monitor.drill.trials import Wish

STREAMS = {
    "air_quality": {"task": "regression", "timezone": "Asia/Shanghai", "holidays": "CN"},
    "retail_orders": {"task": "binary", "timezone": "Europe/London", "holidays": "GB"},
    "flights_delay": {"task": "binary", "timezone": "America/New_York", "holidays": "US"},
    "road_traffic": {"task": "regression", "timezone": "America/Chicago", "holidays": "US"},
    "flights_status": {"task": "multiclass", "timezone": "America/New_York", "holidays": "US"},
}
_AT_ONCE = 3
_DAYS_WITH_LABELS = 14


def plan(rehearsal, kinds, seed):
    """The kinds in turn, each in a column picked at random, for as long as the stream lasts."""
    random = np.random.default_rng(seed)
    wishes = [Wish(kinds[place]) for _ in range(60) for place in random.permutation(len(kinds))]
    planner = rehearsal.planner(seed)
    return planner.plan([w for w in wishes if w.stands_alone or planner.columns_for(w.kind)], _AT_ONCE)


def measure(folder, stream, seed, checkout):
    """Yields each trial, and the notices that it caused.

    Cohorts of an hour are most of a replay's cost, so labels are broken in a replay of their own, on the
    stream's first days. The other has no outcomes, and daily windows, on which its alerts do not depend.
    """
    on_labels = [kind for kind in KINDS if kind.part == "label"]
    others = [kind for kind in KINDS + FURTHER_KINDS if kind.part != "label"]
    with rehearse(folder, stream, checkout, with_outcomes=False) as (rehearsal, replay):
        times, untouched = rehearsal.recording.predictions.times, replay([])
        list_pages(f"{stream}, untouched and without outcomes, in {np.ptp(times) / DAY:.0f} days", untouched)
        yield from try_breaks(plan(rehearsal, others, seed), replay, untouched)
    rows = int(times.searchsorted(times[0] + _DAYS_WITH_LABELS * DAY))
    with rehearse(folder, stream, checkout, with_outcomes=True, rows=rows) as (rehearsal, replay):
        yield from try_breaks(plan(rehearsal, on_labels, seed), replay, replay([]))


@contextmanager
def rehearse(folder, stream, checkout, *, with_outcomes, rows=10**6):
    settings = STREAMS[stream] | {"reference": str(folder / "reference.csv.gz")}
    settings |= {} if with_outcomes else {"window": "1d", "step": "5m"}
    files = folder / "predictions.jsonl.gz", folder / "outcomes.jsonl.gz" if with_outcomes else None
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "config.yaml").write_text(yaml.safe_dump({"models": {stream: settings}}))
        for rehearsal in open_rehearsals(load_config(Path(scratch, "config.yaml")), *files, rows):
            other = partial(
                other_release.replay, checkout, Path(scratch), stream, settings, rehearsal.recording
            )
            yield rehearsal, other if checkout else rehearsal.replay


def try_breaks(trials, replay, untouched):
    notices = replay(trials)
    return [(trial, sightings(trial, notices, untouched)) for trial in trials]


def list_pages(title, notices):
    print(f"{title}: {len(pages(notices))} pages")
    for page in pages(notices):
        print(f"  {format_time(page.time)} {page.alert}: {page.summary[:160]}", flush=True)


def table_row(name, results):
    delays = [(seen[0].time - trial.start) / HOUR for trial, seen in results if seen]
    critical = sum(any(notice.critical for notice in seen) for _, seen in results)
    caught, median = f"{len(delays) / len(results):.0%}", f"{np.median(delays):.1f} h" if delays else "-"
    return f"| {name} | {len(results)} | {len(delays)} ({caught}) | {critical} | {median} |"


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path), help="Has the streams.")
@click.option("--stream", "streams", multiple=True, type=click.Choice(list(STREAMS)), help="Default: all.")
@click.option("--seed", default=200, show_default=True)
@click.option("--pages", "only_pages", is_flag=True, help="Only replay the untouched streams, with outcomes.")
@click.option(
    "--checkout", type=click.Path(exists=True), help="Measure another checkout, on the same breaks."
)
@click.option("--trials", "lists_trials", is_flag=True, help="Print each trial's result.")
def main(data, streams, seed, only_pages, checkout, lists_trials):
    configure_logs(as_json=False, level=logging.ERROR)
    tables = defaultdict(lambda: defaultdict(list))
    for stream in streams or STREAMS:
        folder = data.resolve() / stream
        if only_pages:
            with rehearse(folder, stream, checkout, with_outcomes=True) as (_, replay):
                list_pages(f"{stream}, untouched", replay([]))
            continue
        for trial, seen in measure(folder, stream, seed, checkout):
            title = "The drill's kinds" if trial.kind in KINDS else "Further kinds"
            for table, row in (("stream", stream), ("kind", trial.kind.title), ("stream", "all")):
                tables[f"{title}, by {table}"][row].append((trial, seen))
            if lists_trials:
                name = " ".join([stream, trial.kind.name, format_time(trial.start), *trial.columns])
                print(table_row(name, [(trial, seen)]), flush=True)
    for title, rows in tables.items():
        print(f"\n| {title} | Trials | Caught | As critical | Median delay |")
        for row, results in sorted(rows.items(), key=lambda item: item[0] == "all"):
            print(table_row(row, results))


if __name__ == "__main__":
    main()
