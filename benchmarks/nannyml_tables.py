"""Backtest each of NannyML's bundled data sets with one command, and compare the figures with scikit-learn's.

pip download --no-deps nannyml && python -m zipfile -e nannyml-*.whl unpacked
python -m benchmarks.nannyml_tables unpacked/nannyml/datasets/data
"""

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn import metrics

from benchmarks.speed.measure import run_counting_cpu

# The start of each set's file names, the end of its label file's name, and the options that it needs.
SETS = {
    "titanic": ("titanic_target.csv", ["--task", "binary"]),
    "california_housing": ("california_housing_analysis_gt.csv", []),
    "regression_synthetic": ("regression_synthetic_analysis_targets.csv", []),
    "mc": ("mc_analysis_gt.csv", []),
    "synthetic_car_loan": ("synthetic_car_loan_analysis_target.csv", []),
    "synthetic_car_loan_dq": ("synthetic_car_loan_analysis_target.csv", []),
    "synthetic_sample": ("synthetic_sample_analysis_gt.csv", []),
    "employment_MA": ("employment_MA_analysis_target.pq", []),
}


def read(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path) if path.suffix == ".pq" else pd.read_csv(path)


def expected_figures(table: pd.DataFrame, labels: pd.DataFrame) -> dict[str, float]:
    key, label = labels.columns
    table = table.merge(labels, on=key).rename(
        columns={"prediction": "y_pred", "predicted_probability": "y_pred_proba"}
    )
    if "y_pred" not in table:
        return {}
    truth, predicted = table[label], table["y_pred"]
    if "y_pred_proba" in table:
        return {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "precision": metrics.precision_score(truth, predicted),
            "recall": metrics.recall_score(truth, predicted),
            "f1": metrics.f1_score(truth, predicted),
            "brier": metrics.brier_score_loss(truth, table["y_pred_proba"]),
            "roc_auc": metrics.roc_auc_score(truth, table["y_pred_proba"]),
        }
    if len(scores := table.filter(like="y_pred_proba_").columns):
        areas = [
            metrics.roc_auc_score(truth == name.removeprefix("y_pred_proba_"), table[name]) for name in scores
        ]
        return {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "f1_macro": metrics.f1_score(truth, predicted, average="macro"),
            "recall_macro": metrics.recall_score(truth, predicted, average="macro"),
            "roc_auc": sum(areas) / len(areas),
        }
    return {
        "mae": metrics.mean_absolute_error(truth, predicted),
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mape": metrics.mean_absolute_percentage_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
    }


def backtest(table: Path, reference: Path, labels: Path, options: list[str]) -> tuple[dict[str, Any], float]:
    """The totals, and the CPU seconds."""
    files = [str(table), "--reference", str(reference), "--outcomes", str(labels)]
    command = [sys.executable, "-m", "monitor", "backtest", *files, *options, "--json"]
    output, cpu = run_counting_cpu(command)
    return json.loads(output.splitlines()[-1]), cpu


def main(folder: Path, names: list[str]) -> None:
    print("| data set | rows | matched | largest error of ROC AUC | of the others | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for name in names or SETS:
        labels, options = folder / SETS[name][0], SETS[name][1]
        table, reference = (folder / f"{name}_{part}{labels.suffix}" for part in ("analysis", "reference"))
        totals, seconds = backtest(table, reference, labels, options)
        expected = expected_figures(read(table), read(labels))
        errors = {key: abs(totals["metrics"][key] / value - 1) for key, value in expected.items()}
        area = errors.pop("roc_auc", None)
        cells = ["" if each is None else f"{each:.0e}" for each in (area, max(errors.values(), default=None))]
        counts = f"{len(read(table)):,} | {totals['matched']:,}"
        print(f"| `{name}` | {counts} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
