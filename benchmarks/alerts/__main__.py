"""Print the alert rule's tables in docs/benchmarks.md. They take about half an hour on one core."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.alerts import baselines, drift, flights, losses, speed
from benchmarks.alerts.labels import DOUBLING_FLIPS, LabelRules
from benchmarks.alerts.traffic import LATENESS, MONTH_HOURS, REFERENCE_HOURS, Reference, Traffic
from detectors.alerting.cause import Sensitivity
from detectors.alerting.timeline import MINUTE
from detectors.column import Array

Rows = Iterator[list[object]]
SENSITIVITIES: tuple[Sensitivity, ...] = get_args(Sensitivity)
TRAFFIC = {"cyclic": True, "steady": False}
_STACK = 10


def _runs(options: argparse.Namespace, table: int, count: int, cyclic: bool = True) -> list[Traffic]:
    return [Traffic.draw([options.seed, table, cyclic, run], cyclic) for run in range(count)]


def _drift_pages(
    runs: list[Traffic],
    rate: int,
    step: int,
    sensitivities: tuple[Sensitivity, ...],
    reference: Reference = "full",
) -> Counter[str]:
    pages: Counter[str] = Counter()
    for first in range(0, len(runs), _STACK):
        stack = runs[first : first + _STACK]
        fitted = {run: run.rule(rate, reference) for run in dict.fromkeys(stack)}
        rules = [fitted[run] for run in stack]
        counts = drift.healthy_months(stack, rules, rate, step)
        pages.update({level: drift.false_pages(rules, counts, level, step) for level in sensitivities})
    return pages


def _label_pages(
    runs: list[Traffic], rate: int, cases: list[tuple[Sensitivity, float]], reference: Reference = "full"
) -> Array:
    """Months with an alert, of shape (cases, 3): performance, calibration and performance_trend."""
    pages = np.zeros((len(cases), 3), int)
    for run in runs:
        rules, month = (
            LabelRules.simulated(run, rate, reference),
            run.cohorts(rate, REFERENCE_HOURS, MONTH_HOURS),
        )
        pages += [np.any(list(rules.verdicts(month, REFERENCE_HOURS, *case)), 0) for case in cases]
    return pages


def drift_pages(options: argparse.Namespace) -> Rows:
    yield ["traffic", "events an hour", "sensitivity", f"months of {options.months} with a drift page"]
    for name, cyclic in TRAFFIC.items():
        runs = _runs(options, 0, options.months, cyclic)
        if not cyclic:  # steady references hardly differ, so one serves a stack of months
            runs = [runs[month // _STACK] for month in range(len(runs))]
        for rate in options.rates:
            levels = SENSITIVITIES if cyclic and rate == max(options.rates) else SENSITIVITIES[1:2]
            for level, pages in _drift_pages(runs, rate, options.step * MINUTE, levels).items():
                yield [name, rate, level, pages]


def early_labels(options: argparse.Namespace) -> Rows:
    months = max(options.months // 15, 1)
    yield ["events an hour", "arrived", f"performance, of {months}", "calibration", "performance_trend"]
    for rate in options.rates:
        cases: list[tuple[Sensitivity, float]] = [("normal", 0.9), ("normal", 0.5)]
        pages = _label_pages(_runs(options, 1, months), rate, cases)
        yield from ([rate, arrived, *row] for (_, arrived), row in zip(cases, pages, strict=True))


def other_detectors(options: argparse.Namespace) -> Rows:
    months = max(options.months // 15, 1)
    yield ["traffic", "events an hour", f"KS, months of {months}", "PSI", "DDM", "Page-Hinkley"]
    for name, cyclic in TRAFFIC.items():
        for rate in options.rates:
            runs = _runs(options, 2, months, cyclic)
            detectors = baselines.ks, baselines.psi, baselines.ddm, baselines.page_hinkley
            yield [name, rate, *(sum(detector(run, rate) for run in runs) for detector in detectors)]


def references(options: argparse.Namespace) -> Rows:
    months = max(options.months // 6, 1)
    yield [
        "reference",
        f"drift, months of {months}",
        "performance",
        "calibration",
        "performance_trend",
        "1 sigma, min",
        "all null",
    ]
    for reference in get_args(Reference)[1:]:
        runs = _runs(options, 3, months)
        pages = _drift_pages(runs, 1000, options.step * MINUTE, ("normal",), reference)["normal"]
        labelled = _label_pages(runs, 1000, [("normal", 1.0)], reference)[0]
        fitted = [(run, run.rule(1000, reference)) for run in runs[:15]]
        faults = drift.FAULTS["1 sigma"], drift.FAULTS["all null"]
        delays = [np.median([drift.incident(*pair, *fault).alert for pair in fitted]) for fault in faults]
        yield [reference, pages, *labelled, *np.round(delays)]


def delays(options: argparse.Namespace) -> Rows:
    runs = _runs(options, 4, max(options.months // 5, 1))
    yield [
        "fault",
        "sensitivity",
        "minutes to alert",
        "90th percentile",
        "to clear",
        "90th",
        "pages",
    ]
    fitted = [(run, run.rule(1000)) for run in runs]
    for name, fault in drift.FAULTS.items():
        for level in SENSITIVITIES if name == "1 sigma" else SENSITIVITIES[1:2]:
            alert, clear, pages = np.array([drift.incident(*pair, *fault, level) for pair in fitted]).T
            paged = f"{pages[pages > 0].mean():.1f}, at most {pages.max():.0f}"
            yield [name, level, *_spread(alert), *_spread(clear), paged]
    times = []
    for run in runs:
        hour = REFERENCE_HOURS + int(run.rng.integers(MONTH_HOURS - 48))
        cohorts = np.hstack([run.cohorts(1000, hour, 24, DOUBLING_FLIPS), run.cohorts(1000, hour + 24, 24)])
        verdicts = LabelRules.simulated(run, 1000).verdicts((cohorts[0], cohorts[1]), hour, "normal")
        firing = np.array([loss for loss, *_ in verdicts])
        times.append(drift.timings(np.arange(1, 49) * 60 + LATENESS / MINUTE, firing, 24))
    alert, clear, pages = np.array(times).T
    yield ["doubled error rate", "normal", *_spread(alert), *_spread(clear), f"{pages.mean():.1f}"]


def _spread(minutes: Array) -> list[float]:
    known = minutes[~np.isnan(minutes)]
    return list(np.quantile(known, [0.5, 0.9], method="higher").round()) if len(known) else [np.nan] * 2


def shuffled_flights(options: argparse.Namespace) -> Rows:
    if options.data is None:
        yield ["skipped: give --data"]
        return
    months, rows = max(options.months // 3, 1), flights.load(options.data / "flights_delay")
    yield ["reference days", f"{flights.KINDS[0]}, months of {months}", *flights.KINDS[1:]]
    for days in (14, 31):
        pairs = (flights.shuffled(rows, [options.seed, days, month], days) for month in range(months))
        yield [days, *np.sum([flights.pages(*pair, "normal") for pair in pairs], 0)]


def costs(options: argparse.Namespace) -> Rows:
    yield ["cost", "measured", "ratio to a plain numpy baseline"]
    yield from speed.measure(_runs(options, 5, 1)[0])


def main() -> None:
    every = drift_pages, early_labels, delays, shuffled_flights, other_detectors, references, costs
    tables = {table.__name__: table for table in (*every, losses.healthy_labels, losses.loss_delays)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.alerts", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables, help="the tables to print")
    parser.add_argument("--data", type=Path, help="a folder that holds flights_delay")
    parser.add_argument("--months", type=int, default=300, help="smaller tables take a fraction of this")
    parser.add_argument("--rates", type=int, nargs="+", default=[200, 100_000], help="events an hour")
    parser.add_argument("--step", type=int, default=60, help="minutes, for the drift rule's healthy months")
    parser.add_argument("--seed", type=int, default=1000, help="the constants were tuned on seeds below 1000")
    options = parser.parse_args()
    for name in options.only:
        print(f"\n{name}\n")
        for row in tables[name](options):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
