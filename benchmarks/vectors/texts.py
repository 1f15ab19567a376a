"""MiniLM embeddings of real texts: translated sentences, with news summaries as the new subject."""

import gzip
import json

import numpy as np

from benchmarks.vectors.traffic import alerts_of
from detectors.alerting.timeline import DAY, HOUR

# The translations are those of the first system. The second translated the same sentences.
_TEXTS = {"translation": 1_984, "summaries": 235}
HEALTHY_HOURS = 12
_RUN, _RATE = 25, 100


def embed(data, cache):
    """Each set's vectors. They take about two CPU-minutes, and are kept in `cache`."""
    from monitor.analyses.scorers.neural.scorers import Embedding
    from monitor.config.analyses.scorers import ScorerSettings

    cache.mkdir(parents=True, exist_ok=True)
    for name, count in _TEXTS.items():
        if not (path := cache / f"{name}.npy").exists():
            model = Embedding(ScorerSettings(type="embedding", sample=1))
            with gzip.open(data / name / "predictions.jsonl.gz") as lines:
                np.save(path, np.array([model(json.loads(line)) for line in list(lines)[:count]], np.float32))
        yield np.load(path)


def trial(translations, summaries, seed, share, *, whole_documents, timed):
    """Half of the sentences are the reference, and the stream is drawn from the others, with replacement.

    With `whole_documents`, the halves are made of runs of sentences, so that they share few documents.
    After 12 hours, and for a day, each row is a summary with the chance `share`.
    """
    random = np.random.default_rng(seed)
    units = np.arange(len(translations)) // (_RUN if whole_documents else 1)
    places = random.permutation(units.max() + 1)[units]
    order = places.argsort(stable=True)
    reference, others = np.array_split(translations[order], 2)
    times = np.arange((HEALTHY_HOURS + 24) * _RATE) * HOUR // _RATE
    mixed = (times >= HEALTHY_HOURS * HOUR) & (random.random(len(times)) < share)
    stream = np.where(mixed[:, None], random.choice(summaries, len(times)), random.choice(others, len(times)))
    spread = np.linspace(-14 * DAY, -1, len(reference)).astype(np.int64) if timed else None
    return alerts_of(reference, spread, stream, times, root_cause=False)
