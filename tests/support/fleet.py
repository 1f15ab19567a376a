"""Several models in one engine, on threads as in the daemon, with commits and crashes at chosen moments."""

import json
import time

import numpy as np

from monitor.config.load import build_config
from monitor.daemon.state import DaemonState
from monitor.events.records import Records
from monitor.state.directory import StateDirectory
from sinks.results import encode_result
from tests.support.engine import NOW, Envelope


def batches(predictions, outcomes, models, count=6):
    """Each model gets the same events, on topics that they share."""
    for part in range(count):
        for side, events in (("predictions", predictions), ("outcomes", outcomes)):
            own = events[part * len(events) // count : (part + 1) * len(events) // count]
            yield side, [each | {"model": model} for each in own for model in models]


class Fleet:
    def __init__(self, folder, models, patience=60, **top):
        folder.mkdir(parents=True, exist_ok=True)
        self.config = build_config({"models": models, **top}, folder / "config.yaml")
        self.patience, self.results, self.rejects = patience, [], []
        self.open()

    def open(self):
        fleet = self

        class State(DaemonState):
            def _add_result(self, result):
                fleet.results.append(json.loads(encode_result(result)))
                super()._add_result(result)

        self.config.state_dir.mkdir(exist_ok=True)
        self.store = StateDirectory(self.config.state_dir).open_store()
        self.state = State(self.config, self.store, self.patience)
        self.engine = self.state.engine
        return self.work()

    def feed(self, side, events):
        values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
        records = Records(side, values, np.zeros(len(values), np.int32), [Envelope()] * len(values))
        rejects = self.engine.ingest(records, NOW)
        self.state.add_rejects(rejects, records)
        self.rejects += rejects
        return self.work()

    def play(self, parts):
        for side, events in parts:
            self.feed(side, events)
        return self

    def turn(self):
        self.engine.follow_topics(dict.fromkeys(self.config.topics, {0: None}), NOW)  # noqa: RUF024
        self.engine.advance(NOW, 60)
        self.state.commit()
        self.snapshot = self.engine.snapshot(NOW.wall)

    def work(self):
        """Until nothing is left to do, but for calls that are still running."""
        self.turn()
        while self.engine.has_work or self.engine.awaits_commit:
            self.turn()
        return self

    def finish(self):
        """Wait for the calls that are still running, and leave no later one behind."""
        self.engine._patience = 60
        while self.engine.is_busy:
            time.sleep(0.02)
            self.turn()
        return self.work().work()

    def reload(self):
        self.engine.configure(self.config, NOW.wall)
        return self.work()

    def close(self):
        """Like a kill, it loses what is not committed."""
        self.engine.close()
        self.store.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def model(self, name):
        return next(each for each in self.snapshot.models if each.name == name)

    def firing(self, name, alert):
        return [
            cause.summary for each in self.model(name).alerts if each.name == alert for cause in each.causes
        ]

    def results_of(self, name, *kinds):
        """By id, without the model's name, which the id depends on too."""
        own = {each["id"]: each for each in self.results if each["model"] == name}
        lines = [
            each | {"model": "", "id": ""} for each in own.values() if not kinds or each["kind"] in kinds
        ]
        return sorted(
            lines, key=lambda each: json.dumps({k: v for k, v in each.items() if isinstance(v, str)})
        )

    def stored_bytes(self):
        """Of every file in the state's folder, and of every value, which a file may hold compressed."""
        files = b"".join(path.read_bytes() for path in self.config.state_dir.rglob("*") if path.is_file())
        return files + b"".join(key + value for key, value in self.store.committed_items(b"", b"\xff"))
