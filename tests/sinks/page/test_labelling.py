"""Labelling in Chromium, from the keyboard alone."""

import json
import os
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import PREFIX, proxy
from tests.support.daemon import Daemon
from tests.support.engine import prediction
from tests.support.http import call
from tests.support.kafka import write
from tests.support.live import TOKEN, Live, accepting_events

REVIEW = {"on_page": True, "random_share": 1}
MARKUP = "<img src=x onerror='throw 1'>"


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


def picture(page, name):
    if folder := os.environ.get("TIDEGAUGE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"labelling_{name}.png"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        expect(page.locator("dialog[aria-busy=true]")).to_have_count(0)


def start(page, url, token=TOKEN):
    page.goto(url)
    press(page, "l")
    page.keyboard.type(token)
    press(page, "Enter")


def shown(page):
    return page.locator("[data-part=case]").get_attribute("data-id")


def test_ten_cases_are_labelled_and_the_performance_figures_follow(page, tmp_path, broker, topic):
    """The daemon takes no posted events, its outcomes topic does not exist, and it is killed half way."""
    topics = {"predictions_topic": topic(), "outcomes_topic": f"{tmp_path.name}-absent"}
    times = {"window": "10s", "step": "1s", "lateness": "1s", "idle_after": "1s", "min_count": 10}
    config = {
        "kafka": {"bootstrap_servers": broker.address, **topics},
        "server": {"tokens": accepting_events(tmp_path)["server"]["tokens"]},
        "models": {"spam": {"task": "binary", "review": REVIEW | {"fields": ["subject", "score"]}} | times},
    }
    # Six are predicted to be spam. The labeller agrees with four of those, and with three of the others.
    labels = dict(zip("abcdefghij", "1111001000", strict=True))
    with Daemon(tmp_path, config) as daemon, proxy(daemon.port) as origin:
        began = int(time.time()) // 10 * 10 - 10
        events = [
            {"id": id, "timestamp": began + n, "score": 0.9 if n < 6 else 0.2, "subject": f"Win {MARKUP}"}
            | {"features": {"links": n, "sender": "new"}}
            for n, id in enumerate(labels)
        ]
        write(broker, topics["predictions_topic"], [json.dumps(each).encode() for each in events])
        daemon.wait_until("review_waiting_cases", 10)
        start(page, f"{origin}{PREFIX}/?model=spam", "wrong")
        expect(page.get_by_role("status").last).to_contain_text("Refused: send a token that can write")
        press(page, "Control+a")
        page.keyboard.type(TOKEN)
        press(page, "Enter")
        expect(page.locator("[data-part=case]")).to_contain_text(MARKUP)
        assert daemon.value("performance", metric="accuracy") is None

        skipped = shown(page)
        press(page, "s")
        slipped = shown(page)
        press(page, "1" if labels[slipped] == "0" else "0", "b")
        assert shown(page) == slipped != skipped
        picture(page, "binary")
        for done in range(10):
            if done == 5:
                daemon.kill()
                press(page, labels[shown(page)])
                expect(page.get_by_role("status").last).to_contain_text("502")
                daemon.start()
            press(page, labels[shown(page)])
        expect(page.locator("dialog")).to_contain_text("10 answered · 0 waiting")
        press(page, "Escape")

        def figures():
            return json.loads(daemon.get("/api/v1/models/spam/figures")).get("metrics") or {}

        expected = {"tp": 4, "fp": 2, "fn": 1, "tn": 3, "accuracy": 0.7, "recall": 0.8}
        daemon.wait_for(lambda: expected.items() <= figures().items(), "the figures")
        daemon.wait_until("performance", 0.7, metric="accuracy")
        assert (daemon.value("matched_total"), daemon.value("review_answered_total")) == (10, 10)
        expect(page.locator("[data-key=Performance] .tile", has_text="Accuracy").first).to_contain_text("0.7")
        assert "does not exist" not in page.locator("main").inner_text()
        page.locator("[data-key='Review queue']").scroll_into_view_if_needed()
        picture(page, "after")


def test_each_kind_of_question_is_answered_from_the_keyboard(page, tmp_path):
    context = ["The bridge opened in 1932. " * 9, "It is made of steel."]
    kinds = {
        "text": (
            {"input": "When did the bridge open?", "context": context, "text": "In 1832"},
            ["e", "End", *["Backspace"] * 3, *"932s", "Escape", "2"],
            {"label": "2", "edited": "In 1932s"},
        ),
        "regression": ({"prediction": 3}, [*"2.5", "Enter"], {"label": "2.5"}),
        "multiclass": ({"scores": {"cat": 0.6, "dog": 0.4}}, [*"/bees", "Enter"], {"label": "bees"}),
        "multilabel": ({"scores": {"a": 0.6, "b": 0.4}}, [*"121/c", "Enter"], {"labels": ["b", "c"]}),
        "ranking": ({"ranking": ["x", "y"]}, ["2", "Enter"], {"relevance": {"x": 0, "y": 1}}),
    }
    models = {task: {"task": task, "review": REVIEW} for task in kinds}
    models["text"] |= {"text": {"metrics": []}, "quality": "label", "review": REVIEW | {"choices": [1, 2, 3]}}
    with Live(tmp_path, {"models": models}) as live:
        for task, (sent, keys, expected) in kinds.items():
            live.post("predictions", [prediction("q-1", 0, **sent)], task)
            page.set_viewport_size({"width": 390 if task == "ranking" else 1280, "height": 720})
            start(page, f"{live.url}/?model={task}")
            press(page, *keys[:-1])
            picture(page, task)
            press(page, keys[-1])
            expect(page.locator("dialog")).to_contain_text("No case is waiting")
            (case,) = call(live.url, f"/api/v1/models/{task}/review/export", b"", TOKEN).json["cases"]
            assert case["answer"] == expected
