"""Drift scores against scipy on the raw rows. Run with -s to see the worst errors."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from detectors.column import Categories
from detectors.drift.grid import Grid
from tests.support.data import dataset, outside

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 3, n),
    "pareto": lambda rng, n: rng.pareto(1.1, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "zero_inflated": lambda rng, n: rng.lognormal(3, 1, n) * (rng.random(n) < 0.4),
    "ties_amid_noise": lambda rng, n: np.where(
        rng.random(n) < 0.5, rng.integers(0, 9, n), rng.normal(4, 3, n)
    ),
    "counts": lambda rng, n: rng.zipf(1.5, n).astype(float),
    "rare_scores": lambda rng, n: np.where(rng.random(n) < 0.99, rng.beta(0.5, 5, n) / 100, rng.random(n)),
    "far_from_zero": lambda rng, n: 1e9 + rng.normal(0, 0.001, n),
    "two_clusters": lambda rng, n: rng.normal(size=n) + 1000 * (rng.random(n) < 0.3),
}


def binned_scores(reference, window):
    used = (reference > 0) | (window > 0)
    reference, window = reference[used], window[used]
    p = np.maximum(window, 0.5) / window.sum()
    q = np.maximum(reference, 0.5) / reference.sum()
    return {
        "psi": ((p - q) * np.log(p / q)).sum(),
        "kl": (p * np.log(p / q)).sum(),
        "js": jensenshannon(reference, window, base=2),
    }


def check_numeric(reference, window, scores, worst):
    edges = np.unique(np.quantile(reference, np.arange(1, 10) / 10, method="inverted_cdf"))
    values, repeats = np.unique(reference, return_counts=True)
    common = values[10 * repeats >= len(reference)]
    edges = np.unique([*edges, *common, *np.nextafter(common, -np.inf)])
    counts = [np.bincount(np.digitize(side, edges, right=True), minlength=30) for side in (reference, window)]
    for key, expected in binned_scores(*counts).items():
        assert scores[key] == pytest.approx(expected, rel=1e-9, abs=1e-12)
    ks = stats.ks_2samp(reference, window, method="asymp")
    distance, deviation = stats.wasserstein_distance(reference, window), (reference - reference[0]).std()
    assert scores["ks"] == pytest.approx(ks.statistic, abs=0.002)
    assert scores["wasserstein"] == pytest.approx(distance, abs=0.03 * distance + 0.002 * deviation)
    assert scores["wasserstein_scaled"] == pytest.approx(scores["wasserstein"] / deviation, rel=1e-9)
    worst["ks"].append(abs(scores["ks"] - ks.statistic))
    worst["wasserstein"].append(abs(scores["wasserstein"] / distance - 1))
    if len(window) >= 30:
        size = round(len(reference) * len(window) / (len(reference) + len(window)))
        worst["ks_p"].append(abs(scores["ks_p"] - stats.kstwo.sf(scores["ks"], size)))
        assert worst["ks_p"][-1] < 0.002


def check_categorical(reference, window, scores):
    known = reference.value_counts()
    seen = window.value_counts().reindex(known.index, fill_value=0)
    counts = np.array([[*known, 0], [*seen, len(window) - seen.sum()]])
    chi2 = stats.chi2_contingency(counts[:, counts.any(axis=0)], correction=False)
    expected = binned_scores(*counts) | {
        "chi2": chi2.statistic,
        "chi2_p": chi2.pvalue,
        "unseen_share": counts[1, -1] / len(window),
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-9, abs=1e-12)


def as_columns(table):
    return {
        name: column.to_numpy(float) if pd.api.types.is_numeric_dtype(column) else Categories.of(column)
        for name, column in table.items()
    }


def show(name, worst):
    print(f"\n{name}:", {key: f"{max(errors):.2g}" for key, errors in worst.items()})


@pytest.mark.parametrize(
    "name", ["flights", *map(outside, ("flights_delay", "flights_status", "bike_sharing"))]
)
@pytest.mark.slow
def test_real_hours_days_and_whole_streams(name):
    folder = dataset(name)
    reference = pd.read_csv(folder / "reference.csv.gz").drop(
        columns=["id", "timestamp", "label"], errors="ignore"
    )
    events = pd.read_json(folder / "predictions.jsonl.gz", lines=True, precise_float=True)
    events = events.sort_values("timestamp", ignore_index=True)
    stream = events.join(pd.DataFrame(events["features"].tolist()))
    if "scores" in events:
        stream = stream.join(pd.DataFrame(events["scores"].tolist()).add_prefix("score_"))
    stream = stream[reference.columns]
    grid = Grid.fit(as_columns(reference))
    located = grid.locate(as_columns(stream))
    windows = [slice(0, len(stream))]
    for period in ("h", "D"):
        groups = list(events.groupby(events["timestamp"].dt.floor(period)).indices.values())
        windows += [slice(rows[0], rows[-1] + 1) for rows in groups[:: len(groups) // 6]]

    worst = defaultdict(list)
    for rows in windows:
        summary = grid.summarise(located[rows])
        assert summary.count == len(stream[rows])
        for column, scores in grid.scores(summary, 1).items():
            window, known = stream[column][rows], reference[column].dropna()
            assert scores["missing_share"] == pytest.approx(window.isna().mean())
            if window.isna().all():
                assert scores == {"missing_share": 1}
            elif grid.kinds[column] == "numeric":
                check_numeric(known.to_numpy(float), window.dropna().to_numpy(float), scores, worst)
            else:
                check_categorical(known, window.dropna(), scores)
    show(name, worst)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.slow
def test_generated_shapes(shape):
    rng = np.random.default_rng(1)
    worst = defaultdict(list)
    for reference_size in (300, 50_000):
        reference = SHAPES[shape](rng, reference_size)
        grid = Grid.fit({"x": reference})
        low, middle, high = np.quantile(reference, [0.1, 0.5, 0.9])
        for size in (5, 200, 30_000):
            same = SHAPES[shape](rng, size)
            for window in (same, same + 0.05 * (high - low), middle + (same - middle) * 3, same * 1000):
                scores = grid.scores(grid.summarise(grid.locate({"x": window})), 1)["x"]
                check_numeric(reference, window, scores, worst)
    show(shape, worst)
