"""The `spark` section of a model's config, and what cannot be combined with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field, StringConstraints, ValidationInfo

from monitor.common.settings import Duration, Secret, Settings, TopicName
from monitor.common.units import SECOND
from monitor.config.analyses.registry import ANALYSES

if TYPE_CHECKING:
    from monitor.config.model import ModelSettings

Options = dict[str, bool | int | float | str | Secret]


def _url_or_beside_config(place: str, info: ValidationInfo) -> str:
    if ":/" in place:
        return place.rstrip("/")
    return str(Path((info.context or {}).get("folder", "")) / Path(place).expanduser())


class SparkSettings(Settings):
    summaries_topic: TopicName
    """The topic on which the job sends its summaries to the daemon. Models may share one."""
    checkpoint: Annotated[str, StringConstraints(min_length=1), AfterValidator(_url_or_beside_config)]
    """A URL that every executor can write to, or on one machine a folder. Each model needs its own."""
    batch_interval: Duration = 10 * SECOND
    """How often a batch starts, even when the topics are silent."""
    batch_events: int = Field(2_000_000, ge=1)
    """The most messages in a batch. It must exceed the traffic of one `batch_interval`."""
    conf: Options = Field(default_factory=dict)
    """Spark's own settings. Under `spark-submit`, give those of the driver's JVM as flags instead."""
    source_options: Options = Field(default_factory=dict)
    """Options of Spark's Kafka source, which gets `kafka.tls` and `kafka.sasl` but not `kafka.properties`."""


def unsupported(model: "ModelSettings") -> Iterator[str]:
    """Each setting that needs something which summaries cannot give, with the reason."""
    fixed = "the job cannot learn a reference, so it needs a reference file"
    single = "needs single events, and the daemon gets only summaries"
    if model.reference is None:
        yield f"a model without reference: {fixed}"
    if model.on_new_version == "relearn":
        yield f"on_new_version: relearn: {fixed}"
    if model.versions:
        yield "versions: the job summarises every prediction against one reference"
    if model.private:
        yield "private: the job would pass the values through Spark's files"
    for name in model.vector_features:
        yield f"features.{name}: vector: the sampled vectors would make the job's summaries too large"
    if model.weighted:
        yield "weighted: the job's summaries count each prediction once"
    if obstacle := model.abilities.spark_obstacle:
        yield f"task: {model.task}: {obstacle}"
    for analysis in ANALYSES:
        if not analysis.works_on_spark and analysis.enabled(model):
            keys = [key for key in analysis.keys.model_fields if key in model.model_fields_set]
            yield f"{' and '.join(keys) or analysis.name}: the {analysis.name} analysis {single}"
    if "kserve" in (model.predictions.preset, model.outcomes.preset):
        yield "preset: kserve: its requests and responses are paired in the daemon's state"
    for key in ("minPartitions", "maxRecordsPerPartition"):
        if model.spark and key.lower() in map(str.lower, model.spark.source_options):
            yield f"source_options.{key}: lateness is judged in each partition's order, so one task reads it"
