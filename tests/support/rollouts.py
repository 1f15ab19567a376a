"""A model's traffic while a second version takes over from the first.

Version v1 has the features age, amount and region. Version v2 has tenure in place of age, gives lower
scores, and decides at 0.3.
"""

import numpy as np
import pandas as pd

from tests.support.engine import DAY, HOUR, at

FEATURES = {"v1": ["age", "amount", "region"], "v2": ["tenure", "amount", "region"]}
THRESHOLDS = {"v1": 0.5, "v2": 0.3}
DECLARED = {"v2": {"reference": "v2.csv", "threshold": 0.3}}


def table(seed, start, days, an_hour, share_of_v2):
    """`share_of_v2` is a number, or a function of the day."""
    random = np.random.default_rng(seed)
    count = round(days * 24 * an_hour)
    seconds = np.sort(random.uniform(start * DAY, (start + days) * DAY, count)).round(3)
    share = share_of_v2(seconds / DAY) if callable(share_of_v2) else share_of_v2
    is_new = random.random(count) < share
    age, tenure, amount = random.normal(size=(3, count))
    odds = np.exp(2.5 * amount + 0.8 * np.where(is_new, tenure, age))
    chance = odds / (1 + odds)
    lowered = odds * 3 / 7
    return pd.DataFrame(
        {
            "seconds": seconds,
            "version": np.where(is_new, "v2", "v1"),
            "age": (40 + 10 * age).round(2),
            "tenure": (24 + 5 * tenure).round(2),
            "amount": (100 + 20 * amount).round(2),
            "region": random.choice(["north", "south", "west"], count),
            "score": np.where(is_new, lowered / (1 + lowered), chance).round(5),
            "label": (random.random(count) < chance).astype(int),
        }
    )


def write_references(folder, an_hour=12):
    folder.mkdir(parents=True, exist_ok=True)
    for share, version in enumerate(FEATURES):
        rows = table(share, -14, 14, an_hour, share)
        rows["timestamp"] = rows.seconds.map(at)
        rows[["timestamp", *FEATURES[version], "score", "label"]].to_csv(
            folder / f"{version}.csv", index=False
        )


def events(rows, features=FEATURES):
    """The predictions, and their outcomes an hour later."""
    predictions, outcomes = [], []
    for number, row in enumerate(rows.to_dict("records")):
        sent = {name: row[name] if row[name] == row[name] else None for name in features[row["version"]]}
        about = {"id": str(number), "timestamp": at(row["seconds"])}
        predictions.append(about | {"version": row["version"], "features": sent, "score": row["score"]})
        outcomes.append(about | {"timestamp": at(row["seconds"] + HOUR), "label": row["label"]})
    return predictions, outcomes
