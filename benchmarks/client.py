"""The CPU that `log_prediction` costs the calling thread, beside `json.dumps` of the same event."""

import json
import logging
import statistics
import time

import numpy as np

from benchmarks.speed.traffic import name_of, table
from tests.support.programs import free_port
from tidegauge_client import Client

CALLS, ROUNDS = 2_000, 15


def microseconds(function, rows):
    began = time.thread_time()
    for row in rows:
        function(*row)
    return (time.thread_time() - began) / len(rows) * 1e6


def dump(name, features, score):
    json.dumps({"id": name, "timestamp": 1_743_670_800_250_000, "features": features, "score": score})


def compare(title, plain, given):
    # Nothing listens there, so every event stays queued, and none takes the cheaper way of being dropped.
    client = Client("m", f"http://127.0.0.1:{free_port()}", "token", max_queue_bytes=1 << 30)

    def log(name, features, score):
        client.log_prediction(id=name, features=features, score=score)

    rounds = [(microseconds(log, given), microseconds(dump, plain)) for _ in range(ROUNDS)]
    assert client.stats.queued == CALLS * ROUNDS
    client.close(0)
    logging_cost, dumping_cost = (statistics.median(each) for each in zip(*rounds, strict=True))
    ratio = statistics.median(logged / dumped for logged, dumped in rounds)
    print(f"{title:28} {logging_cost:6.1f} us, json.dumps {dumping_cost:6.1f} us, ratio {ratio:.2f}")


def rows_of(features):
    rows = table(CALLS, features, seed=1).drop(columns="label")
    scores = rows.pop("score").tolist()
    return [(name_of(n), row, scores[n]) for n, row in enumerate(rows.to_dict("records"))]


def converted(rows, kind):
    def convert(value):
        return kind(value) if isinstance(value, float | np.floating) else value

    return [
        (name, {key: convert(each) for key, each in row.items()}, kind(score)) for name, row, score in rows
    ]


if __name__ == "__main__":
    logging.disable()
    for count in (1, 20, 200):
        compare(f"{count} features", rows_of(count), rows_of(count))
    for kind in (np.float64, np.float32):
        # json.dumps refuses a float32, so it is given the same values as Python floats.
        given = converted(rows_of(20), kind)
        compare(f"20 features, numpy {kind.__name__}", converted(given, float), given)
