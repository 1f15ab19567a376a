import itertools
import json
import re
from string import Template

from deploy.grafana.generate import FOLDER, dashboards
from sinks.prometheus.metrics import METRICS
from tests.support.programs import wait_for
from tests.support.prometheus import serving
from tests.support.snapshots import rich_model, rich_snapshot, weighted_model

COMMITTED = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
VARIABLES = {"metric": "accuracy", "method": "psi", "__rate_interval": "1m"}


def test_the_committed_dashboards_are_the_generated_ones():
    assert dashboards() == COMMITTED, "run python -m deploy.grafana.generate"


def test_links_are_not_in_a_menu_that_some_versions_of_grafana_hide():
    assert all(json.loads(text)["links"] and "inControlsMenu" not in text for text in COMMITTED.values())


def test_every_panel_links_to_the_page_and_a_models_panels_to_its_period():
    for name, text in COMMITTED.items():
        board = json.loads(text)
        assert "page" in [variable["name"] for variable in board["templating"]["list"]]
        (url,) = {link["url"] for panel in board["panels"] for link in panel["links"]}
        keys = ["model", "from", "to"] if name in ("model.json", "analysis.json") else []
        assert (url.split("?")[0], re.findall(r"[?&](\w+)=", url)) == ("${page:raw}/", keys)


def test_dashboards_use_only_declared_names():
    used = set(re.findall(r"tidegauge[_:][\w:]+", "".join(COMMITTED.values())))
    assert used
    assert used <= {metric.name for metric in METRICS}


def test_every_query_and_variable_gets_data_with_the_labels_it_shows(prometheus):
    boards, ticks = [json.loads(text) for text in COMMITTED.values()], itertools.count(1)
    queries = {
        (target["expr"], label)
        for board in boards
        for panel in board["panels"]
        for target in panel["targets"]
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")) or [None]
    }
    for board in boards:
        for variable in board["templating"]["list"]:
            queries.update(re.findall(r"label_values\((.*), (\w+)\)", variable["query"]))

    def snapshot():
        # Some panels are for weighted models alone, and some for the others.
        tick = next(ticks)
        models = rich_model(tick=tick), weighted_model(tick=tick)
        return rich_snapshot(*models, tick=tick, missing_topics=("labels",))

    with serving(snapshot) as server:
        running = prometheus(server.port)
        wait_for(lambda: running.query("rate(tidegauge_predictions_total[1m])"), "two scrapes")
        for expr, label in queries:
            # A fallback would hide a query that finds nothing.
            query = Template(expr.removesuffix(" or vector(0)"))
            answers = (
                running.query(query.substitute(VARIABLES, model=name)) for name in ("flights", "amounts")
            )
            result = next(filter(None, answers), None)
            assert result, expr
            assert label is None or any(label in series["metric"] for series in result), expr
