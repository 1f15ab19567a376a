"""MiniLM embeddings of real texts: translated sentences, with news summaries as the new subject."""

import gzip
import json

import numpy as np

from benchmarks.vectors.traffic import alerts_of
from detectors.alerting.timeline import DAY, HOUR, MINUTE

# The translations are those of the first system. The second translated the same sentences.
_TEXTS = {"translation": 1_984, "summaries": 235}
HEALTHY_HOURS = 4
_RUN = 25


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
    """Half of the sentences are the reference, and the others come in random order, one a minute.

    With `whole_documents`, the halves are made of runs of sentences, so that they share few documents.
    After four hours, each row is a summary with the chance `share`, until the summaries run out.
    """
    random, count = np.random.default_rng(seed), len(translations)
    units = np.arange(count) // (_RUN if whole_documents else 1)
    chosen = random.permutation(units.max() + 1)[units] % 2 == 0
    reference, stream = random.permutation(translations[chosen]), random.permutation(translations[~chosen])
    if whole_documents:
        reference = translations[chosen][random.permutation(units.max() + 1)[units[chosen]].argsort(stable=True)]
    times = np.arange(len(stream)) * MINUTE
    mixed = np.flatnonzero((times >= HEALTHY_HOURS * HOUR) & (random.random(len(stream)) < share))
    end = mixed[len(summaries)] if len(mixed) > len(summaries) else len(stream)
    stream[mixed[: len(summaries)]] = random.permutation(summaries)[: len(mixed)]
    spread = np.linspace(-14 * DAY, -1, len(reference)).astype(np.int64) if timed else None
    return alerts_of(reference, spread, stream[:end], times[:end])
