"""Day-long breaks in five real streams, through the whole engine, with the code of `tidegauge drill`."""

import logging
import tempfile
from collections import defaultdict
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


def plan(rehearsal, kinds, seed):
    """The kinds in turn, each in a column picked at random, for as long as the stream lasts."""
    random = np.random.default_rng(seed)
    wishes = [Wish(kinds[place]) for _ in range(60) for place in random.permutation(len(kinds))]
    planner = rehearsal.planner(seed)
    return planner.plan([w for w in wishes if w.stands_alone or planner.columns_for(w.kind)], _AT_ONCE)


def measure(folder, stream, kind_sets, seed, checkout):
    """Yields each trial, and the notices that it caused."""
    settings = STREAMS[stream] | {"reference": str(folder / "reference.csv.gz")}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "config.yaml").write_text(yaml.safe_dump({"models": {stream: settings}}))
        files = folder / "predictions.jsonl.gz", folder / "outcomes.jsonl.gz"
        for rehearsal in open_rehearsals(load_config(Path(scratch, "config.yaml")), *files, 10**6):
            other = partial(
                other_release.replay, checkout, Path(scratch), stream, settings, rehearsal.recording
            )
            replay = other if checkout else rehearsal.replay
            untouched = replay([])
            months = np.ptp(rehearsal.recording.predictions.times) / (30 * DAY)
            print(f"{stream}, untouched: {len(pages(untouched))} pages in {months:.1f} months")
            for page in pages(untouched):
                print(f"  {format_time(page.time)} {page.alert}: {page.summary[:160]}", flush=True)
            for kinds in kind_sets:
                trials = plan(rehearsal, kinds, seed)
                notices = replay(trials)
                yield from ((trial, sightings(trial, notices, untouched)) for trial in trials)


def table_row(name, results):
    delays = [(seen[0].time - trial.start) / HOUR for trial, seen in results if seen]
    critical = sum(any(notice.critical for notice in seen) for _, seen in results)
    caught, median = f"{len(delays) / len(results):.0%}", f"{np.median(delays):.1f} h" if delays else "-"
    return f"| {name} | {len(results)} | {len(delays)} ({caught}) | {critical} | {median} |"


@click.command(help=__doc__)
@click.option(
    "--data", required=True, type=click.Path(exists=True, path_type=Path), help="Has a folder a stream."
)
@click.option("--stream", "streams", multiple=True, type=click.Choice(list(STREAMS)), help="Default: all.")
@click.option("--seed", default=100, show_default=True)
@click.option(
    "--further/--no-further", default=True, help="Also try the kinds that the rule was not tuned on."
)
@click.option(
    "--checkout", type=click.Path(exists=True), help="Measure another checkout, on the same breaks."
)
@click.option("--trials", "lists_trials", is_flag=True, help="Print each trial's result.")
def main(data, streams, seed, further, checkout, lists_trials):
    configure_logs(as_json=False, level=logging.ERROR)
    # A replay in which only features are broken is much cheaper, so the last kind goes with the drill's.
    kind_sets = [KINDS + FURTHER_KINDS[-1:], FURTHER_KINDS[:-1]] if further else [KINDS]
    tables = defaultdict(lambda: defaultdict(list))
    for stream in streams or STREAMS:
        for trial, seen in measure(data.resolve() / stream, stream, kind_sets, seed, checkout):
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
