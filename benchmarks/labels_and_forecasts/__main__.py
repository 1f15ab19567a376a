"""False pages, delays and real data for the tasks multilabel and forecast."""

import gc
import logging
import time
from collections import Counter
from pathlib import Path
from statistics import median

import click

import tidegauge
from benchmarks.labels_and_forecasts.simulated import BREAKS, rule_pages, through_engine
from monitor.common.limits import GC_THRESHOLDS
from monitor.common.logs import configure_logs

_ON_LABELS = ("performance", "calibration")
tasks = click.option("--task", "tasks", type=click.Choice(list(BREAKS)), multiple=True, default=list(BREAKS))


@click.group(help=__doc__)
def main():
    configure_logs(as_json=False, level=logging.ERROR)
    gc.set_threshold(*GC_THRESHOLDS)  # as the commands do


@main.command()
@tasks
@click.option("--months", default=100, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first month's seed.")
@click.option("--rate", default=10, show_default=True, help="Predictions an hour.")
@click.option(
    "--window", default="1d", show_default=True, help="Also the step. Longer makes a month cheaper."
)
def healthy(tasks, months, first, rate, window):
    """Healthy months through the whole engine, with every default alert on."""
    found = {task: Counter() for task in tasks}
    for month in range(months):
        for task in tasks:
            alerts = through_engine(task, first + month, rate, window=window, step=window)
            for alert in alerts:
                print(f"  {task} {first + month}:", *map(alert.get, ("time", "severity", "name", "summary")))
            found[task].update({alert["severity"] for alert in alerts})
        gc.collect()
        counts = (
            f"{task} {own['critical']} critical, {own['warning']} warned" for task, own in found.items()
        )
        print(f"{month + 1} months: {'; '.join(counts)}; {time.process_time():.0f} CPU-seconds", flush=True)


@main.command()
@tasks
@click.option("--months", default=100, show_default=True)
@click.option("--rate", "rates", multiple=True, default=[30], show_default=True)
def rule(tasks, months, rates):
    """Healthy months of hourly cohorts, put to the rules for the loss, the labels and coverage alone."""
    for task in tasks:
        for rate in rates:
            paged = sum(rule_pages(task, seed, rate) for seed in range(months))
            print(f"{task}, {rate} an hour: {paged} of {months} paged; {time.process_time():.0f} CPU-seconds")


@main.command()
@tasks
@click.option("--runs", default=3, show_default=True)
@click.option("--rate", default=50, show_default=True, help="Predictions an hour.")
def breaks(tasks, runs, rate):
    """The hours from each break to its first alert, through the whole engine."""
    for task in tasks:
        for how in BREAKS[task]:
            days = 12 if "quarter" in how or "horizon" in how else 4
            found = [
                through_engine(task, seed, rate, days, how, 6 + 7 * seed % 24, step="1h")
                for seed in range(runs)
            ]
            print(f"{task}: {how}")
            for name in dict.fromkeys(alert["name"] for alerts in found for alert in alerts):
                firsts = [own[0] for alerts in found if (own := [a for a in alerts if a["name"] == name])]
                delay = f"{len(firsts)} of {runs}, median {median(alert['hours'] for alert in firsts):.0f} h"
                print(f"  {name} ({firsts[0]['severity']}): {delay}: {firsts[0]['summary']}", flush=True)


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def real(data):
    """Quantiles of bike rentals, and flights' delays as labels. DATA holds bike_sharing and flights_delay."""
    from benchmarks.labels_and_forecasts.real import bike_forecasts, flight_delays

    for (reference, table), settings in (
        (bike_forecasts(data / "bike_sharing"), {"window": "1d", "step": "1d"}),
        (flight_delays(data / "flights_delay"), {"step": "1h", "threshold": 0.3}),
    ):
        result = tidegauge.backtest(table, reference=reference, **settings)
        print(
            result.totals["metrics"], result.totals.get("classes", ""), result.totals.get("blind_spots", "")
        )
        for alert in result.alerts.to_dict("records"):
            if alert["name"] in _ON_LABELS:
                print(" ", *map(alert.get, ("time", "name", "state", "summary")))


if __name__ == "__main__":
    main()
