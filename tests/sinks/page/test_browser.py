"""The page in Chromium, behind the real server and its content security policy."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sinks.page.address import Address, Answer
from sinks.page.render import render_report
from sinks.page.site import Site
from sinks.snapshot import Counts
from tests.sinks.page.fleet import HOSTILE, binary, every_state, hostile
from tests.support.browser import cut_off
from tests.support.prometheus import serving
from tests.support.snapshots import SENTENCE, alerts, rich_snapshot


@pytest.fixture
def site():
    async def latest_figures(_address):
        return Answer()

    def snapshot():
        return replace(site.snapshot, taken=time.time() - site.age)

    site = SimpleNamespace(snapshot=rich_snapshot(*every_state(), hostile()), age=0)
    with serving(snapshot, page=Site(latest_figures, can_write=True).page, max_series=1000) as server:
        site.url = f"http://127.0.0.1:{server.port}/"
        yield site


@pytest.fixture
def page(browser):
    """Fails the test on anything in the console, and on any request but for the page itself."""
    page = browser.new_page()
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on(
        "request", lambda each: each.is_navigation_request() or each.url == page.url or trouble.append(each)
    )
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
    expect(page.locator("section.alert")).to_contain_text(SENTENCE)
    expect(page.locator("section.alert")).to_contain_text("since 2025-06-15 14:56 UTC")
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
    page.locator(".fleet table").get_by_role("link", name=HOSTILE).click()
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


@pytest.mark.parametrize("model", ["flights", "status", HOSTILE], ids=["binary", "multiclass", "hostile"])
def test_on_a_phone_no_table_or_name_is_cut(page, site, model):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url + Address(model).link())
    assert cut_off(page) == []


def test_names_that_differ_at_the_end_are_shown_whole(page, site):
    names = [f"{'customer_lifetime_value_' * 3}{days}d" for days in (30, 90)]
    model = binary()
    drift = replace(model.drift, columns=dict.fromkeys(names, model.drift.columns["distance"]))
    history = tuple(replace(point, psi=dict.fromkeys(names, 1.0)) for point in model.drift_history)
    site.snapshot = rich_snapshot(replace(model, drift=drift, drift_history=history))
    page.goto(site.url)
    assert page.locator(".heat .name").all_inner_texts() == names
    assert cut_off(page) == []


def test_printing_shows_what_closed_folds_hold(page, report):
    page.goto(report)
    table = page.locator("[data-key=scores] table").first
    assert not table.evaluate("table => table.checkVisibility()")
    page.emulate_media(media="print")
    assert table.evaluate("table => table.checkVisibility()")


def test_a_refresh_keeps_the_place_the_focus_a_fold_and_typed_text(page, site):
    site.snapshot = rich_snapshot(binary(alerts=alerts()))
    page.goto(site.url + "?model=flights")
    page.get_by_text("Mute a column").click()
    field = page.get_by_label("Why")
    field.fill("a known cause")
    before = field.bounding_box()
    site.snapshot = rich_snapshot(binary(), tick=2)
    page.evaluate("refresh()")
    expect(page.locator("section.alert")).to_contain_text(SENTENCE)
    assert field.bounding_box() == pytest.approx(before, abs=1)
    expect(field).to_be_focused()
    expect(field).to_have_value("a known cause")


def test_selected_text_stays_while_the_rest_goes_on(page, site):
    site.snapshot = rich_snapshot(binary())
    page.goto(site.url + "?model=flights")
    tiles = page.locator("[data-key=Traffic] .tile b")
    tiles.first.select_text()
    site.snapshot = rich_snapshot(binary(counts=Counts(2000, 1800), alerts=alerts()))
    page.evaluate("refresh()")
    assert tiles.all_inner_texts()[:2] == ["1,000", "1,800"]
    assert page.evaluate("String(getSelection())").strip() == "1,000"
    expect(page.locator("#age")).to_contain_text("except the selection")
    page.evaluate("getSelection().removeAllRanges(); refresh()")
    expect(tiles.first).to_have_text("2,000")


def test_pause_holds_the_page_even_against_a_refresh_under_way(page, site):
    site.snapshot = rich_snapshot(binary(alerts=alerts()))
    page.goto(site.url + "?model=flights")
    site.snapshot = rich_snapshot(binary())
    page.evaluate("() => { const under_way = refresh(); pause.click(); return under_way; }")
    expect(page.locator("section.alert")).to_have_count(0)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("section.alert")).to_have_count(1)


def test_a_monitor_that_has_stopped_committing_does_not_look_live(page, site):
    site.age = 600
    page.goto(site.url)
    expect(page.locator("#age.stale")).to_contain_text("Not live, 10 min old")
