"""Short ways to build records and decoders."""

import json
from dataclasses import dataclass

import numpy as np

from monitor.common.units import HOUR
from monitor.config.layout import Layout
from monitor.events.decoder import Decoder, Subscription
from monitor.events.records import Records
from monitor.kafka.interface import Outgoing

STAMP = "2025-04-03T09:00:00Z"
MICROS = 1_743_670_800_000_000
RECORD_TIME = MICROS + HOUR
NOW = MICROS + 24 * HOUR
FIELDS = {"predictions": ("score", "prediction"), "outcomes": ("label",)}


@dataclass
class Around:
    key_bytes: bytes | None
    pairs: list
    time: int | None

    def key(self):
        return self.key_bytes

    def headers(self):
        return self.pairs or None

    def offset(self):
        return 0

    def timestamp(self):
        return (0, -1) if self.time is None else (1, self.time // 1000)


def records(messages, time=RECORD_TIME, partition=0):
    """Each message is bytes, None, a JSON value, an `Outgoing`, or (value, key, headers)."""
    values, envelopes = [], []
    for each in messages:
        if isinstance(each, Outgoing):
            each = (each.value, each.key, each.headers)
        value, key, headers = each if isinstance(each, tuple) else (each, None, [])
        values.append(value if isinstance(value, bytes | None) else json.dumps(value).encode())
        envelopes.append(Around(key, headers, time))
    return Records("topic", values, np.full(len(values), partition), envelopes)


def wanting(side="predictions", layout=None, model="m", **changes):
    usual = {
        "fields": FIELDS[side],
        "needs_id": True,
        "timezone": "UTC",
        "timestamp_format": None,
        "max_future": HOUR,
    }
    return Subscription(model=model, side=side, layout=Layout.model_validate(layout or {}), **usual | changes)


def decode(messages, *subscriptions, registry=None):
    return Decoder(subscriptions or [wanting()], registry).decode(records(messages), NOW)


def prediction(id="a", **changes):
    return {"id": id, "timestamp": STAMP, "features": {"x": 1}, "score": 0.5} | changes


def rows(decoded, side="predictions", model="m"):
    """The events as dicts."""
    if (events := decoded.events.get((model, side))) is None:
        return []
    columns = {
        "id": events.ids,
        "time": events.times.tolist(),
        "record": events.records.tolist(),
        "version": events.versions,
        "features": events.features,
        **events.fields,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def column(decoded, name, side="predictions", model="m"):
    return [row[name] for row in rows(decoded, side, model)]


def reasons(decoded):
    return [reject.reason for reject in decoded.rejects]
