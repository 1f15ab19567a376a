"""A small wide table of a binary model, as a user might have it."""

import numpy as np
import pandas as pd
from click.testing import CliRunner

from monitor.cli import cli

# Analyses that these tests do not look at, and that would take most of their time.
QUICK = {
    "estimate_performance": False,
    "multivariate": False,
    "root_cause": False,
    "step": "6h",
    "window": "6h",
}


def loans(rows=600, seed=0, every="10min"):
    rng = np.random.default_rng(seed)
    scores = rng.beta(2, 4, rows).round(4)
    return pd.DataFrame(
        {
            "request_id": [f"r{seed}-{row:05}" for row in range(rows)],
            "created_at": pd.date_range("2024-03-01", periods=rows, freq=every),
            "amount": rng.lognormal(3, 0.5, rows).round(2),
            "country": rng.choice(["DE", "FR", "GB"], rows),
            "y_pred_proba": scores,
            "y_true": (rng.random(rows) < scores).astype(int),
        }
    )


def command(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
