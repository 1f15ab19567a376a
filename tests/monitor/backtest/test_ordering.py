"""Files that `replay` cannot take as they stand."""

import json

import pytest

from tests.support.tables import QUICK, command, loans

NAMES = {"request_id": "id", "created_at": "timestamp", "y_pred_proba": "score", "y_true": "label"}


@pytest.fixture
def replay(tmp_path):
    loans(seed=1).rename(columns=NAMES).to_csv(tmp_path / "reference.csv", index=False)
    model = {"task": "binary", "reference": "reference.csv"} | QUICK
    (config := tmp_path / "config.yaml").write_text(json.dumps({"models": {"m": model}}))

    def run(predictions, outcomes=None, *options, suffix="csv", status=0):
        files = []
        for side, table in (("predictions", predictions), ("outcomes", outcomes)):
            if table is not None:
                path, table = tmp_path / f"{side}.{suffix}", table.rename(columns=NAMES)
                if suffix == "csv":
                    table.to_csv(path, index=False)
                else:
                    table.to_json(path, orient="records", lines=True, date_format="iso")
                files += [f"--{side}", path]
        return command("replay", config, *files, *options, status=status)

    return run


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_file_in_another_order_gives_the_sorted_files_results(replay, suffix):
    table = loans()
    table.loc[300:, "amount"] *= 1000
    expected = replay(table, table, "--json", suffix=suffix).stdout
    for other in (table[::-1], table.sort_values("amount").sample(frac=1, random_state=0)):
        result = replay(other, other, "--json", suffix=suffix)
        assert sorted(result.stdout.splitlines()) == sorted(expected.splitlines())
        assert "is sorted first" in result.stderr


def test_labels_without_times_come_with_their_predictions(replay):
    table = loans()
    labels = table[["request_id", "y_true"]][::-1]
    assert replay(table, labels, "--json").stdout == replay(table, table, "--json").stdout
    labels.loc[0, "request_id"] = "unknown"
    assert "599 matched, 0 duplicates, 0 rejected, 0 late, 1 orphaned" in replay(table, labels).stdout


def test_predictions_without_times_get_one_message_with_the_way_out(replay):
    errors = replay(loans().drop(columns="created_at"), status=2).stderr
    assert (errors.count("error: "), "rejected" in errors, "tidegauge backtest" in errors) == (
        1,
        False,
        True,
    )


@pytest.mark.parametrize("broken", [{"y_pred_proba": 7}, {"y_pred_proba": None}])
def test_a_run_that_could_read_no_output_says_so_first_and_fails(replay, broken):
    result = replay(loans().assign(**broken), status=2)
    assert "None of the 600 predictions has an output" in result.stdout.splitlines()[1]


def test_a_run_that_could_read_no_label_fails(replay):
    assert "no outcome in" in replay(loans(), loans().assign(y_true="maybe"), status=2).stderr
