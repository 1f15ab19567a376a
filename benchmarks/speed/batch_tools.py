"""Evidently and NannyML on the same windows, handed ready-made tables: no Kafka, decoding or join.

Runs in an environment of its own, so it imports nothing else of the project.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

os.environ |= {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
warnings.simplefilter("ignore")


def evidently(reference, numeric, categorical):
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.presets import ClassificationPreset, DataDriftPreset

    task = BinaryClassification(target="label", prediction_probas="score")
    definition = DataDefinition(
        numerical_columns=numeric, categorical_columns=categorical, classification=[task]
    )
    normal = Dataset.from_pandas(reference, definition)
    report = Report([DataDriftPreset(), ClassificationPreset()])
    return lambda window: report.run(Dataset.from_pandas(window, definition), normal).dict()


def nannyml(reference, numeric, categorical):
    import nannyml as nml

    def with_class(rows):
        return rows.assign(predicted=(rows["score"] >= 0.5).astype(int))

    calculators = [
        nml.UnivariateDriftCalculator(
            column_names=numeric + categorical,
            continuous_methods=["kolmogorov_smirnov", "wasserstein", "jensen_shannon"],
            categorical_methods=["chi2", "jensen_shannon"],
            chunk_size=10_000,
        ),
        nml.PerformanceCalculator(
            metrics=["roc_auc", "accuracy", "f1", "precision", "recall"],
            y_true="label",
            y_pred="predicted",
            y_pred_proba="score",
            problem_type="classification_binary",
            chunk_size=10_000,
        ),
    ]
    for calculator in calculators:
        calculator.fit(with_class(reference))
    return lambda window: [calculator.calculate(with_class(window)) for calculator in calculators]


if __name__ == "__main__":
    reference, stream = (pd.read_parquet(path) for path in sys.argv[2:])
    names = [name for name in stream if name != "label"]
    kinds = [name for name in names if name[0] != "c"], [name for name in names if name[0] == "c"]
    score = {"evidently": evidently, "nannyml": nannyml}[sys.argv[1]](reference[stream.columns], *kinds)
    windows = [
        stream[first : first + 10_000].reset_index(drop=True) for first in range(0, len(stream), 10_000)
    ]
    score(windows[0])
    cpu, wall = time.process_time(), time.monotonic()
    for window in windows:
        score(window)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    print(json.dumps({"cpu": time.process_time() - cpu, "wall": time.monotonic() - wall, "peak": peak}))
