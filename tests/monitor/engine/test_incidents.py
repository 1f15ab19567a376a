import numpy as np
import pytest

from monitor.common.errors import InputError
from monitor.common.units import SECOND
from monitor.engine.incidents import UnknownIncident, headings, incident
from monitor.engine.mutes import lift_mute, mute_column
from monitor.engine.notes import add_note, note_warning, remove_note
from monitor.engine.rebaseline import rebaseline_on_period
from sinks.incidents_json import incident_as_json
from tests.support.engine import DAY, HOUR, NOW, START, assert_same, at
from tests.support.incidents import SETTINGS, make_reference, traffic


@pytest.fixture
def make(bench, tmp_path):
    def create(rate=10, **settings):
        return bench(make_reference(tmp_path, rate), **SETTINGS | settings)

    return create


def read(made):
    return [incident_as_json(incident(made.model, each.id)) for each in headings(made.model)]


@pytest.mark.slow
def test_two_breaks_of_one_kind_are_both_explained_however_they_are_batched(make):
    events = traffic(0, 120, (24, 42), (78, 96))
    first, second = found = read(make().play(*events))
    for each, (start, end) in ((first, (24, 42)), (second, (78, 96))):
        [column] = each["distributions"]
        since, until = column["during"].values()
        broken = [p["features"]["amount"] for p in events[0] if since <= p["timestamp"] < until]
        assert len(broken) >= 120
        assert min(broken) > 200
        assert (each["severity"], each["alerts"][0], each["columns"]) == (
            "critical",
            "input_drift",
            ["amount"],
        )
        assert at(start * HOUR) < each["start"] < at(end * HOUR) < each["end"]
        assert abs(np.datetime64(each["onset"]["time"][:-1]) - np.datetime64(at(start * HOUR)[:-1])) <= 3600
        assert each["root_cause"][0].startswith("amount accounts for")
        assert "release of the feature pipeline" in each["next_steps"][0]["steps"][0]
        assert (column["count"], column["spread"]["max"]) == (len(broken), max(broken))
        assert column["spread_before"]["max"] < 200
        assert each["harm"]["labelled"] == len(broken)
        assert all(row["amount"] > 200 and row["label"] in (0, 1) for row in each["rows"])
    assert_same(read(make().play(*events, seed=1, cuts=8, restarts=2)), found)


def test_an_incident_reads_the_same_after_its_windows_are_dropped_and_goes_after_a_year(make):
    made = make(backtest=False, history="4d", learn_for="1d", quality_window="1d")
    made.play(*traffic(0, 72, (24, 42))).commit()
    [soon] = read(made)
    made.play(*traffic(72, 192)).restart()
    assert made.model.drift.history.kept_from > (START + 3 * DAY) * SECOND
    assert read(made) == [soon]
    assert soon["distributions"]
    assert soon["rows"]
    assert soon["harm"]["labelled"]
    made.play(*traffic(370 * 24, 370 * 24 + 2)).commit()
    with pytest.raises(UnknownIncident):
        incident(made.model, 1)


def test_a_private_column_shows_no_value(make):
    made = make(private=["amount"]).play(*traffic(0, 54, (24, 42)))
    [found] = read(made)
    [column] = found["distributions"]
    assert "spread" not in column
    assert column["distribution"]["bins"][0] == "bin 1"
    assert found["rows"]
    assert not any("amount" in row for row in found["rows"])
    assert "(private)" in found["root_cause"][0]


def test_a_mute_acts_at_once_survives_a_restart_and_ends_by_the_wall_clock(make):
    made = make().play(*traffic(0, 30, (24, 99)))
    alerts = lambda: made.model.context.alerts  # noqa: E731
    assert "input_drift" in alerts().standing()
    mute = mute_column(made.model, "AMOUNT", "3d", "known,\nfix on Monday", "ana", NOW.wall)
    assert (mute.column, mute.why, mute.until - mute.since) == ("amount", "known, fix on Monday", 3 * DAY)
    assert not alerts().standing()
    assert read(made)[0]["causes"][0]["muted"]
    made.restart().play(*traffic(30, 40, (24, 99)))
    made.model.end_mutes(NOW.wall + 2 * DAY * SECOND)
    assert not alerts().standing()
    assert made.snapshot().mutes == (mute,)
    made.model.end_mutes(NOW.wall + 3 * DAY * SECOND)
    assert "input_drift" in alerts().standing()
    assert not alerts().mutes
    with pytest.raises(InputError, match="not muted"):
        lift_mute(made.model, "amount")
    for column, duration, why, message in [
        ("amont", "3d", "x", "its columns are amount"),
        ("amount", "soon", "x", "not a duration"),
        ("amount", "200d", "x", "never_alert_on"),
        ("amount", "3d", " ", "the reason"),
    ]:
        with pytest.raises(InputError, match=message):
            mute_column(made.model, column, duration, why, "ana", NOW.wall)


def test_a_mute_covers_the_column_in_a_segment(make):
    made = make(rate=40, segments=["shop"]).play(*traffic(0, 24, (6, 99), shop="small", rate=40))
    assert "shop=small" in read(made)[0]["segments"]
    mute_column(made.model, "amount", "1h", "known", "ana", NOW.wall)
    assert not made.model.context.alerts.standing()


def test_rebaseline_warns_of_an_incident_until_a_note_excludes_it(make):
    made = make().play(*traffic(0, 80, (24, 42)))
    period = START * SECOND, (START + 72 * HOUR) * SECOND
    told = rebaseline_on_period(made.model, *period)
    assert "720 rows" in told
    assert "holds incident 1" in told
    note = add_note(made.model, at(23 * HOUR), at(48 * HOUR), "cents", "ana", NOW.wall, exclude=True)
    assert "already holds" in note_warning(made.model, note)
    told = rebaseline_on_period(made.restart().model, *period)
    assert "420 rows" in told
    assert "5 of its windows were left out" in told
    assert "incident" not in told
    assert read(made)[0]["notes"][0]["text"] == "cents"
    remove_note(made.model, note.id)
    assert not made.model.context.alerts.excluded_periods


def test_a_reference_that_is_being_learned_skips_an_excluded_period(bench):
    made = bench(**SETTINGS, learn_for="1d")
    add_note(made.model, at(6 * HOUR), at(18 * HOUR), "load test", "ana", NOW.wall, exclude=True)
    made.play(*traffic(0, 48, (6, 18)))
    references = made.model.context.references
    learned, pairs = references.rows(references.current), references.pairs(references.current)
    assert len(learned) == len(pairs.payloads) == 240
    assert learned.features["amount"].max() < 200
