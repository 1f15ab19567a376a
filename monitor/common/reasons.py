"""Why a message is rejected. Each reason is a metric label, so none may be renamed."""

from typing import Literal, TypeAlias, get_args

Reason: TypeAlias = Literal[
    "malformed",
    "too_large",
    "too_deep",
    "too_many_features",
    "too_many_rows",
    "unknown_schema",
    "bad_envelope",
    "unpaired",
    "bad_rows",
    "missing_model",
    "missing_id",
    "bad_id",
    "missing_timestamp",
    "bad_timestamp",
    "future_timestamp",
    "bad_features",
    "missing_fields",
    "bad_outcome",
    "model_fault",
]
REASONS: tuple[str, ...] = get_args(Reason)
