"""How well the judge and Q² tell supported summaries from unsupported ones.

    python -m benchmarks.language_models.summaries FOLDER URL MODEL SCORES.jsonl [--judge N] [--q2 N]

FOLDER is as for `benchmarks.faithfulness`. The first N of a seeded shuffle are scored. Each score is added to
SCORES.jsonl as it comes, so a run that was stopped goes on from there.
"""

import argparse
import json
import random
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from benchmarks.faithfulness import read_lines
from monitor.config.analyses.scorers import ScorerSettings
from monitor.llm.endpoint import Endpoint, Unreadable
from monitor.llm.judge import judge
from monitor.llm.q2 import unsupported_share

SCORERS = {
    "judge": (judge, {"rubric": "factual", "logprobs": True}),
    "q2": (unsupported_share, {"claims": 3}),
}


def score(kind: str, endpoint: dict, case: dict) -> float | None:
    scorer, keys = SCORERS[kind]
    settings = ScorerSettings(type=kind, sample=1, endpoint=endpoint, **keys)
    try:
        return scorer(Endpoint(settings.endpoint), settings, case, time.monotonic() + 900)
    except Unreadable:
        return None


def report(kind: str, rows: list[dict]) -> None:
    scored = [row for row in rows if row["score"] is not None]
    labels, scores = (np.array([row[name] for row in scored]) for name in ("label", "score"))
    print(f"{kind}: {len(scored)} of {len(rows)} scored, of which {labels.sum()} are supported")
    if len(set(labels)) < 2:
        return
    support, passed = (scores, scores >= 0.5) if kind == "judge" else (-scores, scores == 0)
    draws = np.random.default_rng(0).integers(len(labels), size=(1000, len(labels)))
    areas = [roc_auc_score(labels[rows], support[rows]) for rows in draws if len(set(labels[rows])) == 2]
    low, high = np.quantile(areas, [0.025, 0.975])
    print(f"  ROC AUC {roc_auc_score(labels, support):.2f} (95% bootstrap interval {low:.2f} to {high:.2f})")
    print(f"  kappa {cohen_kappa_score(labels, passed):.2f}, with {passed.sum()} called supported")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, kind in (("folder", Path), ("url", str), ("model", str), ("scores", Path)):
        parser.add_argument(name, type=kind)
    for name in SCORERS:
        parser.add_argument(f"--{name}", type=int, default=1000, metavar="N")
    arguments = parser.parse_args()
    cases = read_lines(arguments.folder / "predictions.jsonl.gz")
    random.Random(0).shuffle(cases)
    label_of = {each["id"]: each["label"] for each in read_lines(arguments.folder / "outcomes.jsonl.gz")}
    with arguments.scores.open("a+", buffering=1) as file:
        file.seek(0)
        rows = {(row["kind"], row["id"]): row for row in map(json.loads, file)}
        for place, case in enumerate(cases):
            for kind in SCORERS:
                if place < getattr(arguments, kind) and (kind, case["id"]) not in rows:
                    value = score(kind, {"url": arguments.url, "model": arguments.model}, case)
                    row = {"kind": kind, "id": case["id"], "label": label_of[case["id"]], "score": value}
                    rows[kind, case["id"]] = row
                    print(json.dumps(row), file=file)
    for kind in SCORERS:
        report(kind, [row for row in rows.values() if row["kind"] == kind])


if __name__ == "__main__":
    main()
