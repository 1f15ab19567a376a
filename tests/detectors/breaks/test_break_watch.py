import math
from itertools import pairwise

import numpy as np
import pytest

from detectors.alerting.timeline import DAY, HOUR, MINUTE
from detectors.breaks.baseline import Baseline
from detectors.breaks.evidence import TESTS
from detectors.breaks.norms import quantiles
from detectors.breaks.rule import BreakRule
from detectors.breaks.sample import SLOT, scrambled, thin
from detectors.breaks.state import WatchState
from detectors.breaks.watch import BreakWatch, Change
from detectors.codec import decode, encode
from detectors.column import Categories

START = 14 * DAY
ONSET = START + 2 * DAY + 9 * HOUR
CITIES = ["Oslo", "Lima", "New York", "Pune", "Accra"]


def traffic(start, end, rate=12, seed=0, warming=0.0):
    """`temp` is shared by the rows of an hour, and `score` follows from `amount`."""
    random = np.random.default_rng([seed, start // HOUR])
    times = np.sort(random.integers(start, end, int(rate * (end - start) / HOUR)))
    hours, amount = times // HOUR, random.lognormal(3, 0.5, len(times)).round(2)
    temp = 12 + 5 * np.sin(hours / 24 * 2 * np.pi) + 4 * np.sin(hours / 41) + warming * (times - START) / DAY
    return times, {
        "amount": amount,
        "age": random.integers(1800, 9000, len(times)).astype(float),
        "temp": temp.round(1),
        "city": Categories.of(random.choice(CITIES, len(times)).tolist()),
        "score": (amount / (amount + 40) + random.normal(0, 0.01, len(times))).round(4),
    }


@pytest.fixture(scope="module")
def fitted():
    times, columns = traffic(0, START)
    return encode(BreakRule.fit(columns, times, ["score"]))


def watch_of(fitted, **options):
    return BreakWatch(*decode(fitted, tuple[BreakRule, Baseline]), **options)


def follow(watch, times, columns):
    watch.add(times, scrambled(times), columns)
    return watch.advance(int(times[-1]) + HOUR)


def with_break(column, change, hours=24, days=5, **options):
    times, columns = traffic(START, START + days * DAY, **options)
    rows, values = (times >= ONSET) & (times < ONSET + hours * HOUR), columns[column]
    if isinstance(values, Categories):
        names = [values.names[code] for code in values.codes]
        columns[column] = Categories.of(change(n) if hit else n for n, hit in zip(names, rows, strict=True))
    else:
        values[rows] = change(values[rows])
    return times, columns


def changes_in(column, changes):
    """A broken `amount` also parts `score` from it, which is not what these tests are about."""
    own = [Change(time, [cause for cause in causes if cause.column == column]) for time, causes in changes]
    return [later for earlier, later in pairwise([Change(0, []), *own]) if earlier.causes != later.causes]


def every(nth, value):
    return lambda values: np.where(np.arange(len(values)) % nth, values, value)


@pytest.mark.parametrize(
    ("column", "change", "hours", "words"),
    [
        ("amount", lambda x: np.nan, 1, "100% of values are missing, normally 0%"),
        ("amount", every(5, np.nan), 4, "of values are missing"),
        ("amount", lambda x: 0, 1, "100% of values are 0, normally 0%; this looks like a default fill"),
        ("amount", every(4, -999), 4, "are -999, normally 0%; this looks like a default fill"),
        ("amount", lambda x: 21.37, 2, "are 21.37, normally"),
        ("amount", lambda x: -x, 1, "this looks like a flipped sign"),
        ("amount", np.round, 2, "are whole numbers"),
        ("amount", lambda x: x * 100, 1, "this looks like a change of units"),
        ("age", lambda x: x * 1.6, 2, "more decimal places than usual"),
        ("temp", lambda x: (x * 1.8 + 32).round(1), 8, "this looks like a change of units"),
        ("temp", lambda x: x[0], 16, "this looks like a stuck value"),
        ("city", str.upper, 1, "are known categories spelled another way"),
        ("city", lambda name: f"c{CITIES.index(name)}", 3, 'have not been seen lately (such as "c'),
        ("score", lambda x: (0.68 - x).round(4), 4, "what the features imply"),
        ("score", lambda x: 0.5, 1, "are 0.5"),
    ],
)
def test_a_break_is_named_once_and_ends_after_its_repair(fitted, column, change, hours, words):
    began, ended = changes_in(column, follow(watch_of(fitted), *with_break(column, change)))
    [cause] = began.causes
    assert (cause.column, cause.broken, ended.causes) == (column, True, [])
    assert words in cause.summary
    assert ONSET < began.time <= ONSET + hours * HOUR
    assert abs(cause.since - ONSET) < 2 * HOUR
    assert ONSET + 23 * HOUR < ended.time < ONSET + 36 * HOUR


def test_swapped_columns_name_each_other(fitted):
    times, columns = traffic(START, START + 3 * DAY)
    rows = times >= ONSET
    columns["age"][rows], columns["amount"][rows] = columns["amount"][rows], columns["age"][rows]
    summaries = {cause.column: cause.summary for cause in follow(watch_of(fitted), times, columns)[-1].causes}
    assert summaries["age"].endswith("a swap with amount")
    assert summaries["amount"].endswith("a swap with age")


@pytest.mark.parametrize(("reference_rate", "rate", "days"), [(1, 1, 40), (12, 12, 20), (12, 3000, 2)])
def test_healthy_traffic_is_quiet_at_any_rate(reference_rate, rate, days):
    times, columns = traffic(0, START, reference_rate, seed=1)
    watch = BreakWatch(*BreakRule.fit(columns, times, ["score"]))
    assert follow(watch, *traffic(START, START + days * DAY, rate, seed=1)) == []


def test_a_sparse_reference_does_not_slow_an_unmistakable_break(fitted):
    times, columns = with_break("amount", lambda x: np.nan, days=3, rate=600)
    assert follow(watch_of(fitted), times, columns)[0].time == ONSET + SLOT


def test_a_new_season_is_no_break_and_hides_none(fitted):
    watch = watch_of(fitted)
    assert follow(watch, *traffic(START, START + 50 * DAY, warming=0.6)) == []
    times, columns = traffic(START + 50 * DAY, START + 51 * DAY)
    assert [cause.column for cause in follow(watch, times, columns)[0].causes] == ["temp"]


def test_a_long_break_never_becomes_normal(fitted):
    watch = watch_of(fitted)
    [began] = changes_in("amount", follow(watch, *with_break("amount", lambda x: 0, hours=1000, days=36)))
    assert began.causes[0] in watch.causes()
    assert watch.ratios()["amount"] == 1
    assert not (watch.baseline.values[..., 0] == 0).any()
    assert watch.baseline.days[1] == 28


@pytest.mark.parametrize("afterwards", [False, True])
def test_an_excluded_period_is_not_in_the_baseline(fitted, afterwards):
    watch, period = watch_of(fitted), (START + 2 * DAY + HOUR, START + 2 * DAY + 2 * HOUR)
    watch.exclude([] if afterwards else [period])
    follow(watch, *traffic(START, START + 7 * DAY))
    watch.exclude([period])
    learned = (watch.baseline.periods[:, 0, 0] - START) // DAY
    assert learned[learned >= 0].tolist() == [0, 1, 3, 4, 5]


def test_the_result_depends_on_neither_cuts_nor_restarts(fitted):
    times, columns = with_break("city", str.lower, hours=6, days=3, rate=500)
    times = times // MINUTE * MINUTE
    keys, random = scrambled(np.arange(len(times))), np.random.default_rng(0)
    whole, watch, changes = watch_of(fitted), watch_of(fitted), []
    whole.add(times, keys, columns)
    for rows in np.split(np.arange(len(times)), np.sort(random.integers(1, len(times), 40))):
        changes += watch.advance(int(times[rows[0]]))
        shuffled = rows[np.lexsort((random.random(len(rows)), times[rows]))]
        watch.add(times[shuffled], keys[shuffled], {name: each[shuffled] for name, each in columns.items()})
        watch.forget_names()
        baseline, state = decode(encode((watch.baseline, watch.state)), tuple[Baseline, WatchState])
        watch = BreakWatch(watch.rule, baseline, state)
    assert changes + watch.advance(START + 4 * DAY) == whole.advance(START + 4 * DAY) != []
    assert np.array_equal(watch.state.evidence, whole.state.evidence)
    assert len(encode((watch.baseline, watch.state))) < 30_000 * len(columns)


def test_evidence_is_the_cusum_of_the_log_likelihood_ratio(fitted):
    watch, expected = watch_of(fitted), 0.0
    _, columns = traffic(START, START + HOUR)
    gaps = [1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    columns["age"][np.flatnonzero(gaps)] = np.nan
    follow(watch, START + np.arange(12) * HOUR, columns)
    broken = 0.001 + 0.25 * 0.999
    for gap in gaps:
        expected = max(0, expected + math.log(broken / 0.001 if gap else (1 - broken) / 0.999))
    test = next(place for place, test in enumerate(TESTS) if test.sign == 0 and test.reach == 0.25)
    assert watch.state.evidence[test, 1] == pytest.approx(expected)
    assert 0 < watch.ratios()["age"] < 1


@pytest.mark.parametrize(
    ("column", "change"), [("amount", lambda x: x * 100), ("amount", lambda x: 77.7), ("city", str.upper)]
)
def test_a_private_column_gives_no_value_away(fitted, column, change):
    watch = watch_of(fitted, private={column})
    [cause] = follow(watch, *with_break(column, change, days=3))[0].causes
    assert not any(word.strip(";,")[0].isdigit() for word in cause.summary.split() if "%" not in word)
    assert '"' not in cause.summary
    assert bool(watch.state.names) == (column != "city")


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("rows", [2, 3, 500])
def test_odd_columns_are_silent(rows, timed):
    def columns(count):
        return {
            "empty": np.full(count, np.nan),
            "constant": np.ones(count),
            "huge": np.resize([1e100, -1e100], count),
            "unnamed": Categories.of([None] * count),
        }

    rule, baseline = BreakRule.fit(columns(rows), np.arange(rows) * HOUR if timed else None, ["huge"])
    assert follow(BreakWatch(rule, baseline), 30 * DAY + np.arange(600) * 10 * MINUTE, columns(600)) == []


def test_a_stream_that_is_merely_more_precise_than_its_file_is_no_break(fitted):
    times, columns = traffic(START, START + 6 * DAY)
    columns["amount"] += np.random.default_rng(0).uniform(-0.005, 0.005, len(times))
    assert follow(watch_of(fitted), times, columns) == []


def test_thinning_keeps_the_lowest_keys_and_a_batch_gets_what_silence_left():
    times = np.concatenate([np.full(500, 6 * HOUR), 6 * HOUR + SLOT + np.arange(500)])
    keys = scrambled(np.arange(1000))
    kept = thin(times, keys, 120, 0)
    assert set(kept) == {*np.argsort(keys[:500])[:200], *(500 + np.argsort(keys[500:])[:10])}


def test_quantiles_are_numpys():
    values = np.random.default_rng(0).normal(size=(101, 3))
    values[:20, 1] = np.nan
    assert np.array_equal(
        quantiles(values, [0.1, 0.5]), np.nanquantile(values, [0.1, 0.5], 0, method="nearest")
    )


@pytest.mark.parametrize("change", [lambda x: np.nan, lambda x: 0, lambda x: x / 1000, lambda x: x * 1000])
def test_a_reference_without_times_still_catches_plain_breaks(change):
    watch = BreakWatch(*BreakRule.fit(traffic(0, START)[1], None))
    [began] = follow(watch, *with_break("age", change, days=3))
    assert ONSET < began.time <= ONSET + 2 * HOUR


def test_a_reference_with_dates_alone_does_not_take_the_hours_of_a_day_for_a_break():
    def with_hour(times, columns):
        return times, columns | {"hour": (times % DAY // HOUR).astype(float)}

    times, columns = with_hour(*traffic(0, START, rate=40))
    watch = BreakWatch(*BreakRule.fit(columns, times // DAY * DAY, ["score"]))
    assert follow(watch, *with_hour(*traffic(START, START + 12 * DAY, rate=40))) == []


@pytest.mark.parametrize(("hours", "pages"), [(3, False), (24, True)])
def test_a_rare_labels_score_may_round_to_zero_for_some_hours_but_not_all_day(hours, pages):
    def scores(start, end):
        times, _ = traffic(start, end)
        logits = np.random.default_rng(start).normal(-5, 3, len(times))
        logits[(times >= ONSET) & (times < ONSET + hours * HOUR)] -= 4.5
        return times, {"score": (1 / (1 + np.exp(-logits))).round(4)}

    times, columns = scores(0, START)
    watch = watch_of(encode(BreakRule.fit(columns, times, ["score"])))
    assert bool(follow(watch, *scores(START, START + 4 * DAY))) == pages
