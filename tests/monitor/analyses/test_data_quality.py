import gzip
from dataclasses import replace
from datetime import datetime

import pytest

from monitor.common.errors import InputError
from sinks.page.render import render_report
from sinks.prometheus.exposition import render
from tests.support.data import FLIGHTS
from tests.support.engine import HOUR, NOW, START, Bench, assert_same, by_id
from tests.support.quality_traffic import FAULTS, RULES, changing, open_bench, traffic, without

RATE = 360


@pytest.fixture
def bench(tmp_path):
    opened = []

    def create(**settings):
        opened.append(open_bench(tmp_path / str(len(opened)), **settings))
        return opened[-1]

    yield create
    for each in opened:
        each.close()


def alerts(bench):
    return bench.lines("alert", name="data_quality")


def seconds(line):
    return datetime.fromisoformat(line["time"]).timestamp() - START


def story(fault, after=2):
    """A healthy hour, a broken one, and some more healthy ones."""
    broken = fault(traffic(HOUR, 2 * HOUR, RATE))
    return traffic(0, HOUR, RATE) + broken + traffic(2 * HOUR, (2 + after) * HOUR, RATE)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fires_soon_and_clears(bench, name):
    fault, column, words, severity = FAULTS[name]
    firing, resolved = alerts(bench(data_quality=RULES).play(story(fault)))
    assert (firing["columns"], firing["severity"]) == ([column], severity)
    assert words in firing["summary"]
    assert HOUR < seconds(firing) <= HOUR + (45 if "10%" in name else 20) * 60
    assert resolved["state"] == "resolved"
    assert 2 * HOUR < seconds(resolved) <= 3.1 * HOUR


@pytest.mark.parametrize("name", FAULTS)
def test_one_bad_event_is_silent(bench, name):
    fault = FAULTS[name][0]
    sparse = traffic(0, 12 * HOUR, 30)
    events = sparse[:300] + fault(sparse[300:301]) + sparse[301:]
    assert alerts(bench(data_quality=RULES, sensitivity="high").play(events)) == []


@pytest.mark.parametrize(
    "drift",
    [
        changing("amount", lambda value, _: value + 10),
        changing("amount", lambda value, _: value + 50),
        changing("amount", lambda *_: None, every=2),
        changing("country", lambda *_: "JP"),
    ],
)
def test_drift_is_not_breakage(bench, drift):
    played = bench().play(traffic(0, HOUR, RATE) + drift(traffic(HOUR, 6 * HOUR, RATE)))
    assert (
        max(
            column["psi"] + column["missing_share"]
            for column in played.lines("drift")[-1]["columns"].values()
        )
        >= 0.5
    )
    assert alerts(played) == []


def test_a_creeping_column_stays_in_range(bench):
    events = traffic(0, 20 * HOUR, 60)
    for place, event in enumerate(events):
        event["features"]["amount"] += place
    assert alerts(bench().play(events)) == []


def test_a_line_holds_the_windows_figures(bench):
    events = traffic(0, HOUR, RATE)
    changing("zip", lambda *_: "", 10)(events)
    changing("zip", lambda *_: [10115])(events[1:4])
    changing("amount", lambda *_: "12")(events[300:318])
    changing("age", lambda *_: 121)(events[:9])
    changing("age", lambda *_: 120)(events[9:20])
    changing("trace", lambda _, name: name)(events[300:])
    played = bench(data_quality=RULES).play(events + events[-40:] + traffic(HOUR, HOUR + 400, RATE))
    line = played.lines("quality")[0]
    assert line["columns"] == {
        "zip": {"missing_share": 0.1, "bad_format_share": 3 / 360},
        "amount": {"wrong_type_share": 0.05},
        "age": {"out_of_range_share": 0.025},
        "country": {"distinct": 5},
        "device": {"distinct": 3},
    }
    assert (line["count"], line["duplicate_share"]) == (360, 0.1)
    assert line["new_columns"] == line["high_cardinality_columns"] == ["trace"]
    assert "volume_ratio" not in line

    played.commit()
    snapshot = played.engine.snapshot(NOW.wall)
    assert b'tidegauge_bad_values_ratio{model="m",column="zip",check="required"} 0.1\n' in render(
        snapshot, 9999
    )
    alone = replace(
        snapshot.models[0], analyses={"data_quality": snapshot.models[0].analyses["data_quality"]}
    )
    assert "New, of high cardinality" in render_report(replace(snapshot, models=(alone,)))


@pytest.mark.parametrize("settings", [{}, {"features": {"amount": "numeric"}}])
def test_what_is_there_from_the_start_is_usual(bench, settings):
    as_text = changing("amount", lambda value, _: str(value))
    played = bench(**settings).play(as_text(traffic(0, 3 * HOUR, RATE)))
    assert alerts(played) == []
    assert [line["new_columns"] for line in played.lines("quality")] == [[], []]


def test_a_new_column_is_accepted_after_a_day(bench):
    played = bench().play(
        traffic(0, 4 * HOUR, 60) + changing("plan", lambda *_: 1)(traffic(4 * HOUR, 30 * HOUR, 60))
    )
    firing, resolved = alerts(played)
    assert "cardinality" not in firing["summary"]
    assert seconds(resolved) == 28 * HOUR + 600


def test_declared_rules_need_no_reference(bench):
    firing, _ = alerts(bench(reference=None, data_quality=RULES).play(story(without("zip"))))
    assert firing["columns"] == ["zip"]


@pytest.mark.parametrize(
    "settings",
    [
        {"data_quality": {"required": {"zip": 0.15}}},
        {"data_quality": {"required": ["zip"], "skip": ["required"]}},
        {"data_quality": {"required": ["zip"]}, "never_alert_on": ["zip"]},
        {"data_quality": False},
    ],
)
def test_an_allowed_fault_is_silent(bench, settings):
    assert alerts(bench(**settings).play(story(changing("zip", lambda *_: None, 10)))) == []


def test_one_burst_of_redeliveries_is_silent(bench):
    first = traffic(0, 2 * HOUR, RATE)
    played = bench().play(first + first[-300:] + traffic(2 * HOUR, 4 * HOUR, RATE))
    assert played.lines("quality")[1]["duplicate_share"] == 300 / 660
    assert alerts(played) == []


@pytest.mark.parametrize("name", FAULTS)
def test_switching_checks_off_resolves_the_alert(bench, name):
    played = bench(data_quality=RULES).play(story(FAULTS[name][0], after=0))
    assert [line["state"] for line in alerts(played.restart())] == ["firing"]
    played.restart(
        data_quality={
            "skip": ["types", "ranges", "new_columns", "vanished_columns", "distinct", "duplicates"]
        }
    )
    assert [line["state"] for line in alerts(played)] == ["firing", "resolved"]


def test_another_reference_or_window_is_followed(bench):
    fault = FAULTS["distinct surge"][0]
    played = bench().play(story(fault, after=0))
    played.restart(features={"amount": "numeric"}, window="30m", step="10m")
    played.play(fault(traffic(2 * HOUR, 4 * HOUR, RATE)))
    assert [line["state"] for line in alerts(played)] == ["firing", "resolved"]
    assert played.lines("quality")[-1]["count"] == RATE / 2


def test_an_outage_is_critical_until_events_return(bench):
    played = bench().play(traffic(0, 30 * HOUR, 120) + traffic(33 * HOUR, 35 * HOUR, 120))
    *_, silent, resolved = alerts(played)
    assert silent["summary"] == "prediction volume: no predictions for 30m, normally at least 60 at this time"
    assert (silent["severity"], resolved["state"]) == ("critical", "resolved")
    assert 33 * HOUR < seconds(resolved) <= 33.25 * HOUR
    assert played.lines("quality")[-1]["volume_ratio"] == 1


@pytest.mark.parametrize("settings", [{}, {"reference": None, "learn_for": "6h"}, {"step": "1m"}])
@pytest.mark.slow
def test_results_do_not_depend_on_cuts_or_restarts(bench, settings):
    events = traffic(0, 10 * HOUR, 60)
    for place, (fault, *_) in enumerate(FAULTS.values()):
        events += fault(traffic((10 + place) * HOUR, (11 + place) * HOUR, 60))
    events += events[-100:] + changing("device", lambda _, name: name)(traffic(30 * HOUR, 31.5 * HOUR, 900))

    def results(**how):
        played = bench(data_quality=RULES, **settings).play(events, **how)
        played.finish()
        return by_id(played.lines("quality") + alerts(played))

    expected = results()
    assert sum(line["kind"] == "alert" for line in expected.values()) > 10
    assert_same(results(seed=1, cuts=40, restarts=5), expected)


def test_a_pattern_that_would_backtrack_for_ever_is_matched(bench):
    events = changing("zip", lambda *_: "a" * 5000 + "!")(traffic(0, 2 * HOUR, 60))
    played = bench(data_quality={"formats": {"zip": "(a+)+"}}).play(events)
    assert played.lines("quality")[0]["columns"]["zip"] == {"bad_format_share": 1}


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"formats": {"zip": r"(a)\1"}}, "no backreferences"),
        ({"ranges": {"age": [5, 1]}}, "is above max"),
        ({"required": {"zip": 5}}, "required.zip"),
        ({"skip": ["colume"]}, "volume"),
    ],
)
def test_bad_settings_are_explained(tmp_path, rules, words):
    with pytest.raises(InputError, match=words):
        Bench(tmp_path, data_quality=rules)


def test_real_flights_are_silent(tmp_path):
    with gzip.open(FLIGHTS / "predictions.jsonl.gz") as file:
        events = file.read().replace(b'"flights_delay"', b'"m"').splitlines()
    played = Bench(tmp_path, reference=str(FLIGHTS / "reference.csv.gz"), outcomes_topic=None).play(events)
    played.close()
    assert len(played.lines("quality")) > 9 * 18
    assert alerts(played) == []
