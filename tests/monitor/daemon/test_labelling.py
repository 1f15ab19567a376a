"""The review queue's routes, through the real server, loop and store."""

import pytest

from monitor.analyses.review import queue
from monitor.engine.forget import Eraser, Selection
from tests.support.engine import DAY, HOUR, START, outcome, prediction
from tests.support.http import call
from tests.support.live import TOKEN, Live
from tests.support.programs import wait_for

EVERY_CASE = {"on_page": True, "random_share": 1}


def ask(live, route, body=b"", token=TOKEN):
    return call(live.url, f"/api/v1/models/m/review/{route}", body, token)


def answer(live, id, **fields):
    return ask(live, "answers", {"id": id, "answer": fields})


def offered(live, count, query=""):
    return [ask(live, f"next{query}").json["case"]["id"] for _ in range(count)]


def scored(names, seconds=0):
    return [
        prediction(name, seconds + n, {"user": f"user {name}"}, score=0.9) for n, name in enumerate(names)
    ]


def stored(live):
    live.latest()
    store = live.session.ledger.store
    return b"".join(store.get_committed(store.keys(b"", b"\xff")))


def view(live):
    return live.latest().models[0].analyses["review"].queue


def test_an_answer_is_a_durable_outcome_and_can_be_repeated_or_corrected(tmp_path):
    with Live(tmp_path, review=EVERY_CASE, idle_after="1s") as live:
        live.post("predictions", scored("abc"))
        assert [answer(live, name, label="1").status for name in "aab"] == [200] * 3
        live.restart()
        assert offered(live, 2) == ["c", "c"]
        assert answer(live, "b", label=0).json["answer"] == {"label": 0}
        counts = live.counts()
        assert (counts.outcomes, counts.matched, counts.duplicates) == (3, 2, 0)
        assert (view(live).waiting, view(live).answered) == (1, 2)
        cases = ask(live, "export").json["cases"]
        assert {each["id"]: each["answer"]["label"] for each in cases} == {"a": "1", "b": 0}
        assert ask(live, "export?offset=1").json["cases"] == cases[1:]

        live.post("predictions", scored("xyz", HOUR))
        live.post("outcomes", [outcome(name, 2 * HOUR, label=1) for name in "xyz"])
        live.wait_for_watermarks(START + HOUR)
        figures = call(live.url, "/api/v1/models/m/figures?to=2025-01-01T01:00:00Z").json
        assert (figures["labelled"], figures["metrics"]["accuracy"]) == (2, 0.5)
        assert view(live).waiting == 1, "an outcome from elsewhere takes its case out of the queue"


def test_the_oldest_window_comes_first_and_no_case_is_shown_twice_while_others_wait(tmp_path):
    with Live(tmp_path, review=EVERY_CASE) as live:
        assert ask(live, "next").json == {"waiting": 0, "case": None, "question": None}
        live.post("predictions", scored("abcdef") + scored("xy", HOUR))
        order = offered(live, 10)
        assert (set(order[:6]), set(order[6:8]), order[8:]) == (set("abcdef"), set("xy"), order[:2])


@pytest.mark.parametrize("other_outcomes", [False, True])
def test_answers_to_the_worst_cases_are_kept_but_stay_out_of_the_figures(tmp_path, other_outcomes):
    review = {"on_page": True, "random_share": 0.3, "worst_per_window": 2, "other_outcomes": other_outcomes}
    with Live(tmp_path, review=review, idle_after="1s") as live:
        live.post("predictions", scored(range(20)) + scored("xyz", 2 * HOUR))
        wait_for(lambda: live.latest().models[0].analyses["review"].sent_worst, "the window to close")
        names = offered(live, 2, "?only=worst") + offered(live, 1, "?only=random")
        assert [answer(live, name, label=0).json["review"] for name in names] == ["worst", "worst", "random"]
        assert (live.counts().outcomes, live.counts().matched) == (3, 1)
        assert len(ask(live, "export").json["cases"]) == 3


def test_refusals_change_nothing_and_only_a_writer_sees_a_case(tmp_path):
    with Live(tmp_path, review=EVERY_CASE) as live:
        live.post("predictions", scored("a"))
        assert [ask(live, route, token=None).status for route in ("next", "answers", "export")] == [401] * 3
        assert call(live.url, "/api/v1/models/m/review/next").status == 405
        assert "user a" not in repr(live.latest().models[0].analyses["review"])
        refusals = [answer(live, "a", **fields) for fields in ({}, {"label": 7}, {"lable": 1})]
        refusals += [answer(live, "a", label="1" * 200_000), answer(live, "\ud800", label=1)]
        assert [each.status for each in refusals[:4]] == [400] * 4
        assert refusals[4].status in (400, 404)
        assert answer(live, "b", label=1).status == 404
        assert "not lable" in refusals[2].json["error"]
        assert (live.counts().outcomes, offered(live, 1)) == (0, ["a"])


def test_nothing_is_kept_unless_it_is_asked_for(tmp_path):
    events = [prediction("a", 0, score=0.5, note="my secret")]
    with Live(tmp_path, review=EVERY_CASE | {"fields": ["note"]}) as live:
        live.post("predictions", events)
        assert b"my secret" in stored(live)
    with Live(tmp_path, review={"random_share": 1, "fields": ["note"]}) as live:
        assert b"my secret" not in stored(live)
        assert "set review.on_page" in ask(live, "next").json["error"]


def test_the_queue_is_bounded_in_number_size_and_age(tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "MAX_CASES", 3)
    with Live(tmp_path, review=EVERY_CASE | {"fields": ["long", "short"]}, idle_after="1s") as live:
        live.post("predictions", [prediction("a", 0, score=0.5, long="é" * 100_000, short=[1])])
        case = ask(live, "next").json["case"]
        assert (case["cut"], case["case"]["short"]) == (["long"], [1])
        assert 30_000 < len(case["case"]["long"]) <= queue.MAX_CASE_BYTES / 2
        live.post("predictions", scored("bc", 10) + scored("de", HOUR))
        assert (view(live).waiting, view(live).dropped) == (3, 2)
        assert answer(live, "a", label=1).status == 200, "the case on someone's screen is spared"
        live.post("predictions", scored("x", 8 * DAY) * 3)
        wait_for(lambda: view(live).dropped > 2, "the horizon to pass")
        assert answer(live, "d", label=1).status == 404
        assert (view(live).waiting, view(live).dropped) == (1, 4)
        assert "é".encode() * 100 not in stored(live)
        metrics = call(live.url, "/metrics").text
        assert 'tidegauge_review_dropped_total{model="m"} 4' in metrics


@pytest.mark.parametrize("selection", [Selection({"a", "b"}), Selection(column="user", value="same")])
def test_forget_reaches_waiting_and_answered_cases(bench, selection):
    run = bench(review=EVERY_CASE | {"fields": ["note"]}, backtest=False)
    users = {"a": "same", "b": "same", "c": "other"}
    run.play([prediction(id, 0, {"user": user}, score=0.5, note=f"note {id}") for id, user in users.items()])
    cases = run.model.analyses.running["review"].queue
    cases.record(cases.find("b"))
    run.commit()
    Eraser(selection).erase(run.store.space("models").child("m"))
    run.store.commit()
    kept = b"".join(run.store.get_committed(run.store.keys(b"", b"\xff")))
    assert [f"note {id}".encode() in kept for id in users] == [False, False, True]
    run.close()
    run._open()
    assert len(run.model.analyses.running["review"].queue) == 1


@pytest.mark.parametrize(
    ("settings", "sent", "keys", "fields"),
    [
        ({"positive_label": "spam"}, {"score": 0.9}, {"0": "not spam", "1": "spam"}, {"label": "not spam"}),
        ({"task": "multiclass"}, {"scores": {"b": 0.7, "a": 0.3}}, {"1": "a", "2": "b"}, {"label": "c"}),
        ({"task": "multilabel"}, {"scores": {"b": 0.7, "a": 0.6}}, {"1": "a", "2": "b"}, {"labels": []}),
        ({"task": "regression"}, {"prediction": 3}, {}, {"label": "2.5"}),
        ({"task": "forecast"}, {"quantiles": {"0.1": 1, "0.9": 4}}, {}, {"label": "2"}),
        ({"task": "ranking", "k": 2}, {"ranking": [7, 3, 5]}, {"1": "7", "2": "3"}, {"relevance": {"7": 1}}),
        ({"task": "text"}, {"text": "Yes"}, {"0": "0", "1": "1"}, {"label": "0", "edited": "No"}),
    ],
)
def test_every_task_has_a_question_whose_answer_joins(tmp_path, settings, sent, keys, fields):
    with Live(tmp_path, review=EVERY_CASE, **settings) as live:
        live.post("predictions", [prediction("a", 0, **sent)])
        question = ask(live, "next").json["question"]
        assert {each["key"]: each["value"] for each in question["choices"]} == keys
        assert question["field"] in fields
        assert answer(live, "a", **fields).status == 200
        assert live.counts().matched == 1
