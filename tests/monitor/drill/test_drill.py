import json

import numpy as np
import pytest
from click.testing import CliRunner

from monitor.cli import cli
from monitor.common.units import DAY
from monitor.config.load import load_config
from monitor.drill.kinds import KINDS
from monitor.drill.rehearsal import Notice, open_rehearsals, sightings
from monitor.drill.trials import Trial
from sinks.drill import print_drill
from tests.support.engine import at, outcome, prediction, write_reference

SETTINGS = "{task: regression, reference: reference.csv, window: 1d, step: 1h, root_cause: false}"


def write_files(folder, days):
    random, hours = np.random.default_rng(0), np.arange(-10 * 24, days * 24)
    sizes, towns = random.integers(20, 200, len(hours)), random.choice(["Ayr", "Ely", "Rye"], len(hours))
    prices = (3.1 * sizes + random.normal(0, 5, len(hours))).round(2)
    labels = (prices + random.normal(0, 10, len(hours))).round(2)
    table = {"timestamp": [at(hour * 3600) for hour in hours.tolist()], "size": sizes, "town": towns}
    write_reference(
        folder,
        **{name: list(c[:240]) for name, c in (table | {"prediction": prices, "label": labels}).items()},
    )
    rows = list(zip(*(each.tolist() for each in (hours, sizes, towns, prices, labels)), strict=True))[240:]
    sides = {
        "p.jsonl": [prediction(h, h * 3600, {"size": s, "town": t}, prediction=p) for h, s, t, p, _ in rows],
        "o.jsonl": [outcome(row[0], row[0] * 3600 + 60, label=row[4]) for row in rows],
    }
    for name, events in sides.items():
        (folder / name).write_text("\n".join(map(json.dumps, events)))
    (folder / "config.yaml").write_text(f"models:\n  m: {SETTINGS}")
    return folder / "config.yaml", folder / "p.jsonl", folder / "o.jsonl"


def drill(config, predictions, outcomes, *options):
    arguments = ["drill", config, "--predictions", predictions, "--outcomes", outcomes, *options]
    return CliRunner().invoke(cli, list(map(str, arguments)))


@pytest.mark.slow
def test_every_break_is_tried_and_shown(tmp_path, capsys):
    run = drill(*write_files(tmp_path, 48), "--json")
    assert run.exit_code == 0, run.output
    results = list(map(json.loads, run.stdout.splitlines()))
    assert [(each["sensitivity"], each["critical"]) for each in results[:3]] == [
        ("low", 0),
        ("normal", 0),
        ("high", 0),
    ]
    trials = {(each["column"], each["break"]): each for each in results[3:]}
    assert {name for _, name in trials} == {kind.name for kind in KINDS} - {"round", "swap"}
    for key in (("size", "zero"), ("town", "case"), (None, "inverted"), (None, "labels")):
        assert trials[key]["critical"]
        assert 0 < trials[key]["delay_hours"] <= 24
    print_drill(results, {kind.name: kind.title for kind in KINDS})
    assert f"of {len(trials)} day-long breaks were caught" in capsys.readouterr().out


def test_too_short_a_file_is_refused_with_the_reason(tmp_path):
    run = drill(*write_files(tmp_path, 2))
    assert run.exit_code == 2
    assert "needs four days of predictions" in run.output


def test_breaks_change_only_their_own_rows_and_never_share_a_column(tmp_path):
    config, *files = write_files(tmp_path, 60)
    for rehearsal in open_rehearsals(load_config(config), *files, 10_000):
        planner, before = rehearsal.planner(0), rehearsal.recording.predictions
        trials = planner.plan(planner.every_break(KINDS), at_once=2)
        after = rehearsal.recording.changed(
            [change for trial in trials for change in trial.changes]
        ).predictions
        assert len({(trial.start, trial.columns) for trial in trials}) == len(trials) > 12
        for time, old, new in zip(before.times, before.features, after.features, strict=True):
            broken = {name for trial in trials if trial.start <= time < trial.end for name in trial.columns}
            assert {name for name in old if old[name] != new[name]} <= broken
        assert sum(old != new for old, new in zip(before.features, after.features, strict=True)) > 100


def test_only_a_timely_alert_on_the_column_that_the_untouched_data_lacks_is_a_catch():
    trial = Trial(KINDS[0], ("x",), 0, [])
    seasonal, caught = (Notice(5, "input_drift", "x", critical, "") for critical in (False, True))
    others = [Notice(5, "input_drift", "y", True, ""), Notice(DAY + 1, "input_drift", "x", True, "")]
    assert sightings(trial, [seasonal, caught, *others], [seasonal]) == [caught]
