"""The daemon's loop and server in this process, without Kafka."""

import json
import threading
from contextlib import ExitStack, closing

import yaml

from monitor.config.load import load_config
from monitor.daemon.calls import EngineCalls
from monitor.daemon.http import serving
from monitor.daemon.session import Session
from monitor.state.store import Store
from tests.support.http import call
from tests.support.programs import free_port, wait_for

TOKEN = "s3cret"


def accepting_events(folder):
    """The keys of a config that takes events with TOKEN."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "token").write_text(TOKEN)
    tokens = [{"secret": {"file": str(folder / "token")}, "can": ["write"]}]
    return {"kafka": None, "server": {"accept_events": True, "tokens": tokens}}


def as_lines(events):
    return b"\n".join(each if isinstance(each, bytes) else json.dumps(each).encode() for each in events)


class Live:
    """Its one model is `m`, unless `top` has `models`. Stopping it loses what is uncommitted, like a kill."""

    def __init__(self, folder, top=(), **settings):
        self.folder, self.config_path = folder, folder / "config.yaml"
        document = {"listen": f"127.0.0.1:{free_port()}", "commit_interval": "100ms"} | accepting_events(
            folder
        )
        document |= {"models": {"m": {"task": "binary"} | settings}} | dict(top)
        self.config_path.write_text(yaml.safe_dump(document))

    def __enter__(self):
        config, self.calls, self._stack = load_config(self.config_path), EngineCalls(), ExitStack()
        self.url = self._stack.enter_context(
            serving(config, lambda: self.snapshot, self.calls, lambda: None, lambda: None)
        )
        store = self._stack.enter_context(closing(Store(self.folder / "store")))
        self.session = Session(config, store, lambda latest: setattr(self, "snapshot", latest), self.calls)
        self._stack.callback(self.session.close)
        while self.session.is_loading:
            self.session.turn()
        self.resume()
        return self

    def __exit__(self, *_):
        self.pause()
        self._stack.close()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def resume(self):
        self._paused = threading.Event()
        self._thread = threading.Thread(target=self._turn)
        self._thread.start()

    def pause(self):
        self._paused.set()
        self._thread.join()

    def _turn(self):
        while not self._paused.is_set():
            self.session.turn()

    def post(self, side, body, model="m", token=TOKEN, headers=()):
        """A list goes as JSON Lines."""
        if isinstance(body, list):
            body, headers = as_lines(body), {"Content-Type": "application/x-ndjson"} | dict(headers)
        return call(self.url, f"/api/v1/models/{model}/{side}", body, token, headers=headers)

    def latest(self):
        """A snapshot that is taken now, and is then served."""
        self.pause()
        self.session.commit()
        self.resume()
        return self.snapshot

    def counts(self):
        return self.latest().models[0].counts

    def wait_for_watermarks(self, seconds):
        def reached():
            marks = self.latest().models[0].watermarks
            return min(marks.get(side, 0) for side in ("predictions", "outcomes")) >= seconds

        wait_for(reached, "both watermarks")
