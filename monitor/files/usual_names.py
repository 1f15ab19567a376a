"""The names that people and other tools give to ids, times, outputs and labels.

They include those of NannyML, Evidently, SageMaker's data capture, MLflow and Spark ML.
"""

import re

# For each field, groups of names. A name in an earlier group wins, and two in one group are ambiguous.
_NAMES = {
    "id": (
        "prediction_id request_id inference_id event_id client_request_id",
        "databricks_request_id trace_id identifier uuid row_id",
    ),
    "timestamp": (
        "prediction_timestamp prediction_time predicted_at scored_at inference_time inference_timestamp",
        "created_at event_time event_timestamp request_time request_timestamp timestamp_ms "
        "datetime date_time",
        "ts time",
        "date",
    ),
    "label_timestamp": (
        "label_time labelled_at labeled_at label_date outcome_timestamp outcome_time outcome_at "
        "actual_timestamp ground_truth_timestamp ground_truth_time",
    ),
    "version": ("model_version",),
    "model": ("model_name",),
    # A column that is named just `weight` is more often a feature.
    "weight": ("sample_weight sample_weights sampling_weight",),
    "score": (
        "y_pred_proba y_proba y_prob y_score proba prob probability pred_proba pred_prob predict_proba "
        "predicted_proba predicted_prob predicted_probability prediction_probability prediction_proba "
        "prediction_score predicted_score model_score probabilities",
    ),
    "prediction": (
        "y_pred y_hat yhat pred preds predictions predicted predicted_label predicted_class predicted_value "
        "prediction_label pred_label model_output",
        "output outputs decision",
    ),
    "label": (
        "y_true target targets labels true_label actual actuals actual_label ground_truth ground_truth_label "
        "ground_truth_data groundtruth",
        "outcome y",
    ),
}
USUAL_NAMES = {field: [group.split() for group in groups] for field, groups in _NAMES.items()}
# In the last group these are also ordinary words, and so may well name features.
_ORDINARY = {"output", "outputs", "decision", "outcome", "y"}
_HINTS = {
    "score": {"proba", "prob", "probability", "score", "confidence", "p"},
    "prediction": {"pred", "predicted", "prediction", "forecast", "estimate"},
    "label": {"label", "target", "actual", "truth", "true", "outcome"},
}
CLASS_COLUMN = re.compile(
    r"((?:y_)?(?:pred_|predict_|predicted_|prediction_)?(?:proba|prob|probability|score|p)[_. ])(.+)", re.I
)


def words(name: str) -> list[str]:
    """
    >>> words("PassengerId"), words("eventMetadata.inferenceTime"), words("Y TRUE")
    (['passenger', 'id'], ['event', 'metadata', 'inference', 'time'], ['y', 'true'])
    """
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)] or [""]


def plain_name(name: str) -> str:
    """In snake case. A name with a digit stays as it is, so that `target2` is not taken for `target`."""
    name = name.strip().removeprefix("eventMetadata.")
    return "_".join(words(name)) if re.fullmatch(r"[A-Za-z_ -]+", name) else name.lower()


def usual_field(name: str) -> str | None:
    """`score`, `prediction` or `label`, if a column of this name almost surely holds it."""
    plain = plain_name(name)
    if plain in _ORDINARY:
        return None
    return next((field for field in _HINTS if any(plain in group for group in USUAL_NAMES[field])), None)


def hinted_field(name: str) -> str | None:
    """`score`, `prediction` or `label`, if a word of the name suggests it, as in `churn_probability`."""
    return next((field for field, hints in _HINTS.items() if hints.intersection(words(name))), None)
