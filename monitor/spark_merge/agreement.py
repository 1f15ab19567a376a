"""What the job and the daemon must agree on for their summaries to mean the same."""

from collections.abc import Mapping

from xxhash import xxh3_64

from monitor.common.units import format_duration
from monitor.config.model import ModelSettings
from monitor.model.monitor import ModelMonitor

_AS_TYPED = ("task", "positive_label", "scoring", "missing_outcome", "predictions_topic", "outcomes_topic")


def shape_of(settings: ModelSettings) -> dict[str, str]:
    """The settings that give the join's entries and the parts their meaning. A checkpoint fixes them."""
    horizon = "outcome_horizon" if settings.has_outcomes else "lateness"
    durations = {key: format_duration(getattr(settings, key)) for key in ("window", "step", horizon)}
    return {key: str(getattr(settings, key)) for key in _AS_TYPED} | durations


def differences(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted(key for key in {*one, *other} if one.get(key) != other.get(key))


def fingerprint(model: ModelMonitor) -> str:
    """Of all that shapes a `Measured`. Fitted sums are left out, since their last bits vary by machine."""
    settings, inputs = model.settings, model.drift.inputs
    rules = settings.data_quality and settings.data_quality.model_dump_json(exclude_defaults=True)
    chosen = (
        settings.threshold,
        settings.segments,
        settings.max_segments,
        settings.estimate_performance,
        rules,
    )
    digest = xxh3_64(repr((model.context.references.state.file_digest, chosen)).encode())
    for name, axis in inputs.grid.axes.items() if inputs else ():
        digest.update(name.encode() + axis.edges.tobytes())
    return digest.hexdigest()
