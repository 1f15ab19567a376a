import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from detectors import codec
from detectors.column import Categories
from detectors.drift import categorical
from detectors.drift.grid import Grid, Summary

NAN = np.nan


def letters(*counts, missing=0):
    return Categories.of([*np.repeat(list("abc"[: len(counts)]), counts).tolist(), *[None] * missing])


def summarised(grid, columns, weights=None):
    return grid.summarise(grid.locate(columns), weights)


def compare(reference, window, min_count=1):
    grid = Grid.fit({"x": reference})
    return grid.scores(summarised(grid, {"x": window}), min_count)["x"]


def table(rng, size):
    return {
        "wide": np.where(rng.random(size) < 0.1, NAN, rng.lognormal(0, 2, size)),
        "kind": Categories.of(rng.choice(np.array(["a", "b", "c", None]), size)),
        "tied": rng.integers(-2, 3, size).astype(float),
    }


def assert_same(left, right):
    assert left.count == right.count
    np.testing.assert_array_equal(left.cells, right.cells)
    np.testing.assert_array_equal(left.counts, right.counts)
    np.testing.assert_allclose(left.offsets, right.offsets, rtol=1e-12)


EVEN = (np.arange(100_000) + 0.5) / 100_000
FOUR = np.array([1.0, 2, 3, 4])
FOUR_AND_NAN = np.array([1.0, 2, NAN, 3, 4])
CASES = {
    "constant": (letters(30), letters(12), {"chi2": 0, "chi2_p": 1, "psi": 0, "js": 0}),
    "new category": (
        letters(20, 20),
        letters(15, 15, 10),
        {"chi2": 11.428571, "chi2_p": 0.00329851, "js": 0.371383, "unseen_share": 0.25},
    ),
    "reference is a sample too": (letters(60, 40), letters(100, 100), {"chi2": 2.678571, "chi2_p": 0.101707}),
    "empty bin": (letters(50, 50), letters(45, 45, 10), {"psi": 0.295131}),
    "disjoint": (letters(1, 0), letters(0, 1), {"js": 1}),
    "base two": (letters(3, 1), letters(1, 3), {"js": 0.434421}),
    "NaN in the window": (FOUR, FOUR_AND_NAN, {"ks": 0, "missing_share": 0.2}),
    "NaN in the reference": (FOUR_AND_NAN, FOUR, {"ks": 0, "missing_share": 0}),
    "mostly null": (letters(50, 50), letters(5, 5, missing=90), {"missing_share": 0.9, "psi": 0}),
    "volume": (EVEN, EVEN, {"ks": 0, "ks_p": 1, "wasserstein": 0}),
    "far from zero": (FOUR + 1e9, FOUR + 1e9 + 0.25, {"wasserstein": 0.25}),
}


@pytest.mark.parametrize("case", CASES)
def test_known_values(case):
    reference, window, expected = CASES[case]
    scores = compare(reference, window)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=5e-6, abs=1e-12)


def test_a_small_shift_at_volume_has_a_small_distance_and_a_tiny_p():
    scores = compare(EVEN, EVEN + 0.0125)
    assert scores["ks"] == pytest.approx(0.0125, abs=1e-4)
    assert scores["ks_p"] < 1e-6


def test_a_constant_reference_has_no_scaled_distance():
    scores = compare(np.full(4, 5.0), np.array([5.0, 5, 5, 6]))
    assert scores["wasserstein"] == 0.25
    assert "wasserstein_scaled" not in scores


def test_an_all_null_column_leaves_the_others_alone():
    grid = Grid.fit({"x": FOUR, "y": FOUR})
    scores = grid.scores(summarised(grid, {"x": np.full(2, NAN), "y": FOUR[:2]}), 1)
    assert scores == {"x": {"missing_share": 1}, "y": pytest.approx(compare(FOUR, FOUR[:2]))}


def test_an_all_null_reference_gives_no_distances():
    assert compare(np.full(3, NAN), FOUR) == {"missing_share": 0}
    assert compare(letters(0, missing=3), letters(2)) == {"missing_share": 0, "unseen_share": 1}


def test_min_count_is_of_values_not_rows():
    assert compare(FOUR, FOUR_AND_NAN, min_count=5) == {"missing_share": 0.2}
    assert "ks" in compare(FOUR, FOUR_AND_NAN, min_count=4)


def test_only_named_columns_are_scored():
    grid = Grid.fit(table(np.random.default_rng(0), 50))
    assert grid.scores(grid.reference, 1, only={"kind"}) == {"kind": grid.scores(grid.reference, 1)["kind"]}


def test_no_rows_and_no_columns():
    assert Grid.fit({"x": FOUR}).scores(Summary.merge([]), 0) == {"x": {"missing_share": 0}}
    assert compare(np.empty(0), FOUR) == {"missing_share": 0}
    empty = Grid.fit({})
    assert summarised(empty, {"ignored": FOUR}).count == 4
    assert empty.scores(empty.reference, 1) == empty.distributions(empty.reference) == {}


def test_a_column_of_the_wrong_kind_is_named():
    with pytest.raises(TypeError, match="'x' must be numeric"):
        Grid.fit({"x": FOUR}).locate({"x": letters(2)})


def test_rare_categories_are_pooled_and_not_unseen():
    names = [f"user{number}" for number in range(5000)]
    grid = Grid.fit({"x": Categories.of(names)})
    assert len(grid.reference.cells) == categorical.MAX_CATEGORIES + 1
    assert (
        grid.scores(summarised(grid, {"x": Categories.of([*names[1:], "new"])}), 1)["x"]["unseen_share"]
        == 1 / 5000
    )


def test_categories_past_the_pool_do_not_look_like_drift(monkeypatch):
    monkeypatch.setattr(categorical, "MAX_POOLED", 500)
    column = Categories.of(map(str, range(2000)))
    scores = compare(column, column)
    assert (scores["psi"], scores["unseen_share"]) == (0, 0.25)


def test_a_weighted_reference_has_its_weighted_shares_and_its_effective_size():
    rng = np.random.default_rng(0)
    values, window = rng.normal(size=5000), rng.normal(0.1, size=400)
    weights = np.where(values > 0, 3, 1) * (np.arange(5000) % 10 > 0)
    grid = Grid.fit({"x": values}, weights / 7)
    scores = grid.scores(summarised(grid, {"x": window}), 1)["x"]
    repeated = compare(values.repeat(weights), window)
    for key in ("ks", "wasserstein", "wasserstein_scaled", "psi"):
        assert scores[key] == pytest.approx(repeated[key], rel=0.01)

    grid = Grid.fit({"x": letters(60, 40)}, np.full(100, 1000.0))
    assert grid.scores(summarised(grid, {"x": letters(100, 100)}), 1)["x"]["chi2"] == pytest.approx(2.678571)


def test_counts_stand_for_repeated_rows():
    rng = np.random.default_rng(0)
    grid, rows, counts = Grid.fit(table(rng, 3000)), table(rng, 100), rng.integers(0, 9, 100)
    located = grid.locate(rows)
    assert_same(grid.summarise(located, counts), grid.summarise(located[np.arange(100).repeat(counts)]))


def test_distributions_are_labelled_shares_of_all_rows():
    reference = {"n": 1e9 + np.arange(1.0, 21), "c": Categories.of([*"abcdefghijklmn", *"aaaaaa"])}
    grid = Grid.fit(reference)
    window = summarised(grid, {"n": np.array([0, 2e9, 2e9, NAN]), "c": Categories.of(["a", "n", "z", None])})
    shown = grid.distributions(window)
    labels, before, now = shown["n"]
    assert labels[:2] == ("≤ 1,000,000,002", "1,000,000,002 to 1,000,000,004")
    assert before == (*[0.1] * 10, 0)
    assert now == (0.25, *[0] * 8, 0.5, 0.25)
    labels, before, now = shown["c"]
    assert labels == (*"abcdefghijkl", "other", "unseen", "missing")
    assert before == (0.35, *[0.05] * 11, 0.1, 0, 0)
    assert now == (0.25, *[0] * 11, 0.25, 0.25, 0.25)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.lists(st.integers(0, 5000), max_size=20))
def test_slices_merge_in_any_order_and_survive_storage(seed, cuts):
    rng = np.random.default_rng(seed)
    grid = Grid.fit(table(rng, 2000))
    restored = codec.decode(codec.encode(grid), Grid)
    rows = table(rng, 5000)
    whole, located = summarised(grid, rows), restored.locate(rows)
    cuts = sorted([0, 2040, 2050, *cuts, 5000])
    parts = [
        restored.summarise(located[cuts[i] :][: cuts[i + 1] - cuts[i]])
        for i in rng.permutation(len(cuts) - 1)
    ]
    parts = [codec.decode(codec.encode(part), Summary) for part in parts]
    merged = Summary.merge([Summary.merge(parts[2:]), Summary.merge([]), *parts[:2]])
    assert_same(merged, whole)
    for name, scores in grid.scores(whole, 1).items():
        assert restored.scores(merged, 1)[name] == pytest.approx(scores, rel=1e-9)


VALUES = st.lists(st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0, NAN]), max_size=12).map(np.array)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES, VALUES)
def test_any_values_give_finite_scores_and_an_exact_ks(reference, window):
    grid = Grid.fit({"before": reference[::-1], "x": reference, "after": -reference})
    summary = summarised(grid, dict.fromkeys(grid.kinds, window))
    scores = grid.scores(summary, 1)["x"]
    assert all(map(math.isfinite, scores.values()))
    labels, before, now = grid.distributions(summary)["x"]
    assert len(set(labels)) == len(before) == len(now)
    if "ks" in scores:
        reference, window = reference[~np.isnan(reference)], window[~np.isnan(window)]
        points = np.concatenate([reference, window])[:, None]
        assert scores["ks"] == pytest.approx(
            np.abs((reference <= points).mean(1) - (window <= points).mean(1)).max()
        )
        distance = stats.wasserstein_distance(reference, window)
        slack = 0.03 * distance + 0.002 * reference.std() + 1e-12 * np.abs(points).max() + 1e-100
        assert scores["wasserstein"] == pytest.approx(distance, abs=slack)
