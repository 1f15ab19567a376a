"""One model's errors and slowness leave the other models' results as they would have been."""

import threading
from types import SimpleNamespace

import pytest

from monitor.config.analyses.registry import ANALYSES
from monitor.engine import backlog, runner
from monitor.engine.runner import ModelUnavailable
from monitor.events.decoder import Decoder
from monitor.model import faults
from monitor.model.analysis import HOOK_GROUPS, Analysis
from monitor.model.monitor import ModelMonitor
from monitor.reference.drift import DriftReference
from monitor.reference.features import FeatureReader
from tests.support import streams
from tests.support.engine import assert_same, prediction
from tests.support.fleet import Fleet, batches

PLAIN = streams.SETTINGS | {"task": "binary", "step": "1h"}
EVERY_ANALYSIS = PLAIN | {
    "segments": ["c"],
    "serving": True,
    "scorers": {"own": {"field": "score"}},
    "review": {"random_share": 1},
}
EVENTS = streams.stream("binary", rate=15)
# A backtest or a change of settings calls these, and a running daemon does not.
NOT_WHILE_RUNNING = {"totals", "on_input_end", "on_reset", "close"}


class Bug(Exception):
    pass


@pytest.fixture
def traces(monkeypatch):
    logged = []
    monkeypatch.setattr(faults, "log", SimpleNamespace(error=lambda _, **about: logged.append(about)))
    return logged


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("undisturbed"), {"good": PLAIN}) as fleet:
        fleet.play(batches(*EVENTS, ["good"]))
    assert {"drift", "performance", "alert"} <= {each["kind"] for each in fleet.results}
    return fleet


def assert_undisturbed(fleet, undisturbed, name="good"):
    assert_same(fleet.results_of(name), undisturbed.results_of("good"))
    assert fleet.model(name).counts == undisturbed.model("good").counts


def break_for_one_model(monkeypatch, owner, method, victim, name_of):
    """Returns a list that grows each time the method raises."""
    original, raised = getattr(owner, method), []

    def failing(*arguments, **named):
        if name_of(*arguments) == victim:
            raised.append(method)
            raise Bug
        return original(*arguments, **named)

    failing.__name__ = method
    monkeypatch.setattr(owner, method, failing)
    return raised


@pytest.mark.slow
@pytest.mark.parametrize("declared", ANALYSES, ids=lambda each: each.name)
def test_an_analysis_that_raises_at_any_stage_is_switched_off_alone(
    declared, tmp_path, monkeypatch, traces, undisturbed
):
    kind = declared.load()
    stages = ["__init__"] + [
        name
        for group in (Analysis, *HOOK_GROUPS)
        for name, hook in vars(group).items()
        if callable(hook) and name[0] != "_" and name not in NOT_WHILE_RUNNING
        if getattr(kind, name, hook) is not hook
    ]
    with monkeypatch.context() as bugs:
        raised = {
            stage: break_for_one_model(
                bugs, kind, stage, stage, lambda own, *rest: (getattr(own, "model", None) or rest[0]).name
            )
            for stage in stages
        }
        fleet = Fleet(tmp_path, {"good": PLAIN} | dict.fromkeys(stages, EVERY_ANALYSIS))
        fleet.play(batches(*EVENTS, ["good", *stages]))
    with fleet:
        assert_undisturbed(fleet, undisturbed)
        failed = [stage for stage in stages if raised[stage]]
        assert len(failed) >= 2
        assert sorted(each["model"] for each in traces) == sorted(failed)
        for stage in failed:
            assert any("Bug" in each for each in fleet.firing(stage, "model_fault")), stage
            assert declared.name not in fleet.model(stage).analyses
            assert fleet.model(stage).counts.predictions == fleet.model("good").counts.predictions
            assert len(fleet.results_of(stage, "drift")) == len(fleet.results_of("good", "drift"))
        fleet.reload()
        assert not any(fleet.firing(stage, "model_fault") for stage in stages)


@pytest.mark.slow
def test_a_model_that_raises_at_any_stage_is_switched_off_alone(tmp_path, monkeypatch, traces, undisturbed):
    methods = ["add_predictions", "add_outcomes", "add_rejects", "watch_for_outcomes", "advance", "save"]
    stages = ["open_model", "model_snapshot", *methods]
    with monkeypatch.context() as bugs:
        break_for_one_model(bugs, runner, "open_model", "open_model", lambda name, *_: name)
        break_for_one_model(bugs, runner, "model_snapshot", "model_snapshot", lambda model: model.name)
        for method in methods:
            break_for_one_model(bugs, ModelMonitor, method, method, lambda model, *_: model.name)
        fleet = Fleet(tmp_path, dict.fromkeys(["good", *stages], PLAIN))
        fleet.play(batches(*EVENTS, ["good", *stages]))
    with fleet:
        assert_undisturbed(fleet, undisturbed)
        assert sorted(each["model"] for each in traces) == sorted(stages)
        for stage in stages:
            model, [summary] = fleet.model(stage), fleet.firing(stage, "model_fault")
            counts = model.counts
            assert (model.status, "its events are being dropped" in summary) == ("disabled", True)
            accounted = (
                counts.predictions + counts.outcomes + counts.duplicates + counts.rejected["model_fault"]
            )
            assert accounted == sum(map(len, EVENTS)), stage
        with pytest.raises(ModelUnavailable, match="switched off"):
            fleet.engine.submit("advance", print, changes_state=False)
        fleet.close()
        fleet.open()
        assert not any(fleet.firing(stage, "model_fault") for stage in stages)


def test_a_faulty_model_goes_back_to_its_last_commit_and_carries_on_after_a_reload(
    tmp_path, monkeypatch, traces
):
    def events(start):
        return [prediction(n, n, score=0.5) for n in range(start, start + 10)]

    with Fleet(tmp_path, {"m": PLAIN}) as fleet:
        fleet.feed("predictions", events(0))
        with monkeypatch.context() as bugs:
            break_for_one_model(bugs, ModelMonitor, "advance", "m", lambda model: model.name)
            fleet.feed("predictions", events(10)).feed("predictions", events(20))
        assert [each.reason for each in fleet.rejects] == ["model_fault"] * 10
        counts = fleet.reload().feed("predictions", events(5)).model("m").counts
        assert (counts.predictions, counts.duplicates, counts.rejected["model_fault"]) == (15, 5, 20)
        assert [
            (each["state"], each["severity"]) for each in fleet.results if each.get("name") == "model_fault"
        ] == [
            ("firing", "critical"),
            ("resolved", "critical"),
        ]


def test_a_failed_question_leaves_its_model_on_and_a_failed_command_does_not(tmp_path, traces):
    with Fleet(tmp_path, {"m": PLAIN}) as fleet:
        question = fleet.engine.submit("m", lambda _: 1 / 0, changes_state=False)
        assert (type(question.error), traces) == (ZeroDivisionError, [])
        command = fleet.engine.submit("m", lambda _: 1 / 0, changes_state=True)
        assert (type(command.error), fleet.work().model("m").status) == (ModelUnavailable, "disabled")


@pytest.mark.faults_expected
def test_a_message_that_makes_the_decoder_raise_costs_only_itself(tmp_path, monkeypatch):
    original = Decoder.decode

    def decode(self, records, now):
        if any(b"poison" in value for value in records.values):
            raise Bug
        return original(self, records, now)

    monkeypatch.setattr(Decoder, "decode", decode)
    events = [prediction("poison" if n in (3, 17) else n, n, score=0.5) for n in range(20)]
    with Fleet(tmp_path, {"m": PLAIN}) as fleet:
        fleet.feed("predictions", [*events, b"{"])
        assert [(each.record, "Bug" in each.detail) for each in fleet.rejects] == [
            (3, True),
            (17, True),
            (20, False),
        ]
        assert (fleet.model("m").counts.predictions, fleet.model("m").counts.rejected["malformed"]) == (18, 3)


@pytest.fixture
def slow_fit(monkeypatch):
    """Fitting the reference of the model that has the label `slow` waits for this event."""
    release, original = threading.Event(), DriftReference.fit.__func__

    def fit(kind, rows, settings, *more):
        if settings.labels:
            release.wait(120)
        return original(kind, rows, settings, *more)

    monkeypatch.setattr(DriftReference, "fit", classmethod(fit))
    yield release
    release.set()


def play_beside_a_slow_model(fleet):
    for side, events in batches(*EVENTS, ["good", "slow"]):
        fleet.feed(side, events)
        # On a loaded machine, the good model's calls outlast the patience too.
        while not fleet.engine.runner("good").is_current:
            fleet.work()


@pytest.mark.parametrize("crash", [False, True])
def test_a_slow_fit_holds_up_no_other_model_and_loses_nothing(tmp_path, slow_fit, undisturbed, crash):
    with Fleet(
        tmp_path, {"slow": PLAIN | {"labels": {"slow": "yes"}}, "good": PLAIN}, patience=0.05
    ) as fleet:
        play_beside_a_slow_model(fleet)
        assert fleet.engine.runner("slow").is_busy
        assert_undisturbed(fleet.work(), undisturbed)
        if crash:
            fleet.close()
            slow_fit.set()
            fleet.open()
        slow_fit.set()
        assert_undisturbed(fleet.finish(), undisturbed, "slow")
        assert not fleet.store.space("backlogs").keys()


def test_a_full_backlog_stops_the_reading_and_a_stuck_model_is_switched_off(
    tmp_path, slow_fit, monkeypatch, traces
):
    with Fleet(
        tmp_path, {"slow": PLAIN | {"labels": {"slow": "yes"}}, "good": PLAIN}, patience=0.05
    ) as fleet:
        play_beside_a_slow_model(fleet)
        monkeypatch.setattr(backlog, "MAX_BYTES", 1_000)
        assert not fleet.engine.wants_events
        fleet.patience = fleet.engine._patience = 60
        monkeypatch.setattr(runner, "STUCK_SECONDS", 0)
        fleet.engine.runner("slow").collect(0)
        monkeypatch.undo()
        assert "took over" in fleet.work().firing("slow", "model_fault")[0]


def test_an_error_in_reading_a_models_features_switches_off_only_that_model(tmp_path, monkeypatch, traces):
    with Fleet(tmp_path, {"bad": PLAIN | {"labels": {"is": "bad"}}, "good": PLAIN}) as fleet:
        break_for_one_model(
            monkeypatch, FeatureReader, "read", True, lambda own, _: bool(own._settings.labels)
        )
        fleet.play(batches([prediction(n, n, score=0.5) for n in range(6)], [], ["bad", "good"], 1))
        assert (fleet.model("good").counts.predictions, len(traces)) == (6, 1)
        assert fleet.model("bad").counts.rejected["model_fault"] == 6
