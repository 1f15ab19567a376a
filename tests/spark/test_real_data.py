"""Real data through real Kafka and two executors, against one daemon that reads the same topics."""

import gzip
import json
from datetime import datetime, timedelta

import pytest

from tests.support.data import dataset
from tests.support.spark import SIDES, TWO_EXECUTORS, Pair, SparkJob

PARTITIONS = 3
TURN = 3_000 * PARTITIONS


def later(event, **span):
    return f"{datetime.fromisoformat(event['timestamp']) + timedelta(**span):%FT%TZ}"


def read_sides(name):
    """With events of no pair at the end, which carry every partition past the last horizon."""
    sides = []
    for side in SIDES:
        with gzip.open(dataset(name) / f"{side}.jsonl.gz") as file:
            sides.append(list(map(json.loads, file)))
    end = later(sides[1][-1], days=9)
    for side, events in zip(SIDES, sides, strict=True):
        events += [events[-1] | {"id": f"{side}{n}", "timestamp": end} for n in range(3 * PARTITIONS)]
    return sides


def make_untidy(predictions, outcomes):
    """Repeats, corrections three hours later, and times that are years off in either direction."""
    corrections = [
        each | {"label": 1 - each["label"], "timestamp": later(each, hours=3)} for each in outcomes[:-20:50]
    ]
    outcomes[:] = sorted([*outcomes, *corrections, *outcomes[:-20:70]], key=lambda each: each["timestamp"])
    predictions[:] = sorted([*predictions, *predictions[:-20:40]], key=lambda each: each["timestamp"])
    for side, events in zip(SIDES, (predictions, outcomes), strict=True):
        for place, year in ((20_000, 2100), (30_000, 2020), (80_000, 1971)):
            events.insert(
                place, events[place] | {"id": f"{side}-{year}", "timestamp": f"{year}-01-01T00:00:00Z"}
            )


def filled_pair(tmp_path, broker, topic, name, settings, sides):
    model = settings | {"reference": str(dataset(name) / "reference.csv.gz")}
    pair = Pair(tmp_path, broker, topic, {name: model}, PARTITIONS, batch_events=20_000)
    # In turns, as they came. Whether a prediction from years ago has expired depends on the outcomes read.
    for first in range(0, max(map(len, sides)), TURN):
        for side, events in zip(SIDES, sides, strict=True):
            for partition in range(PARTITIONS):
                pair.write(name, side, events[first + partition : first + TURN : PARTITIONS], partition)
    return pair


def counts(pair):
    names = ("predictions", "matched", "duplicates", "late", "orphaned", "rejected")
    return {name: pair.merging.value(f"{name}_total") for name in names}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("flights_delay", {"task": "binary"}),
        ("flights_status", {"task": "multiclass", "segments": ["origin"]}),
        ("bike_sharing", {"task": "regression", "segments": ["workingday"], "window": "1d"}),
    ],
    ids=["flights_delay", "flights_status", "bike_sharing"],
)
def test_the_results_and_metrics_are_one_daemons(broker, topic, tmp_path, name, settings):
    sides = read_sides(name)
    pair = filled_pair(tmp_path, broker, topic, name, settings, sides)
    with pair, SparkJob(pair.merging.config_path, "--master", TWO_EXECUTORS) as job:
        pair.catch_up(job, name)
        job.stop()
        results = pair.assert_same()
        assert counts(pair)["predictions"] == len(sides[0])
        assert counts(pair)["matched"] == len(sides[1]) - 3 * PARTITIONS
    assert {"drift", "performance", "alert", "change"} <= {each["kind"] for each in results}
    print(name, len(results), "results")


def test_so_are_untidy_flights_after_an_executor_and_the_driver_are_killed(broker, topic, tmp_path):
    name = "flights_delay"
    make_untidy(*(sides := read_sides(name)))
    pair = filled_pair(tmp_path, broker, topic, name, {"task": "binary"}, sides)
    with pair, SparkJob(pair.merging.config_path, "--master", TWO_EXECUTORS) as job:

        def wait_for_batches(count):
            job.wait_for(lambda: len(job.events("batch published")) >= count, f"{count} batches")

        wait_for_batches(2)
        [killed, _] = job.executors()
        killed.kill()
        wait_for_batches(4)
        assert killed not in job.executors()
        pair.merging.kill()
        pair.merging.start()
        wait_for_batches(7)
        job.kill()
        # As if the driver had died between publishing a batch and committing it.
        commits = pair.merging.folder / name / "commits"
        last = max(int(each.name) for each in commits.glob("[0-9]*"))
        for folder, number in ((commits, last), (commits.parent / "offsets", last + 1)):
            for path in (folder / str(number), folder / f".{number}.crc"):
                path.unlink(missing_ok=True)
        job.start()
        pair.catch_up(job, name)
        job.wait_for(lambda: job.events("expired generations dropped"), "a sweep")
        job.stop()
        results = pair.assert_same()
        found = counts(pair)
    published = [each["batch"] for each in job.events("batch published")]
    assert published.count(last) == 2
    assert (found["predictions"], found["matched"]) == (85_369 + 9 + 2, 82_767)
    assert (found["late"], found["rejected"]) == (1, 2)
    assert found["duplicates"] > 3_000
    print(len(results), "results", found, sum(each["kind"] == "alert" for each in results), "alerts")
