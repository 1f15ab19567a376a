"""The page of a running engine, against the JSON routes and the raw rows."""

import re

import numpy as np
import pytest

from sinks.page.wording import count, label, number
from tests.sinks.page.reading import section, text, tiles
from tests.support import shop_traffic as shop
from tests.support.engine import DAY, HOUR, START, at
from tests.support.http import call
from tests.support.live import TOKEN, Live

pytestmark = pytest.mark.slow
MODEL = "/api/v1/models/m"
BREAK = f"from={at(shop.BREAK[0])}&to={at(shop.BREAK[1])}"
CARDS = {
    "segments": "Segments",
    "decisions": "Costs and thresholds",
    "estimation": "Estimated performance",
    "data_quality": "Data quality",
    "serving": "Serving",
    "scorers": "Scores",
}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with Live(folder, reference=shop.reference(folder), private=["items"], **shop.SETTINGS) as running:
        for side, events in zip(("predictions", "outcomes"), shop.events(shop.stream()), strict=True):
            running.post(side, events)
        running.wait_for_watermarks(START + 3 * DAY - 2 * HOUR)
        yield running


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    monkeypatch.setattr("sinks.page.site._PATIENCE_SECONDS", 50)


def page(live, query):
    return call(live.url, f"/?model=m&{query}").text


@pytest.mark.parametrize("seed", range(6))
def test_the_page_and_the_json_route_agree_on_random_periods(live, seed):
    start, end = np.sort(np.random.default_rng(seed).choice(np.arange(0, 68, 2), 2, replace=False)).tolist()
    query = f"from={at(start * HOUR + 600)}&to={at(end * HOUR)}"
    html, figures = page(live, query), call(live.url, f"{MODEL}/figures?{query}").json
    began = figures["start"][:16].replace("T", " ")
    assert f"{figures['labelled']:,} of {figures['predictions']:,} predictions labelled, {began}" in text(
        html
    )
    for name, value in figures["metrics"].items():
        assert f"{label(name)} {number(value)} " in section(html, "Performance")
    for name, title in CARDS.items():
        assert re.search(
            f"{count(figures[name]['count'])} {figures[name]['unit']}s?, {began}", section(html, title)
        )
    amount = figures["columns"]["amount"]
    assert re.search(f"amount (Alerting )?PSI {number(amount['psi'])} ", text(html))
    assert "Period " + " ".join(number(amount[name]) for name in ("min", "median", "max")) in text(html)
    assert tiles(html, "Costs and thresholds")["Cost of mistakes"] == number(
        figures["decisions"]["costs"]["cost"]
    )
    assert f"By shop Worst {figures['segments']['breakdowns']['shop']['worst']} " in section(html, "Segments")


def test_a_column_shows_its_bad_values_and_new_categories(live):
    stream = shop.stream()
    rows = stream[stream.second.between(shop.BREAK[0], shop.BREAK[1] - 1)]
    html = page(live, f"column=amount&{BREAK}")
    low, middle, high = re.search(r"Period ([\d,.]+) ([\d,.]+) ([\d,.]+)", section(html, "amount")).groups()
    assert (low, high) == (number(rows.amount.min()), number(rows.amount.max()))
    assert float(middle.replace(",", "")) == pytest.approx(rows.amount.median(), rel=0.01)
    assert len(re.findall(r'class="then" style="width:0.0%"', html)) >= 4
    assert f"20 of {len(rows)} predictions" in section(html, "Sampled rows")
    assert "Maximum" in section(html, "History")
    assert f"=moon: {(rows.shop == '=moon').sum()} rows" in text(page(live, f"column=shop&{BREAK}"))


def test_distinct_values_are_those_of_the_period(live):
    assert re.search(
        r"\bshop 4\b", section(page(live, "last=all"), "Data quality").replace("\N{EN DASH} ", "")
    )


@pytest.mark.parametrize("query", ["last=all", "column=items", f"column=amount&{BREAK}", "last=nonsense"])
def test_a_private_column_shows_neither_values_nor_edges(live, query):
    html = page(live, query)
    for figure in re.findall(
        '<figure class="distribution"(?: data-key="items")?>(.*?)</figure>', html, re.DOTALL
    ):
        if "amount" not in query:
            assert re.fullmatch(r"(bin \d+|missing)+", "".join(re.findall("<tr><th>(.*?)</th>", figure)))
    assert not re.search(r'data-name="items"[^>]*>\d', html)
    assert "bin 1" in html or "amount" in query


def test_a_period_is_compared_with_another(live):
    html = page(live, f"{BREAK}&compare_from={at(0)}&compare_to={at(DAY)}")
    other = call(live.url, f"{MODEL}/figures?from={at(0)}&to={at(DAY)}").json
    assert f"other period {number(other['metrics']['accuracy'])}" in section(html, "Performance")
    assert f"Other {number(other['columns']['amount']['min'])} " in section(html, "Distributions")


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("from=soon", 400, "'soon' is not a time"),
        ("last=ages", 400, "not a length of time"),
        ("column=price", 404, "m has no column price"),
        ("incident=999", 404, "m has no incident 999"),
        ("incident=x", 400, "not an incident's number"),
        ("incident=latest", 200, "What to do next"),
        ("from=2020-01-01&to=2020-01-02", 200, "Nothing is kept of this period"),
        ("from=2030-01-01", 200, "Nothing is kept of this period"),
    ],
)
def test_any_address_gives_a_page_that_explains(live, query, status, words):
    response = call(live.url, f"/?model=m&{query}")
    assert (response.status, words in text(response.text)) == (status, True)
    assert "All models" in response.text


def test_rebaseline_over_http_warns_of_an_incident_and_can_be_undone(live):
    def post(body, token=TOKEN):
        return call(live.url, f"{MODEL}/rebaseline", body, token)

    period = {"from": at(DAY), "to": at(2 * DAY)}
    assert post(period, token=None).status == 401
    assert [post(body).status for body in ({}, period | {"undo": True}, {"from": at(DAY)})] == [400] * 3
    assert "the period holds incident" in post(period).json["message"]
    assert "uses reference 1" in post({"undo": True}).json["message"]
