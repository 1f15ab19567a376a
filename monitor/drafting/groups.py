"""Recognising a forecast's quantiles and a multi-label model's scores and labels.

Their names are also usual for features, and for the labels of other tasks, so the values must agree too.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.config.columns import Columns, named_columns
from monitor.config.model import ModelSettings
from monitor.events.errors import shown
from monitor.files.cells import Cells
from monitor.files.gathering import TRUTH, label_names, read_labels
from monitor.files.groups import Group, names_a_forecast, quantile_groups
from monitor.files.names import find_column, list_names, normalize_name
from monitor.files.outputs import split_column
from monitor.files.printed import is_printed, parse_printed
from monitor.files.table import Table
from monitor.files.usual_names import plain_name, usual_field
from monitor.tasks.interface import Abilities
from monitor.tasks.levels import parse_level

_ROWS_TRIED = 2_000
_SCORE_WORDS = "scores?|probs?|proba|probability|probabilities|confidence|pred|predicted"
_SCORE_PREFIX = rf"(?:y_)?(?:pred_|predict_|predicted_)?(?:{_SCORE_WORDS}|p)[_.: ]"
_SCORE_COLUMNS = (
    re.compile(rf"(?P<affix>{_SCORE_PREFIX})(?P<label>.+)", re.I),
    re.compile(rf"(?P<label>.+?)(?P<affix>(?:_pred|_predicted)?[_. ](?:{_SCORE_WORDS}))", re.I),
)
_TRUE_WORDS = ("label", "labels", "y", "y_true", "true", "actual", "target", "truth", "gt", "is", "has")
_FLAG_COLUMNS = (
    *(f"{word}{mark}{{}}" for word in _TRUE_WORDS for mark in "_."),
    *(f"{{}}_{word}" for word in _TRUE_WORDS),
    "{}",
)
_LIST_COLUMNS = (
    "labels", "label", "true_labels", "actual_labels", "y_true", "targets", "target", "ground_truth",
    "actual",
    "actuals", "true_tags", "tags", "topics", "categories", "genres", "y",
)  # fmt: skip
_HORIZONS = re.compile(r"(forecast_)?horizon(_\w+)?|(steps|minutes|hours|days|weeks|months)_ahead|h")


class GroupRecogniser:
    def __init__(self, table: Table, settings: ModelSettings, given: Columns, task: Abilities | None) -> None:
        """`task` is that of the task which the user chose, if any."""
        self._table, self._settings, self._given, self._task = table, settings, given, task
        self._head = table.take(np.arange(min(len(table), _ROWS_TRIED)))

    def forecast(self) -> Columns | None:
        """`given` with the quantiles and the horizon, or None if the table is no forecast's."""
        if (self._task and not self._task.predicts_quantiles) or self._given.get("quantiles", "") is None:
            return None
        found = dict(self._given)
        if not (quantiles := found.get("quantiles") or self._quantiles()):
            self._refuse_unnamed_bounds()
            return None
        point = found.pop("prediction", None) or self._named("prediction", "median")
        if isinstance(quantiles, dict) and isinstance(point, str) and point not in quantiles.values():
            quantiles = quantiles if 0.5 in map(parse_level, quantiles) else quantiles | {"0.5": point}
        horizons = [name for name in self._free(self._table) if _HORIZONS.fullmatch(plain_name(name))]
        horizon: Columns = (
            {"horizon": max(horizons, key=lambda name: plain_name(name) == "horizon")} if horizons else {}
        )
        return horizon | found | {"quantiles": quantiles}

    def multilabel(self, labelled: Table | None = None) -> Columns | None:
        """Likewise with the scores and the labels, which are in `labelled` if they have their own table."""
        if self._task and not self._task.predicts_labels:
            return None
        labelled, found = self._table if labelled is None else labelled, dict(self._given)
        is_sure = self._task is not None or bool(found.get("labels"))
        candidates = list(self._scores())
        others = {field: place for field, place in found.items() if field not in ("score", "label")}
        for scores, names in candidates:
            for labels in self._labels(labelled, names, is_sure):
                if self._agree(labelled, labels, names, several=not is_sure):
                    return others | {"scores": scores, "labels": labels}
        if not candidates or not (is_sure or self._stands_alone(candidates[0][0])):
            return None
        named = found.get("labels") or found.get("label") or find_column(labelled.columns, "labels")
        return others | {"scores": candidates[0][0]} | ({"labels": named} if named else {})

    def scored_labels(self, scores: str | Group) -> list[str]:
        return list(scores if isinstance(scores, dict) else split_column(self._head, scores, parse_printed))

    def _free(self, table: Table) -> list[str]:
        taken = set(map(normalize_name, (*(self._settings.features or ()), *named_columns(self._given))))
        return [name for name in table.columns if normalize_name(name) not in taken]

    def _named(self, field: str, *others: str) -> str | None:
        names = self._free(self._table)
        return next((n for n in names if plain_name(n) in (field, *others) or usual_field(n) == field), None)

    def _has(self, *fields: str) -> bool:
        return any(self._given.get(field) or self._named(field) for field in fields)

    def _numbers(self, columns: Group) -> Array:
        return np.array(
            [Cells(self._head, name, self._settings.files).numbers()[0] for name in columns.values()]
        )

    def _quantiles(self) -> str | Group | None:
        free = self._free(self._table)
        name, groups = find_column(free, "quantiles"), list(quantile_groups(free).values())
        if not name and not groups:
            return None
        has_output = self._has("score", "scores", "prediction", "ranking", "text") or any(self._scores())
        if name:
            keys = split_column(self._head, name, parse_printed)
            if self._task or (keys and (not has_output or all(map(parse_level, keys)))):
                return name
        fitting = [group for group in groups if self._is_interval(group)] or (groups if self._task else [])
        if has_output and not self._task:
            fitting = [group for group in fitting if self._is_output(group)]
        fitting = [group for group in fitting if self._is_output(group)] or fitting
        if len(fitting) > 1:
            first, second = (shown(next(iter(group.values()))) for group in fitting[:2])
            raise InputError(
                f"{self._table.path}: the columns like {first} and those like {second} could each be the "
                "quantiles; name each level's column, as in --column quantiles.0.1=COLUMN"
            )
        return fitting[0] if fitting else None

    def _is_interval(self, group: Group) -> bool:
        """Its levels lie on both sides of the median, and the lowest quantile is nearly always lower."""
        levels = list(map(float, group))
        if not levels[0] < 0.5 < levels[-1]:
            return False
        low, *_, high = self._numbers(group)
        ends = (Cells(self._head, name, self._settings.files) for name in group.values())
        # Numbers in another notation count too, so that the error which explains them is raised.
        is_numeric = all(cells.holds_numbers() or cells.looks_numeric() for cells in ends)
        return is_numeric and bool(5 * (low > high).sum() <= (low <= high).sum())

    def _is_output(self, group: Group) -> bool:
        """By its names, or because its median is the table's prediction."""
        point = self._given.get("prediction") or self._named("prediction")
        if isinstance(point, str) and "0.5" in group:
            both = self._numbers({"point": point, "median": group["0.5"]})
            if np.array_equal(both[0], both[1], equal_nan=True):
                return True
        return any(map(names_a_forecast, group.values()))

    def _refuse_unnamed_bounds(self) -> None:
        bounds = [name for name in self._table.columns if re.search(r"(?i)(^|[_. -])(lo|low|lower)\b", name)]
        if self._task and bounds:
            raise InputError(
                f"{self._table.path}: {shown(bounds[0])} does not say its level; name each level's "
                f"column, as in --column quantiles.0.1={bounds[0]}; {list_names(self._table.columns)}"
            )

    def _scores(self) -> Iterator[tuple[str | Group, list[str]]]:
        """Each place that may hold a probability for each label, and those labels. The likeliest is first."""
        if place := self._given.get("scores") or self._given.get("score"):
            yield from [(place, names)] if (names := self.scored_labels(place)) else []
            return
        free, groups = self._free(self._table), dict[str, Group]()
        for name in free:
            if plain_name(name) in ("scores", "score", "probs") or usual_field(name) == "score":
                yield from [(name, names)] if len(names := self.scored_labels(name)) > 1 else []
            elif found := next(filter(None, (each.fullmatch(name.strip()) for each in _SCORE_COLUMNS)), None):
                groups.setdefault(found["affix"].lower(), {})[found["label"]] = name
        ranked = []
        for group in groups.values():
            numbers = self._numbers(group)
            inside = 2 * ((numbers < 0) | (numbers > 1)).sum(axis=1) <= (~np.isnan(numbers)).sum(axis=1)
            if (
                len(own := {label: group[label] for label, fits in zip(group, inside, strict=True) if fits})
                > 1
            ):
                ranked.append((bool((numbers[inside] % 1 > 0).any()), len(own), own))
        yield from (
            (group, list(group)) for *_, group in sorted(ranked, key=lambda each: each[:2], reverse=True)
        )

    def _labels(self, table: Table, scored: list[str], is_sure: bool) -> Iterator[str | Group]:
        if place := self._given.get("labels") or self._given.get("label"):
            if isinstance(place, dict) or place in table.columns:
                yield place
            return
        free = {normalize_name(name): name for name in self._free(table)}
        plain = {plain_name(name): name for name in free.values()}
        yield from (plain[name] for name in _LIST_COLUMNS if name in plain)
        # Beside a plain score or label, columns of 0 and 1 are features.
        for pattern in _FLAG_COLUMNS if is_sure or not self._has("score", "label") else ():
            names = {label: free.get(normalize_name(pattern.format(label))) for label in scored}
            group = {label: name for label, name in names.items() if name}
            if 2 * len(group) > len(scored):
                yield group

    def _agree(self, table: Table, labels: str | Group, scored: list[str], several: bool) -> bool:
        """Whether those are the scored labels. With `several`, some row must have more than one."""
        files = self._settings.files
        columns = list(labels.values()) if isinstance(labels, dict) else [labels]
        if not set(columns) <= table.columns.keys():
            return False
        rows = np.flatnonzero(Cells(table, columns[0], files).has_values())[:_ROWS_TRIED]
        head = table.select(columns).take(rows)
        if isinstance(labels, Mapping):
            texts = [Cells(head, name, files).texts(whole_floats=True).tolist() for name in columns]
            if any(
                2 * sum(text is None or text.lower() in TRUTH for text in own) < len(own) for own in texts
            ):
                return False
            flags = np.array([[TRUTH.get(str(text).lower(), False) for text in own] for own in texts], bool)
            return bool(flags.sum(axis=0).max(initial=0) > several)
        found = (label_names(row) for row in read_labels(head, labels, files, scored) if row is not None)
        cells = Cells(head, labels, files)
        is_list = cells.is_nested or any(is_printed(str(text)) for text in cells.column[:1].to_pylist())
        # Lists under this name leave no doubt. If they lack scores, reading them says so.
        known = None if is_list and plain_name(labels) == "labels" else set(scored)
        return any(len(names if known is None else names & known) > several for names in found)

    def _stands_alone(self, scores: str | Group) -> bool:
        """Probabilities that are the table's only output, and do not add up to 1 as those of classes do."""
        others = ("prediction", "label", "ranking", "text", *(["score"] if isinstance(scores, dict) else []))
        if self._has(*others):
            return False
        if isinstance(scores, dict):
            numbers = self._numbers(scores)
        else:
            parts = split_column(self._head, scores, parse_printed)
            head = self._head.with_columns(parts)
            numbers = np.array([Cells(head, name, self._settings.files).numbers()[0] for name in parts])
        return bool(np.mean(np.abs(np.nansum(numbers, axis=0) - 1) < 0.05) < 0.5)
