"""Healthy cyclic months through the whole engine, with every default alert and segments on."""

import logging
import tempfile
from collections import Counter
from pathlib import Path

import click
import msgspec
import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.alerts.traffic import CATEGORICAL, NUMERIC, REFERENCE_HOURS, Traffic
from detectors.alerting.timeline import HOUR
from monitor.common.logs import configure_logs
from tests.support.engine import START, Bench

_LABEL_DELAY_SECONDS = 1800


def draw(traffic, rate):
    """Fourteen days and then a month, arriving at random moments."""
    span = len(traffic.means) * HOUR
    times = np.sort(traffic.rng.integers(0, span, traffic.rng.poisson(rate * len(traffic.means))))
    rows = pd.DataFrame({name: traffic.column(name, times).round(4) for name in NUMERIC})
    for name in CATEGORICAL:
        column = traffic.column(name, times)
        rows[name] = np.array(column.names)[column.codes]
    rows["score"] = expit(-2.85 + 2.8 * np.log(rows["x0"])).round(5)
    rows["label"] = (traffic.rng.random(len(rows)) < rows["score"]).astype(int)
    rows["timestamp"] = START + times / 1e6
    return rows[times < REFERENCE_HOURS * HOUR], rows[times >= REFERENCE_HOURS * HOUR]


def alerts_in_month(seed, rate):
    reference, month = draw(Traffic.draw([7000, seed], cyclic=True), rate)
    with tempfile.TemporaryDirectory() as scratch:
        reference.to_parquet(Path(scratch, "reference.parquet"))
        bench = Bench(Path(scratch), reference="reference.parquet", segments=["c0"])
        for first in range(0, len(month), 5000):
            predictions, outcomes = [], []
            for number, row in enumerate(month[first : first + 5000].to_dict("records"), first):
                time, score, label = row.pop("timestamp"), row.pop("score"), row.pop("label")
                predictions.append(
                    {"id": f"event{number}", "timestamp": time, "features": row, "score": score}
                )
                outcomes.append(
                    {"id": f"event{number}", "timestamp": time + _LABEL_DELAY_SECONDS, "label": label}
                )
            bench.play(map(msgspec.json.encode, predictions), map(msgspec.json.encode, outcomes))
        assert bench.finish()["matched"] == len(month)
        bench.close()
    return {line["name"] for line in bench.lines("alert")}


@click.command(help=__doc__)
@click.option("--months", default=100, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first month's seed.")
@click.option("--rate", default=200, show_default=True, help="Predictions an hour.")
def main(months, first, rate):
    configure_logs(as_json=False, level=logging.ERROR)
    paged, kinds = 0, Counter()
    for month in range(months):
        alerts = alerts_in_month(first + month, rate)
        paged += bool(alerts)
        kinds.update(alerts)
        print(f"{paged} of {month + 1} months had an alert", dict(kinds), flush=True)


if __name__ == "__main__":
    main()
