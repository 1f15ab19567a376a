"""A campaign in which the daemon also takes posted events, mutes and `forget`, and is killed during those.

A step that gets no answer is tried again in the daemon's next life, as a client would.
"""

import json
from collections import Counter, deque
from contextlib import closing
from functools import partial
from http.client import HTTPException

from monitor.common.errors import ServiceError
from monitor.daemon.control import Forget, ask
from monitor.state.directory import StateDirectory
from tests.support.campaign import SIDES, Ending, Run, closing_events
from tests.support.engine import assert_same, prediction
from tests.support.forked import ForkedDaemon
from tests.support.http import call
from tests.support.live import TOKEN, accepting_events, as_lines

COPIED, POSTED, ERASED = "a", "posted", "erased"
"""`POSTED` gets over HTTP what `COPIED` gets from Kafka. `ERASED` is the model to mute and to forget from."""
_COUNTERS = ("predictions", "outcomes", "matched", "duplicates", "late", "orphaned")
_UNAVAILABLE = 503


class BusyRun(Run):
    models = ("a", "b", POSTED)

    def __init__(self, broker, folder):
        super().__init__(broker, folder)
        unused = {f"{side}_topic": f"no-{self.topics[side]}" for side in SIDES}
        erased = {"features": {"customer": "categorical"}, "learn_for": "30d"}
        models = {POSTED: {"task": "binary"} | unused, ERASED: {"task": "binary"} | unused | erased}
        config = self.daemon.config | {"server": accepting_events(folder)["server"]}
        del config["listen"]
        self.daemon = ForkedDaemon(folder, config | {"models": config["models"] | models})
        self._steps, self._rounds, self._possible_mutes = deque(), 0, [[]]
        self._accepted = Counter()
        self.done, self.interrupted = Counter(), Counter()

    def send(self, listed, producer=None, place=None):
        super().send(listed := list(listed), producer, place)
        for side in SIDES:
            own = [
                event | {"model": POSTED} for of, event in listed if (of, event["model"]) == (side, COPIED)
            ]
            if own:
                self._steps.append(("post", partial(self._post, POSTED, side, own)))

    def add_round(self):
        """Two customers come, one is forgotten, and a mute is set or lifted."""
        self._rounds = number = self._rounds + 1
        gone, kept = (f"{fate}-{number:05}" for fate in ("gone", "kept"))
        events = [
            prediction(f"id-{name}", 600 * number, {"customer": name}, score=0.5) for name in (gone, kept)
        ]
        request = Forget(ERASED, [f"id-{gone}"]) if number % 2 else Forget(ERASED, [], "customer", gone)
        self._steps += [
            ("post", partial(self._post, ERASED, "predictions", events)),
            ("mute", partial(self._mute, f"round {number}" if number % 3 else None)),
            ("forget", partial(ask, self.state_dir, request)),
        ]

    def take_steps(self):
        """Until none is left, or the daemon does not answer. Returns whether none is left."""
        while self._steps:
            kind, step = self._steps[0]
            try:
                step()
            except (OSError, HTTPException, ServiceError):
                self.interrupted[kind] += 1
                return False
            self.done[kind] += 1
            self._steps.popleft()
        return True

    def assert_answered_steps_survived(self):
        for (model, side), count in self._accepted.items():
            assert self.figure(f"{side}_total", model=model) >= count
        mutes = [each["why"] for each in self._call("GET", ERASED, "mutes").json["mutes"]]
        assert mutes in self._possible_mutes

    def finish(self):
        """The ending of the models that read Kafka, once the others have been checked."""
        self.feed(1)
        self.send(closing_events())
        self._closed = True
        assert self.take_steps(), self.daemon.log
        results, figures = super().finish()
        # Only now, since the gauges follow an answer by up to a commit interval.
        self.assert_answered_steps_survived()
        assert_same(*(_without_names(results, model) for model in (POSTED, COPIED)))
        for name in _COUNTERS:
            assert self.figure(f"{name}_total", model=POSTED) == self.figure(f"{name}_total", model=COPIED)
        assert self.figure("predictions_total", model=ERASED) == 2 * self._rounds
        self.daemon.stop()
        self._assert_forgotten()
        return Ending(
            {key: each for key, each in results.items() if each["model"] not in (POSTED, ERASED)},
            {key: each for key, each in figures.items() if dict(key[1])["model"] not in (POSTED, ERASED)},
        )

    def _call(self, method, model, route, body=None, headers=()):
        url = f"http://127.0.0.1:{self.daemon.port}"
        response = call(url, f"/api/v1/models/{model}/{route}", body, TOKEN, method, headers)
        if response.status == _UNAVAILABLE:
            raise ServiceError(response.text)
        return response

    def _post(self, model, side, events):
        response = self._call("POST", model, side, as_lines(events), {"Content-Type": "application/x-ndjson"})
        assert response.status == 200, response.text
        self._accepted[model, side] += response.json["accepted"]

    def _mute(self, why):
        """Without a reason it lifts the mute. Until the answer comes, either state may be the stored one."""
        self._possible_mutes.append(wanted := [why] if why else [])
        if why:
            response = self._call("POST", ERASED, "mutes", {"column": "customer", "for": "1d", "why": why})
        else:
            response = self._call("DELETE", ERASED, "mutes?column=customer")
        was_tried_before = self._possible_mutes.count(wanted) > 1
        assert response.status == 200 or (was_tried_before and "is not muted" in response.text), response.text
        self._possible_mutes = [wanted]

    def _assert_forgotten(self):
        assert not [
            path for path in self.state_dir.rglob("*") if path.is_file() and b"gone-" in path.read_bytes()
        ]
        # The files are compressed, so their contents are read as well.
        with closing(StateDirectory(self.state_dir).open_store()) as store:
            items = store.committed_items(*store.space("models").child(ERASED).key_range())
            stored = b"".join(value for _, value in items)
        assert b"gone-" not in stored
        assert all(b"id-kept-%05d" % number in stored for number in range(1, self._rounds + 1))


def _without_names(results, model):
    own = [each | {"model": "", "id": ""} for each in results.values() if each["model"] == model]
    return sorted(own, key=lambda each: json.dumps({k: v for k, v in each.items() if isinstance(v, str)}))
