"""How long a question about 35 days takes, for a model of 50 features: python -m benchmarks.periods"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from monitor.common.units import SECOND
from monitor.engine.periods import column_detail, period_figures, sampled_rows
from sinks.figures_json import figures_as_json
from tests.support.engine import DAY, HOUR, START, Bench, outcome, prediction, write_reference

DAYS = 35
NUMERIC, CATEGORICAL = 40, 10


def table(random: np.random.Generator, count: int) -> dict[str, Any]:
    columns: dict[str, Any] = {f"x{n}": random.normal(n, 1, count).round(4) for n in range(NUMERIC)}
    columns |= {f"c{n}": random.choice(list("abcdefgh"), count) for n in range(CATEGORICAL)}
    score = random.beta(1, 2, count).round(4)
    return columns | {"score": score, "label": (random.random(count) < score).astype(int)}


def fill(bench: Bench, random: np.random.Generator, rate: int) -> None:
    for day in range(DAYS + 1):
        columns = {name: values.tolist() for name, values in table(random, 24 * rate).items()}
        scores, labels = columns.pop("score"), columns.pop("label")
        seconds = np.sort(random.integers(day * DAY, (day + 1) * DAY, len(scores))).tolist()
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        bench.play(
            [prediction((day, n), seconds[n], row, score=scores[n]) for n, row in enumerate(rows)],
            [outcome((day, n), seconds[n] + 60, label=label) for n, label in enumerate(labels)],
        )
        bench.commit()
        bench.results.clear()


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.thread_time()
    work()
    return time.thread_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200, help="predictions an hour")
    parser.add_argument(
        "--segments", action="store_true", help="add a column of 8 segments, which is slow to fill"
    )
    arguments = parser.parse_args()
    rate, random = arguments.rate, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        reference = write_reference(Path(scratch), **table(random, 10_000))
        bench = Bench(
            Path(scratch),
            backtest=False,
            reference=reference,
            step="1h",
            segments=["c0"] if arguments.segments else [],
        )
        ingest = cpu_seconds(partial(fill, bench, random, rate))
        # After a restart nothing is cached, and a start in mid-day needs the most records.
        model, start = bench.restart().model, (START + DAY + HOUR) * SECOND
        other = (START + DAY) * SECOND, (START + 8 * DAY) * SECOND
        questions: dict[str, Callable[[], object]] = {
            "Every figure, as JSON": lambda: figures_as_json(period_figures(model, start, timeline=False)),
            "Every figure, with the timeline": lambda: period_figures(model, start),
            "The same, compared with another week": lambda: period_figures(model, start, compare=other),
            "One column": lambda: column_detail(model, "x0", start),
            "1,000 sampled rows": lambda: sampled_rows(model, start, limit=1000),
            "As many sampled rows as are allowed": lambda: sampled_rows(model, start),
        }
        print(f"{DAYS * 24 * rate:,} predictions; {ingest:.0f} CPU-s to make and ingest")
        for name, question in questions.items():
            first, *later = (cpu_seconds(question) for _ in range(3))
            print(f"| {name} | {first:.2f} | {min(later):.2f} |", flush=True)
        bench.close()


if __name__ == "__main__":
    main()
