"""CPU time of text, ranking and serving measures: `python -m benchmarks.text FOLDER`.

FOLDER holds the `translation` and `ranking` data sets.
"""

import gzip
import json
import random
import sys
import time
from pathlib import Path

from detectors.ranking.measures import Measures
from detectors.text.figures import AGAINST_REFERENCES
from detectors.text.scorer import Scorer
from detectors.text.ter import MAX_WORDS_TO_SHIFT
from monitor.config.analyses.serving import FIELDS, Serving
from monitor.events.serving import read_serving
from monitor.tasks.ranking import RankingTask
from monitor.tasks.text.settings import TextSettings
from monitor.tasks.text.task import TextTask


def column(folder, side, name):
    with gzip.open(folder / f"{side}.jsonl.gz") as file:
        return [json.loads(line)[name] for line in file]


def micros(count, work, *given):
    start = time.process_time()
    work(*given)
    return 1e6 * (time.process_time() - start) / count


def score(scorer, pairs):
    for text, references in pairs:
        scorer.statistics(text, references, None)
    scorer.forget_texts()


def joined(pairs, words):
    """One long pair, made of short ones."""
    sides = (text for text, _ in pairs), (references[0] for _, references in pairs)
    text, reference = (" ".join(" ".join(side).split()[:words])[:5000] for side in sides)
    return [(text, [reference])]


def against_references(texts, references):
    pairs = list(zip(texts, references, strict=True))
    cases = {
        "sentence": pairs,
        "200 words": joined(pairs, MAX_WORDS_TO_SHIFT),
        "5,000 chars": joined(pairs, 5000),
    }
    print(f"{'us a pair':10}", *(f"{name:>12}" for name in cases))
    for metric in AGAINST_REFERENCES:
        scorer = Scorer([metric])
        scorer.weigh_by(references[:500] if metric == "cider" else ())
        score(scorer, pairs[:3])
        print(f"{metric:10}", *(f"{micros(len(own), score, scorer, own):12,.0f}" for own in cases.values()))


def main(folder):
    texts = column(folder / "translation", "predictions", "text")
    against_references(texts, column(folder / "translation", "outcomes", "references"))

    task = TextTask(TextSettings())
    fields = dict.fromkeys(task.prediction_fields, [None] * len(texts)) | {"text": texts}
    task.read_predictions(fields)
    print(f"text alone: {micros(len(texts), task.read_predictions, fields):.1f} us a sentence")

    ranker = RankingTask(Measures())
    shown = ranker.read_predictions(
        {"ranking": column(folder / "ranking", "predictions", "ranking")}
    ).payloads
    clicks = ranker.read_outcomes({"relevance": [each[3] for each in shown]})
    print(
        f"ranking: {micros(100 * len(shown), ranker.errors, 100 * shown, 100 * clicks):.1f} us a clicked list"
    )

    served = {name: [random.random() for _ in range(20_000)] for name in FIELDS} | {"error": [False] * 20_000}
    print(f"serving: {micros(20_000, read_serving, served, Serving()):.2f} us an event")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
