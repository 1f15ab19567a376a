"""Whether `probe` is quiet on one model, and alerts when the endpoint answers with a worse one.

    python -m benchmarks.language_models.swap URL GOOD_MODEL WORSE_MODEL FOLDER

Each run's answers are kept in FOLDER, so a stopped benchmark goes on from there. The runs are then dated a
day apart and replayed, with the first standing for each day of the week of learning. The questions and
answers of `suite.csv` are model-labelled.
"""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from monitor.cli.probe import probe

LEARNING, UNCHANGED, SWAPPED = 7, 10, 7
START = datetime(2025, 1, 1, 6, tzinfo=UTC)


def write_config(path: Path, url: str, model: str, **more: object) -> None:
    asking = {"endpoint": {"url": url, "model": model}, "system": "Answer with one word.", "max_tokens": 8}
    settings = {
        "task": "text",
        "quality": "label",
        "text": {"metrics": []},
        "segments": ["perturbation"],
        "scorers": {"agreement": {"field": "agreement"}},
        "thresholds": [{"metric": "label_mean", "below": 0.6}],
        "probe": asking | {"timeout": "10m"},
    }
    path.write_text(yaml.safe_dump({"models": {"canary": settings | more}}))


def collect(folder: Path, url: str, model: str, name: str) -> list[dict]:
    config, answers = folder / "config.yaml", folder / f"{name}.jsonl"
    if not answers.exists() or not answers.stat().st_size:
        write_config(config, url, model)
        suite = Path(__file__).with_name("suite.csv")
        probe([str(config), "canary", "--suite", str(suite), "--output", str(answers)], standalone_mode=False)
    return [json.loads(line) for line in answers.read_text().splitlines()]


def replay(config: Path, runs: list[list[dict]]) -> None:
    events = config.with_name("events.jsonl")
    with events.open("w") as file:
        for day, run in enumerate(runs):
            for event in run:
                dated = {"id": f"{day}-{event['id']}", "timestamp": (START + timedelta(day)).isoformat()}
                print(json.dumps(event | dated), file=file)
    command = [
        sys.executable,
        "-m",
        "monitor",
        "replay",
        config,
        "--predictions",
        events,
        "--outcomes",
        events,
    ]
    for line in subprocess.run([*command, "--json"], capture_output=True, check=True).stdout.splitlines():
        if (result := json.loads(line))["kind"] == "alert" and result["state"] == "firing":
            run = (datetime.fromisoformat(result["time"]) - START).days + 1
            print(f"after run {run}: {result['name']} ({result['severity']}): {result['summary']}")


def main(url: str, good: str, worse: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    runs = [collect(folder, url, good, "first")] * LEARNING
    runs += [collect(folder, url, good, f"good-{run}") for run in range(UNCHANGED)]
    runs += [collect(folder, url, worse, f"worse-{run}") for run in range(SWAPPED)]
    print("accuracy:", *(f"{sum(each['label'] for each in run) / len(run):.3f}" for run in runs))
    print(f"The model is swapped before run {LEARNING + UNCHANGED + 1}.")
    write_config(folder / "config.yaml", url, good)
    replay(folder / "config.yaml", runs)


if __name__ == "__main__":
    main(*sys.argv[1:4], Path(sys.argv[4]))
