import numpy as np
import pytest
from scipy.stats import rankdata, spearmanr

from benchmarks.multivariate import altered, blocks, hours_to_alert, shuffled_by_hour, simulated
from detectors.alerting.timeline import HOUR
from detectors.column import Categories
from detectors.multivariate.ranks import correlate, rank
from detectors.multivariate.rule import RelationRule


def test_correlations_are_spearmans_with_ties():
    random = np.random.default_rng(0)
    values = (random.normal(size=(5, 150)) + random.normal(size=150)).round()
    first, second = np.triu_indices(5, 1)
    found, _ = correlate(rank(values), first, second)
    np.testing.assert_allclose(found, spearmanr(values.T).statistic[first, second], atol=1e-5)


def test_missing_values_take_no_rank():
    values = np.array([[3, np.nan, 1, 3, 7, np.nan], [np.nan] * 6])
    expected = np.nan_to_num((2 * rankdata(values[0], nan_policy="omit") - 5) / 4)
    np.testing.assert_allclose(rank(values).ranks, [expected, np.zeros(6)])


@pytest.mark.parametrize("traffic", ["steady", "cyclic"])
def test_a_healthy_month_is_silent_and_a_broken_relation_alerts(traffic):
    tables = simulated(1, traffic, 720, features=8)
    assert hours_to_alert(*tables) == np.inf
    assert hours_to_alert(*altered(tables, "x1", shuffled_by_hour)) <= 6


@pytest.mark.parametrize(
    "change", [lambda x: x + 1, lambda x: 1000 * x, np.exp, np.zeros_like, lambda x: x * np.nan]
)
def test_a_change_of_one_column_alone_is_silent(change):
    assert hours_to_alert(*altered(simulated(2, "steady", 24, 4), "x1", lambda x, _: change(x))) == np.inf


def correlated(correlations):
    """An hour of 200 rows at each correlation."""
    rho = np.repeat(correlations, 200)
    x, other = np.random.default_rng(len(rho)).normal(size=(2, len(rho)))
    return {"x": x, "y": rho * x + np.sqrt(1 - rho**2) * other}, np.arange(len(rho)) // 200 * HOUR


def test_a_correlation_may_wander_slowly_further_than_it_may_jump_but_not_without_end():
    reference = correlated(np.full(168, 0.6))
    assert hours_to_alert(reference, correlated(np.full(48, 0.27))) < 24
    assert hours_to_alert(reference, correlated(np.linspace(0.6, 0.27, 200).tolist() + [0.27] * 48)) == np.inf
    assert hours_to_alert(reference, correlated(np.linspace(0.6, 0, 300))) < 300


def test_a_broken_relation_between_categories_alerts():
    def table(seed, hours, linked):
        random = np.random.default_rng(seed)
        city = random.integers(0, 12, hours * 200)
        country = (city if linked else random.permutation(city)) % 4
        columns = {"city": Categories.of(map(str, city)), "country": Categories.of(map(str, country))}
        return columns, np.arange(len(city)) // 200 * HOUR

    assert hours_to_alert(table(0, 24, True), table(1, 48, True)) == np.inf
    assert hours_to_alert(table(0, 24, True), table(1, 48, False)) == 3


def test_among_500_features_the_flipped_one_is_named_first():
    (columns, times), stream = altered(simulated(3, "steady", 4, 500), "x1", lambda x, _: -x)
    rule = RelationRule.fit({name: column[:4000] for name, column in columns.items()}, times[:4000], HOUR)
    evidence = rule.start()
    for block, period in blocks(*stream):
        rule.update(evidence, block, period, "normal")
    assert len(rule.centre) <= 1000
    assert rule.causes(evidence)[0].column == "x1"


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"a": np.arange(900.0)},
        {"a": np.arange(50.0), "b": np.arange(50.0)},
        {"a": np.ones(900), "b": np.full(900, np.nan), "c": Categories.of(map(str, range(900)))},
    ],
)
def test_there_is_no_rule_without_two_columns_that_vary(columns):
    assert RelationRule.fit(columns, None, HOUR) is None
