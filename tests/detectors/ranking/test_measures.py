import numpy as np
import pytest
import pytrec_eval

from detectors.ranking.measures import Measures, Scores


def test_worked_values():
    scores = Measures(k=5).score(list("abcde"), {"a": 1, "c": 1, "d": 1})
    assert scores == pytest.approx((0.6, 1, 0.90603, 1, 1, 0.80556), abs=1e-5)
    grades = dict(zip("abcdef", (3, 2, 3, 0, 1, 2), strict=True))
    assert Measures(5).score(list("abcdef"), grades).ndcg == pytest.approx(0.86104, abs=1e-5)
    assert Measures(5, "exponential").score(list("abcdef"), grades).ndcg == pytest.approx(0.87559, abs=1e-5)


@pytest.mark.parametrize("k", [1, 5, 20])
@pytest.mark.parametrize("min_grade", [1, 2])
@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_every_query_agrees_with_trec_eval(k, min_grade, gain):
    rng = np.random.default_rng(k)

    def items():
        return [f"d{item}" for item in rng.permutation(25)[: rng.integers(1, 20)]]

    rankings = {str(query): items() for query in range(200)}
    grades = {query: {item: int(rng.choice([0, 0, 0, 1, 2, 3])) for item in items()} for query in rankings}
    run = {query: {item: -rank for rank, item in enumerate(shown[:k])} for query, shown in rankings.items()}
    names = [f"P_{k}", f"recall_{k}", f"ndcg_cut_{k}", f"success_{k}", "recip_rank", f"map_cut_{k}"]
    expected = pytrec_eval.RelevanceEvaluator(grades, set(names), min_grade).evaluate(run)
    if gain == "exponential":
        gains = {query: {item: 2**grade - 1 for item, grade in own.items()} for query, own in grades.items()}
        for query, own in pytrec_eval.RelevanceEvaluator(gains, {names[2]}).evaluate(run).items():
            expected[query] |= own

    for query, shown in rankings.items():
        found = Measures(k, gain, min_grade).score(shown, grades[query])
        assert found == pytest.approx([expected[query][name] for name in names], abs=1e-12)


def test_a_repeated_item_counts_once_and_keeps_its_place():
    scores = Measures(k=3).score(["a", "a", "b"], {"a": 1, "b": 1})
    assert (scores.precision, scores.recall, scores.map) == pytest.approx((2 / 3, 1, (1 + 2 / 3) / 2))


def test_an_empty_list_and_negative_grades_score_nothing():
    assert Measures().score([], {"a": 1}) == Measures().score(["a"], {"a": -2}) == Scores()


@pytest.mark.parametrize("grade", [1e-300, 5000, 1e100])
def test_exponential_gain_takes_any_grade(grade):
    assert Measures(gain="exponential").score(["b", "a"], {"a": grade}).ndcg == pytest.approx(1 / np.log2(3))
