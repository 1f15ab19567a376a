"""False pages, time to alert and cost of the data-quality checks, and what fires on real data.

python -m benchmarks.data_quality {months,delays,cost} | real DATA_FOLDER
"""

import argparse
import gzip
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from detectors.column import Array
from detectors.data_quality.shares import THRESHOLDS, ShareCheck
from detectors.data_quality.volume import Volume
from monitor.common.units import SECOND
from tests.support.engine import DAY, HOUR, START, Bench
from tests.support.quality_traffic import FAULTS, RULES, changing, cyclic_rate, open_bench, traffic

STEP = 300
THRESHOLD = THRESHOLDS["normal"]
SHAPES: dict[str, Callable[[Array], Array]] = {
    "steady": lambda times: np.ones(len(times)),
    "daily and weekly cycle": cyclic_rate,
    "closed at night and weekends": lambda times: cyclic_rate(times, closed_at_night=True),
}
REAL_TASKS = {"flights_delay": "binary", "flights_status": "multiclass", "bike_sharing": "regression"}


@contextmanager
def scratch(create: Callable[..., Bench] = open_bench, **settings: Any) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder, closing(create(Path(folder), **settings)) as bench:
        yield bench


def step_counts(shape: str, per_hour: float, days: int, seed: int) -> Array:
    """Poisson counts from a random time of week, with each day's level and each hour's varied by 15%."""
    random = np.random.default_rng(seed)
    times = np.arange(0, days * DAY, STEP) + random.integers(7 * 24) * HOUR
    noise = random.lognormal(0, 0.15, days + 8)[times // DAY]
    noise *= random.lognormal(0, 0.15, 24 * (days + 8))[times // HOUR]
    return random.poisson(per_hour * STEP / HOUR * SHAPES[shape](times) * noise)


def volume_faults(counts: Array) -> Iterator[int]:
    """The steps after which a fault stands."""
    volume = Volume.for_steps(STEP * SECOND)
    for step, count in enumerate(counts.tolist()):
        if count:
            volume.add(step * STEP * SECOND, count)
        if volume.end is not None:
            volume.close_slot(volume.end, THRESHOLD)
        if volume.fault:
            yield step


def share_fires(counts: Array, seed: int) -> bool:
    """With bad values at exactly the allowed share, the worst healthy case."""
    watch = ShareCheck(0.01)
    for bad, rows in zip(
        np.random.default_rng(seed).binomial(counts, 0.01).tolist(), counts.tolist(), strict=True
    ):
        if rows:
            watch.update(0, bad, rows, THRESHOLD)
        if watch.breach:
            return True
    return False


def months(seeds: int = 20) -> None:
    print("| traffic | months | volume pages | share pages |\n|---|---|---|---|")
    for shape in SHAPES:
        runs = [step_counts(shape, rate, 30, seed) for rate in (20, 600, 100_000) for seed in range(seeds)]
        volume = sum(next(volume_faults(counts), None) is not None for counts in runs)
        shares = sum(share_fires(counts, seed) for seed, counts in enumerate(runs))
        print(f"| {shape} | {len(runs)} | {volume} | {shares} |", flush=True)
    for shape in list(SHAPES)[:2]:
        with scratch(data_quality=RULES) as bench:
            for hour in range(720):
                [rate] = 100 * SHAPES[shape](np.array([hour * HOUR]))
                events = traffic(hour * HOUR, (hour + 1) * HOUR, rate)
                shift = changing("amount", lambda value, _, by=10 * (hour >= 360): value + by)
                bench.feed("predictions", shift(events))
            pages = len(bench.lines("alert", name="data_quality"))
        print(f"Whole engine, {shape}, a shift of 1 sigma from day 15: {pages} alerts", flush=True)


def delays(rates: tuple[int, ...] = (60, 600, 6000)) -> None:
    """Minutes from the fault to the alert, with the default five minutes of lateness."""
    print(f"| fault | {' | '.join(f'{rate:,} an hour' for rate in rates)} |\n|---|{'---|' * len(rates)}")
    for name, (fault, *_) in FAULTS.items():
        print(f"| {name} | {' | '.join(_delay(fault, rate) for rate in rates)} |", flush=True)
    onset = 15 * DAY // STEP
    for name, factor in (("no data", 0), ("a tenth of the volume", 0.1), ("ten times the volume", 10)):
        medians = []
        for rate in rates:
            steps = []
            for seed in range(5):
                counts = step_counts("steady", rate, 17, seed)
                counts[onset:] = np.random.default_rng(seed).poisson(factor * counts[onset:])
                steps.append(next(volume_faults(counts), np.inf) + 1 - onset)
            medians.append(f"{(np.median(steps) + 1) * STEP / 60:.0f}")
        print(f"| {name} | {' | '.join(medians)} |", flush=True)


def _delay(fault: Callable[[list[Any]], list[Any]], rate: int) -> str:
    onset = max(1, 300 * HOUR // rate // STEP) * STEP
    with scratch(data_quality=RULES) as bench:
        bench.feed("predictions", traffic(0, onset, rate))
        for start in range(onset, onset + DAY, 2 * STEP):
            bench.feed("predictions", fault(traffic(start, start + 2 * STEP, rate)))
            for alert in bench.lines("alert", name="data_quality"):
                return f"{(datetime.fromisoformat(alert['time']).timestamp() - START - onset) / 60:.0f}"
    return "none"


def cost() -> None:
    """The CPU time inside the analysis's hooks, beside the whole engine's."""
    for rate, hours in ((200_000, 0.5), (48, 400)):
        events = [json.dumps(event).encode() for event in traffic(0, hours * HOUR, rate)]
        with scratch() as bench:
            bench.model.context.reporter._sink = lambda line: None  # Writing lines is the sinks' cost.
            spent = _time_hooks(bench.model.analyses.running["data_quality"])
            began = time.thread_time()
            for start in range(0, len(events), 5000):
                bench.feed("predictions", events[start : start + 5000])
            own, whole = sum(spent), time.thread_time() - began
        each = (
            f"{own / len(events) * 1e6:.2f} us an event"
            if hours < 1
            else f"{own / hours * 1e3:.2f} ms a window"
        )
        print(f"{rate:,} an hour: {each}, {own / whole:.1%} of the engine")


def _time_hooks(analysis: Any) -> list[float]:
    spent = []

    def timed(hook: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            began = time.thread_time()
            hook(*arguments)
            spent.append(time.thread_time() - began)

        return call

    for name in ("on_predictions", "on_rows", "on_rows_closed", "on_window_closed"):
        setattr(analysis, name, timed(getattr(analysis, name)))
    return spent


def real(data: Path) -> None:
    for name, task in REAL_TASKS.items():
        lines = gzip.decompress((data / name / "predictions.jsonl.gz").read_bytes())
        reference = str((data / name / "reference.csv.gz").resolve())
        with scratch(Bench, task=task, reference=reference, outcomes_topic=None) as bench:
            bench.play(lines.replace(f'"{name}"'.encode(), b'"m"').splitlines())
            print(f"{name}: {len(bench.lines('quality')):,} windows", flush=True)
            for alert in bench.lines("alert", name="data_quality"):
                print(" ", *(alert[key] for key in ("time", "state", "severity", "summary")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["months", "delays", "cost", "real"])
    parser.add_argument("data", nargs="?", type=Path, default=Path("data"))
    arguments = parser.parse_args()
    parts = {"months": months, "delays": delays, "cost": cost, "real": lambda: real(arguments.data)}
    parts[arguments.part]()


if __name__ == "__main__":
    main()
