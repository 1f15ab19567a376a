"""How the alert rules see a vector feature, and how what they find in its columns is told as one cause.

The rules know only numbers and categories. They watch the feature's columns, and their sentences about
"values" are then put into words about vectors, under the feature's own name.
"""

import re
from collections.abc import Collection, Iterable, Mapping

import msgspec
import numpy as np

from detectors.alerting.cause import Cause
from detectors.column import Categories, Column
from monitor.common.vectors import NORM, PARTS, STATUS, TOPIC, with_parts
from monitor.reference.vectors import FAULTS, OTHER_NORM, UNREADABLE, USABLE, ZEROS, VectorReference

_MISSING, _OTHER_LENGTH = "missing", "new categories"
_NEW_SUBJECT, _NEW_MODEL = "a new subject", "another embedding model"
_SCALING = "a change of scaling or normalisation"
# For each status, by the name that the drift rule has for it: what such vectors do, and what that looks like.
_STATUSES = {
    ZEROS: ("are all zeros", "a failed lookup or a default fill"),
    _OTHER_LENGTH: ("have a length other than {dimensions:,} dimensions", _NEW_MODEL),
    UNREADABLE: ("are not lists of finite numbers", "a change of format, or an overflow in the model"),
    OTHER_NORM: ("have a norm other than {norm:g}", _SCALING),
    _MISSING: ("are missing", "a failed lookup or a renamed field"),
}
_FAULT = "\0"
_SHARE = re.compile(
    r"(?P<share>\S+) of values (?P<words>.*), (?P<normal>normally [^;]*)(; this looks like .*)?"
)
_MEDIANS = re.compile(r"the median is (?P<now>\S+), normally (?P<normal>[^;]*);.*")
_REPEATS = re.compile(r"are [-\d][^ ]*|equal .*|repeat .*")


def columns_for_breaks(columns: Mapping[str, Column], vectors: Collection[str]) -> Mapping[str, Column]:
    """Each fault gets a column that is missing wherever it shows, since the rule is surest of that sign.

    The topic is left out: a new mix of topics is drift, and never a break.
    """
    if not vectors:
        return columns
    watched = dict(columns)
    for name in vectors:
        status = watched.pop(name + STATUS)
        assert isinstance(status, Categories)
        del watched[name + TOPIC]
        kinds = [each if each in (USABLE, *FAULTS) else _OTHER_LENGTH for each in status.names]
        for fault in _STATUSES:
            marks = np.array([np.nan if each == fault else 1.0 for each in (*kinds, _MISSING)])
            watched[name + STATUS + _FAULT + fault] = marks[status.codes]
    return watched


def as_features(
    causes: Iterable[Cause], vectors: Mapping[str, VectorReference], silenced: Collection[str]
) -> list[Cause]:
    """With at most one cause for each vector. Those of other columns pass unchanged."""
    if not vectors:
        return list(causes)
    owners, listed = _owners(vectors), list(causes)
    told: dict[str, Cause] = {}
    for cause in sorted(listed, key=_rank):
        column, _, fault = cause.column.partition(_FAULT)
        name = owners.get(column)
        if name is None or name in told or name in silenced or column in silenced:
            continue
        sentence = cause.summary.removeprefix(f"{cause.column}: ")
        if words := _reworded(sentence, column.removeprefix(name), fault, vectors[name], cause.broken):
            told[name] = msgspec.structs.replace(cause, column=name, summary=f"{name}: {words}")
    others = [cause for cause in listed if cause.column.partition(_FAULT)[0] not in owners]
    return sorted([*others, *told.values()], key=lambda cause: -cause.strength)


def ratios_by_feature(
    ratios: dict[str, float], vectors: Collection[str], silenced: Collection[str]
) -> dict[str, float]:
    """A vector is as near to firing as the nearest of its columns."""
    if not vectors:
        return ratios
    owners, merged = _owners(vectors), dict[str, float]()
    for key, ratio in ratios.items():
        column = key.partition(_FAULT)[0]
        name = owners.get(column, column)
        merged[name] = max(merged.get(name, 0.0), 0.0 if column in silenced else ratio)
    return merged


def muted_with_parts(muted: Collection[str], vectors: Collection[str]) -> set[str]:
    return {*muted, *with_parts(name for name in vectors if name in muted)}


def _owners(vectors: Iterable[str]) -> dict[str, str]:
    return {name + part: name for name in vectors for part in ("", *PARTS)}


def _rank(cause: Cause) -> tuple[bool, float]:
    """A fault in the vectors explains whatever else has moved."""
    return not cause.column.partition(_FAULT)[0].endswith(STATUS), -cause.strength


def _reworded(sentence: str, part: str, fault: str, vector: VectorReference, broken: bool) -> str | None:
    """None for what another of the feature's columns tells better."""
    measure = "norm" if part == NORM else "distance from the reference"
    cause = _SCALING if part == NORM else f"{_NEW_SUBJECT} or {_NEW_MODEL}" if broken else _NEW_SUBJECT
    if medians := _MEDIANS.fullmatch(sentence):
        is_closer = not part and float(medians["now"]) < float(medians["normal"])
        looks = "" if is_closer else f"; this looks like {cause}"
        return f"the median {measure} is {medians['now']}, normally {medians['normal']}{looks}"
    if not (match := _SHARE.fullmatch(sentence)):
        return sentence
    words = match["words"]
    value = words.removeprefix("are ").strip('"')
    if part == STATUS:
        words, cause = _STATUSES.get(fault or value, (f"are {value}", ""))
        words = words.format(dimensions=vector.dimensions, norm=vector.norm)
    elif value == _MISSING:
        return None
    elif part == TOPIC:
        words, cause = f"are in {value}", "a new mix of the reference's topics"
    elif not part and _REPEATS.fullmatch(words):
        words, cause = "repeat another", "a stuck value, a default fill or a stale cache"
    else:
        if not part and words.startswith(("are below", "are between")):
            cause = ""
        many = "norms" if part else "distances from the reference"
        is_bound = value.startswith(("above", "below", "at most", "between"))
        words = f"have a {measure} {value}" if is_bound else f"have {many} that {words}"
    return f"{match['share']} of vectors {words}, {match['normal']}" + (
        cause and f"; this looks like {cause}"
    )
