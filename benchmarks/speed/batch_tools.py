"""Evidently and NannyML on a table's daily windows. Prints each day's ROC AUC, to show that they agree.

Runs in an environment of its own, so it imports nothing else of the project.
"""

import json
import os
import sys
import warnings

import pandas as pd

os.environ |= {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
warnings.simplefilter("ignore")


def evidently(reference, stream, numeric, categorical):
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.presets import ClassificationPreset, DataDriftPreset

    task = BinaryClassification(target="label", prediction_probas="score")
    definition = DataDefinition(
        numerical_columns=numeric, categorical_columns=categorical, classification=[task]
    )
    columns = [*numeric, *categorical, "label"]
    normal = Dataset.from_pandas(reference[columns], definition)
    report = Report([DataDriftPreset(), ClassificationPreset()])
    for _, window in stream.groupby(stream["timestamp"].dt.date):
        figures = report.run(Dataset.from_pandas(window[columns], definition), normal).dict()["metrics"]
        yield next(each["value"] for each in figures if each["metric_name"].startswith("RocAuc("))


def nannyml(reference, stream, numeric, categorical):
    import nannyml as nml

    reference, stream = (
        rows.assign(predicted=(rows["score"] >= 0.5).astype(int)) for rows in (reference, stream)
    )
    daily = {"timestamp_column_name": "timestamp", "chunk_period": "D"}
    drift = nml.UnivariateDriftCalculator(
        column_names=numeric + categorical,
        continuous_methods=["kolmogorov_smirnov", "wasserstein", "jensen_shannon"],
        categorical_methods=["chi2", "jensen_shannon"],
        **daily,
    )
    performance = nml.PerformanceCalculator(
        metrics=["roc_auc", "accuracy", "f1", "precision", "recall"],
        y_true="label",
        y_pred="predicted",
        y_pred_proba="score",
        problem_type="classification_binary",
        **daily,
    )
    drift.fit(reference).calculate(stream)
    figures = performance.fit(reference).calculate(stream).filter(period="analysis").to_df()
    return figures["roc_auc", "value"]


if __name__ == "__main__":
    reference, stream = (pd.read_parquet(path).drop(columns="id") for path in sys.argv[2:])
    for rows in (reference, stream):
        rows["timestamp"] = rows["timestamp"].dt.tz_localize(None)
    names = [name for name in stream if name not in ("label", "timestamp")]
    numeric = [name for name in names if pd.api.types.is_numeric_dtype(stream[name])]
    tool = {"evidently": evidently, "nannyml": nannyml}[sys.argv[1]]
    print(json.dumps(list(tool(reference, stream, numeric, [name for name in names if name not in numeric]))))
