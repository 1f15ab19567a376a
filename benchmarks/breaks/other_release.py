"""Replays a recording with another checkout of tidegauge, through its command line."""

import json
import os
import subprocess
import sys
from datetime import datetime

import yaml

from monitor.common.units import SECOND, format_time
from monitor.drill.rehearsal import Notice


def replay(checkout, folder, name, settings, recording, trials):
    recording = recording.changed([change for trial in trials for change in trial.changes])
    sides = ["predictions"] if recording.outcomes is None else ["predictions", "outcomes"]
    settings = {key: value for key, value in settings.items() if key != "holidays"} | {"root_cause": False}
    (folder / "other.yaml").write_text(yaml.safe_dump({"models": {name: settings}}))
    command = [sys.executable, "-m", "monitor", "replay", str(folder / "other.yaml"), "--json"]
    for side in sides:
        _write(folder / f"{side}.jsonl", getattr(recording, side))
        command += [f"--{side}", str(folder / f"{side}.jsonl")]
    run = subprocess.run(
        command, cwd=checkout, env=os.environ | {"PYTHONPATH": ""}, capture_output=True, check=True
    )
    return list(_notices(json.loads(line) for line in run.stdout.splitlines() if b'"kind":"alert"' in line))


def _write(path, events):
    with path.open("w") as file:
        for row, (name, time, features) in enumerate(
            zip(events.ids, events.times, events.features, strict=True)
        ):
            fields = {key: values[row] for key, values in events.fields.items() if values[row] is not None}
            event = {"id": name, "timestamp": format_time(int(time)), **fields}
            file.write(json.dumps(event | ({"features": features} if features else {})) + "\n")


def _notices(lines):
    """A line lists its new causes first, and has one severity for them all."""
    standing, critical = {}, {}
    for line in lines:
        alert, columns, firing = line["name"], line["columns"], line["state"] == "firing"
        time = int(datetime.fromisoformat(line["time"]).timestamp()) * SECOND
        is_critical = firing and line["severity"] == "critical"
        for column in columns if firing else ():
            if column == columns[0] or column not in standing.get(alert, ()):
                yield Notice(time, alert, column, is_critical and not critical.get(alert), line["summary"])
        standing[alert], critical[alert] = columns if firing else (), is_critical
