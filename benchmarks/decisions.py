"""How often the 95% intervals hold the true value, on simulated pairs.

python -m benchmarks.decisions [--runs N]
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from detectors.intervals import difference, intervals
from detectors.performance.binary import BinarySummary
from detectors.performance.multiclass import MulticlassSummary
from detectors.performance.regression import RegressionSummary

Source = Callable[[np.random.Generator, int], Any]
_CLASSES = np.array(list("abcd"))


def binary(random: np.random.Generator, size: int, offset: float = -1.0) -> BinarySummary:
    """Somewhat overconfident."""
    odds = random.normal(offset, 1.5, size)
    scores, labels = expit(1.3 * odds).round(4), random.random(size) < expit(odds)
    return BinarySummary.of(scores, scores >= 0.5, labels, np.ones(size, int))


def multiclass(random: np.random.Generator, size: int) -> MulticlassSummary:
    logits = random.normal([1.5, 0.5, 0, -1], 1.2, (size, 4))
    labels = _CLASSES[(logits + random.gumbel(size=logits.shape)).argmax(1)]
    scores = [dict(zip("abcd", row, strict=True)) for row in softmax(1.3 * logits, 1).round(4).tolist()]
    predicted = _CLASSES[logits.argmax(1)]
    return MulticlassSummary.of(scores, predicted.tolist(), labels.tolist(), np.ones(size, int))


def regression(random: np.random.Generator, size: int, spread: float = 0.0) -> RegressionSummary:
    errors = random.normal(0.3, 1, size) * random.lognormal(0, spread, size)
    return RegressionSummary.of(errors, np.zeros(size), np.ones(size, int))


SOURCES: dict[str, Source] = {
    "binary": binary,
    "binary, 4% positive": partial(binary, offset=-4.1),
    "four classes": multiclass,
    "regression": regression,
    "regression, heavy tails": partial(regression, spread=0.7),
}


def coverage(source: Source, size: int, runs: int, population: int = 400_000) -> pd.Series:
    """For each metric; and as `gap`, for the main one's difference between two samples, which is 0."""
    random = np.random.default_rng(0)
    truth = _metrics(source(random, population))
    main = "accuracy" if "accuracy" in truth else "mae"
    held, figures = [], []
    for _ in range(runs):
        summary = source(random, size)
        found = intervals(summary, metrics := _metrics(summary))
        held.append({name: low <= truth[name] <= high for name, (low, high) in found.items()})
        figures.append((metrics[main], found[main]))
    gaps = (difference(*one, *other) for one, other in zip(figures, figures[1:] + figures[:1], strict=True))
    return pd.DataFrame(held).assign(gap=[low <= 0 <= high for low, high in gaps]).astype(float).mean()


def _metrics(summary: Any) -> dict[str, float]:
    return summary.report(1, None, curves=False).metrics


@click.command()
@click.option("--runs", default=1000)
def main(runs: int) -> None:
    for name, source in SOURCES.items():
        table = pd.DataFrame({size: coverage(source, size, runs) for size in (100, 1000)})
        click.echo(f"{name}\n{table.T.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
