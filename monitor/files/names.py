"""What a column's name says about it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from monitor.config.columns import GROUPED_FIELDS, Columns, named_columns
from monitor.events.errors import shown
from monitor.files.groups import Group, usual_group
from monitor.tasks.interface import Abilities
from monitor.tasks.weights import WEIGHT

ENVELOPE = ("id", "timestamp", "model", "version")
LABEL_TIME = "label_timestamp"
CLASS_PREFIX = "score_"
STRUCTURED = ("ranking", "relevance", "references", "samples", "context", "logprobs", "inter_token_latency")
"""Fields that may be lists or objects, which a text cell holds as JSON."""
VERBATIM = (*STRUCTURED, "text", "input", "edited")
"""Fields whose text is kept as it is, neither trimmed nor searched for words that mean no value."""
_FEATURE_PREFIX = "features."
_RESERVED = (*ENVELOPE, "label", "score", "prediction")
_CLASS = re.compile(r"(?:score_|scores\.)(.+)", re.IGNORECASE | re.DOTALL)
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Roles:
    """Which columns are event fields, class scores and features. Each dict maps a name to its column."""

    fields: dict[str, str]
    classes: dict[str, str]
    features: dict[str, str]
    groups: dict[str, Group]
    """The fields that have a column for each quantile or for each label."""

    def place(self, field: str) -> str | Group | None:
        """As `columns` would give it."""
        return (
            self.fields.get(field) or (self.classes if field == "scores" else self.groups.get(field)) or None
        )

    def columns_of(self, field: str) -> list[str]:
        return named_columns({field: self.place(field)})

    @classmethod
    def of(
        cls,
        columns: Collection[str],
        task_fields: Collection[str],
        declared: Iterable[str] = (),
        mapping: Columns | None = None,
    ) -> Self:
        """Names match whatever their letter case. A declared feature keeps the config's spelling.

        `mapping` is the model's `columns`. Where a table lacks a column named there, the field's own
        name is tried, so one config can read tables of both kinds.
        """
        mapping, declared = mapping or {}, list(declared)
        fields = _find_all(columns, {field: name for field, name in mapping.items() if isinstance(name, str)})
        mapped_classes = _find_all(columns, named if isinstance(named := mapping.get("scores"), dict) else {})
        rest = [name for name in columns if name not in {*fields.values(), *mapped_classes.values()}]
        named_features = set(map(normalize_name, declared))
        usual = [
            field
            for field in (*ENVELOPE, *{LABEL_TIME}.difference(declared), *task_fields)
            if field not in fields and (field not in mapping or (mapping[field] and field not in declared))
        ]
        fields |= _find_all(rest, dict(zip(usual, usual, strict=True)))
        rest = [name for name in rest if name not in fields.values() and not is_unnamed(name)]
        groups = _find_groups(rest, [field for field in usual if field not in fields], declared, mapping)
        grouped = {name for group in groups.values() for name in group.values()}
        rest = [name for name in rest if name not in grouped]
        # An amount at stake may be both the weight and a declared feature.
        if (weight := fields.get(WEIGHT)) and normalize_name(
            weight.removeprefix(_FEATURE_PREFIX)
        ) in named_features:
            rest.append(weight)
        nested = {
            name.removeprefix(_FEATURE_PREFIX): name for name in rest if name.startswith(_FEATURE_PREFIX)
        }
        features = nested or {name.strip(): name for name in rest}
        normal = {normalize_name(name): name for name in features}
        chosen = {}
        for name in declared:
            if (found := name if name in features else normal.get(normalize_name(name))) in features:
                chosen[found] = name
        classes = mapped_classes or {
            match[1]: name
            for name in rest
            if "scores" in task_fields and name not in chosen and (match := _CLASS.fullmatch(name.strip()))
        }
        taken = set(classes.values())
        if "horizon" in fields and "horizon" in declared:  # A forecaster often takes it as an input too.
            features.setdefault("horizon", fields["horizon"])
        return cls(
            fields,
            classes,
            {chosen.get(name, name): column for name, column in features.items() if column not in taken},
            groups,
        )


def _find_groups(
    columns: Collection[str], unplaced: Collection[str], declared: Collection[str], mapping: Columns
) -> dict[str, Group]:
    groups = {}
    for field in GROUPED_FIELDS:
        group = _find_all(columns, named) if isinstance(named := mapping.get(field), dict) else {}
        if not group and field in unplaced:
            features = set(map(normalize_name, declared))
            group = usual_group(field, [name for name in columns if normalize_name(name) not in features])
        if group:
            groups[field] = group
    return groups


def find_column(columns: Collection[str], name: str) -> str | None:
    """The column of this name, or else one that differs only in letter case or spacing."""
    if name in columns:
        return name
    return next((column for column in columns if normalize_name(column) == normalize_name(name)), None)


def _find_all(columns: Collection[str], names: dict[str, str]) -> dict[str, str]:
    return {key: column for key, name in names.items() if (column := find_column(columns, name)) is not None}


def normalize_name(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def list_names(columns: Collection[str]) -> str:
    return f"its columns are {', '.join(map(shown, list(columns)[:40]))}{', ...' * (len(columns) > 40)}"


def is_reserved(name: str) -> bool:
    return normalize_name(name) in _RESERVED or bool(_CLASS.fullmatch(name.strip()))


def is_unnamed(name: str) -> bool:
    """True for pandas' index, and for the empty column made by a separator at the end of each line."""
    return bool(_INDEX.fullmatch(name))


def is_numeric_field(name: str, abilities: Abilities) -> bool:
    return name.startswith("score") or (abilities.has_numeric_label and name in ("prediction", "label"))
