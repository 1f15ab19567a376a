"""NannyML's CBPE, for `benchmarks.estimation` to run with another interpreter.

Arguments: the reference, the stream and the file to write, all CSV; then the rows in a chunk.
"""

import sys

import nannyml
import pandas as pd

if __name__ == "__main__":
    reference, stream = (pd.read_csv(path) for path in sys.argv[1:3])
    for table in (reference, stream):
        table["predicted"] = (table.score >= 0.5).astype(int)
    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred="predicted",
        y_pred_proba="score",
        y_true="label",
        problem_type="classification_binary",
        chunk_size=int(sys.argv[4]),
    ).fit(reference[["score", "predicted", "label"]])
    chunks = estimator.estimate(stream).filter(period="analysis").to_df()
    chunks["accuracy", "value"].rename("accuracy").to_csv(sys.argv[3], index=False)
