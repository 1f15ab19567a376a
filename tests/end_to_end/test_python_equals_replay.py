"""Real flights as one shuffled table in Python, beside a replay of their event files."""

import pandas as pd

import tidegauge
from tests.support.daemon import replay
from tests.support.data import FLIGHTS
from tests.support.engine import assert_same, by_id


def compare(folder, scratch):
    files = [folder / f"{side}.jsonl.gz" for side in ("predictions", "outcomes")]
    predictions, outcomes = (
        pd.read_json(path, lines=True, dtype=False, precise_float=True) for path in files
    )
    labels = outcomes[["id", "timestamp", "label"]].set_axis(["id", "labelled_at", "y_true"], axis=1)
    table = pd.concat(
        [predictions.drop(columns="features"), pd.DataFrame(list(predictions.features))], axis=1
    )
    table = table.merge(labels, how="left").sample(frac=1, random_state=0)
    result = tidegauge.backtest(table, reference=folder / "reference.csv.gz", quiet=True)

    result.save_config(scratch / "config.yaml")
    replayed = replay(scratch / "config.yaml", *files)
    assert_same(by_id(result.results), by_id(replayed))
    return result


def test_python_gives_every_result_that_replay_does(tmp_path):
    totals = compare(FLIGHTS, tmp_path).totals
    assert (totals["model"], totals["predictions"], totals["matched"]) == ("flights_delay", 8_548, 8_485)
