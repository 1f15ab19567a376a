"""A small state of today's format, with the input that follows it and the results that this gave.

`python -m tests.support.stored_state` writes it. The test reads nothing but the archive.
"""

import json
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import yaml

from monitor.config.load import load_config
from monitor.daemon.intake import TopicState
from monitor.daemon.state import DaemonState
from monitor.events.records import Records
from monitor.kafka.interface import Outgoing, Position
from monitor.state.directory import StateDirectory
from monitor.state.store import FORMAT
from tests.support.data import REPOSITORY
from tests.support.engine import HOUR, NOW, START, Envelope, at
from tests.support.streams import SETTINGS, stream

FOLDER = REPOSITORY / "tests" / "monitor" / "state" / "stored"
SIDES = ("predictions", "outcomes")
_CUT = 18 * HOUR + 1000
_CUT_SECONDS = START + 17 * HOUR
MODELS = {
    "binary": {
        "segments": ["c"],
        "costs": {"false_positive": 1, "false_negative": 5},
        "detectors": ["ddm", "page_hinkley", "eddm"],
        "scorers": {"judge": {"field": "judge"}},
        "serving": True,
    },
    "multiclass": {"review": {"random_share": 0.05}},
    "regression": {},
    "ranking": {"k": 2},
}


def feed(ledger, events):
    for side in SIDES:
        values = [json.dumps(event).encode() for event in events[side]]
        ledger.engine.ingest(
            Records(side, values, np.zeros(len(values), np.int32), [Envelope()] * len(values)), NOW
        )
    for model in ledger.engine.models.values():
        for side in SIDES:
            model.watermarks[side].follow_file()
        model.drain()
    ledger.commit()


def carry_on(folder):
    """Open the state in a folder, feed it the rest, and describe it before and after."""
    config = load_config(folder / "config.yaml")
    with closing(StateDirectory(config.state_dir).open_store()) as store:
        ledger = DaemonState(config, store)
        with closing(ledger.engine):
            ledger.commit()
            before = _describe(ledger)
            feed(ledger, json.loads((folder / "rest.json").read_text()))
            return json.loads(json.dumps({"before": before, "after": _describe(ledger)}))


def _describe(ledger):
    """What no better rule or score in a later release may change."""
    space = ledger.store.space("results")
    chunks = [
        space.load(chunk.serial.to_bytes(8, "big"), list[Outgoing]) for chunk in ledger.results.state.chunks
    ]
    results = [json.loads(message.value) for chunk in chunks for message in chunk]
    counted = ("predictions", "outcomes", "matched", "duplicates", "late", "orphaned")
    return {
        "offsets": {topic: at.offset for (topic, _), at in ledger.intake.positions.items()},
        "results": {
            each["id"]: each for each in results if each["kind"] in ("drift", "performance", "change")
        },
        "models": {
            model.name: {
                "counts": {name: getattr(model.counts, name) for name in counted},
                "pending": model.pending,
                "reference": [model.reference.version, model.reference.rows],
                "windows": len(model.drift_history),
                "alerts": [
                    [each.name, each.state] for each in model.alert_history if each.time <= _CUT_SECONDS
                ],
            }
            for model in ledger.engine.snapshot(NOW.wall).models
        },
    }


def _events():
    events = {side: [] for side in SIDES}
    for task in MODELS:
        predictions, outcomes = stream("binary" if task == "ranking" else task, rate=20)
        for number, event in enumerate(predictions):
            shown = ["a", "b", "c"] if event.get("score", 0) > 0.4 else ["c", "b", "a"]
            more = {"ranking": shown, "judge": number % 5, "latency": 0.1 + number % 7 / 10}
            events["predictions"].append(event | more | {"model": task})
        for event in outcomes:
            events["outcomes"].append(
                event | {"relevance": {"a": int(event["label"] == 1), "b": 1}, "model": task}
            )
    return events


def write():
    archive, events, cut = FOLDER / f"format-{FORMAT}.tar.xz", _events(), at(_CUT)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = {task: {"task": task} | more for task, more in MODELS.items()}
        document = {"kafka": {"output_topic": "results"}, "defaults": SETTINGS, "models": models}
        (folder / "config.yaml").write_text(yaml.safe_dump(document))
        rest = {side: [each for each in events[side] if each["timestamp"] >= cut] for side in SIDES}
        (folder / "rest.json").write_text(json.dumps(rest))
        config = load_config(folder / "config.yaml")
        with (
            StateDirectory(config.state_dir).locked(),
            closing(StateDirectory(config.state_dir).open_store()) as store,
        ):
            ledger = DaemonState(config, store)
            ledger.intake.topics = {side: TopicState("earliest", {0: Position("id", 77)}) for side in SIDES}
            feed(ledger, {side: [each for each in events[side] if each["timestamp"] < cut] for side in SIDES})
            ledger.engine.close()
        with tarfile.open(archive, "x:xz") as tar:
            # RocksDB's own log holds this machine's paths.
            tar.add(folder, ".", filter=lambda member: None if "/LOG" in member.name else member)
            (folder / "expected.json").write_text(json.dumps(carry_on(folder)))
            tar.add(folder / "expected.json", "expected.json")


if __name__ == "__main__":
    write()
