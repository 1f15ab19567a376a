"""Three days of a binary model with most analyses at work, and a break on the second."""

import numpy as np
import pandas as pd

from tests.support.engine import DAY, HOUR, outcome, prediction, write_reference

BREAK = DAY + 6 * HOUR, DAY + 12 * HOUR
FEATURES = ["amount", "items", "shop"]
SETTINGS = {
    "features": {"amount": "numeric", "items": "numeric", "shop": "categorical"},
    "step": "1h",
    "outcome_horizon": "6h",
    "segments": ["shop"],
    "costs": {"false_positive": 10, "false_negative": 50},
    "review_capacity": {"share": 0.2},
    "serving": True,
    "scorers": {"grade": {"field": "grade"}},
    "learn_for": "12h",
    "data_quality": {"required": ["items"]},
}


def rows(count, seed):
    random = np.random.default_rng(seed)
    score = random.beta(1, 2, count).round(3)
    return pd.DataFrame(
        {
            "amount": random.lognormal(4, 1, count).round(2),
            "items": np.where(random.random(count) < 0.1, np.nan, random.integers(1, 9, count)),
            "shop": random.choice(["north", "south", "west"], count),
            "score": score,
            "label": (random.random(count) < score).astype(int),
            "latency": random.gamma(2, 0.1, count).round(3),
        }
    )


def reference(folder):
    return write_reference(folder, **rows(1500, 0))


def stream(count=3000):
    """It ends in mid-window. The last third is of another version."""
    random, table = np.random.default_rng(2), rows(count, 1)
    table["second"] = np.sort(random.integers(0, 3 * DAY - 1500, count))
    table["grade"], table["version"] = (
        random.random(count).round(2),
        np.where(table.second < 2 * DAY, "a", "b"),
    )
    table["answered"] = random.random(count) < 0.97
    broken = table.second.between(BREAK[0], BREAK[1] - 1)
    table.loc[broken, "amount"] *= 1000
    table.loc[broken & (table.shop == "west"), "shop"] = "=moon"
    return table


def events(table):
    records = table.astype(object).where(table.notna(), None).to_dict("index").items()
    fields = ("score", "latency", "grade", "version")
    predictions = [
        prediction(
            name,
            row["second"],
            {each: row[each] for each in FEATURES},
            **{each: row[each] for each in fields},
        )
        for name, row in records
    ]
    return predictions, [
        outcome(name, row["second"] + 60, label=row["label"]) for name, row in records if row["answered"]
    ]
