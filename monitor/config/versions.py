"""The `versions` of a model's config."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.common.limits import MAX_COLUMNS
from monitor.common.settings import ConfigPath, Text, fold_case
from monitor.config.analyses.data_quality import DataQuality, DataQualityKeys

if TYPE_CHECKING:
    from monitor.config.model import ModelSettings

MAX_VERSIONS = 16
"""With a reference of their own, at one time, declared or not."""
Kind = Annotated[Literal["numeric", "categorical", "vector"], BeforeValidator(fold_case)]


class VersionSettings(DataQualityKeys):
    reference: ConfigPath | None = None
    """A table of this version's normal traffic. Without one it is learned from the version's own events,
    except that a version which sets only `threshold` or `data_quality` uses the model's file."""
    features: Annotated[dict[Text, Kind], Field(max_length=MAX_COLUMNS)] | None = None
    """The features to watch, each with its kind. By default they are those of the version's `reference`, or
    else the model's."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """Binary: the score from which this version predicts the positive class. By default it is the model's."""
    data_quality: DataQuality | None = DataQuality()
    """Rules that replace the model's for this version. If the key is left out, the model's apply."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(f"write {{reference: {value}}}")
        return {} if value is None else value

    def applied_to(self, model: "ModelSettings") -> "ModelSettings":
        """The settings under which this version is judged."""
        changes: dict[str, Any] = {"versions": {}, "on_new_version": "keep", "detectors": {}}
        if self.threshold is not None:
            changes["threshold"] = self.threshold
        given = self.model_fields_set
        if not given or given & {"reference", "features"}:
            changes["reference"] = self.reference
        if self.reference or self.features is not None:
            changes["features"] = self.features
        rules = self.data_quality if "data_quality" in given else model.data_quality
        # Volume and duplicates belong to the whole model.
        changes["data_quality"] = rules and rules.model_copy(
            update={"skip": (*rules.skip, "volume", "duplicates")}
        )
        return model.model_copy(update=changes)


def check_versions(model: "ModelSettings") -> None:
    for name, version in model.versions.items():
        if version.threshold is not None and not model.abilities.has_threshold:
            raise ValueError(f"versions.{name}.threshold: does not apply to a {model.task} model")
        rules = version.data_quality
        for column in filter(model.is_private, (*rules.formats, *rules.ranges) if rules else ()):
            raise ValueError(f"versions.{name}: {column} is private, so its values cannot be held to a rule")


def _named(versions: dict[str, VersionSettings]) -> dict[str, VersionSettings]:
    if "" in versions:
        raise ValueError("a version needs a name; predictions without one use the model's own settings")
    return versions


DeclaredVersions = Annotated[
    dict[Text, VersionSettings],
    Field(max_length=MAX_VERSIONS),
    BeforeValidator(lambda value: {} if value is None else value),
    AfterValidator(_named),
]
