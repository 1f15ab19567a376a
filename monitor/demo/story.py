"""The demo's files: the bundled flights, with a day and a half of made-up trouble."""

import csv
import gzip
import json
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

INCIDENT = (datetime(2013, 4, 6, 13, tzinfo=UTC), datetime(2013, 4, 7, 22, tzinfo=UTC))
END = datetime(2013, 4, 11, tzinfo=UTC)
_METRES_IN_A_MILE = 1609.344
_DATA = files("monitor.demo") / "data"


def write_story(folder: Path, now: datetime | None = None) -> None:
    """With `now`, every time moves forward by whole weeks, to end just before it."""
    shift = timedelta(weeks=0 if now is None else (now - END).days // 7)

    def shifted(text: str) -> str:
        return (datetime.fromisoformat(text) + shift).strftime("%Y-%m-%dT%H:%M:%SZ")

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_bytes((_DATA / "config.yaml").read_bytes())
    header, *rows = _read("reference.csv.gz")
    moved = (f"{shifted(time)},{rest}" for time, rest in (row.split(",", 1) for row in rows))
    _write(folder / "reference.csv.gz", [header, *(moved if shift else rows)])
    for name in ("predictions.jsonl.gz", "outcomes.jsonl.gz"):
        events = (_with_incident(json.loads(line)) for line in _read(name))
        _write(
            folder / name,
            [json.dumps(event | {"timestamp": shifted(event["timestamp"])}) for event in events],
        )


def write_table(path: Path) -> None:
    """The same flights as one wide table, under their real dates and names that a team might choose."""
    outcomes = {event["id"]: event for event in map(json.loads, _read("outcomes.jsonl.gz"))}
    march = list(csv.DictReader(_read("reference.csv.gz")))
    april = [
        event | event["features"] | {"label": outcomes.get(event["id"], {}).get("label")}
        for event in (_with_incident(json.loads(line)) for line in _read("predictions.jsonl.gz"))
    ]
    names = {"timestamp": "created_at", "score": "probability", "label": "y_true"}
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names.get(name, name) for name in march[0])
        writer.writerows([row.get(name) for name in march[0]] for row in (*march, *april))


def _with_incident(event: dict[str, Any]) -> dict[str, Any]:
    """A release upstream sends distances in metres, and the model's scores go wrong with them."""
    if "features" in event and INCIDENT[0] <= datetime.fromisoformat(event["timestamp"]) < INCIDENT[1]:
        event["features"]["distance"] = round(event["features"]["distance"] * _METRES_IN_A_MILE)
        event["score"] = round(0.55 + 0.45 * event["score"], 4)
    return event


def _read(name: str) -> list[str]:
    return gzip.decompress((_DATA / name).read_bytes()).decode().splitlines()


def _write(path: Path, lines: list[str]) -> None:
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode(), 1, mtime=0))
