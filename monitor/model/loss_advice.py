"""What an alert about lost events says: the likely cause, and the setting that helps."""

from monitor.common.units import DAY, HOUR, MINUTE, SECOND, format_duration
from monitor.config.model import ModelSettings
from monitor.model.lost_share import MAX_SHARE

TOO_OLD = "too_old"
_BACKFILL = "backfill"
_OVER = f"over {MAX_SHARE:.0%}"
_ROUND_SPANS = (10 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, DAY, 2 * DAY)
_LAYOUT = "map their fields under predictions or outcomes in the config"
_REJECTS = {
    "malformed": "They are not in the expected format; repair the producer, or set format",
    "unknown_schema": "The registry lacks their schema; check schema_registry and format",
    "bad_envelope": "They are not what the preset expects; check preset",
    "unpaired": "Requests and responses do not meet; log both to the same topic",
    "missing_id": "They have no id; map id, or set outcomes_topic: null if there are no outcomes",
    "bad_id": "Their ids are not short texts or numbers; map id",
    "missing_timestamp": "They have no time; map timestamp",
    "bad_timestamp": "Their times cannot be read; set timestamp_format",
    "future_timestamp": "They are dated ahead; repair the producer's clock, or set timezone or max_future",
    "bad_features": "Their features are not an object; map features, or set feature_names",
    "bad_outcome": "The task cannot use their labels; check task and positive_label",
}


def rounded(behind: int) -> str:
    """How far an event is behind its partition, as a `lateness` that would have covered it."""
    return next((format_duration(span) for span in _ROUND_SPANS if behind <= span), _BACKFILL)


def late(behind: str, settings: ModelSettings) -> str:
    lead = f"{_OVER} are late, and left out of drift."
    if behind == _BACKFILL:
        return (
            f"{lead} They are days older than those before them, as in a backfill or an unsorted table; "
            "replay those in order of time, or raise lateness to cover their age"
        )
    extent, target = (f"up to {behind} ", f" to {behind}") if behind else ("", "")
    return (
        f"{lead} They come {extent}out of order, as from an unsorted export or a clock that is off; "
        f"send them in order, or raise lateness from {format_duration(settings.lateness)}{target}"
    )


def orphaned(reason: str, settings: ModelSettings) -> str:
    lead, horizon = f"{_OVER} met no prediction, and are left out of performance.", settings.outcome_horizon
    if reason == TOO_OLD:
        return (
            f"{lead} They were already older than outcome_horizon ({format_duration(horizon)}), "
            "as in a backfill; replay those, or raise it"
        )
    return (
        f"{lead} Check that both sides have the same ids and that every prediction is logged; "
        f"if labels take longer than outcome_horizon ({format_duration(horizon)}), raise it"
    )


def rejected(reason: str, _settings: ModelSettings) -> str:
    if reason.startswith("too_"):
        advice = "They are past a limit on size; send smaller messages"
    else:
        advice = _REJECTS.get(reason, f"They are not laid out as expected; {_LAYOUT}")
    return f"{_OVER} are rejected, mostly as {reason}. {advice}. tidegauge check shows examples"


def unreadable(field: str, settings: ModelSettings) -> str:
    return (
        f"{_OVER} have a value in {field} that a {settings.task} model cannot have, so it is left out. "
        f"Repair the producer, or check task and the mapping of {field} under predictions"
    )
