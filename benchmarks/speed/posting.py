"""The benchmark's events over HTTP, from as many senders as the topics have partitions."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed.traffic import PARTITIONS
from tests.support.daemon import Daemon
from tests.support.http import call
from tests.support.live import TOKEN, accepting_events


def configure(folder, reference):
    models = {"m0": {"task": "binary", "reference": str(reference)}}
    return Daemon(folder, accepting_events(folder) | {"commit_interval": "5s", "models": models})


def requests_of(traffic, size):
    """For each sender, its sides and bodies in order. They are made beforehand, as a topic's messages are."""
    lines = [([], []) for _ in range(PARTITIONS)]
    for side, partition, value in traffic.messages():
        lines[partition][side].append(value)
    return [
        [
            (side, "\n".join(values[start : start + size]).encode())
            for start in range(0, len(sides[0]), size)
            for side, values in zip(("predictions", "outcomes"), sides, strict=True)
        ]
        for sides in lines
    ]


def post(daemon, requests):
    def send(sender):
        headers = {"Content-Type": "application/x-ndjson", "Tidegauge-Sender": str(sender)}
        for side, body in requests[sender]:
            url, path = f"http://127.0.0.1:{daemon.port}", f"/api/v1/models/m0/{side}"
            while (status := call(url, path, body, TOKEN, headers=headers).status) == 429:
                time.sleep(1)
            assert status == 200

    with ThreadPoolExecutor(len(requests)) as pool:
        list(pool.map(send, range(len(requests))))
