"""How well the faithfulness scorer tells supported summaries from unsupported ones, and what it costs.

    python -m benchmarks.faithfulness FOLDER [--model NAME]

FOLDER holds predictions.jsonl.gz (`id`, `text`, `context`) and outcomes.jsonl.gz (`id`, `label`).
"""

import argparse
import gzip
import json
import resource
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.analyses.scorers.worker import Worker
from monitor.config.analyses.scorers import ScorerSettings


def read_lines(path: Path) -> list[dict]:
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def score(predictions: list[dict], model: str | None) -> list[float]:
    scores = []
    with closing(Worker({"it": ScorerSettings(type="faithfulness", sample=1, model=model)})) as worker:
        for prediction in predictions:
            worker.submit("it", prediction, None)
            [(_, reply)] = worker.replies(wait=True)
            if reply.value is None:
                raise SystemExit(f"{prediction['id']} was not scored: {reply.error or 'it lacks a text'}")
            scores.append(reply.value)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    predictions = read_lines(arguments.folder / "predictions.jsonl.gz")
    label_of = {each["id"]: each["label"] for each in read_lines(arguments.folder / "outcomes.jsonl.gz")}
    labels = np.array([label_of[each["id"]] for each in predictions])
    scores = np.array(score(predictions, arguments.model))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    draws = np.random.default_rng(0).integers(len(labels), size=(1000, len(labels)))
    low, high = np.quantile([roc_auc_score(labels[rows], scores[rows]) for rows in draws], [0.025, 0.975])
    print(f"model      {arguments.model or 'the default'}")
    print(f"summaries  {len(labels)}")
    print(f"ROC AUC    {roc_auc_score(labels, scores):.3f} (95% bootstrap interval {low:.3f} to {high:.3f})")
    print(f"CPU        {(usage.ru_utime + usage.ru_stime) / len(labels):.2f} s a summary, loading included")
    print(f"memory     {usage.ru_maxrss / 1024:.0f} MiB at the worker's peak")


if __name__ == "__main__":
    main()
