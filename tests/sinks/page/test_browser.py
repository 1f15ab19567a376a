"""The page in Chromium, behind the real server and its content security policy."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from sinks.page.render import REFRESH_SECONDS, render_page, render_report
from tests.sinks.page.fleet import HOSTILE, binary, every_state, hostile
from tests.support.programs import require
from tests.support.prometheus import serving
from tests.support.snapshots import SENTENCE, rich_snapshot


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium", "chromium"))


@pytest.fixture
def site():
    site = SimpleNamespace(snapshot=rich_snapshot(*every_state(), hostile()))
    with serving(lambda: site.snapshot, page=render_page, max_series=1000) as server:
        site.url = f"http://127.0.0.1:{server.port}/"
        yield site


@pytest.fixture
def page(browser):
    """Fails the test on anything in the console, and on any request but the page's own."""
    page = browser.new_page()
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def report(site, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(render_report(site.snapshot), encoding="utf-8")
    return path.as_uri()


def test_the_fleet_is_worst_first_and_leads_to_each_model_and_back(page, site):
    page.goto(site.url)
    assert page.locator(".fleet td .badge").all_inner_texts() == [
        *("Critical", "Disabled", "Warning", "Warning"),
        *("No data yet", "Learning", "No alerts", "No alerts"),
    ]
    page.get_by_role("link", name="flights").click()
    expect(page.locator(".alert")).to_contain_text(SENTENCE)
    expect(page.locator(".alert")).to_contain_text("since 2025-06-15 14:56 UTC")
    page.get_by_role("link", name="All models").click()
    expect(page.locator("h1")).to_have_text("8 models")


@pytest.mark.parametrize(
    ("model", "text", "curves"),
    [
        ("flights", "Confusion matrix", 3),
        ("status", "disrupted", 1),
        ("bikes", "absolute error is 100", 0),
        ("blind", "This model has no outcomes", 0),
        ("new", "once the reference has been learned", 0),
        ("broken", "ref.csv cannot be read", 0),
        ("empty", "No window has had enough predictions", 0),
    ],
)
def test_each_state_shows_its_figures_or_why_not(page, site, model, text, curves):
    page.goto(f"{site.url}?model={model}")
    expect(page.locator("article")).to_contain_text(text)
    lengths = page.locator(".square .serie-1 path").evaluate_all("all => all.map(p => p.getTotalLength())")
    assert len(lengths) == curves
    assert all(length > 200 for length in lengths)


@pytest.mark.parametrize("width", [360, 1280])
def test_the_dip_in_performance_lines_up_with_the_surge(page, site, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{site.url}?model=flights")
    surges = [each.bounding_box() for each in page.locator(".heat").first.locator(".surge").all()]
    lowest = page.locator(".tall .serie-1 path").evaluate(
        """path => Array.from({length: path.getTotalLength()}, (_, along) => path.getPointAtLength(along))
            .reduce((a, b) => a.y > b.y ? a : b).matrixTransform(path.getScreenCTM()).x"""
    )
    assert surges[0]["x"] < lowest < surges[-1]["x"] + surges[-1]["width"]

    track = page.locator(".tall .track").bounding_box()
    high, low = map(float, page.locator(".tall .scale span").all_inner_texts())
    level = page.locator(".tall .serie-0 path").bounding_box()
    middle = level["y"] + level["height"] / 2
    assert high - (middle - track["y"]) / track["height"] * (high - low) == pytest.approx(0.78, abs=0.01)


def test_users_text_stays_text(page, site, report):
    page.goto(site.url)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("h2")).to_have_text(HOSTILE)
    assert HOSTILE in page.title()
    assert page.locator("script").count() == 1
    page.goto(report)  # A file has no content security policy to fall back on.
    for place in ("h2", ".alert li", ".heat .name", ".distribution th", ".confusion th", ".history", ".note"):
        assert page.locator(place, has_text=HOSTILE).count(), place
    assert page.locator("script, img").count() == 0
    assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize("width", [360, 700, 900, 1280])
def test_nothing_is_wider_than_the_screen(page, report, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(report)
    page.locator("details").evaluate_all("all => all.forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_reports_links_lead_to_their_models(page, report):
    page.goto(report)
    page.get_by_role("link", name="blind").click()
    expect(page.locator(":target h2")).to_have_text("blind")


def test_a_refresh_keeps_the_readers_place_and_can_be_paused(page, site):
    site.snapshot = rich_snapshot(binary())
    page.clock.install()
    page.goto(site.url)
    page.get_by_role("button", name="Pause").click()
    page.get_by_text("All drift scores").click()
    site.snapshot = rich_snapshot(binary(), tick=2)
    page.evaluate("window.loadedFirst = true")
    page.clock.run_for(REFRESH_SECONDS * 3000)
    page.get_by_role("button", name="resume").click()
    assert page.evaluate("window.loadedFirst")

    page.evaluate("scrollTo(0, 1500)")
    with page.expect_event("load"):
        page.clock.fast_forward(REFRESH_SECONDS * 1000)
    expect(page.locator(".taken")).to_contain_text("15:06:42")
    expect(page.locator("[data-fold=scores] table")).to_be_visible()
    assert page.evaluate("scrollY") == 1500
