import json

import numpy as np
import pytest
from structlog.testing import capture_logs

from monitor.common.errors import InputError
from monitor.engine.periods import period_figures
from tests.support.daemon import Daemon, read_topic, replay
from tests.support.engine import HOUR, START, assert_same, by_id, outcome, prediction
from tests.support.kafka import write
from tests.support.plugins import install_scorers

SCORES = np.random.default_rng(0).random(2400).round(6).tolist()
EVENTS = [prediction(n, n * 6, {"n": n}, score=score, text=f"words {n}") for n, score in enumerate(SCORES)]


@pytest.fixture
def bench(bench, tmp_path, monkeypatch):
    install_scorers(tmp_path / "site", monkeypatch)
    return lambda review, **more: bench(review=review, **more)


def sent(run, reason):
    return [int(line["prediction_id"]) for line in run.lines("review", review=reason)]


def lowest_of_each_hour(run, values, most):
    others = sorted(set(range(len(values))) - set(sent(run, "random")), key=values.__getitem__)
    return [n for hour in range(4) for n in [each for each in others if each // 600 == hour][:most]]


def test_a_random_share_and_each_windows_least_confident_are_sent(bench):
    run = bench({"random_share": 0.05, "worst_per_window": 3}, threshold=0.3).play(EVENTS + EVENTS[-50:])
    totals = run.finish()["review"]
    assert 90 < totals["random"] == len(set(sent(run, "random"))) < 150
    assert sent(run, "worst") == lowest_of_each_hour(run, [abs(score - 0.3) for score in SCORES], 3)
    line, n = run.lines("review", review="worst")[0], sent(run, "worst")[0]
    assert line["case"] == {"score": SCORES[n], "features": {"n": n}}
    assert (line["signal"], line["value"]) == ("confidence", pytest.approx(abs(SCORES[n] - 0.3)))


@pytest.mark.parametrize(
    ("settings", "review", "fields"),
    [
        ({"task": "multiclass"}, {}, lambda x: {"scores": {"a": 0.5 + x / 2, "b": 0.5 - x / 2}}),
        ({"task": "regression"}, {"worst_by": "spread", "worst_is": "high"}, lambda x: {"spread": -x}),
        ({"task": "regression"}, {"worst_by": "prediction", "worst_is": "low"}, lambda x: {"prediction": x}),
        (
            {"task": "ranking", "scorers": {"risk": {"field": "r", "better": "lower"}}},
            {"worst_by": "risk"},
            lambda x: {"ranking": ["a"], "r": -x},
        ),
    ],
)
def test_any_task_can_name_its_worst(bench, settings, review, fields):
    run = bench(review, **settings).play([prediction(n, n * 6, **fields(x)) for n, x in enumerate(SCORES)])
    run.finish()
    assert sent(run, "worst") == lowest_of_each_hour(run, SCORES, 10)


@pytest.mark.slow
def test_the_worst_by_a_score_from_the_worker(bench):
    lengths = np.random.default_rng(0).permutation(2400) + 1
    events = [prediction(n, n * 6, text="x" * length) for n, length in enumerate(lengths)]
    scorers = {"size": {"type": "plugin", "plugin": "length", "sample": 1}}
    run = bench(
        {"worst_by": "size", "worst_per_window": 2}, task="text", text={"metrics": []}, scorers=scorers
    )
    run.play(events, seed=0, restarts=1).finish()
    assert sent(run, "worst") == lowest_of_each_hour(run, lengths, 2)
    assert all(len(line["case"]["text"]) == line["value"] for line in run.lines("review", review="worst"))


def test_a_signal_that_is_not_there_is_pointed_out_once(bench):
    with capture_logs() as logs:
        bench({"worst_by": "sperad", "worst_is": "high"}).play(EVENTS[:5]).play(EVENTS[5:10])
    assert [line["signal"] for line in logs if "signal" in line] == ["sperad"]


def answers(run):
    """The model is right on every random case, and wrong on every worst one."""
    cases = sorted((int(line["prediction_id"]), line["review"]) for line in run.lines("review"))
    return [
        outcome(n, n * 6 + HOUR, label=(SCORES[n] >= 0.5) == (why == "random"), review=why)
        for n, why in cases
    ]


def test_only_the_random_part_feeds_the_figures_and_the_coverage_follows(bench):
    review = {"random_share": 0.05}
    first = bench(review).play(EVENTS)
    first.finish()
    whole, cut = (bench(review).play(EVENTS, answers(first), seed=seed, restarts=3) for seed in (None, 1))
    totals = whole.finish()
    assert totals["metrics"]["accuracy"] == 1
    assert (totals["matched"], totals["review"]["set_aside"]) == (len(sent(first, "random")), 40)
    assert whole.model.settings.expected_coverage == 0.05
    assert any(line["mature"] for line in whole.lines("performance"))
    cut.finish()
    assert_same(by_id(cut.results), by_id(whole.results))
    assert bench(review | {"answered": 0.5}).model.settings.expected_coverage == 0.025


def test_a_small_cohort_matures_when_its_own_cases_are_answered(bench):
    review = {"random_share": 0.1, "worst_per_window": 0}
    events = [prediction(n, n * 18, score=0.9) for n in range(41 * 200)]
    cases = sent(bench(review).play(events), "random")
    sizes = np.bincount(np.array(cases) // 200)
    assert 8 <= (sizes[:40] < 18).sum() <= 16, "about 30% have under 90% of the 20 that are usual"
    # The largest cohort has 18 answers, which would be 90% of the usual number, but not of its own.
    unanswered = [n for n in cases if n // 200 == sizes.argmax()][18:]
    labels = [outcome(n, n * 18 + 60, label=1) for n in cases if n not in unanswered]
    for seed in (None, 1):
        run = bench(review).play(events, labels, seed=seed, restarts=2)
        cohorts = list(run.model.performance.cohorts.between())[:40]
        assert not any(cohort.expired for cohort in cohorts)
        assert [hour for hour, cohort in enumerate(cohorts) if not cohort.mature] == [sizes.argmax()]


def test_ordinary_outcomes_can_count_beside_the_random_part(bench):
    first = bench({"other_outcomes": True}).play(EVENTS)
    first.finish()
    usual = [outcome(n, 6 * HOUR, label=score >= 0.5) for n, score in enumerate(SCORES)]
    run = bench({"other_outcomes": True}).play(EVENTS, answers(first) + usual)
    totals = run.finish()
    assert (totals["matched"], totals["review"]["set_aside"], totals["metrics"]["accuracy"]) == (2400, 40, 1)
    assert run.model.settings.expected_coverage == 1


def test_texts_are_kept_only_while_their_window_is_open_and_shown_only_on_request(bench):
    run = bench({"fields": ["text"], "features": False}).play(EVENTS[:1500])
    assert "words" not in repr(run.snapshot())
    stored = b"".join(run.store.get_committed(run.store.keys(b"", b"\xff")))
    assert stored.count(b"words ") == 10
    assert run.lines("review")[0]["case"].keys() == {"text"}

    run.restart(review={"fields": ["text"], "show_cases": True}).play(EVENTS[1500:])
    shown = run.restart().snapshot().analyses["review"].shown
    assert [case.texts["text"] for case in shown] == [f"words {n}" for n in sent(run, "worst")[-10:]]
    assert not run.restart(review=True).snapshot().analyses["review"].shown


@pytest.mark.parametrize(
    ("review", "settings", "message"),
    [
        (True, {"outcomes_topic": None}, "needs an outcomes_topic"),
        (True, {"expected_coverage": 0.5}, "set review.answered"),
        (True, {"missing_outcome": "negative"}, "needs other_outcomes"),
        ({"worst_per_window": 5}, {"task": "regression"}, "need worst_by"),
        ({"worst_by": "spread"}, {}, "low or a high spread"),
        ({"worst_by": "j"}, {"scorers": {"j": {"field": "j", "side": "outcomes"}}}, "before the outcome"),
    ],
)
def test_settings_that_cannot_work_are_refused(bench, review, settings, message):
    with pytest.raises(InputError, match=message):
        bench(review, **settings)


def test_cases_go_round_through_kafka_and_a_kill(tmp_path, monkeypatch, broker, topic):
    install_scorers(tmp_path / "site", monkeypatch)
    topics = {f"{name}_topic": topic() for name in ("predictions", "outcomes", "output", "review")}
    model = {
        "task": "binary",
        "review": {"random_share": 0.05, "fields": ["text"]},
        "scorers": {"size": {"type": "plugin", "plugin": "length", "sample": 0.1}},
    }
    config = {"kafka": {"bootstrap_servers": broker.address, **topics}, "models": {"m": model}}
    lines = [json.dumps(event).encode() for event in EVENTS]
    with Daemon(tmp_path, config) as daemon:
        write(broker, topics["predictions_topic"], lines[:1500])
        daemon.wait_until("predictions_total", 1500)
        daemon.kill()
        write(broker, topics["predictions_topic"], lines[1500:])
        daemon.start()
        daemon.wait_until("review_cases_total", 30, reason="worst")
        daemon.wait_until("scorer_backlog_cases", 0)
        daemon.wait_until("output_backlog_messages", 0)
        cases = by_id(json.loads(value) for value, _ in read_topic(broker.address, topics["review_topic"]))
        labels = [outcome(case["prediction_id"], 4 * HOUR, label=1) for case in cases.values()]
        write(broker, topics["outcomes_topic"], [json.dumps(label).encode() for label in labels])
        daemon.wait_until("outcomes_total", len(cases))
        assert daemon.value("matched_total") == daemon.value("review_cases_total", reason="random")
        assert daemon.value("review_set_aside_total") == 30
        sampled = daemon.value("scorer_cases_total")
        output = b"".join(value for value, _ in read_topic(broker.address, topics["output_topic"])).decode()
        assert '"kind":"score"' in output
        assert not any(
            "words 1" in text for text in (output, daemon.log, daemon.get("/metrics"), daemon.get("/"))
        )
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(lines))
    *results, totals = replay(daemon.config_path, tmp_path / "events.jsonl")
    assert cases == by_id([line for line in results if line["kind"] == "review"][:-10])
    assert sampled == totals["scorers"]["size"]["scored"]


def test_a_period_counts_the_cases_of_its_own_predictions(bench):
    run = bench({"random_share": 0.05, "worst_per_window": 3}).play(EVENTS)
    totals, whole = run.finish()["review"], period_figures(run.model).sections["review"].view
    assert (whole.sent_random, whole.sent_worst) == (totals["random"], totals["worst"])
    part = period_figures(run.model, None, (START + 3600) * 1_000_000).sections["review"].view
    assert (part.sent_random, part.sent_worst) == (sum(n < 600 for n in sent(run, "random")), 3)
