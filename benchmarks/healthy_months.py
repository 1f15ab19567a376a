"""Healthy cyclic months through the whole engine, with every default alert on."""

import gc
import logging
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from benchmarks.alerts.traffic import CATEGORICAL, NUMERIC, REFERENCE_HOURS, Traffic
from detectors.alerting.timeline import HOUR
from monitor.common.limits import GC_THRESHOLDS
from monitor.common.logs import configure_logs
from tests.support.engine import START, Bench

_LABEL_DELAY_SECONDS = 1800
_CHUNK = 10_000
_WORDS = np.array(
    [f"{first}{second}" for first in "bdfgklmnprst" for second in ("an", "el", "it", "or", "us")]
)


def binary(latent, rng):
    """A calibrated score."""
    score = expit(-2.85 + 1.4 * latent).round(5)
    return {"score": score}, {"label": (rng.random(len(score)) < score).astype(int)}


def ranking(latent, rng):
    """Five of 200 items, popular ones first. The harder the query, the lower its relevant item."""
    items = (rng.zipf(1.3, (len(latent), 1)) + np.arange(6)) % 200
    relevant = items[np.arange(len(latent)), (6 * ndtr(latent) ** 2).astype(int).clip(0, 5)]
    shown = [[f"i{item}" for item in row[:5]] for row in items.tolist()]
    return {"ranking": shown}, {"relevance": [{f"i{item}": 1} for item in relevant.tolist()]}


def text(latent, rng):
    """Three to eight words. The harder the prompt, the more of them differ from the reference text."""
    right = rng.choice(_WORDS, (len(latent), 8))
    wrong = rng.random(right.shape) < expit(latent - 1)[:, None]
    written = np.where(wrong, rng.choice(_WORDS, right.shape), right)
    lengths = (3 + 6 * ndtr(0.6 * latent + 0.8 * rng.normal(size=len(latent)))).astype(int).tolist()
    said, wanted = (
        [" ".join(row[:length]) for row, length in zip(words.tolist(), lengths, strict=True)]
        for words in (written, right)
    )
    return {"text": said}, {"references": [[each] for each in wanted]}


TASKS = {task.__name__: task for task in (binary, ranking, text)}


class AlertsOnly(Bench):
    def _keep(self, result):
        if result["kind"] in ("alert", "totals"):
            super()._keep(result)


def draw(traffic, task, rate, features):
    """Fourteen days and then a month, arriving at random moments. Returns features, outputs and labels."""
    span = len(traffic.means) * HOUR
    times = np.sort(traffic.rng.integers(0, span, traffic.rng.poisson(rate * len(traffic.means))))
    categorical = CATEGORICAL[: max(1, features // 5)]
    rows = pd.DataFrame(
        {name: traffic.column(name, times).round(4) for name in NUMERIC[: features - len(categorical)]}
    )
    for name in categorical:
        column = traffic.column(name, times)
        rows[name] = np.array(column.names, object)[column.codes]
    outputs, labels = map(pd.DataFrame, TASKS[task](2 * np.log(rows["x0"].to_numpy()), traffic.rng))
    outputs["timestamp"] = START + times / 1e6
    labels["timestamp"] = outputs["timestamp"] + _LABEL_DELAY_SECONDS
    return rows, outputs, labels, int(np.searchsorted(times, REFERENCE_HOURS * HOUR))


def messages(fields, features=None):
    lines = fields.assign(id="event" + fields.index.astype(str)).to_json(orient="records", lines=True)
    if features is None:
        return lines.encode().splitlines()
    nested = features.to_json(orient="records", lines=True).encode().splitlines()
    return [
        b'%s,"features":%s}' % (line[:-1], own)
        for line, own in zip(lines.encode().splitlines(), nested, strict=True)
    ]


def alerts_in_month(seed, task, rate, features, **settings):
    rows, outputs, labels, first = draw(Traffic.draw([7000, seed], cyclic=True), task, rate, features)
    with tempfile.TemporaryDirectory() as scratch:
        reference = pd.concat([rows, outputs, labels.drop(columns="timestamp")], axis=1)[:first]
        if task == "binary":
            reference.to_parquet(path := Path(scratch, "reference.parquet"))
        else:
            reference.to_json(path := Path(scratch, "reference.jsonl"), orient="records", lines=True)
        bench = AlertsOnly(Path(scratch), task=task, reference=path.name, **settings)
        for start in range(first, len(rows), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            bench.play(messages(outputs[chunk], rows[chunk]), messages(labels[chunk]))
        assert bench.finish()["matched"] == len(rows) - first
        bench.close()
    return bench.lines("alert", state="firing")


@click.command(help=__doc__)
@click.option("--task", type=click.Choice(list(TASKS)), default="binary", show_default=True)
@click.option("--months", default=100, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first month's seed.")
@click.option("--rate", default=200, show_default=True, help="Predictions an hour.")
@click.option("--features", type=click.IntRange(2, 20), default=20, show_default=True)
@click.option("--segments", is_flag=True, help="Also follow the six values of one column as segments.")
@click.option("--window", default="1h", show_default=True, help="Longer windows make a month cheaper.")
def main(task, months, first, rate, features, segments, window):
    configure_logs(as_json=False, level=logging.ERROR)
    gc.set_threshold(*GC_THRESHOLDS)  # as the commands do
    paged, kinds = 0, Counter()
    for month in range(months):
        alerts = alerts_in_month(
            first + month, task, rate, features, window=window, segments=["c0"] * segments
        )
        for alert in alerts:
            print(f"  seed {first + month}:", *map(alert.get, ("time", "severity", "name", "summary")))
        gc.collect()
        paged += bool(alerts)
        kinds.update({alert["name"] for alert in alerts})
        cost = f"{time.process_time() / (month + 1):.1f} CPU-seconds each"
        print(f"{paged} of {month + 1} months had an alert; {cost}", dict(kinds), flush=True)


if __name__ == "__main__":
    main()
