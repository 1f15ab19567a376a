"""The page in Chromium, against one daemon on real Kafka, behind a proxy with a path prefix."""

import json
import os
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import PREFIX, cut_off, proxy
from tests.support.daemon import Daemon
from tests.support.engine import DAY, HOUR, at, outcome, prediction, write_reference
from tests.support.kafka import write

TOKEN = "s3cret"
BREAK = 12 * HOUR, 18 * HOUR
END = 9 * DAY


def fares(model, start, stop, broken, every=90):
    random, predictions, outcomes = np.random.default_rng(start), [], []
    for second in range(start, stop, every):
        is_broken, score = broken[0] <= second < broken[1], round(random.beta(1, 2), 3)
        distance = round(random.gamma(2, 500)) * (1609 if is_broken else 1)
        city = "Ghent" if is_broken and random.random() < 0.5 else str(random.choice(["Oslo", "Rome"]))
        predictions.append(prediction(second, second, {"distance": distance, "city": city}, score=score))
        outcomes.append(outcome(second, second + 60, label=int(random.random() < score)))
    return [
        [json.dumps(each | {"model": model}).encode() for each in side] for side in (predictions, outcomes)
    ]


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    """`fares` broke on its first day and has run for nine. Tests feed `tips` and `ticks` themselves."""
    folder, random, count = tmp_path_factory.mktemp("on_call"), np.random.default_rng(1), 6720
    scores = random.beta(1, 2, count).round(3)
    reference = write_reference(
        folder,
        timestamp=[at(180 * (number - count)) for number in range(count)],
        distance=random.gamma(2, 500, count).round(),
        city=random.choice(["Oslo", "Rome"], count),
        score=scores,
        label=(random.random(count) < scores).astype(int),
    )
    topics = {side: f"{folder.name}-{side}" for side in ("predictions", "outcomes")}
    for name in topics.values():
        broker.create_topic(name, 1)

    def send(*sides):
        for name, messages in zip(topics.values(), sides, strict=False):
            write(broker, name, messages)

    (folder / "token").write_text(TOKEN)
    usual = {"task": "binary", "reference": reference, "step": "1h", "idle_after": "1h"}
    config = {
        "kafka": {"bootstrap_servers": broker.address}
        | {f"{side}_topic": name for side, name in topics.items()},
        "commit_interval": "1s",
        "server": {"tokens": [{"secret": {"file": str(folder / "token")}, "can": ["write"]}]},
        "models": {
            # Its history is too short to hold the incident's windows until the end.
            "fares": usual | {"history": "4d", "outcome_horizon": "6h", "labels": {"team": "pricing"}},
            "tips": usual | {"labels": {"team": "growth"}},
            "ticks": {"task": "binary", "window": "5s", "step": "5s", "lateness": "1s", "idle_after": "2s"},
        },
    }
    send(*fares("fares", 0, END, BREAK))
    with Daemon(folder, config) as daemon, proxy(daemon.port) as origin:
        daemon.wait_until("matched_total", END // 90, model="fares")
        yield SimpleNamespace(daemon=daemon, send=send, url=f"{origin}{PREFIX}/")


@pytest.fixture
def page(browser, site, request):
    """With TIDEGAUGE_SCREENSHOTS set to a folder, each test leaves a picture of where it ended."""
    page, errors = browser.new_page(), []
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    if folder := os.environ.get("TIDEGAUGE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, re.sub(r"\W", "_", request.node.name) + ".png"), full_page=True)
    page.close()
    assert errors == []


def api(site, path):
    return json.loads(site.daemon.get(f"/api/v1/models/{path}"))


def test_an_incident_is_read_a_week_after_it_ended(page, site):
    first = api(site, "fares/incidents")["incidents"][0]
    assert first["end"] < min(at(END - 7 * DAY), api(site, "fares/figures")["kept"]["start"])
    page.goto(site.url.removesuffix("/"))
    page.get_by_role("link", name="team=pricing").click()
    expect(page.locator("h1")).to_have_text("1 of 3 models")
    page.get_by_role("link", name="fares").click()
    page.locator("[data-key=Incidents]").get_by_role("link", name="Incident 1", exact=True).click()
    expect(page.locator(".incident h4")).to_have_text(["What happened", "What to do next"])
    expect(page.locator(".incident .summary")).to_have_text(first["summary"])
    medians = page.locator("figure[data-key=distance] .spreads td:nth-child(3)").all_inner_texts()
    before, during = (float(text.replace(",", "")) for text in medians)
    assert during / before == pytest.approx(1609, rel=0.3)
    expect(page.locator("[data-key=Harm] header")).to_contain_text(re.compile(r"[1-9]\d+ of \d+ predictions"))
    assert page.locator("[data-key='Example rows'] tbody tr").count() >= 5
    runbook = page.locator(".incident a").first.evaluate("link => link.href")
    assert runbook.startswith(site.url + "runbook#")
    assert page.request.get(runbook).ok


def test_a_period_is_chosen_by_preset_by_dates_and_on_the_timeline(page, site):
    def assert_shows_its_address():
        query = {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}
        figures = api(site, f"fares/figures?from={query['from']}&to={query['to']}")
        expect(page.locator("#period")).to_contain_text(f": {figures['predictions']:,} predictions")
        return figures["predictions"]

    page.goto(site.url + "?model=fares")
    page.get_by_role("link", name="6 hours").click()
    expect(page.locator("#period")).to_contain_text("240 predictions")
    with page.expect_navigation():
        page.locator(".tall .track").click()
    assert assert_shows_its_address() == 40
    page.get_by_text("Choose dates").click()
    page.locator(".chooser [name=from]").fill("2025-01-08T00:00")
    page.locator(".chooser [name=to]").fill("2025-01-09T00:00")
    with page.expect_navigation():
        page.get_by_role("button", name="Show").click()
    assert assert_shows_its_address() == 960
    page.get_by_role("link", name="the period before").click()
    expect(page.locator("#period")).to_contain_text("Against 2025-01-07 00:00 to 2025-01-08 00:00 UTC: 960")


def test_nothing_moves_when_an_alert_appears(page, site):
    site.send(*fares("tips", END, END + 6 * HOUR, (0, 0)))
    site.daemon.wait_until("matched_total", 240, model="tips")
    page.goto(site.url + "?model=tips")
    fold = page.get_by_text("All drift scores")
    fold.click()
    page.evaluate("window.loadedOnce = true")
    before = fold.bounding_box()
    site.send(*fares("tips", END + 6 * HOUR, END + 10 * HOUR, (0, END + DAY)))
    expect(page.locator("section.alert.critical").first).to_contain_text("distance")
    expect(page.locator("#period")).to_contain_text("360 predictions")
    assert fold.bounding_box() == pytest.approx(before, abs=2)
    expect(fold).to_be_focused()
    expect(page.locator("[data-key=scores] table")).to_be_visible()
    assert page.evaluate("window.loadedOnce")


@pytest.mark.parametrize(
    "query", ["", "?model=fares", "?model=fares&incident=1", "?model=fares&column=distance"]
)
def test_everything_fits_a_screen_of_390_pixels(page, site, query):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(site.url + query)
    expect(page.locator(".fleet table, .bars").first).to_be_visible()
    assert cut_off(page) == []
    expect(page.locator("#age")).to_be_in_viewport()


def test_a_write_needs_a_token(page, site):
    page.goto(site.url + "?model=fares&column=city")
    page.get_by_text("Mute a column").click()
    page.get_by_label("Why").fill("a new city opened")
    page.get_by_role("button", name="Mute", exact=True).click()
    expect(page.locator("#result")).to_contain_text("Refused: send a token that can write")
    assert api(site, "fares/mutes") == {"mutes": []}

    page.get_by_label("A token that can write").fill(TOKEN)
    page.get_by_label("Your name").fill("on call")
    page.get_by_role("button", name="Mute", exact=True).click()
    expect(page.locator(".marks")).to_contain_text("by on call: a new city opened")
    page.get_by_role("button", name="Unmute").click()
    expect(page.locator(".marks li")).to_have_count(0)

    page.get_by_text("Add a note").click()
    page.get_by_label("What happened").fill("deployed 2.1")
    page.get_by_role("button", name="Add the note").click()
    expect(page.locator(".marks")).to_contain_text("deployed 2.1")
    page.get_by_text("Accept a period as the new normal").click()
    page.get_by_role("button", name="Rebaseline", exact=True).click()
    expect(page.locator("#result")).to_contain_text("fares now uses reference 2")
    page.get_by_role("button", name="Undo the last rebaseline").click()
    expect(page.locator("#result")).to_contain_text("fares now uses reference 1")
    page.get_by_role("link", name="fares").click()
    expect(page.locator(".timeline")).to_contain_text("deployed 2.1")


def test_a_page_of_another_origin_cannot_write(page, site):
    send = """([url, token]) => fetch(url, {
        method: "POST",
        mode: token ? "cors" : "no-cors",
        headers: token ? {Authorization: `Bearer ${token}`, "Content-Type": "application/json"} : {},
        body: JSON.stringify({column: "distance", for: "1d", why: "from elsewhere"}),
    }).then(() => "sent", () => "stopped")"""
    target = f"http://127.0.0.1:{site.daemon.port}/api/v1/models/fares/mutes"
    page.goto(site.url.removesuffix(PREFIX + "/"))
    with page.expect_response(target) as simple:
        page.evaluate(send, [target, None])
    assert simple.value.status == 403
    assert page.evaluate(send, [target, TOKEN]) == "stopped"
    assert api(site, "fares/mutes") == {"mutes": []}


def test_a_model_that_falls_silent_says_so(page, site):
    def tick():
        event = {"model": "ticks", "id": str(time.time()), "timestamp": datetime.now(UTC).isoformat()}
        site.send([json.dumps(event | {"score": 0.5, "features": {"x": 1}}).encode()])

    page.goto(site.url)
    row = page.locator("tr[data-key=ticks]")
    expect(row).to_contain_text("No data yet")
    tick()
    expect(row).to_contain_text("No prediction has arrived for")
    expect(row.locator(".badge")).to_contain_text("Silent for")


def test_the_page_outlives_a_restart_behind_a_proxy(page, site):
    page.goto(site.url + "?model=fares")
    fold = page.get_by_text("All metrics")
    fold.click()
    page.evaluate("window.loadedOnce = true")
    before = fold.bounding_box()
    site.daemon.kill()
    expect(page.locator("#age.stale")).to_contain_text(
        re.compile(r"Not live, \d+ s old: the server answered 502")
    )
    site.daemon.start()
    expect(page.locator("#age")).to_have_text(re.compile(r"Updated \d+ s ago"))
    expect(page.locator("[data-key=metrics] table")).to_be_visible()
    assert fold.bounding_box() == pytest.approx(before, abs=2)
    assert page.evaluate("window.loadedOnce")
