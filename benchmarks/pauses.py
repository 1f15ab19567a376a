"""How long one model's heaviest work holds up the engine, and what an id that comes again and again costs.

A pause is the wall-clock time of one turn: a batch, the models' work, a commit and a snapshot.
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np

from monitor.common.logs import configure_logs
from tests.support.engine import HOUR, NOW, Bench, outcome, prediction
from tests.support.fleet import Fleet, batches

PATIENCE = 0.3
random = np.random.default_rng(0)


def two_versions(classes):
    names = [f"c{n}" for n in range(classes)]
    predictions, outcomes = [], []
    for n in range(3_000):
        top = random.choice(names, 10, replace=False).tolist()
        scores = dict(zip(top, random.dirichlet(np.ones(10)).round(4).tolist(), strict=True))
        predictions.append(prediction(n, n * 4, scores=scores, version=f"v{n % 2}"))
        outcomes.append(outcome(n, n * 4 + 10, label=top[0]))
    return {"task": "multiclass"}, predictions, outcomes


def learned_reference(features):
    rows = random.normal(size=(12_000, features)).round(3).tolist()
    names = [f"x{n}" for n in range(features)]
    predictions = [
        prediction(n, n * 30, dict(zip(names, row, strict=True)), prediction=row[0])
        for n, row in enumerate(rows)
    ]
    outcomes = [outcome(n, n * 30 + 60, label=row[0] + row[1]) for n, row in enumerate(rows)]
    return {"task": "regression", "learn_for": "4d"}, predictions, outcomes


def long_texts():
    def words():
        return " ".join(f"w{n}" for n in random.integers(60, size=80))

    predictions = [prediction(n, n, text=words()) for n in range(60)]
    outcomes = [outcome(n, n + HOUR, references=[words()]) for n in range(60)]
    return {"task": "text", "text": {"metrics": ["ter"]}}, predictions, outcomes


class TimedFleet(Fleet):
    longest = 0.0

    def turn(self):
        began = time.monotonic()
        self.engine.follow_topics({topic: {0: None} for topic in self.config.topics}, NOW)
        self.engine.advance(NOW, PATIENCE)
        self.state.commit()
        self.engine.snapshot(NOW.wall)
        self.longest = max(self.longest, time.monotonic() - began)


def longest_pause(settings, predictions, outcomes, patience):
    with (
        tempfile.TemporaryDirectory() as folder,
        TimedFleet(Path(folder), {"m": settings}, patience) as fleet,
    ):
        ingest, fleet.longest = fleet.engine.ingest, 0.0

        def timed_ingest(*batch):
            began = time.monotonic()
            rejects = ingest(*batch)
            fleet.longest = max(fleet.longest, time.monotonic() - began)
            return rejects

        fleet.engine.ingest = timed_ingest
        fleet.play(batches(predictions, outcomes, ["m"], max(1, len(predictions) // 500)))
        while fleet.engine.is_busy:
            time.sleep(0.05)
            fleet.work()
        return fleet.longest


def cost_of_an_outcome(versions, *, one_id):
    count = 10_000
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        ids = ["unknown"] * count if one_id else list(range(count))
        made = [prediction(n, 0, score=0.3, version=v) for n in dict.fromkeys(ids) for v in range(versions)]
        bench.feed("predictions", made).commit()
        told = [outcome(name, time, label=int(random.integers(2))) for time, name in enumerate(ids)]
        began = time.process_time()
        for start in range(0, count, 100):
            bench.feed("outcomes", told[start : start + 100])
        bench.commit()
        spent = time.process_time() - began
        bench.close()
    return spent / count


def main():
    configure_logs(as_json=False, level=logging.ERROR)
    print("| work | longest pause if it is waited for | longest pause |\n|---|---|---|")
    for name, case in {
        "two versions, 10 classes": two_versions(10),
        "two versions, 1,000 classes": two_versions(1_000),
        "a reference of 100 features is learned": learned_reference(100),
        "TER of 60 texts of 80 words": long_texts(),
    }.items():
        print(
            f"| {name} | {longest_pause(*case, 3_600):.1f} s | {longest_pause(*case, PATIENCE):.2f} s |",
            flush=True,
        )
    print("\n| versions | an outcome, distinct ids | one id | ratio |\n|---|---|---|---|")
    for versions in (1, 16):
        usual, same = (cost_of_an_outcome(versions, one_id=each) for each in (False, True))
        print(f"| {versions} | {usual * 1e6:.0f} us | {same * 1e6:.0f} us | {same / usual:.1f} |")


if __name__ == "__main__":
    main()
