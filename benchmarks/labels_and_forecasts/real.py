"""Wide tables from models that are trained here on real data."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

LEVELS = (0.1, 0.5, 0.9)
DELAYS = (15, 30, 60, 120)
_NOT_FEATURES = ["id", "timestamp", "prediction", "score", "label", "label_timestamp"]


def _stream(folder):
    predictions, outcomes = (
        pd.read_json(folder / f"{side}.jsonl.gz", lines=True) for side in ("predictions", "outcomes")
    )
    rows = predictions[["id", "timestamp"]].join(pd.DataFrame(predictions["features"].tolist()))
    labels = outcomes[["id", "timestamp", "label"]].rename(columns={"timestamp": "label_timestamp"})
    return rows.merge(labels, on="id")


def _inputs(rows):
    features = rows.drop(columns=_NOT_FEATURES, errors="ignore")
    return features.apply(lambda column: column if column.dtype.kind in "if" else pd.factorize(column)[0])


def bike_forecasts(folder):
    """The reference and 2012. The models learn from two days in three of late 2011, and not the third."""
    earlier = pd.read_csv(folder / "reference.csv.gz", parse_dates=["timestamp"]).drop(columns="prediction")
    rows = pd.concat([earlier, _stream(folder).drop(columns="label_timestamp")], ignore_index=True)
    inputs, is_earlier = _inputs(rows), rows.index < len(earlier)
    held_out = is_earlier & ((rows["timestamp"] - rows["timestamp"][0]).dt.days % 3 == 0)
    training = is_earlier & ~held_out
    for level in LEVELS:
        model = HistGradientBoostingRegressor(
            loss="quantile", quantile=level, max_depth=4, min_samples_leaf=50, random_state=0
        )
        rows[f"q{100 * level:.0f}"] = (
            model.fit(inputs[training], rows["label"][training]).predict(inputs).round(1)
        )
    return rows[held_out], rows[~is_earlier]


def flight_delays(folder, rounds=40):
    """The second and last thirds of the flights. The models learn from the first."""
    rows = _stream(folder)
    inputs, thirds = _inputs(rows), 3 * np.arange(len(rows)) // len(rows)
    # A flight is predicted at its scheduled departure, and labelled when it arrives.
    late = (rows["label_timestamp"] - rows["timestamp"]).dt.total_seconds() / 60 - rows["sched_minutes"]
    assert ((late >= 15) == rows.pop("label")).mean() > 0.99
    for minutes in DELAYS:
        model = HistGradientBoostingClassifier(max_iter=rounds, max_depth=4, random_state=0)
        model.fit(inputs[thirds == 0], late[thirds == 0] >= minutes)
        rows[f"score_late_{minutes}"] = model.predict_proba(inputs)[:, 1].round(3)
        rows[f"label_late_{minutes}"] = 1 * (late >= minutes)
    return rows[thirds == 1], rows[thirds == 2]
