"""A fault in Kafka reaches a webhook through real Prometheus and Alertmanager, and resolves."""

import json

import numpy as np

from tests.support.daemon import Daemon
from tests.support.engine import DAY, HOUR, at, prediction, write_reference
from tests.support.kafka import write


def test_a_broken_column_pages_once_across_a_restart_and_resolves(
    broker, topic, prometheus, alertmanager, tmp_path
):
    random, name = np.random.default_rng(0), topic()
    times = [at(seconds) for seconds in range(-14 * DAY, 0, 100)]
    reference = write_reference(
        tmp_path, timestamp=times, distance=random.gamma(2, 500, len(times)), score=0.3
    )

    def send(start, stop, unit=1):
        rows = (
            prediction(t, t, {"distance": unit * random.gamma(2, 500)}, score=0.3)
            for t in range(start, stop, 4)
        )
        write(broker, name, [json.dumps(row).encode() for row in rows])

    def notified(status):
        alerts = (alert for body in alertmanager.notifications for alert in body["alerts"])
        return [
            alert
            for alert in alerts
            if alert["status"] == status and alert["labels"].get("alert") == "input_drift"
        ]

    model = {"task": "binary", "reference": reference, "labels": {"team": "ops"}}
    kafka = {"bootstrap_servers": broker.address, "predictions_topic": name, "outcomes_topic": None}
    with Daemon(tmp_path, {"kafka": kafka, "models": {"fares": model}}) as daemon:
        server = prometheus(daemon.port, rules=True, alertmanager=alertmanager)
        send(0, 2 * HOUR)
        daemon.wait_for(lambda: server.value("tidegauge_predictions_total") == 1800, "healthy traffic")
        assert (server.value("sum(tidegauge_alert_firing)"), alertmanager.notifications) == (0, [])

        send(2 * HOUR, 3 * HOUR, unit=1609)
        alert = daemon.wait_for(lambda: notified("firing"), "the page")[0]
        assert {"model": "fares", "severity": "critical", "team": "ops"}.items() <= alert["labels"].items()
        assert "distance: " in json.dumps(alert["annotations"])

        daemon.kill()
        daemon.start()
        daemon.wait_for(lambda: server.value("up") == 1, "a scrape")
        assert not notified("resolved")
        send(3 * HOUR, 9 * HOUR)
        daemon.wait_for(lambda: notified("resolved"), "the all-clear")
        assert {(each["fingerprint"], each["startsAt"]) for each in notified("firing")} == {
            (alert["fingerprint"], alert["startsAt"])
        }
