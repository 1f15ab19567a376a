from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from monitor.common.settings import Duration, Settings, fold_case
from monitor.common.units import MINUTE
from monitor.common.values import Side
from monitor.config.analyses.declaration import Declaration
from monitor.config.endpoint import BudgetSettings, EndpointSettings
from monitor.tasks.registry import TASKS

PLUGIN_GROUP = "tidegauge.scorers"
_EXTRA_MODULES = ("huggingface_hub", "safetensors", "tokenizers")
_MOST_SCORERS = 20
MAX_SCORER_DIMENSIONS = 8192

ScorerType = Literal[
    "field", "vector", "embedding", "bertscore", "moverscore", "answer_relevance", "faithfulness", "judge",
    "q2", "plugin",
]  # fmt: skip
Better = Literal["higher", "lower", "neither"]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]
_IN_WORKER = {"sample", "timeout"}
_NEURAL = _IN_WORKER | {"field", "model"}
_ASKING = _IN_WORKER | {"field", "endpoint", "budget", "label_field"}
# For each type: the keys that it takes, and those that it needs.
_KEYS: dict[ScorerType, tuple[set[str], set[str]]] = {
    "field": ({"field", "side", "better"}, {"field"}),
    "vector": ({"field", "dimensions"}, {"field", "dimensions"}),
    "embedding": (_NEURAL, {"sample"}),
    "bertscore": (_NEURAL | {"layer"}, {"sample"}),
    "moverscore": (_NEURAL | {"layer"}, {"sample"}),
    "answer_relevance": (_NEURAL, {"sample"}),
    "faithfulness": (_NEURAL, {"sample"}),
    "judge": (
        _ASKING | {"rubric", "scale", "logprobs", "fields", "better"},
        {"endpoint", "rubric", "sample"},
    ),
    "q2": (_ASKING | {"claims"}, {"endpoint", "sample"}),
    "plugin": (
        _IN_WORKER | {"plugin", "options", "fields", "outcome_fields", "better"},
        {"plugin", "sample"},
    ),
}
_SECOND_FIELD = {"answer_relevance": "input", "faithfulness": "context", "q2": "context"}
# For each built-in rubric: the fields that it reads beside the text.
_RUBRIC_FIELDS = {"factual": ("input", "context"), "relevant": ("input",), "refused": ("input",)}


class ScorerSettings(Settings):
    type: Annotated[ScorerType, BeforeValidator(fold_case)] = "field"
    """Where the score comes from."""
    field: Name = "text"
    """The field to read. `field` and `vector` scorers must name it, and plug-ins do not take it."""
    side: Annotated[Side, BeforeValidator(fold_case)] = "predictions"
    """For `field`: which event carries the score. An outcome that carries one needs no label."""
    better: Annotated[Better, BeforeValidator(fold_case)] = "higher"
    """For `field`, `plugin` and your own rubric: the good direction. Only the other alerts; with `neither`,
    both do."""
    dimensions: int | None = Field(None, ge=2, le=MAX_SCORER_DIMENSIONS)
    """Required for `vector`: the vectors' length. One of another length counts as `failed`."""
    sample: float = Field(1.0, gt=0, le=1)
    """Required for all but `field` and `vector`: the share of predictions to score, chosen by a hash of the
    id. A smaller sample lies within a larger one."""
    timeout: Duration = Field(MINUTE, gt=0)
    """For all but `field` and `vector`: how long one case may take, with all of its requests and retries."""
    model: Annotated[str, StringConstraints(min_length=1)] | None = None
    """For built-in models: a folder beside the config, or else a name on Hugging Face."""
    layer: int | None = Field(None, ge=1)
    """For `bertscore` and `moverscore`: the layer whose vectors are matched. For a model that you name, the
    default is its last."""
    plugin: Name | None = None
    """Required for `plugin`: the name of its entry point in the group `tidegauge.scorers`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """For `plugin`: the keyword arguments with which it is created."""
    fields: tuple[Name, ...] = Field(("text", "input", "context"), max_length=20)
    """For `plugin` and your own rubric: the prediction's fields that it is given."""
    outcome_fields: tuple[Name, ...] = Field((), max_length=20)
    """For `plugin`: the outcome's fields that it is given. A case waits for an outcome with one of them."""
    endpoint: EndpointSettings | None = None
    """Required for `judge` and `q2`: the language model that is asked."""
    budget: BudgetSettings = BudgetSettings()
    """For `judge` and `q2`: what this scorer may spend. Cases past it count as `over_budget`."""
    rubric: Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)] | None = None
    """Required for `judge`: `factual`, `relevant`, `refused`, or your own question about the text."""
    scale: int | None = Field(None, ge=2, le=10)
    """For your own rubric: grades are from 1 to this number, in place of yes (1) and no (0)."""
    logprobs: bool = False
    """For `judge`: weigh the grades by their probabilities, which the endpoint must be able to give."""
    claims: int = Field(5, ge=1, le=50)
    """For `q2`: the most sentences of a text that are checked. Each takes two or three requests."""
    label_field: Name | None = None
    """For `judge` and `q2`: the outcome's field in which people grade the same cases, for Cohen's kappa. By
    default it is the `label` of a text model, and `null` is none."""

    @property
    def good_direction(self) -> Better:
        return "lower" if self.type == "q2" or self.rubric == "refused" else self.better

    @property
    def in_worker(self) -> bool:
        return self.type not in ("field", "vector")

    @property
    def gives_vectors(self) -> bool:
        return self.type in ("vector", "embedding")

    @property
    def from_outcome(self) -> tuple[str, ...]:
        if self.type in ("bertscore", "moverscore"):
            return "references", "edited"
        return (self.field,) if self.side == "outcomes" else self.outcome_fields

    @property
    def from_prediction(self) -> tuple[str, ...]:
        if self.type == "plugin":
            return self.fields
        if self.rubric is not None:
            others = [name for name in _RUBRIC_FIELDS.get(self.rubric, self.fields) if name != "text"]
            return tuple(dict.fromkeys((*others, self.field)))
        if self.type in _SECOND_FIELD:
            return self.field, _SECOND_FIELD[self.type]
        return (self.field,) if self.side == "predictions" else ()

    @field_validator("model")
    @classmethod
    def _folder_beside_config(cls, model: str | None, info: ValidationInfo) -> str | None:
        if model is None:
            return None
        folder = Path((info.context or {}).get("folder", "")) / Path(model).expanduser()
        if folder.is_dir():
            return str(folder.resolve())
        if model.startswith((".", "/", "~")):
            raise ValueError(f"{folder} is not a folder")
        return model

    @field_validator("rubric")
    @classmethod
    def _built_in_or_a_question(cls, rubric: str | None) -> str | None:
        if rubric is None or rubric.lower() in _RUBRIC_FIELDS:
            return rubric and rubric.lower()
        if rubric.isascii() and " " not in rubric:
            raise ValueError(f"write one of {', '.join(_RUBRIC_FIELDS)}, or a whole question about the text")
        return rubric

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        taken, needed = _KEYS[self.type]
        if foreign := sorted(self.model_fields_set - taken - {"type"}):
            raise ValueError(f"a scorer of type {self.type} does not take {', '.join(foreign)}")
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        if absent := sorted(needed - given):
            raise ValueError(f"a scorer of type {self.type} needs {' and '.join(absent)}")
        if self.rubric in _RUBRIC_FIELDS and (fixed := sorted(given & {"scale", "fields", "better"})):
            raise ValueError(f"the rubric {self.rubric} does not take {', '.join(fixed)}")
        if self.logprobs and self.scale == 10:
            raise ValueError("logprobs needs a scale of at most 9, since 10 may be two tokens")
        if self.type == "plugin":
            if self.plugin not in (installed := entry_points(group=PLUGIN_GROUP).names):
                known = ", ".join(sorted(installed)) or "none"
                raise ValueError(
                    f"no package has a {PLUGIN_GROUP} entry point {self.plugin}; installed: {known}"
                )
        elif self.type == "moverscore" and not all(map(find_spec, (*_EXTRA_MODULES, "ot"))):
            raise ValueError("moverscore needs the moverscore extra: pip install 'tidegauge[moverscore]'")
        elif self.in_worker and not self.endpoint and not all(map(find_spec, _EXTRA_MODULES)):
            raise ValueError(f"{self.type} needs the neural extra: pip install 'tidegauge[neural]'")
        return self


class ScorerKeys(Settings):
    scorers: dict[Name, ScorerSettings] = Field({}, max_length=_MOST_SCORERS)
    """Further scores of each prediction, each under its name."""

    def predictions_fields(self) -> tuple[str, ...]:
        return tuple(field for scorer in self.scorers.values() for field in scorer.from_prediction)

    def outcomes_fields(self) -> tuple[str, ...]:
        labels = filter(None, map(self.label_field_of, self.scorers.values()))
        return (*(field for scorer in self.scorers.values() for field in scorer.from_outcome), *labels)

    def label_field_of(self, scorer: ScorerSettings) -> str | None:
        """Where people's grades of a scorer's cases are. Only a text's `label` rates the output itself."""
        if scorer.endpoint is None or "label_field" in scorer.model_fields_set:
            return scorer.label_field
        model = vars(self)
        rates_text = "text" in TASKS[model["task"]].prediction_fields and model["outcomes_topic"] is not None
        return "label" if rates_text and scorer.good_direction != "neither" else None

    @model_validator(mode="after")
    def _scorers_have_inputs(self) -> Self:
        for name, scorer in self.scorers.items():
            if (scorer.from_outcome or scorer.label_field) and vars(self).get("outcomes_topic") is None:
                raise ValueError(f"scorers: {name} reads outcomes, so it needs an outcomes_topic")
            if scorer.gives_vectors and f"{name}_topic" in self.scorers:
                raise ValueError(f"scorers: {name}_topic is a column of {name}; choose another name")
        return self


ANALYSIS = Declaration(
    name="scorers",
    keys=ScorerKeys,
    factory="monitor.analyses.scorers.analysis:Scorers",
    enabled=lambda model: model.scorers,
)
