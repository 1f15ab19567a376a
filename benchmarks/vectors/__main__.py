"""Vector features: false alarms in healthy months, the delay for each break, and real embeddings."""

import logging
import time
from collections import Counter
from pathlib import Path

import click
import numpy as np

from benchmarks.vectors import texts
from benchmarks.vectors.rules import Rules
from benchmarks.vectors.traffic import SUBJECTS, Embeddings, alerts_of
from detectors.alerting.timeline import DAY, HOUR, MINUTE
from monitor.common.logs import configure_logs

_DIMENSIONS, _RATES = (16, 64, 16, 384, 64, 16, 64), (10, 20, 50)


def _some(share, change):
    def apply(vectors, traffic):
        chosen = traffic.random.random((len(vectors), 1)) < share
        return np.where(chosen, change(vectors, traffic), vectors)

    return apply


def _subject(number):
    return lambda vectors, traffic: traffic.about(np.full(len(vectors), number))


BREAKS = {
    "A new subject in 10% of the rows": _some(0.1, _subject(SUBJECTS)),
    "A new subject in 30%": _some(0.3, _subject(SUBJECTS)),
    "A new mix: a subject grows from 8% to 45%": _some(0.4, _subject(3)),
    "Another model, of the same length": lambda v, traffic: v[:, traffic.random.permutation(v.shape[1])],
    "Another length": lambda v, _: v[:, : v.shape[1] // 2],
    "Norms 1.5 times as large": lambda v, _: 1.5 * v,
    "Zero vectors in every row": lambda v, _: 0 * v,
    "Zero vectors in 10%": _some(0.1, lambda v, _: 0 * v),
    "One vector in every row": lambda v, _: v[[v.any(1).argmax()] * len(v)],
}


def _with_reference(seed, dimensions, rate, days):
    traffic = Embeddings(seed, dimensions)
    before, times = traffic.times(0, 14, rate), traffic.times(14, days, rate)
    return traffic, (traffic.at(before), before - 14 * DAY), traffic.at(times), times - 14 * DAY


def _delays(runs, start):
    """The runs with an alert, their median delay, and the same for critical alerts."""
    cells = []
    for severities in (("warning", "critical"), ("critical",)):
        hours = [[a["hours"] - start for a in run if a["severity"] in severities] for run in runs]
        found = [min(each) for each in hours if each and min(each) > 0]
        cells += [f"{len(found)} of {len(runs)}", f"{np.median(found):.1f} h" if found else ""]
    return " | ".join(cells)


@click.group(help=__doc__)
def main():
    configure_logs(as_json=False, level=logging.ERROR)


@main.result_callback()
def _cost(_):
    print(f"{time.process_time():.0f} CPU-seconds")


@main.command()
@click.option("--months", default=100, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first month's seed.")
@click.option("--engine", is_flag=True, help="Run the whole engine, and not only the two rules.")
def healthy(months, first, engine):
    """Months without a break, each after a reference of 14 days."""
    counts = Counter()
    for seed in range(first, first + months):
        _, reference, vectors, times = _with_reference(seed, _DIMENSIONS[seed % 7], _RATES[seed % 3], 30)
        if engine:
            alerts = alerts_of(*reference, vectors, times, window="1d", step="1h")
        else:
            alerts = Rules(*reference).alerts(vectors, times, 30 * DAY, HOUR)
        for alert in alerts:
            print(f"  seed {seed}:", *map(alert.get, ("hours", "severity", "summary")), flush=True)
        counts.update({alert["severity"] for alert in alerts})
        found = f"{counts['critical']} had a critical alert and {counts['warning']} a warning"
        print(f"Of {seed + 1 - first} months, {found}", flush=True)


@main.command()
@click.option("--runs", default=5, show_default=True)
@click.option("--dimensions", default=64, show_default=True)
@click.option("--rate", default=50, show_default=True, help="Predictions an hour.")
def breaks(runs, dimensions, rate):
    """Each break begins on the stream's third day, and lasts for a day."""
    found = {title: [] for title in BREAKS}
    for seed in range(runs):
        traffic, reference, vectors, times = _with_reference(seed, dimensions, rate, 4)
        start = 48 + 7 * seed % 24
        first, stop = times.searchsorted([start * HOUR, (start + 24) * HOUR])
        rules = Rules(*reference)
        assert not rules.alerts(vectors[:first], times[:first], start * HOUR, HOUR)
        for title, change in BREAKS.items():
            broken = change(vectors[first:stop], traffic)
            alerts = rules.branch().alerts(broken, times[first:stop], (start + 24) * HOUR, 5 * MINUTE)
            found[title].append([alert | {"hours": alert["hours"] - start} for alert in alerts])
    print("| Break | Caught | Median delay | Critical | Median delay |\n|---|---|---|---|---|")
    for title, alerts in found.items():
        print(f"| {title} | {_delays(alerts, 0)} |")


@main.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("cache", type=click.Path(file_okay=False, path_type=Path))
@click.option("--runs", default=2, show_default=True)
def real(data, cache, runs):
    """DATA holds the folders translation and summaries. Their embeddings are kept in CACHE."""
    translations, summaries = texts.embed(data, cache)
    shares = (0, 0.2, 0.3, 0.5)
    print("| Reference | " + " | ".join(f"{share:.0%}" for share in shares) + " |\n" + "|---" * 5 + "|")
    for whole_documents, timed in ((False, True), (False, False), (True, True), (True, False)):
        cells = []
        for share in shares:
            found = [
                texts.trial(
                    translations, summaries, seed, share, whole_documents=whole_documents, timed=timed
                )
                for seed in range(runs)
            ]
            found = [[alert for alert in run if alert["name"] == "input_drift"] for run in found]
            caught, delay, *_ = _delays(found, texts.HEALTHY_HOURS if share else 0).split(" | ")
            cells.append(caught + (delay and f", {delay}"))
        title = ("Other documents" if whole_documents else "The same documents") + ", no times" * (not timed)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
