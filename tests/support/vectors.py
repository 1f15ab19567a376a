"""Small seeded embeddings: a few subjects, each a cloud around its own direction."""

import numpy as np
import pandas as pd

from tests.support.engine import DAY, HOUR, START, prediction

MIX = (0.4, 0.3, 0.2, 0.1, 0)
"""The fifth subject is never in the reference."""


def embeddings(count, seed, mix=MIX, dimensions=24):
    centres = np.random.default_rng(0).normal(size=(len(mix), dimensions))
    random = np.random.default_rng(seed)
    vectors = centres[random.choice(len(mix), count, p=mix)] + 0.6 * random.normal(size=(count, dimensions))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def write_vector_reference(folder, rows=2000, dimensions=24, **columns):
    """The fortnight before START."""
    folder.mkdir(parents=True, exist_ok=True)
    times = START - 14 * DAY + np.arange(rows) * 14 * DAY // rows
    vectors = list(embeddings(rows, 1, dimensions=dimensions))
    score = np.random.default_rng(1).random(rows).round(3)
    table = pd.DataFrame({"timestamp": times, "emb": vectors, "score": score} | columns)
    table.to_parquet(folder / "reference.parquet")
    return "reference.parquet"


def vector_events(vectors, start=0, rate=60, **features):
    """`features` are further columns."""
    scores = np.random.default_rng(start).random(len(vectors)).round(3).tolist()
    return [
        prediction(
            f"{start}-{row}",
            start + row * HOUR // rate,
            {"emb": vector.tolist() if isinstance(vector, np.ndarray) else vector}
            | {name: values[row] for name, values in features.items()},
            score=scores[row],
        )
        for row, vector in enumerate(vectors)
    ]
