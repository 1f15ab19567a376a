"""Thirty hours of untidy traffic, the same every time."""

import numpy as np

from tests.support.engine import HOUR, outcome, prediction

HOURS = 30
SETTINGS = {
    "step": "15m",
    "outcome_horizon": "3h",
    "learn_for": "6h",
    "quality_window": "2h",
    "min_count": 10,
}


def answers(task, random, count, broken):
    """Output fields and labels, which go wrong where `broken`."""
    scores = random.beta(2, 3, count).round(3)
    if task == "regression":
        labels = (10 * scores + random.normal(0, 1 + 9 * broken)).round(2)
        return [{"prediction": 10 * each} for each in scores.tolist()], labels.tolist()
    labels = random.random(count) < np.where(broken, scores < 0.5, scores)
    if task == "binary":
        return [{"score": each} for each in scores.tolist()], labels.astype(int).tolist()
    fields = [
        {"scores": {"a": each, "b": 0.9 * (1 - each), "c": 0.1 * (1 - each)}} for each in scores.tolist()
    ]
    return fields, np.where(labels, "a", "b").tolist()


def stream(task, rate=60, late=True):
    """With a break, a new version, disorder, ties, duplicates, corrections, orphans and lost labels."""
    random, count = np.random.default_rng(3), HOURS * rate
    times = np.sort(random.integers(0, HOURS * 120, count)) * 30 + random.choice(
        [0, 0, 0, -60, -900 * late], count
    )
    broken = (times > 14 * HOUR) & (times < 20 * HOUR)
    fields, labels = answers(task, random, count, broken)
    predictions, outcomes = [], []
    for n, time in enumerate(times.tolist()):
        features = {"x": None if broken[n] else random.normal(), "c": "abc"[random.integers(3)]}
        version = "v2" if time > 22 * HOUR else "v1"
        predictions += [prediction(n, time, features, version=version, **fields[n])] * (1 + (n % 50 == 0))
        known = time + 60 * int(random.exponential(30)) - 120
        if n % 40:
            outcomes += [outcome(n if n % 97 else f"orphan{n}", known, label=labels[n])] * (1 + (n % 31 == 0))
        if n % 11 == 0:
            outcomes.append(outcome(n, known + 600 * (n % 7), label=labels[n - 1]))
    return predictions, sorted(outcomes, key=lambda each: each["timestamp"])
