"""The rivals that read Kafka. Each prints its CPU and wall seconds, counted once it is set up."""

import json
import sys
import time
from datetime import datetime

from benchmarks.speed.measure import peak_megabytes


def floor(address, topics, events, _reference):
    """Consuming, and nothing else."""
    from confluent_kafka import Consumer, TopicPartition

    consumer = Consumer({"bootstrap.servers": address, "group.id": "floor", "fetch.queue.backoff.ms": 10})
    consumer.assign(
        [TopicPartition(t, p, 0) for t in topics for p in consumer.list_topics(t).topics[t].partitions]
    )
    yield
    while events > 0:
        events -= len([message.value() for message in consumer.consume(min(5000, events), 1)])


def plain(address, topics, events, reference_path):
    """kafka-python, pydantic, a dict, river, and scipy for each window. Nothing is durable."""
    import numpy as np
    import pandas as pd
    from kafka import KafkaConsumer, TopicPartition
    from pydantic import BaseModel
    from river import drift, metrics
    from scipy import stats

    from benchmarks.speed.traffic import PARTITIONS, WINDOW_ROWS

    class Prediction(BaseModel):
        id: str
        model: str
        timestamp: datetime
        features: dict[str, float | str | None]
        score: float

    class Outcome(BaseModel):
        id: str
        model: str
        timestamp: datetime
        label: int

    reference = pd.read_parquet(reference_path).drop(columns=["timestamp", "label"])
    numeric = {name: np.sort(column) for name, column in reference.select_dtypes("number").items()}
    edges = {name: np.quantile(column, np.arange(1, 10) / 10) for name, column in numeric.items()}
    categories = {name: reference[name].value_counts() for name in reference if name not in numeric}
    detectors, accuracy = [drift.binary.DDM(), drift.PageHinkley()], metrics.Accuracy()
    scores, labels, rows, figures = {}, {}, [], {}

    def learn(score, label):
        accuracy.update(label, score >= 0.5)
        for detector in detectors:
            detector.update((score >= 0.5) != label)

    def score_window(window):
        for name, normal in numeric.items():
            values = window[name].to_numpy()
            shares = (np.bincount(np.searchsorted(edges[name], values), minlength=10) + 0.5) / len(values)
            ks = stats.ks_2samp(normal, values, method="asymp")
            figures[name] = (
                ks,
                stats.wasserstein_distance(normal, values),
                (shares - 0.1) @ np.log(shares / 0.1),
            )
        for name, normal in categories.items():
            figures[name] = stats.chi2_contingency(
                pd.concat([normal, window[name].value_counts()], axis=1).fillna(0)
            )

    consumer = KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest", max_poll_records=5000)
    consumer.assign([TopicPartition(topic, number) for topic in topics for number in range(PARTITIONS)])
    yield
    while events > 0:
        for partition, messages in consumer.poll(1000).items():
            events -= len(messages)
            for message in messages:
                if partition.topic == topics[0]:
                    made = Prediction.model_validate_json(message.value)
                    made.features["score"] = made.score
                    rows.append(made.features)
                    if made.id in labels:
                        learn(made.score, labels.pop(made.id))
                    else:
                        scores[made.id] = made.score
                    if len(rows) == WINDOW_ROWS:
                        score_window(pd.DataFrame(rows))
                        rows.clear()
                else:
                    known = Outcome.model_validate_json(message.value)
                    if known.id in scores:
                        learn(scores.pop(known.id), known.label)
                    else:
                        labels[known.id] = known.label
    assert figures
    assert not scores


if __name__ == "__main__":
    rival, address, predictions, outcomes, events, reference = sys.argv[1:]
    steps = {"floor": floor, "plain": plain}[rival](address, [predictions, outcomes], int(events), reference)
    next(steps)
    cpu, wall = time.process_time(), time.monotonic()
    next(steps, None)
    print(
        json.dumps(
            {"cpu": time.process_time() - cpu, "wall": time.monotonic() - wall, "peak": peak_megabytes()}
        )
    )
