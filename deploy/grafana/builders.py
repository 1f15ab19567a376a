"""The kinds of panel that the dashboards are made of."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = common_models.DataSourceRef(type_val="prometheus", uid="${datasource}")
MODEL = 'model="$model"'
PAGE = "${page:raw}/"
"""The dashboards' variable `page` holds the address of tidegauge's own page."""
JOB = 'job="tidegauge"'

# The SDK's panel builders share their methods but no base class.
Panel = Any


def query(expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expr).ref_id("A")


def rate(series: str, by: str = "model") -> str:
    return f"sum by ({by}) (rate({series}[$__rate_interval]))"


def graph(title: str, unit: str, lines: dict[str, str], description: str = "") -> Panel:
    """`lines` gives the query for each legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(common_models.LegendDisplayMode.LIST)
    panel = (
        timeseries.Panel().title(title).description(description).unit(unit).legend(legend).span(12).height(8)
    )
    for letter, (name, expr) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(query(expr).legend_format(name).ref_id(letter))
    return panel


def figure(title: str, unit: str, expr: str, *, base: str = "text", from_one: str | None = None) -> Panel:
    """One number, coloured `base`, or `from_one` once it reaches 1."""
    steps = [models.Threshold(value=None, color=base), models.Threshold(value=1, color=from_one or base)]
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    panel = stat.Panel().title(title).unit(unit).thresholds(thresholds).reduce_options(last)
    return panel.with_target(query(expr).instant()).span(4).height(4)


def listing(title: str, expr: str, value: str, unit: str = "none") -> Panel:
    """A row for each series; its number goes in the column named `value`."""
    tidy = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    links = [
        {"title": "Open", "url": "/d/tidegauge-model?var-model=${__value.text:percentencode}"},
        {"title": "Open tidegauge's page", "url": PAGE + "?model=${__value.text:percentencode}"},
    ]
    return (
        table.Panel()
        .title(title)
        .with_target(query(expr).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=tidy))
        .override_by_name(value, [models.DynamicConfigValue(id_val="unit", value=unit)])
        .override_by_name("model", [models.DynamicConfigValue(id_val="links", value=links)])
        .span(12)
        .height(8)
    )


def own(name: str, *matchers: str) -> str:
    """A metric of the model that the dashboard shows."""
    return f"tidegauge_{name}{{{', '.join([MODEL, *matchers])}}}"
