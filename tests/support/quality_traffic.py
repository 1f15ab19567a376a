"""A healthy stream with a reference, and the ways in which it can break."""

import numpy as np

from tests.support.engine import DAY, START, Bench, write_reference

COUNTRIES = ["DE", "FR", "GB", "IT", "US"]
RULES = {"required": ["zip"], "formats": {"zip": r"\d{5}"}, "ranges": {"age": [0, 120]}}


def columns(count, random):
    return {
        "amount": random.normal(50, 10, count).round(2).tolist(),
        "age": random.integers(18, 90, count).tolist(),
        "country": random.choice(COUNTRIES, count).tolist(),
        "device": random.choice(["phone", "tablet", "desktop"], count).tolist(),
    }


def open_bench(folder, **settings):
    """`zip` is in the stream but not in the reference."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    reference = write_reference(folder, **columns(3000, random), score=random.random(3000))
    return Bench(folder, **{"reference": reference, "outcomes_topic": None} | settings)


def traffic(start, stop, per_hour, seed=1):
    """Evenly spaced predictions between two times, in seconds."""
    times = np.arange(start, stop, 3600 / per_hour)
    random = np.random.default_rng([seed, int(start)])
    values = columns(len(times), random)
    return [
        {
            "id": f"{seed}-{time}",
            "timestamp": START + time,
            "features": dict(zip(values, row, strict=True)) | {"zip": "10115"},
            "score": score,
        }
        for time, score, *row in zip(
            times.tolist(), random.random(len(times)).tolist(), *values.values(), strict=True
        )
    ]


def changing(name, change, every=1):
    """A fault that sets a feature to `change(its value, the event's id)`."""

    def apply(events):
        for event in events[::every]:
            event["features"][name] = change(event["features"].get(name), event["id"])
        return events

    return apply


def without(name):
    def apply(events):
        for event in events:
            del event["features"][name]
        return events

    return apply


# Each has the column that the alert should name, words from its sentence, and its severity.
FAULTS = {
    "required field missing": (without("zip"), "zip", "required, but missing from 100%", "critical"),
    "required field 10% missing": (changing("zip", lambda *_: None, 10), "zip", "required", "warning"),
    "numbers as text": (changing("amount", lambda v, _: str(v)), "amount", "are numbers as text", "warning"),
    "numbers to words": (changing("amount", lambda v, _: f"{v} EUR"), "amount", "are text", "critical"),
    "text to numbers": (changing("country", lambda *_: 49), "country", "are numbers, normally", "critical"),
    "objects": (changing("country", lambda v, _: {"code": v}), "country", "lists or objects", "critical"),
    "bad format": (changing("zip", lambda v, _: f"D-{v}"), "zip", r"do not match \d{5}", "critical"),
    "declared range": (changing("age", lambda v, _: -v), "age", "below 0 or above 120", "critical"),
    "10% sentinels": (changing("amount", lambda *_: -999, 10), "amount", "far outside", "warning"),
    "new column": (changing("plan", lambda *_: "pro"), "plan", "a new column, in 100%", "warning"),
    "new id column": (changing("trace", lambda _, name: name), "trace", "high cardinality", "warning"),
    "distinct surge": (changing("device", lambda _, name: name), "device", "values surged", "warning"),
    "duplicates": (
        lambda events: [copy for event in events for copy in (event, event)],
        "duplicate predictions",
        "50% of predictions repeat",
        "warning",
    ),
}


def cyclic_rate(times, *, closed_at_night=False):
    """The share of the peak rate at each time, in seconds: a daily wave, and weekends at a third."""
    wave = 0.55 - 0.45 * np.cos(2 * np.pi * times / DAY)
    weekend = times // DAY % 7 >= 5
    if closed_at_night:
        return wave * (wave > 0.5) * ~weekend
    return wave * np.where(weekend, 1 / 3, 1)
