"""Clients that go on logging while the daemon is killed."""

import random
import threading
import time

from tests.support.daemon import Daemon
from tests.support.engine import START
from tests.support.live import TOKEN, accepting_events
from tidegauge_client import Client, Stats


def test_events_without_ids_count_once_and_no_backlog_is_late(tmp_path):
    """An event's time is a minute for each hundredth of a second, so every outage is hours long."""
    model = {"task": "binary", "outcomes_topic": None, "idle_after": "5m"}
    daemon = Daemon(tmp_path, accepting_events(tmp_path) | {"models": {"m": model}})
    url, stop, pauses = f"http://127.0.0.1:{daemon.port}", threading.Event(), random.Random(0)
    clients = [Client("m", url, TOKEN, flush_interval=0.02) for _ in range(4)]
    minutes = 0

    def serve():
        nonlocal minutes
        while not stop.wait(0.01):
            minutes += 1
            for client in clients:
                client.log_prediction(features={"x": 1}, score=0.5, timestamp=START + 60 * minutes)

    with daemon:
        (service := threading.Thread(target=serve)).start()
        try:
            for _ in range(3):
                sent = [client.stats.sent for client in clients]
                daemon.wait_for(
                    lambda sent=sent: all(c.stats.sent > n for c, n in zip(clients, sent, strict=True)),
                    "every client to get through",
                )
                time.sleep(pauses.random())
                daemon.kill()
                daemon.start()
        finally:
            stop.set()
            service.join()
            for client in clients:
                client.close(120)
        assert {client.stats for client in clients} == {Stats(0, minutes, 0, 0, 0)}
        daemon.kill()
        daemon.start()
        assert (daemon.value("predictions_total"), daemon.value("late_total")) == (4 * minutes, 0)
