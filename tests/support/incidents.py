"""A small model whose amounts can be made to break."""

import numpy as np

from tests.support.engine import HOUR, at, outcome, prediction, write_reference

SETTINGS = {
    "window": "6h",
    "step": "1h",
    "multivariate": False,
    "estimate_performance": False,
    "min_count": 30,
    "outcome_horizon": "6h",
}
SHOPS = ["large", "large", "large", "small"]


def rows(start, end, rate=10):
    random = np.random.default_rng(abs(start))
    for second in range(start * HOUR, end * HOUR, HOUR // rate):
        score = round(random.beta(2, 3), 4)
        row = {
            "amount": round(random.lognormal(3, 0.5), 2),
            "shop": str(random.choice(SHOPS)),
            "score": score,
        }
        yield second, row | {"label": int(random.random() < score)}


def traffic(start, end, *breaks, shop=None, rate=10):
    """During each break, given in hours, amounts come in cents."""
    predictions, outcomes = [], []
    for second, row in rows(start, end, rate):
        if any(first <= second / HOUR < last for first, last in breaks) and shop in (None, row["shop"]):
            row["amount"] = round(row["amount"] * 100)
        outcomes.append(outcome(second, second + HOUR, label=row.pop("label")))
        predictions.append(prediction(second, second, row, score=row.pop("score")))
    return predictions, outcomes


def make_reference(folder, rate=10):
    seconds, records = zip(*rows(-8 * 24, 0, rate), strict=True)
    columns = {name: [row[name] for row in records] for name in records[0]}
    return write_reference(folder, timestamp=list(map(at, seconds)), **columns)
