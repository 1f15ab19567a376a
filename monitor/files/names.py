"""What a column's name says about it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from monitor.events.errors import shown

ENVELOPE = ("id", "timestamp", "model", "version")
CLASS_PREFIX = "score_"
STRUCTURED = ("ranking", "relevance", "references", "samples", "context", "logprobs", "inter_token_latency")
"""Fields that may be lists or objects, which a cell of text spells in JSON."""
VERBATIM = (*STRUCTURED, "text", "input", "edited")
"""Fields whose text is kept as it is, neither trimmed nor searched for words that mean no value."""
_FEATURE_PREFIX = "features."
_RESERVED = (*ENVELOPE, "label", "score", "prediction")
_CLASS = re.compile(r"(?:score_|scores\.)(.+)", re.IGNORECASE | re.DOTALL)
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Roles:
    """Each of these maps a name in the default layout to the column that holds it."""

    fields: dict[str, str]
    classes: dict[str, str]
    features: dict[str, str]

    @classmethod
    def of(cls, columns: Collection[str], task_fields: Collection[str], declared: Iterable[str] = ()) -> Self:
        """Features that are declared go by their declared names."""
        by_fold = {fold(name): name for name in columns}
        fields = {
            field: field if field in columns else by_fold[field]
            for field in (*ENVELOPE, *task_fields)
            if field in by_fold
        }
        rest = [name for name in columns if name not in fields.values() and not is_unnamed(name)]
        nested = {
            name.removeprefix(_FEATURE_PREFIX): name for name in rest if name.startswith(_FEATURE_PREFIX)
        }
        features = nested or {name.strip(): name for name in rest}
        spelled = {fold(name): name for name in features}
        chosen = {}
        for name in declared:
            if (found := name if name in features else spelled.get(fold(name))) in features:
                chosen[found] = name
        classes = {
            match[1]: name
            for name in rest
            if "scores" in task_fields and name not in chosen and (match := _CLASS.fullmatch(name.strip()))
        }
        taken = set(classes.values())
        return cls(
            fields,
            classes,
            {chosen.get(name, name): column for name, column in features.items() if column not in taken},
        )


def fold(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def list_names(columns: Collection[str]) -> str:
    return f"its columns are {', '.join(map(shown, list(columns)[:40]))}{', ...' * (len(columns) > 40)}"


def is_reserved(name: str) -> bool:
    return fold(name) in _RESERVED or bool(_CLASS.fullmatch(name.strip()))


def is_unnamed(name: str) -> bool:
    """As pandas' index is, and the empty column that a separator at the end of each line makes."""
    return bool(_INDEX.fullmatch(name))


def is_numeric_field(name: str, task: str) -> bool:
    return name.startswith("score") or (task == "regression" and name in ("prediction", "label"))
