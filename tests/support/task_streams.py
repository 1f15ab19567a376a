"""For each task that runs on Spark: a reference, settings, and untidy traffic with segments and a break."""

import json

import numpy as np

from tests.support.engine import DAY, HOUR, at, outcome, prediction
from tests.support.labels_and_forecasts import as_events, by_level, forecasts, label_scores
from tests.support.streams import answers

TASKS = ("binary", "multiclass", "regression", "ranking", "multilabel", "forecast")
HOURS = 30
SETTINGS = {
    "step": "15m",
    "outcome_horizon": "2h",
    "quality_window": "2h",
    "min_count": 10,
    "segments": ["region", "shop"],
    "max_segments": 4,
}
_ITEMS = list("abcdefgh")


def _answers(task, random, count, broken):
    if task == "multilabel":
        scores, truth = label_scores(random, count)
        objects, lists = as_events("abcd", scores, truth ^ broken[:, None])
        return [{"scores": each} for each in objects], [{"labels": each} for each in lists]
    if task == "forecast":
        quantiles, labels, horizons = forecasts(random, count)
        rows = zip(by_level(quantiles), horizons.tolist(), strict=True)
        fields = [{"quantiles": each, "horizon": horizon} for each, horizon in rows]
        return fields, [{"label": label} for label in (labels + 60 * broken).tolist()]
    if task != "ranking":
        fields, labels = answers(task, random, count, broken)
        return fields, [{"label": label} for label in labels]
    lists = [random.permutation(_ITEMS)[:5].tolist() for _ in range(count)]
    clicked = [
        "z" if bad else shown[min(4, random.geometric(0.6) - 1)]
        for shown, bad in zip(lists, broken, strict=True)
    ]
    return [{"ranking": each} for each in lists], [{"relevance": {item: 1}} for item in clicked]


def _features(random, broken=False, regions="ns"):
    """Two regions leave places free for new ones, and six shops are more than have a place."""
    return {
        "x": None if broken else round(random.normal(), 4),
        "y": round(random.exponential(), 4),
        "region": regions[random.integers(len(regions))],
        "shop": f"s{random.integers(6)}",
    }


def write_task_reference(folder, task, labelled=True, seed=1):
    """Returns the model's settings."""
    random, count = np.random.default_rng(seed), 4000
    fields, labels = _answers(task, random, count, np.zeros(count, bool))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "reference.jsonl").open("w") as file:
        for n in range(count):
            row = {"timestamp": at(n * 8 * DAY // count - 8 * DAY)} | _features(random) | fields[n]
            print(json.dumps(row | (labels[n] if labelled else {})), file=file)
    return SETTINGS | {"task": task, "reference": str(folder / "reference.jsonl")}


def task_stream(task, rate=80, hours=HOURS, seed=3, late=True, wild_past=True):
    """With disorder, ties, late and wild times, duplicates, corrections, orphans, bad values and rejects."""
    random, count = np.random.default_rng(seed), hours * rate
    delays = random.choice([0, 0, 0, 0, 60, 1500 * late], count)
    times = np.sort(random.integers(0, hours * 120, count)) * 30 - delays
    broken = (times > 0.45 * hours * HOUR) & (times < 0.7 * hours * HOUR)
    fields, labels = _answers(task, random, count, broken)
    predictions, outcomes = [], []
    for n, time in enumerate(times.tolist()):
        # One daemon pools a late prediction from before its value had a place, and Spark does not.
        has_new_regions = time >= (6 if delays[n] else 5) * HOUR
        features = _features(random, broken[n], "nsewc" if has_new_regions else "ns")
        features |= {"y": "oops"} if n % 211 == 0 else {}
        event = prediction(
            n, time, features, version="v1", **(fields[n] if n % 173 else dict.fromkeys(fields[n], "?"))
        )
        predictions += [event] * (1 + (n % 50 == 0))
        known = time + 60 * int(random.exponential(20)) - 120
        if n % 40:
            outcomes += [outcome(n if n % 97 else f"orphan{n}", known, **labels[n])] * (1 + (n % 31 == 0))
        if n % 11 == 0:
            outcomes.append(outcome(n, known + 600 * (n % 17), **labels[n - 1]))
    outcomes.sort(key=lambda each: each["timestamp"])
    wild_times = [at(300 * DAY), "2100-01-01T00:00:00Z", *["1971-01-01T00:00:00Z"] * wild_past]
    for events, about in ((predictions, fields[0]), (outcomes, labels[0])):
        for place, wild in enumerate(wild_times, 1):
            events.insert(
                len(events) * place // 5, {"id": f"wild{place}{len(events)}", "timestamp": wild} | about
            )
        events.insert(100, b"{not json")
    outcomes.insert(200, outcome(5, 2 * HOUR))
    return predictions, outcomes
