"""What a fleet saves by fitting once and by leaving quiet models alone changes no result."""

import numpy as np
import pytest
from structlog.testing import capture_logs

from monitor.common.clock import Moment
from monitor.common.units import MINUTE, SECOND
from monitor.engine import opening, rest
from monitor.model.monitor import ModelMonitor
from tests.support import streams
from tests.support.engine import DAY, NOW, assert_same, at, prediction, write_reference
from tests.support.fleet import Fleet, batches

PLAIN = streams.SETTINGS | {"task": "binary", "step": "1h", "segments": ["c"]}
EVENTS = streams.stream("binary", rate=15)


@pytest.fixture
def reference(tmp_path):
    random, count = np.random.default_rng(0), 600
    scores = random.beta(2, 3, count).round(3)
    columns = {"x": random.normal(size=count), "c": random.choice(list("abc"), count), "score": scores}
    times = [at(n * 1800 - 14 * DAY) for n in range(count)]
    return str(
        tmp_path
        / write_reference(tmp_path, timestamp=times, label=1 * (random.random(count) < scores), **columns)
    )


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], opening.read_reference
    monkeypatch.setattr(
        opening, "read_reference", lambda path, *rest: paths.append(path) or read(path, *rest)
    )
    return paths


def stored(fleet, name):
    space = fleet.store.space("models").child(name)
    return {key: fleet.store.get(space.prefix + key) for key in space.keys()}  # noqa: SIM118


def test_a_model_that_begins_as_a_copy_equals_one_that_was_fitted_alone(tmp_path, reference, reads):
    first = PLAIN | {"reference": reference, "predictions_topic": "other", "outcomes_topic": "others"}
    second = PLAIN | {
        "reference": reference,
        "labels": {"team": "b"},
        "sensitivity": "high",
        "never_alert_on": ["c"],
        "thresholds": [{"score": "psi", "above": 0.3}],
        "outcome_horizon": "4h",
    }
    with capture_logs() as logs, Fleet(tmp_path / "both", {"first": first, "second": second}) as both:
        assert len(reads) == 1
        assert not [each for each in logs if "resets" in each["event"]]
        with Fleet(tmp_path / "alone", {"second": second}) as alone:
            copied, fitted = stored(both, "second"), stored(alone, "second")
            assert {key for key in copied | fitted if copied.get(key) != fitted.get(key)} <= {b"state"}
            for fleet in (both, alone):
                fleet.play(batches(*EVENTS, ["second"], count=2))
    assert {"drift", "performance", "alert"} <= {each["kind"] for each in alone.results}
    assert_same(both.results_of("second"), alone.results_of("second"))


@pytest.mark.parametrize("difference", [{"threshold": 0.3}, {"private": ["x"]}, {"outcomes_topic": None}])
def test_models_whose_fits_may_differ_are_fitted_apart(tmp_path, reference, reads, difference):
    settings = {"task": "binary", "reference": reference}
    with Fleet(tmp_path / "fleet", {"one": settings, "other": settings | difference}):
        assert len(reads) == 2


def pass_time(fleet, start, seconds, *, connected=True):
    for uptime in range(start * SECOND + SECOND, (start + seconds + 1) * SECOND, SECOND):
        moment = Moment(NOW.wall + uptime, uptime)
        caught_up = {0: uptime if connected else None}
        fleet.engine.follow_topics(dict.fromkeys(fleet.config.topics, caught_up), moment)
        fleet.engine.advance(moment, 60)
        fleet.state.commit()
        fleet.snapshot = fleet.engine.snapshot(moment.wall)


@pytest.fixture
def quiet(tmp_path, monkeypatch):
    """Two models that rest as long as those of a large fleet, and have just fallen idle."""
    monkeypatch.setattr(rest, "_FOR_EACH_MODEL", MINUTE)
    settings = {"task": "binary", "idle_after": "20s"}
    with Fleet(tmp_path, {"one": settings, "other": settings}) as fleet:
        fleet.feed(
            "predictions", [prediction(n, n, {"x": 1}, score=0.5) | {"model": "one"} for n in range(5)]
        )
        pass_time(fleet, 0, 25)
        yield fleet


def test_a_quiet_model_is_seldom_visited_and_its_silence_is_counted_in_full(quiet, monkeypatch):
    saves, save = [], ModelMonitor.save
    monkeypatch.setattr(ModelMonitor, "save", lambda model: saves.append(model.name) or save(model))
    pass_time(quiet, 25, 60)
    assert saves.count("one") == 3
    assert 85 - 21 <= quiet.model("one").silent_seconds <= 85


def test_an_event_ends_a_rest_at_once(quiet):
    quiet.feed("predictions", [prediction(9, 9, {"x": 1}, score=0.5) | {"model": "one"}])
    assert quiet.model("one").counts.predictions == 6


def test_an_outage_during_a_rest_is_not_taken_for_silence(quiet):
    pass_time(quiet, 25, 10, connected=False)
    pass_time(quiet, 35, 1)
    assert 20 <= quiet.model("one").silent_seconds <= 25
