"""Simulated embeddings, and a model that takes them through the whole engine without decoding JSON."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.healthy_months import AlertsOnly
from detectors.alerting.timeline import DAY, HOUR
from monitor.engine.rebaseline import rebaseline_on_data
from monitor.events.batch import Events
from monitor.reference.data import ReferenceData, Rows
from monitor.reference.features import FeatureTable
from monitor.state.frame import boxed
from tests.support.engine import NOW, START

EPOCH = START * 1_000_000
SUBJECTS = 12
_CHUNK = 10_000


class Embeddings:
    """Twelve subjects of unequal size, whose mix follows the clock and differs from day to day.

    Rows come in sessions that share a subject and a part of their vectors. A tenth are popular queries,
    which repeat exactly. The seed also decides whether vectors are normalised, and whether a few are zero.
    """

    def __init__(self, seed, dimensions):
        self.random = random = np.random.default_rng([17, seed])
        self.is_normalised, self.zeros = seed % 2 == 0, 0.01 * (seed % 5 == 4)
        self._scales = (np.arange(1, dimensions + 1) ** -0.3).astype(np.float32)
        # One more subject than the traffic has, for the breaks. All lie on one side, as embeddings do.
        self._centres = 0.6 * self._noise(SUBJECTS + 1) + 0.5 * self._noise(1)
        self._weights = 1 / np.arange(1, SUBJECTS + 1)
        self._peaks = random.random(SUBJECTS)
        self._days = random.normal(0, 0.15, (100, SUBJECTS))
        self._popular = self.about(random.integers(SUBJECTS, size=200))

    def times(self, first_day, days, rate):
        """Three times as busy at noon as at midnight."""
        times = self.random.integers(first_day * DAY, (first_day + days) * DAY, int(36 * days * rate))
        busy = (1 - 0.5 * np.cos(2 * np.pi * times / DAY)) / 1.5
        return np.sort(times[self.random.random(len(times)) < busy])

    def at(self, times):
        random, count = self.random, len(times)
        starts = random.random(count) < 0.3
        starts[0] = True
        sessions, begun = starts.cumsum() - 1, times[starts]
        cycle = 0.4 * np.cos(2 * np.pi * (begun[:, None] / DAY - self._peaks))
        odds = np.log(self._weights) + cycle + self._days[begun // DAY]
        subjects = (odds + random.gumbel(size=odds.shape)).argmax(1)
        vectors = self.about(subjects[sessions], self._noise(len(begun))[sessions])
        repeats = random.random(count) < 0.1
        vectors[repeats] = self._popular[random.zipf(1.2, repeats.sum()) % len(self._popular)]
        vectors[random.random(count) < self.zeros] = 0
        return vectors

    def about(self, subjects, shared=None):
        shared = self._noise(len(subjects)) if shared is None else shared
        vectors = self._centres[subjects] + 0.5 * shared + 0.6 * self._noise(len(subjects))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True) if self.is_normalised else vectors

    def _noise(self, count):
        return self.random.standard_normal((count, len(self._scales)), np.float32) * self._scales


def packed(vectors):
    return boxed([vector.astype("<f4").tobytes() for vector in vectors])


def alerts_of(reference, reference_times, vectors, times, **settings):
    """The alerts that begin or grow. Times are microseconds from the start of the stream."""
    with tempfile.TemporaryDirectory() as scratch:
        bench = AlertsOnly(Path(scratch), features={"emb": "vector"}, outcomes_topic=None, **settings)
        model, known = bench.model, None if reference_times is None else EPOCH + reference_times
        rebaseline_on_data(model, ReferenceData(Rows({"emb": packed(reference)}, {}, known), None), "memory")
        for first in range(0, len(times), _CHUNK):
            rows = np.arange(first, min(first + _CHUNK, len(times)))
            table = FeatureTable(len(rows), {"emb": packed(vectors[first : first + _CHUNK])}, {})
            fields = {"score": [0.25] * len(rows), "prediction": [None] * len(rows)}
            events = Events(list(map(str, rows)), EPOCH + times[rows], rows, [""] * len(rows), table, fields)
            model.add_predictions(events, np.zeros(len(rows), np.int32), NOW)
            model.watermarks["predictions"].follow_file()
            model.drain()
        bench.close()
    alerts = bench.lines("alert", state="firing")
    return [each | {"hours": (_micros(each["time"]) - EPOCH) / HOUR} for each in alerts]


def _micros(time):
    return int(np.datetime64(time.removesuffix("Z"), "us").astype(np.int64))
