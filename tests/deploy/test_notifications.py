"""From a snapshot, through real Prometheus and Alertmanager, to a webhook."""

import json
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml

from sinks.snapshot import AlertCause
from tests.support.programs import require, wait_for
from tests.support.prometheus import DEPLOY, running_program, serving, webhook
from tests.support.snapshots import CAUSE, NOW, SENTENCE, alerts, rich_model, rich_snapshot

CONFIG = DEPLOY / "alertmanager" / "alertmanager.yaml"


class Daemon:
    def __init__(self, **causes):
        self.fire(**causes)

    def fire(self, **causes):
        self._snapshot = rich_snapshot(rich_model(alerts=alerts(**causes), analyses={}))

    def snapshot(self):
        return self._snapshot


def told(alertmanager):
    return [
        (body["receiver"], body["status"], sorted(alert["labels"]["column"] for alert in body["alerts"]))
        for body in alertmanager.notifications
    ]


def test_a_cause_notifies_once_through_a_restart_then_a_new_one_does_then_both_resolve(
    prometheus, alertmanager
):
    daemon = Daemon(input_drift=[CAUSE])
    with serving(daemon.snapshot) as server:
        running = prometheus(server.port, rules=True, alertmanager=alertmanager)
        [first] = wait_for(lambda: alertmanager.notifications, "the first notification")[0]["alerts"]
    assert first["annotations"]["description"] == f"{SENTENCE} (since 2025-06-15 14:56:40 +0000 UTC)"
    assert first["labels"]["team"] == "ops"

    wait_for(lambda: running.value("max_over_time(up[4s])") == 0, "several failed scrapes")
    with serving(daemon.snapshot, port=server.port):
        wait_for(lambda: running.value("min_over_time(up[3s])") == 1, "the daemon's return")
        daemon.fire(input_drift=[CAUSE, AlertCause("carrier", "carrier: all missing", NOW)])
        wait_for(lambda: len(alertmanager.notifications) > 1, "the second cause")
        daemon.fire()
        wait_for(lambda: alertmanager.notifications[-1]["status"] == "resolved", "the resolution")
    assert told(alertmanager) == [
        ("chat", "firing", ["distance"]),
        ("chat", "firing", ["carrier", "distance"]),
        ("chat", "resolved", ["carrier", "distance"]),
    ]


def test_a_critical_alert_inhibits_warnings_but_not_a_new_break(prometheus, alertmanager):
    harm = AlertCause("error", "the error rate doubled", NOW)
    daemon = Daemon(input_drift=[CAUSE], performance=[harm])
    with serving(daemon.snapshot) as server:
        prometheus(server.port, rules=True, alertmanager=alertmanager)
        wait_for(lambda: alertmanager.notifications, "the page")
        daemon.fire(
            input_drift=[CAUSE, AlertCause("carrier", "carrier moved", NOW + 7200)], performance=[harm]
        )
        wait_for(lambda: len(alertmanager.notifications) > 1, "the new break")
    assert told(alertmanager) == [("pager", "firing", ["error"]), ("chat", "firing", ["carrier"])]


def test_the_harm_that_follows_a_break_joins_its_incident(alertmanager):
    url, headers = f"http://127.0.0.1:{alertmanager.port}/api/v2/alerts", {"Content-Type": "application/json"}
    shared = {"alertname": "TidegaugeModelAlert", "model": "m", "severity": "critical"}
    for count, (name, column) in enumerate([("input_drift", "distance"), ("performance", "loss")], 1):
        alerts = [{"labels": shared | {"alert": name, "column": column}}]
        build_opener(ProxyHandler({})).open(Request(url, json.dumps(alerts).encode(), headers)).close()
        wait_for(lambda count=count: len(alertmanager.notifications) >= count, name)
    assert told(alertmanager) == [
        ("pager", "firing", ["distance"]),
        ("pager", "firing", ["distance", "loss"]),
    ]
    assert len({body["groupKey"] for body in alertmanager.notifications}) == 1


def test_amtool_accepts_the_config():
    run = subprocess.run(
        [require("amtool", "prometheus-alertmanager"), "check-config", CONFIG], capture_output=True
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.slow
def test_slack_and_pagerduty_messages_carry_the_sentence_as_text(tmp_path):
    program = require("prometheus-alertmanager", "prometheus-alertmanager")
    config = yaml.safe_load(CONFIG.read_text().replace("/etc/alertmanager/secrets", str(tmp_path)))
    config["route"]["group_wait"] = "0s"
    alert = {
        "labels": {
            "alertname": "TidegaugeModelAlert",
            "model": "m",
            "alert": "input_drift",
            "severity": "critical",
        },
        "annotations": {
            "summary": "m: input_drift",
            "description": "carrier: new <!here> & co",
            "root_cause": "<b> did it",
            "incident": "https://m.example/?model=m&incident=7",
            "runbook": "r",
        },
    }
    slack, pagerduty = [], []
    with webhook(slack) as slack_url, webhook(pagerduty) as pagerduty_url:
        (tmp_path / "slack_url").write_text(slack_url)
        (tmp_path / "pagerduty_key").write_text("key")
        config["global"] = {"pagerduty_url": pagerduty_url}
        arguments = f"--storage.path={tmp_path}", "--cluster.listen-address="
        with running_program(program, tmp_path, config, *arguments) as port:
            url, headers = f"http://127.0.0.1:{port}/api/v2/alerts", {"Content-Type": "application/json"}
            build_opener(ProxyHandler({})).open(Request(url, json.dumps([alert]).encode(), headers)).close()
            wait_for(lambda: slack and pagerduty, "both messages")
    [message] = slack[0]["attachments"]
    assert message["title"] == "[FIRING] m: input_drift"
    assert message["text"].splitlines() == [
        "carrier: new &lt;!here&gt; &amp; co",
        "Root cause: &lt;b&gt; did it",
        "Incident: https://m.example/?model=m&amp;incident=7",
        "Runbook: r",
    ]
    payload = pagerduty[0]["payload"]
    assert payload["summary"] == "m: input_drift | carrier: new <!here> & co | Root cause: <b> did it"
    assert pagerduty[0]["client_url"] == alert["annotations"]["incident"]
    assert payload["custom_details"]["runbook"] == "r"
