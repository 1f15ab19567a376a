"""What the live page says in each state of the monitor, and how often it asks the engine."""

import asyncio
from dataclasses import replace

import pytest

from sinks.page import site as site_module
from sinks.page.address import Address, Answer
from sinks.page.render import render_report
from sinks.page.site import MAX_KEPT, Site
from sinks.server.access import Access
from sinks.snapshot import AlertCause, AlertView, Snapshot
from tests.sinks.page.fleet import binary
from tests.sinks.page.reading import text
from tests.support.snapshots import NOW, alerts, rich_model, rich_snapshot


class Engine:
    def __init__(self):
        self.asked = []

    async def __call__(self, address):
        self.asked.append(address)
        return Answer()


def show(snapshot, **address):
    status, html = asyncio.run(Site(Engine()).page(snapshot, Address(**address)))
    return status, text(html)


def test_while_models_load_it_says_starting():
    loading = Snapshot("1", NOW, starting=tuple("abcdefg"))
    status, words = show(loading)
    assert (status, "loading 7 models" in words, "No models" in words) == (200, True, False)
    assert show(loading, model="b")[0] == 200
    assert "loading b," in show(loading, model="b")[1]
    assert "Starting b Loading" in show(replace(rich_snapshot(), starting=("b",)))[1]


def test_an_unknown_model_gives_a_page_with_a_way_back():
    status, html = asyncio.run(Site(Engine()).page(rich_snapshot(), Address("<nope>")))
    assert status == 404
    assert "&lt;nope&gt;" in html
    assert '<a href="?">Go to the list of models</a>' in html


def test_a_confined_token_learns_nothing_of_other_models():
    models = rich_model("risk_eu"), rich_model("payroll", labels={"team": "hr"}), rich_model("risk_us")
    seen = Access(read=("risk_*",)).confine(replace(rich_snapshot(*models), starting=("pensions",)))
    assert not any(word in show(seen)[1] for word in ("payroll", "team=hr", "pensions"))
    engine = Engine()
    assert asyncio.run(Site(engine).page(seen, Address("payroll", column="salary")))[0] == 404
    assert engine.asked == []


FAULT = AlertView("model_fault", "critical", (AlertCause("", "switched off by KeyError", NOW),))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"busy_seconds": 40}, "Busy"),
        ({"silent_seconds": 7200}, "Silent for 2 h"),
        ({"silent_seconds": 7200, "alerts": rich_model().alerts}, "No prediction has arrived for 2 h"),
        ({"status": "disabled", "alerts": (FAULT,)}, "Switched off"),
    ],
)
def test_a_model_that_is_not_advancing_never_looks_healthy(changes, words):
    snapshot = rich_snapshot(rich_model(**{"alerts": alerts()} | changes), rich_model("other"))
    for shown in (show(snapshot)[1], show(snapshot, model="flights")[1]):
        assert words in shown
        assert "No alerts" not in shown


def test_a_report_is_not_green_over_a_run_that_had_alerts():
    snapshot = rich_snapshot(binary(alerts=alerts()))
    assert "No alerts" in show(snapshot)[1]
    assert "No alerts" not in text(render_report(snapshot))


def test_the_fleet_is_filtered_by_every_label_given():
    labels = {"m1": {"team": "a", "tier": "1"}, "m2": {"team": "a"}, "m3": {"team": "b", "tier": "1"}}
    snapshot = rich_snapshot(*(rich_model(name, labels=own) for name, own in labels.items()))
    for wanted, names in {("team=a",): ["m1", "m2"], ("team=a", "tier=1"): ["m1"], ("x=y",): []}.items():
        assert [name for name in labels if name in show(snapshot, label=wanted)[1]] == names


def test_readers_share_an_answer_and_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(site_module, "_FRESH_SECONDS", 3600)
    engine, snapshot = Engine(), rich_snapshot(rich_model(analyses={}, performance=None))

    async def read():
        site = Site(engine)
        await asyncio.gather(*(site.page(snapshot, Address("flights")) for _ in range(5)))
        assert len(engine.asked) == 1
        for hours in range(MAX_KEPT):
            await site.page(snapshot, Address("flights", incident=str(hours)))
        await site.page(snapshot, Address("flights"))

    asyncio.run(read())
    assert len(engine.asked) == MAX_KEPT + 2


def test_a_model_that_does_not_answer_still_gets_a_page(monkeypatch):
    monkeypatch.setattr(site_module, "_PATIENCE_SECONDS", 0.01)
    site = Site(lambda _: asyncio.Event().wait())
    words = text(asyncio.run(site.page(rich_snapshot(), Address("flights")))[1])
    assert "The model is busy" in words
    assert "the figures below are the latest ones" in words
