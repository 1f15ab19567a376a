import numpy as np
import pytest

from detectors.alerting.cause import Cause
from monitor.common import units
from monitor.model.pages import page_once
from tests.support.engine import DAY, HOUR, START, Bench, at, prediction, write_reference

SHOPS = [*["large"] * 24, "small"]
QUIET = {
    "outcomes_topic": None,
    "window": "6h",
    "root_cause": False,
    "multivariate": False,
    "estimate_performance": False,
}


def rows(start, end, rate):
    random = np.random.default_rng(abs(start))
    seconds = np.arange(start, end, HOUR // rate)
    amounts, scores = (
        random.lognormal(3, 0.5, len(seconds)).round(2),
        random.beta(2, 5, len(seconds)).round(4),
    )
    return seconds.tolist(), amounts.tolist(), random.choice(SHOPS, len(seconds)).tolist(), scores.tolist()


def traffic(start, end, rate=12, change=lambda row: {}):
    events = []
    for second, amount, shop, score in zip(*rows(start * HOUR, end * HOUR, rate), strict=True):
        row = {"amount": amount, "shop": shop, "score": score}
        row |= change(row)
        score = row.pop("score")
        events.append(prediction(second, second, row, score=score))
    return events


@pytest.fixture
def bench(tmp_path):
    opened = []

    def create(reference_rate=12, **settings):
        (folder := tmp_path / str(len(opened))).mkdir()
        seconds, amounts, shops, scores = rows(-8 * DAY, 0, reference_rate)
        write_reference(folder, timestamp=list(map(at, seconds)), amount=amounts, shop=shops, score=scores)
        opened.append(Bench(folder, reference="reference.csv", **QUIET | {"step": "5m"} | settings))
        return opened[-1]

    yield create
    for each in opened:
        each.close()


def story(change, rate=12):
    return traffic(0, 3, rate) + traffic(3, 9, rate, change) + traffic(9, 18, rate)


def pages(model):
    return [line for line in model.lines("alert", state="firing") if line["severity"] == "critical"]


def zero(_):
    return {"amount": 0}


def test_a_break_pages_once_at_any_step_and_through_restarts(bench):
    plain = bench().play(story(zero))
    [page] = pages(plain)
    assert page["summary"] == "amount: 100% of values are 0, normally 0%; this looks like a default fill"
    assert page["name"] == "input_drift"
    assert at(3 * HOUR) <= page["since"] <= at(3 * HOUR + 300) < page["time"] < at(4 * HOUR)
    assert plain.lines("alert")[-1]["state"] == "resolved"
    assert bench().play(story(zero), seed=1, restarts=3).lines("alert") == plain.lines("alert")
    [hourly] = pages(bench(step="1h").play(story(zero)))
    assert (hourly["summary"], hourly["since"], hourly["time"]) == (
        page["summary"],
        page["since"],
        at(4 * HOUR + 300),
    )


def test_a_broken_feature_and_its_broken_output_give_one_page(bench):
    model = bench().play(story(lambda _: {"amount": None, "score": None}))
    fired = {line["name"] for line in model.lines("alert", state="firing")}
    assert {"input_drift", "prediction_drift"} <= fired
    assert [page["name"] for page in pages(model)] == ["input_drift"]


def test_a_break_in_a_small_segment_pages_and_one_in_the_whole_does_not_page_twice(bench):
    model = bench(60, segments=["shop"])
    model.play(traffic(0, 13, 60, lambda row: {"amount": -row["amount"]} if row["shop"] == "small" else {}))
    assert [(page["name"], page["columns"]) for page in pages(model)] == [("segment_drift", ["shop=small"])]
    assert "amount: 100% of values have the wrong sign" in pages(model)[0]["summary"]
    whole = bench(60, segments=["shop"]).play(story(zero, 60) + traffic(18, 25, 60))
    assert [page["name"] for page in pages(whole)] == ["input_drift"]
    assert whole.lines("alert", name="segment_drift") == []


def test_a_muted_column_alerts_only_when_the_mute_ends(bench):
    model = bench()
    model.model.context.alerts.mute("amount", (START + 7 * HOUR) * units.SECOND)
    model.restart().play(story(zero))
    assert model.lines("alert")[0]["time"] == pages(model)[0]["time"] == at(7 * HOUR)


def test_evidence_of_a_break_shows_in_the_ratio(bench):
    model = bench().play(traffic(0, 2) + traffic(2, 3, change=zero)[:1] + traffic(3, 4)[:3])
    [alert] = [each for each in model.snapshot().alerts if each.name == "input_drift"]
    assert alert.evidence["amount"] >= round(model.model.drift.breaks.watch.ratios()["amount"], 3) > 0


def cause(column, hour):
    return Cause(column, column, hour * units.HOUR, True, 0)


def test_an_alert_pages_for_another_break_or_for_one_that_outlasts_the_first_page():
    paged = {}

    def critical(alert, causes, hour):
        return [each.broken for each in page_once(paged, alert, causes, hour * units.HOUR)]

    assert critical("data_quality", [cause("x", 0)], 1) == [True]
    assert critical("input_drift", [cause("x", 0)], 2) == [False]
    assert critical("prediction_drift", [cause("score", 30)], 31) == [True]
    assert critical("data_quality", [], 40) == []
    assert critical("input_drift", [cause("x", 0)], 45) == [False]
    assert critical("input_drift", [cause("x", 0)], 53) == [True]
    assert critical("data_quality", [cause("prediction volume", 1)], 54) == [True]


def test_a_scorer_that_turns_constant_pages(bench):
    model = bench(scorers={"judge": {"field": "grade", "better": "higher"}}, learn_for="6h")
    grades = np.random.default_rng(0).uniform(1, 5, 19 * 60).round(4)
    grades[12 * 60 :] = 2.5
    events = traffic(0, 19, 60)
    model.play([event | {"grade": grade} for event, grade in zip(events, grades.tolist(), strict=True)])
    model.model.drain()
    [page] = pages(model)
    assert (page["name"], page["columns"]) == ("score_drift", ["judge"])
    assert "100% of values are 2.5" in page["summary"]
