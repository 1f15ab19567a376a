"""Streams in which something that should have few values has a new one in every event."""

from contextlib import closing

from sinks.prometheus.exposition import render
from tests.support.engine import NOW, START
from tests.support.quality_traffic import open_bench

CHUNK = 2_000
FLOODED_SHARE = 0.9
FLOODS = {
    "clean": lambda event, name: None,
    "categories": lambda event, name: event["features"].update(country=name),
    "feature names": lambda event, name: event["features"].update({name: 1}),
    "versions": lambda event, name: event.update(version=name),
    "model names": lambda event, name: event.update(model=name),
}
# Short, so that what is kept for each event or window reaches its steady size early.
SETTINGS = {"window": "10m", "step": "5m", "lateness": "0", "history": "20m", "learn_for": "20m"}


def flood(folder, kind, chunks):
    """After each chunk, which spans one window: the bench, and the number of series in `/metrics`."""
    with closing(open_bench(folder, backtest=False, **SETTINGS)) as bench:
        for chunk in range(chunks):
            events = [_event(number) for number in range(chunk * CHUNK, (chunk + 1) * CHUNK)]
            # The flood comes after a healthy start, beside enough healthy events to move event time.
            for place, event in enumerate(events if chunk else ()):
                if place < FLOODED_SHARE * CHUNK:
                    FLOODS[kind](event, f"name {event['id']}")
            bench.feed("predictions", events).commit()
            lines = render(bench.engine.snapshot(NOW.wall), 10**9).splitlines()
            yield bench, sum(line.startswith(b"tidegauge_") for line in lines)


def _event(number):
    features = {"amount": 40 + number % 20, "age": 18 + number % 70, "country": "DE", "device": "phone"}
    return {"id": number, "timestamp": START + number * 600 / CHUNK, "features": features, "score": 0.5}


def state_bytes(bench):
    """All but the join's entries, which are one for each id whatever it holds."""
    store = bench.store
    join = store.space("models").child("m").child("join").prefix
    keys = [key for key in store.keys(b"", b"\xff") if not key.startswith(join)]
    return sum(len(key) + len(store.get(key)) for key in keys)
