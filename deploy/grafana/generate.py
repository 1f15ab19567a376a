"""Writes the dashboards beside this file: python -m deploy.grafana.generate"""

import json
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models

from deploy.grafana.builders import JOB, MODEL, PAGE, SOURCE, Panel, figure, graph, listing, own, rate
from deploy.grafana.panels import versions
from monitor.config.analyses.registry import ANALYSES
from sinks.prometheus.declaration import Metric

FOLDER = Path(__file__).parent / "dashboards"
_PAGE_URL = "http://localhost:8470"
_MODEL_AND_PERIOD = "?model=${model:percentencode}&from=${__from:date:iso}&to=${__to:date:iso}"
_EVIDENCE = "0 is calm, and an alert fires at 100%. Unlike PSI, it allows for what is normal in each column."


def causes(selector: str) -> Panel:
    start = f"tidegauge_alert_cause_start_timestamp_seconds{{{selector}}}"
    expr = f"1000 * min by (model, alert, severity, summary) ({start})"
    return listing("What is firing", expr, "since", "dateTimeFromNow").no_value("Nothing is firing").span(24)


def fleet() -> list[Panel]:
    def firing(severity: str) -> str:
        return f'sum(tidegauge_alert_firing{{severity="{severity}"}}) or vector(0)'

    def with_status(status: str) -> str:
        return f'sum(tidegauge_model_status{{status="{status}"}})'

    closest = "max by (model) (tidegauge_alert_evidence_ratio)"
    return [
        figure("Critical alerts", "none", firing("critical"), base="green", from_one="red"),
        figure("Warnings", "none", firing("warning"), base="green", from_one="orange"),
        figure("Models monitored", "none", with_status("monitoring")),
        figure("Models learning", "none", with_status("learning")),
        figure("Models disabled", "none", with_status("disabled"), from_one="red"),
        figure("Predictions", "cps", "sum(rate(tidegauge_predictions_total[$__rate_interval]))"),
        causes(""),
        listing("Models", "sort_desc(sum by (model) (tidegauge_alert_firing))", "alerts firing"),
        graph("Predictions", "cps", {"{{model}}": rate("tidegauge_predictions_total")}),
        graph("Closest to an alert", "percentunit", {"{{model}}": closest}, _EVIDENCE).min(0).max(1),
        graph("Largest PSI", "none", {"{{model}}": 'max by (model) (tidegauge_drift_score{method="psi"})'}),
        graph(
            "Largest missing share", "percentunit", {"{{model}}": "max by (model) (tidegauge_missing_ratio)"}
        ),
        graph("Label coverage", "percentunit", {"{{model}}": "tidegauge_label_coverage_ratio"}),
        graph("Rejected messages", "cps", {"{{model}}": rate("tidegauge_rejected_total")}),
    ]


def model() -> list[Panel]:
    metric, method = 'metric="$metric"', 'method="$method"'
    traffic = ("predictions", "outcomes", "matched")
    strays = {name: rate(own(f"{name}_total")) for name in ("duplicates", "late", "orphaned")}
    evidence = {"{{alert}}: {{column}}": f"topk(10, {own('alert_evidence_ratio')})"}
    by_class = own("class_performance", 'metric="f1"')

    def by_horizon(name: str) -> str:
        return own("horizon_performance", f'metric="{name}"')

    return [
        figure("Alerts firing", "none", f"sum({own('alert_firing')})", base="green", from_one="red"),
        figure("Predictions in the window", "short", own("drift_window_predictions")),
        figure("Label coverage", "percentunit", own("label_coverage_ratio")),
        figure("Awaiting a label", "short", own("pending_predictions")),
        figure("Event time reached", "dateTimeFromNow", f"1000 * {own('watermark_timestamp_seconds')}"),
        figure("Reference version", "none", own("reference_version")),
        causes(MODEL),
        graph(
            "Performance: $metric",
            "none",
            {"now": own("performance", metric), "reference": own("reference_performance", metric)},
            "Over mature cohorts only, so it trails by the label delay.",
        ),
        graph("Alerts", "none", {"{{alert}}": f"max by (alert) ({own('alert_firing')})"}),
        graph("Evidence towards an alert", "percentunit", evidence, _EVIDENCE).min(0).max(1),
        graph(
            "Drift: $method",
            "none",
            {"{{column}}": own("drift_score", method), "(labels)": own("label_drift_score", method)},
            "Scores are for looking at. Alerts come from shares that stay outside their normal band.",
        ),
        graph("Missing values", "percentunit", {"{{column}}": own("missing_ratio")}),
        graph("Traffic", "cps", {name: rate(own(f"{name}_total")) for name in traffic}),
        graph("Set aside", "cps", {**strays, "rejected: {{reason}}": rate(own("rejected_total"), "reason")}),
        graph("Label delay", "s", {"p{{percentile}}": own("label_delay_seconds")}),
        graph(
            "Sequential detectors: signals in the last hour",
            "none",
            {"{{detector}} {{level}}": f"increase({own('changes_total')}[1h])"},
        ),
        graph("F1 by class or label", "none", {"{{class}}": f"bottomk(20, {by_class})"}, "The 20 lowest."),
        graph("Forecast: coverage by horizon", "percentunit", {"{{horizon}}": by_horizon("coverage")}),
        graph("Forecast: pinball loss by horizon", "none", {"{{horizon}}": by_horizon("pinball")}),
        graph(
            "Forecast: labels at or below each quantile",
            "percentunit",
            {"{{level}}": own("quantile_performance", 'metric="observed_share"')},
            "Each line should stay at its level.",
        ),
        listing("Confusion matrix", f"sum by (actual, predicted) ({own('confusion_pairs')})", "pairs"),
        graph(
            "Calibration gap",
            "percentunit",
            {"up to {{bin}}": f"{own('reliability_observed_ratio')} - {own('reliability_predicted_ratio')}"},
            "The true rate less the mean score, in each bin of the score.",
        ),
        graph(
            "Weights: effective rows",
            "short",
            {
                "drift window": own("drift_window_effective_predictions"),
                "labelled, in the quality window": own("performance_window_effective_labelled"),
                "without a weight, in the last hour": f"increase({own('without_weight_total')}[1h])",
            },
            "How many rows of equal weight the weighted ones are worth. Alerts gather evidence at this rate.",
        ).no_value("The model is not weighted"),
        listing(
            "Weights: what ignores them", f"max by (analysis) ({own('unweighted_info')})", "unweighted"
        ).no_value("The model is not weighted"),
        graph("Unreadable values", "cps", {"{{column}}": rate(own("invalid_values_total"), "column")}),
    ]


def analysis() -> list[Panel]:
    """An analysis without a module in `panels` gets a graph for each metric that its own module declares."""
    panels = versions.panels()
    for each in ANALYSES:
        if find_spec(module := f"deploy.grafana.panels.{each.name}"):
            panels += import_module(module).panels()
        else:
            members = vars(import_module(each.load().__module__)).values()
            panels += [plain_graph(member) for member in members if isinstance(member, Metric)]
    return panels


def plain_graph(metric: Metric) -> Panel:
    name = metric.name.removeprefix("tidegauge_")
    legend = " ".join("{{" + label + "}}" for label in metric.labels)
    return graph(name.replace("_", " ").capitalize(), "none", {legend: own(name)}, metric.help)


def health() -> list[Panel]:
    def well(title: str, series: str) -> Panel:
        return figure(title, "bool_yes_no", f"min({series})", base="red", from_one="green")

    read = {name: rate(f"tidegauge_{name}_total", "job") for name in ("predictions", "outcomes", "ignored")}
    return [
        well("Up", f"up{{{JOB}}}"),
        # A daemon without Kafka has no series of the first kind, and always has some of the second.
        well(
            "Broker reached or unused", "tidegauge_broker_connected or tidegauge_http_writes_total >= bool 0"
        ),
        well("Registry reached", "tidegauge_registry_connected"),
        well("Config loaded", "tidegauge_config_last_reload_successful"),
        figure("Topics missing", "none", "sum(tidegauge_topic_missing) or vector(0)", from_one="red"),
        figure("Series dropped", "short", "sum(tidegauge_series_dropped)", from_one="orange"),
        graph("Lag", "short", {"{{topic}}": "sum by (topic) (tidegauge_lag_offsets)"}),
        graph("Events read", "cps", read),
        graph("Requests to write", "reqps", {"{{code}}": rate("tidegauge_http_writes_total", "code")}),
        graph(
            "Event time behind the clock",
            "s",
            {"{{model}}": "time() - tidegauge_watermark_timestamp_seconds"},
        ),
        graph("Rejected messages", "cps", {"{{reason}}": rate("tidegauge_rejected_total", "reason")}),
        graph(
            "Commits",
            "s",
            {
                "age": "time() - tidegauge_last_commit_timestamp_seconds",
                "duration": "tidegauge_last_commit_duration_seconds",
            },
        ),
        graph("State on disk", "bytes", {"{{instance}}": "tidegauge_state_bytes"}),
        graph(
            "CPU", "percentunit", {"{{instance}}": rate(f"process_cpu_seconds_total{{{JOB}}}", "instance")}
        ),
        graph("Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{{{JOB}}}"}),
        graph(
            "Output",
            "short",
            {
                "waiting": "tidegauge_output_backlog_messages",
                "dropped in the last hour": "increase(tidegauge_output_dropped_total[1h])",
            },
        ),
        graph("Offsets lost", "short", {"{{topic}}": "tidegauge_lost_offsets_total"}),
        graph("Scrape time", "s", {"{{instance}}": f"scrape_duration_seconds{{{JOB}}}"}),
        listing("Versions", "count by (instance, version) (tidegauge_build_info)", "daemons"),
    ]


def choice(label: str, series: str, default: str | None = None) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    return variable.current(models.VariableOption(text=default, value=default)) if default else variable


def assemble(name: str, panels: list[Panel], *variables: dashboard.QueryVariable) -> str:
    siblings = dashboard.DashboardLink("tidegauge").type(models.DashboardLinkType.DASHBOARDS)
    page = dashboard.TextBoxVariable("page").label("tidegauge's address").default_value(_PAGE_URL)
    page.current(models.VariableOption(text=_PAGE_URL, value=_PAGE_URL))
    board = (
        dashboard.Dashboard(f"tidegauge: {name}")
        .uid(f"tidegauge-{name}")
        .tags(["tidegauge"])
        .link(siblings.tags(["tidegauge"]).keep_time(True))
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .variables([dashboard.DatasourceVariable("datasource").type("prometheus"), *variables, page])
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number).datasource(SOURCE))
    document = json.loads(JSONEncoder().encode(board.build()))
    for panel in document["panels"]:
        # A dashboard has variables only if it is about one model.
        url = PAGE + (_MODEL_AND_PERIOD if variables else "")
        panel["links"] = [{"title": "Open tidegauge's page", "url": url, "targetBlank": True}]
    for link in document["links"]:
        # The SDK puts links in a menu that some versions of Grafana do not show.
        del link["placement"]
    return json.dumps(document, sort_keys=True, indent=1) + "\n"


def dashboards() -> dict[str, str]:
    """The JSON of each dashboard, by file name."""
    # The SDK deprecates the classic format, which is the one that Grafana provisions from files.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        choices = (
            choice("model", "tidegauge_model_info"),
            choice("metric", f"tidegauge_performance{{{MODEL}}}", "accuracy"),
            choice("method", f"tidegauge_drift_score{{{MODEL}}}", "psi"),
        )
        return {
            "fleet.json": assemble("fleet", fleet()),
            "model.json": assemble("model", model(), *choices),
            "analysis.json": assemble("analysis", analysis(), choices[0]),
            "health.json": assemble("health", health()),
        }


if __name__ == "__main__":
    for file_name, text in dashboards().items():
        (FOLDER / file_name).write_text(text)
