"""False pages, detection and cost of `multivariate_drift`: python -m benchmarks.multivariate DATA_FOLDER"""

import argparse
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from benchmarks.alerts import flights
from detectors.alerting.timeline import DAY, HOUR
from detectors.column import Array, Column
from detectors.drift.grid import Grid
from detectors.multivariate.rule import BLOCK_ROWS, RelationRule
from monitor.reference.sample import SAMPLE_ROWS

Table: TypeAlias = tuple[dict[str, Column], Array]
TRAFFIC = ("steady", "cyclic", "wandering")


def simulate(random: np.random.Generator, loadings: Array, hours: int, traffic: str) -> Table:
    """Skewed and tied features on three factors. A cycle moves the volume, the means and the correlations."""
    cycle = np.sin(np.arange(hours) * np.pi / 12) * (traffic != "steady")
    wander = np.zeros(hours)
    if traffic == "wandering":
        wander = np.convolve(random.normal(0, 0.03, hours + 299), 0.99 ** np.arange(300), "valid")
    hour = np.repeat(np.arange(hours), np.minimum(SAMPLE_ROWS, random.poisson(250 * (1 + 0.8 * cycle))))
    factors = random.normal(size=(3, len(hour)))
    factors[0] = factors[0] * np.exp(0.3 * cycle + wander)[hour] + cycle[hour]
    values = loadings @ factors + random.normal(size=(len(loadings), len(hour)))
    values[2::4], values[3::4] = np.exp(values[2::4]), values[3::4].round()
    return {f"x{place}": column for place, column in enumerate(values)}, hour * HOUR


def simulated(seed: int, traffic: str, hours: int, features: int = 20) -> tuple[Table, Table]:
    """A week's reference and a stream. x0 and x1 have a correlation of 0.8."""
    random = np.random.default_rng(seed)
    loadings = random.normal(0, 0.8, (features, 3))
    loadings[:2] = [0, 2, 0]
    return simulate(random, loadings, 168, traffic), simulate(random, loadings, hours, traffic)


def blocks(
    columns: Mapping[str, Column], times: Array
) -> Iterator[tuple[dict[str, Column], tuple[int, int]]]:
    start = 0
    for end in np.unique(times // HOUR, return_counts=True)[1].cumsum().tolist():
        if end - start >= BLOCK_ROWS:
            period = int(times[start] // HOUR * HOUR), int((times[end - 1] // HOUR + 1) * HOUR)
            yield {name: column[start:end] for name, column in columns.items()}, period
            start = end


def hours_to_alert(reference: Table, stream: Table, timed: bool = True) -> float:
    """Infinite if none fires. In the engine `input_drift` mutes columns, which can only lessen pages."""
    rule = RelationRule.fit(reference[0], reference[1] if timed else None, HOUR)
    assert rule is not None
    evidence = rule.start()
    for block, period in blocks(*stream):
        if evidence.wants_block():
            rule.update(evidence, block, period, "normal")
        if evidence.firing.any():
            return float(period[1] - stream[1][0]) / HOUR
    return np.inf


def altered(tables: tuple[Table, Table], name: str, change: Callable[..., Column]) -> tuple[Table, Table]:
    reference, (columns, times) = tables
    return reference, (columns | {name: change(columns[name], times)}, times)


def shuffled_by_hour(column: Column, times: Array) -> Column:
    return column[np.lexsort((np.random.default_rng(0).random(len(times)), times // HOUR))]


def show_delays(case: str, hours: list[float]) -> None:
    print(f"{case}: {np.isfinite(hours).sum()} of {len(hours)} alert, median {np.median(hours):.0f} h")


def show_cost(features: int) -> None:
    (columns, times), stream = simulated(0, "steady", 100, features)
    began = time.process_time()
    rule = RelationRule.fit(columns, times, HOUR)
    fitting = time.process_time() - began
    assert rule is not None
    grid, evidence, own, scoring = Grid.fit(columns), rule.start(), 0.0, 0.0
    for block, period in blocks(*stream):
        began = time.process_time()
        if evidence.wants_block():
            rule.update(evidence, block, period, "normal")
        middle = time.process_time()
        grid.scores(grid.summarise(grid.locate(block)), 30)
        own, scoring = own + middle - began, scoring + time.process_time() - middle
    print(
        f"{features} features: fit {fitting:.2f} s, {own * 10:.2f} ms a window,"
        f" {own / scoring:.2f} of the cost of its drift scores"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--months", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.months)
    rows = flights.load(options.data / "flights_delay")

    def real(seed: int, days: int) -> tuple[Table, Table]:
        reference, stream = (
            (flights.columns(part.drop(columns="score")), part.time.to_numpy())
            for part in flights.shuffled(rows, [seed], days)
        )
        return reference, stream

    def show_pages(case: str, hours: list[float]) -> None:
        print(f"{case}: false pages in {np.isfinite(hours).sum()} of {len(hours)} months")

    for traffic in TRAFFIC:
        show_pages(traffic, [hours_to_alert(*simulated(seed, traffic, 30 * DAY // HOUR)) for seed in seeds])
    for days, timed in ((28, True), (7, True), (28, False)):
        case = f"flights, {days}-day reference{'' if timed else ' without times'}"
        show_pages(case, [hours_to_alert(*real(seed, days), timed) for seed in seeds])
    for traffic in TRAFFIC[:2]:
        for case, change in (("flipped", lambda column, _: -column), ("shuffled", shuffled_by_hour)):
            faults = (altered(simulated(seed, traffic, 48), "x1", change) for seed in seeds[:20])
            show_delays(f"{traffic}, x1 {case}", [hours_to_alert(*each) for each in faults])
    for name in ("sched_minutes", "dest", "carrier", "humid"):
        faults = (altered(real(seed, 28), name, shuffled_by_hour) for seed in seeds[:10])
        show_delays(f"flights, {name} shuffled", [hours_to_alert(*each) for each in faults])
    for features in (20, 500):
        show_cost(features)


if __name__ == "__main__":
    main()
