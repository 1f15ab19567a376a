import numpy as np
import pytest

from benchmarks.alerts import flights
from detectors.alerting.drift import DriftEvidence, DriftRule
from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.codec import decode, encode
from detectors.column import Categories
from tests.support.data import dataset, outside

START = 14 * DAY
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]


def clock(start, span, rate=1000):
    return start + np.arange(span * rate // HOUR) * (HOUR // rate)


def healthy(times, seed=0):
    rng = np.random.default_rng([seed, times[0]])
    cycle = 0.3 * np.sin(2 * np.pi * times / DAY)
    return {
        "amount": 10 + cycle + rng.normal(size=len(times)),
        "shop": Categories(rng.choice(3, len(times), p=[0.5, 0.3, 0.2]), ["a", "b", "c"]),
    }


def follow(rule, columns, times, step=5 * MINUTE, sensitivity="normal", restart=False):
    """Each non-empty step's end, with its causes."""
    numbers, steps = np.unique(times // step, return_inverse=True)
    evidence, timeline = rule.start(), {}
    for start, counts in zip(
        (numbers * step).tolist(), rule.count(columns, steps, len(numbers)), strict=True
    ):
        timeline[start + step] = rule.update(evidence, counts, start, start + step, sensitivity)
        if restart:
            evidence = decode(encode(evidence), DriftEvidence)
    return timeline


def firing(timeline):
    return [end for end, causes in timeline.items() if causes]


def pages(timeline):
    on = np.array([bool(causes) for causes in timeline.values()])
    return (np.diff(on, prepend=False) & on).sum()


def faulty(fault, broken_for=3 * HOUR, then=3 * HOUR):
    """An hour of health, a fault in `amount`, and health again."""
    times = clock(START, HOUR + broken_for + then)
    columns = healthy(times)
    rows = (times >= START + HOUR) & (times < START + HOUR + broken_for)
    columns["amount"][rows] = fault(columns["amount"][rows])
    return columns, times


def every(nth):
    return lambda values: np.where(np.arange(len(values)) % nth == 0, np.nan, values)


@pytest.fixture(scope="module")
def rule():
    times = clock(0, START)
    return DriftRule.fit(healthy(times), times, None)


@pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE, HOUR, 6 * HOUR, DAY])
@pytest.mark.parametrize("sensitivity", ["normal", "high"])
def test_a_healthy_cycle_is_quiet(rule, step, sensitivity):
    times = clock(START, 3 * DAY)
    assert rule.warning is None
    assert not firing(follow(rule, healthy(times), times, step, sensitivity))


@pytest.mark.parametrize(
    ("fault", "minutes", "words"),
    [
        (every(1), 5, "amount: 100% of values are missing, normally 0%"),
        (every(10), 60, "of values are missing, normally 0%"),
        (lambda values: values * 1000, 5, "amount: 100% of values are above 1"),
        (lambda values: values / 1000, 5, "amount: 100% of values are below 7"),
        (lambda values: 10.1, 20, "amount: 100% of values are"),
        (lambda values: values + 1, 60, "of values are above"),
    ],
)
def test_a_fault_fires_once_with_its_cause_and_clears(rule, fault, minutes, words):
    timeline = follow(rule, *faulty(fault))
    assert 0 < firing(timeline)[0] - START - HOUR <= minutes * MINUTE
    (cause,) = timeline[START + 3 * HOUR]
    assert (cause.column, cause.broken) == ("amount", False)
    assert words in cause.summary
    assert abs(cause.since - START - HOUR) <= 10 * MINUTE
    assert pages(timeline) == 1
    assert 15 * MINUTE <= firing(timeline)[-1] - START - 4 * HOUR <= 80 * MINUTE


@pytest.mark.parametrize("step", [MINUTE // 60, HOUR, DAY])
def test_a_break_fires_at_any_length_of_step(rule, step):
    columns, times = faulty(every(1), broken_for=10 * MINUTE if step < HOUR else 23 * HOUR, then=0)
    assert firing(follow(rule, columns, times, step))[0] <= START + HOUR + max(step, 5 * MINUTE)


def test_a_long_break_clears_as_soon_as_a_short_one(rule):
    timeline = follow(rule, *faulty(every(1), broken_for=10 * DAY))
    assert 0 < firing(timeline)[-1] - START - HOUR - 10 * DAY <= 30 * MINUTE


@pytest.mark.parametrize("sigmas", [0.2, 0.25])
def test_a_marginal_shift_does_not_flap(rule, sigmas):
    assert pages(follow(rule, *faulty(lambda values: values + sigmas, 10 * DAY, then=0))) == 1


def test_a_partial_repair_holds_until_it_is_inside_the_band(rule):
    def partly_repaired(nth):
        return faulty(lambda v: np.concatenate([every(1)(v[:1000]), every(nth)(v[1000:])]), 2 * DAY, then=0)

    outside, inside = (follow(rule, *partly_repaired(nth)) for nth in (30, 200))
    assert pages(outside) == pages(inside) == 1
    assert firing(outside)[-1] == max(outside)
    assert firing(inside)[-1] < START + 27 * HOUR


def test_a_column_that_moves_in_two_ways_fires_once(rule):
    columns, times = faulty(lambda values: values + 1, broken_for=9 * HOUR)
    columns["amount"][4000:5000] = np.nan
    timeline = follow(rule, columns, times)
    assert pages(timeline) == 1


def test_causes_come_strongest_first_and_survive_restarts(rule):
    columns, times = faulty(every(1))
    columns["shop"].names.append("d")
    columns["shop"].codes[::10] = 3
    timeline = follow(rule, columns, times)
    assert [cause.column for cause in timeline[START + 3 * HOUR]] == ["amount", "shop"]
    assert "are new categories, normally 0%" in timeline[START + 3 * HOUR][1].summary
    assert follow(decode(encode(rule), DriftRule), columns, times, restart=True) == timeline


def test_counts_match_a_plain_histogram_and_add_up(rule):
    columns, times = faulty(every(10))
    steps = (times - START) // HOUR
    counts = rule.count(columns, steps, 7)
    halves = [rule.count({n: c[i::2] for n, c in columns.items()}, steps[i::2], 7) for i in (0, 1)]
    np.testing.assert_array_equal(sum(halves), counts)
    values = columns["amount"][steps == 2]
    plain, _ = np.histogram(values[~np.isnan(values)], [-np.inf, *rule.bins[0].cuts, np.inf])
    assert counts[2, :13].tolist() == [*plain, 100]


def test_sensitivity_orders_the_delays(rule):
    traffic = faulty(lambda values: values + 0.4, broken_for=DAY)
    low, normal, high = (firing(follow(rule, *traffic, sensitivity=s))[0] for s in ("low", "normal", "high"))
    assert low > normal > high


def calendar(times, clocks_forward=0):
    local = times + clocks_forward
    return {"hour": 1.0 * (local // HOUR % 24), "weekday": Categories(local // DAY % 7, WEEKDAYS)}


@pytest.mark.parametrize("days", [1, 3, 7, 14])
@pytest.mark.parametrize("step", [10 * MINUTE, 2 * HOUR, DAY])
def test_calendar_features_are_quiet_through_a_change_of_clocks(days, step):
    reference, times = clock(0, days * DAY, 200), clock(START + 9 * HOUR, 9 * DAY, 200)
    rule = DriftRule.fit(calendar(reference), reference, None)
    assert not firing(follow(rule, calendar(times, HOUR), times, step))


def test_bands_follow_local_time():
    def local_cycle(times, hours_behind):
        return {"amount": healthy(times)["amount"] + 3 * ((times // HOUR - hours_behind) % 24 < 12)}

    winter, summer = clock(0, START, 200), clock(180 * DAY, DAY, 200)
    rule = DriftRule.fit(local_cycle(winter, 5), winter, None, "America/New_York")
    assert not firing(follow(rule, local_cycle(summer, 4), summer))
    assert firing(follow(rule, local_cycle(summer, 16), summer))


@pytest.mark.parametrize(("timed", "words"), [(True, "less than a week"), (False, "no timestamps")])
def test_a_poor_reference_warns_stays_quiet_and_still_sees_a_break(timed, words):
    reference, times = clock(0, 4 * HOUR), clock(START, 3 * DAY)
    rule = DriftRule.fit(healthy(reference), reference if timed else None, None)
    assert words in rule.warning
    assert not firing(follow(rule, healthy(times), times))
    assert firing(follow(rule, *faulty(lambda values: values * 1000)))[0] <= START + HOUR + 5 * MINUTE


def test_a_sorted_reference_is_not_taken_for_a_trend():
    rule = DriftRule.fit({"amount": np.sort(healthy(clock(0, DAY))["amount"])}, None, None)
    assert firing(follow(rule, *faulty(lambda values: values + 2)))


def test_weights_decide_what_is_normal():
    times = clock(0, START, 100)
    rare = np.arange(len(times)) % 2
    rule = DriftRule.fit({"shop": Categories(rare, ["a", "b"])}, times, np.where(rare, 1.0, 9.0))
    stream = clock(START, DAY)
    tenth, half = ({"shop": Categories(1 * (np.arange(len(stream)) % n == 0), ["a", "b"])} for n in (10, 2))
    assert not firing(follow(rule, tenth, stream))
    assert firing(follow(rule, half, stream))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 3, 1000])
@pytest.mark.parametrize("timed", [True, False])
def test_degenerate_references_fit_and_accept_their_own_like(rows, timed):
    def columns(count):
        return {
            "constant": np.full(count, 5.0),
            "absent": np.full(count, np.nan),
            "huge": np.resize([1e308, -1e308], count),
            "unnamed": Categories.of([None] * count),
            "ids": Categories.of(f"{count}-{row}" for row in range(count)),
        }

    rule = DriftRule.fit(columns(rows), np.arange(rows) * HOUR if timed else None, None)
    times = clock(START, 5 * HOUR)
    assert not firing(follow(decode(encode(rule), DriftRule), columns(len(times)), times))


def test_a_model_without_columns_is_silent():
    assert not firing(follow(DriftRule.fit({}, None, None), {}, clock(START, HOUR)))


@pytest.mark.parametrize(
    ("name", "day", "seasonal"), [("flights", 6, set()), outside("flights_delay", 20, {("temp", False)})]
)
def test_real_flights_are_quiet_until_a_unit_changes(name, day, seasonal):
    rows = flights.load(dataset(name))
    march, stream = rows[rows.learn], rows[~rows.learn]
    rule = DriftRule.fit(flights.columns(march), march.time.to_numpy(), None)
    times, columns = stream.time.to_numpy(), flights.columns(stream)
    onset = times[0] + day * DAY + 6 * HOUR
    columns["distance"] = columns["distance"] * np.where((times >= onset) & (times < onset + DAY), 1609, 1)
    timeline = follow(rule, columns, times)
    assert onset < firing(timeline)[0] <= onset + 30 * MINUTE
    seen = {(cause.column, cause.broken) for causes in timeline.values() for cause in causes}
    assert seen == {("distance", False)} | seasonal
