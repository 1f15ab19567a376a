"""The benchmark's events: UUID ids, RFC 3339 times, a fifth of the features categorical, every outcome."""

import uuid
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd
from confluent_kafka import Producer

START = np.datetime64("2025-03-01T00:00:00", "ms")
HOUR_MS = 3_600_000
LABEL_DELAY_MS = HOUR_MS // 2
PARTITIONS = 4
WINDOW_ROWS = 10_000
_DISTINCT_ROWS = 20_000
_STRIDE = 1_000_003


def table(count, features, seed):
    random, numeric = np.random.default_rng(seed), features * 4 // 5
    columns = {f"n{n}": random.lognormal(0, 1, count).round(4) for n in range(numeric)}
    for n in range(features - numeric):
        columns[f"c{n}"] = np.array([f"value{k}" for k in range(12)])[random.integers(0, 12, count)]
    scores = random.beta(2, 5, count).round(4)
    return pd.DataFrame(columns | {"score": scores, "label": (random.random(count) < scores).astype(int)})


def reference(features):
    rows = table(20_160, features, seed=0)
    return rows.assign(timestamp=stamps(np.arange(-len(rows), 0) * 60_000))


def stamps(milliseconds):
    return np.datetime_as_string(START + milliseconds.astype("timedelta64[ms]"), timezone="UTC").tolist()


def name_of(number):
    """A UUID that looks random, so that ids need not be remembered."""
    return str(uuid.UUID(int=(number + (1 << 40)) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % (1 << 128)))


@dataclass(frozen=True)
class Traffic:
    predictions: int
    features: int = 20
    models: int = 1
    per_hour: int = WINDOW_ROWS
    stored: int = 0
    """Earlier predictions in the state. If there are any, the outcomes answer those, in no order."""
    answered_last: bool = False
    """Whether the outcomes all come in the hour after the last prediction, in no order."""

    @property
    def events(self):
        return 2 * self.predictions

    def send(self, address, topics, messages=None):
        """All of its messages, or else those given."""
        config = {"linger.ms": 50, "enable.idempotence": True, "log_level": 0}
        producer = Producer({"bootstrap.servers": address} | config)
        for number, (side, partition, value) in enumerate(messages or self.messages(), 1):
            producer.produce(topics[side], value, partition=partition)
            if number % 40_000 == 0:
                producer.flush()
        producer.flush()

    def messages(self):
        """Each event's side (0 for a prediction), partition and text."""
        rows = table(min(_DISTINCT_ROWS, 2_000_000 // self.features), self.features, seed=1)
        scores, labels = rows.pop("score").tolist(), rows.pop("label").tolist()
        bodies = [msgspec.json.encode(row).decode() for row in rows.to_dict("records")]
        for first in range(0, self.predictions, 20_000):
            numbers = np.arange(first, min(first + 20_000, self.predictions))
            times = numbers * HOUR_MS // self.per_hour
            answered, known_at = numbers, times + LABEL_DELAY_MS
            if self.answered_last:
                answered = numbers * _STRIDE % self.predictions
                known_at = self.predictions * HOUR_MS // self.per_hour + numbers * HOUR_MS // self.predictions
            for n, of, made, known in zip(
                numbers.tolist(), answered.tolist(), stamps(times), stamps(known_at), strict=True
            ):
                model, row, name = f'"model":"m{n // PARTITIONS % self.models}"', n % len(bodies), name_of(n)
                content = f'"features":{bodies[row]},"score":{scores[row]}'
                value = f'{{"id":"{name}",{model},"timestamp":"{made}",{content}}}'
                yield 0, n % PARTITIONS, value
                name, label = name_of(-1 - n if self.stored else of), labels[of % len(bodies)]
                value = f'{{"id":"{name}",{model},"timestamp":"{known}","label":{label}}}'
                yield 1, n % PARTITIONS, value
