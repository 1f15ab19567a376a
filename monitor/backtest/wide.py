"""One wide table as what the engine takes: a reference, predictions in order of time, and outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detectors.column import Array
from monitor.backtest.labels import LabelTable, read_ids
from monitor.backtest.split import RowClock, reference_rows
from monitor.common.errors import InputError
from monitor.common.units import DAY
from monitor.config.schema import Config
from monitor.drafting.draft import Draft
from monitor.drafting.recognition import flag, holds_dates
from monitor.drafting.timing import NO_TIME, label_keys, read_times
from monitor.events.errors import shown
from monitor.files.cells import Cells
from monitor.files.gathering import gather, with_json_labels
from monitor.files.names import LABEL_TIME
from monitor.files.outputs import find_roles
from monitor.files.reference import event_fields
from monitor.files.table import Table
from monitor.tasks.sample import Suggestion, commonest

# The columns that are added for the engine.
_ADDED = {"id": "tidegauge:id", "timestamp": "tidegauge:timestamp"}
# Each step takes a few milliseconds, however few rows it has.
_MOST_STEPS = 3_000


@dataclass(frozen=True)
class Request:
    """What the user gave."""

    table: Table
    reference: Table | None
    outcomes: Table | None
    reference_until: Any
    name: str | None
    chosen: Mapping[str, Any]
    """Keys of a model's config."""


class WideTable:
    """Raises `InputError` where the table is ambiguous or cannot be read."""

    def __init__(self, request: Request) -> None:
        self.notes: list[str] = []
        """What was assumed, and what the figures leave out."""
        self.clock: RowClock | None = None
        """Set if the table has no times."""
        self._request = request
        table, chosen, labels = request.table, request.chosen, None
        if request.outcomes is not None:
            labels = LabelTable(request.outcomes, table, chosen)
            table, chosen = labels.joined_to(table), {**chosen, "columns": labels.columns}
        self.draft = draft = Draft(table, chosen, request.name, request.reference)
        table, times = self._sorted(self._with_plain_labels(self._own_model(table)))

        if request.reference is None:
            early, why = reference_rows(table, times, draft.settings, request.reference_until)
            self.reference = self._with_times(table, times).take(np.flatnonzero(early))
            rows = np.flatnonzero(~early)
            table, times = table.take(rows), None if times is None else times[rows]
            self.notes.append(f"The reference is {why}. The figures cover the other {len(table):,} rows.")
        else:
            self.reference = self._with_plain_labels(self._own_model(request.reference))
        times = self._row_times(table) if times is None else times
        draft.fit_window(times[times != NO_TIME], _MOST_STEPS)

        self.roles = draft.roles(table)
        ids = self._ids(table, times, needed=labels is not None)
        self.predictions = _for_engine(table, ids, times, self.roles.fields.get("timestamp"))
        self.outcomes = self._outcomes(table, ids, times, labels)
        draft.fit_features(self.reference, table)
        self.predictions = self._used(self.predictions)
        self.reference = self._used(self.reference)

    def event_config(self, config: Config) -> Config:
        """The config with which `predictions` and `outcomes` are turned into messages."""
        settings = config.models[self.draft.name]
        columns = settings.columns | _ADDED | {"model": None, LABEL_TIME: None}
        models = {self.draft.name: settings.model_copy(update={"columns": columns})}
        return config.model_copy(update={"models": models})

    def _cells(self, table: Table, field: str) -> Cells | None:
        column = self.draft.roles(table).fields.get(field)
        return None if column is None else Cells(table, column, self.draft.settings.files)

    def _own_model(self, table: Table) -> Table:
        cells = self._cells(table, "model")
        names = commonest(texts := cells.texts()) if cells else []
        if len(names) < 2:
            return table
        if self._request.name not in names:
            raise InputError(
                f"{table.path} names several models, such as {shown(names[0])} and {shown(names[1])}; choose "
                f"one with --name, or give {flag('model', 'none')} if that column is a feature"
            )
        return table.take(np.flatnonzero(texts == self._request.name))

    def _with_plain_labels(self, table: Table) -> Table:
        settings = self.draft.settings
        if not settings.abilities.predicts_labels or not (
            column := self.draft.roles(table).fields.get("labels")
        ):
            return table
        split, roles = find_roles(table, event_fields(settings), settings.features or (), settings.columns)
        return with_json_labels(table, column, gather(split, roles, settings, ["labels"])["labels"])

    def _sorted(self, table: Table) -> tuple[Table, Array | None]:
        if (times := read_times(table, self.draft, "timestamp")) is None:
            self._refuse_unnamed_times(table)
            return table, None
        if times.max() < 365 * DAY:
            raise InputError(
                f"{table.path}: every time falls in 1970. If they are a spreadsheet's days, save them as "
                f"dates; if they only count the rows, give {flag('timestamp', 'none')}"
            )
        # Ties go by the id and then the other values, so that the order of the rows changes nothing.
        first = self.draft.roles(table).fields.get("id")
        others = sorted(table.columns, key=lambda name: name != first)
        keys = [times, *(table.columns[name] for name in others if _can_sort(table.columns[name]))]
        names = list(map(str, range(len(keys))))
        order = pc.sort_indices(pa.table(keys, names), [(name, "ascending") for name in names]).to_numpy()
        return table.take(order), times[order]

    def _refuse_unnamed_times(self, table: Table) -> None:
        settings, features = self.draft.settings, self.draft.roles(table).features
        dated = [shown(name) for name, column in features.items() if holds_dates(table, column, settings)]
        if dated and "timestamp" not in settings.columns:
            raise InputError(
                f"{table.path}: {' or '.join(dated)} may hold the time of each prediction; name that column "
                f"with {flag('timestamp')}, or give {flag('timestamp', 'none')} to go by the rows' order"
            )

    def _with_times(self, table: Table, times: Array | None) -> Table:
        """With its times in UTC, since sorting loses the order that tells repeated local hours apart."""
        column = self.draft.roles(table).fields.get("timestamp")
        return table if times is None or column is None else table.with_columns({column: _as_text(times)})

    def _row_times(self, table: Table) -> Array:
        self.draft.suggest(
            [Suggestion("window", "1h", "should hold 100 events or more; the rate is unknown")]
        )
        self.clock = RowClock(len(table), self.draft.settings.window, int(table.lines[0]), table.unit)
        if column := self.draft.roles(self.reference).fields.get("timestamp"):
            # Its norms for each hour of the day would not fit the made-up times.
            self.reference = self.reference.select(self.reference.columns.keys() - {column})
        self.notes.append(self.clock.explain())
        return self.clock.times()

    def _ids(self, table: Table, times: Array, needed: bool) -> Array:
        numbered = np.array([f"{table.unit} {line}" for line in table.lines.tolist()], object)
        if (cells := self._cells(table, "id")) is None:
            return numbered
        ids = read_ids(cells)
        ids = np.where(np.equal(ids, np.array(None)), numbered, ids)
        if needed or "id" in (self._request.chosen.get("columns") or {}):
            return ids
        versions = self._cells(table, "version")
        keys = list(zip(ids, versions.texts() if versions else ids, strict=True))
        if len(set(zip(keys, times.tolist(), strict=True))) > 1.01 * len(set(keys)):
            self.notes.append(
                "Ids recur at other times, as a customer's would, so each row counts by itself."
            )
            return numbered
        horizons = self._cells(table, "horizon") if self.draft.settings.abilities.predicts_quantiles else None
        if horizons and len(set(zip(keys, horizons.texts(), strict=True))) > len(set(keys)):
            self.notes.append("One id has several horizons, so each row counts by itself.")
            return numbered
        return ids

    def _outcomes(self, table: Table, ids: Array, times: Array, labels: LabelTable | None) -> Table | None:
        draft, settings = self.draft, self.draft.settings
        roles = draft.roles(table)
        present = [
            Cells(table, column, settings.files).has_values()
            for name in settings.task_type.outcome_fields
            for column in roles.columns_of(name)
        ]
        labelled = np.any(present, axis=0) if present else np.zeros(len(table), bool)
        label_times = None if self.clock else read_times(table, draft, LABEL_TIME)
        assumed = settings.missing_outcome == "negative"
        draft.suggest(label_keys(times, label_times, None if assumed else labelled))
        if not labelled.any() or not settings.has_outcomes:
            self.notes.append(
                f"No row has a label, so performance is not measured. Name them with {flag('label')}."
            )
            return None
        if label_times is None and not self.clock:
            self.notes.append(
                "Labels have no times, so each counts as known at once. Live, a performance alert will come "
                "later, by the labels' delay."
            )
        if labels is not None:
            in_reference = self._request.reference is None
            table, ids, times = labels.events(ids, times, self.reference if in_reference else None)
            label_times = None if self.clock else read_times(table, draft, LABEL_TIME)
            labelled = np.ones(len(table), bool)
        if label_times is not None:
            times = np.where(label_times == NO_TIME, times, label_times)
        rows = np.flatnonzero(labelled & (times != NO_TIME))
        rows = rows[times[rows].argsort(kind="stable")]
        roles = draft.roles(table)
        wanted = (*settings.task_type.outcome_fields, *settings.extra_fields("outcomes"))
        table = table.select(column for name in wanted for column in roles.columns_of(name))
        return _for_engine(table.take(rows), ids[rows], times[rows], None)

    def _used(self, table: Table) -> Table:
        """Without the columns that were left out. The engine would report them as new features."""
        roles = self.draft.roles(table)
        # A setting such as `segments` may name a column that is no feature.
        wanted = {*self.draft.feature_kinds, *_texts_in(self._request.chosen)}
        features = [column for name, column in roles.features.items() if name in wanted]
        dropped = {"id", "model", LABEL_TIME, *(["timestamp"] if _ADDED["id"] in table.columns else [])}
        fields = [column for name, column in roles.fields.items() if name not in dropped]
        fields += [column for group in roles.groups.values() for column in group.values()]
        return table.select([*fields, *roles.classes.values(), *features, *_ADDED.values()])


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for each in (*value, *(value.values() if isinstance(value, Mapping) else ())):
            yield from _texts_in(each)


def _can_sort(column: Any) -> bool:
    return not (pa.types.is_nested(column.type) or column.type == pa.null())


def _as_text(times: Array) -> Any:
    moments = pa.array(times, pa.timestamp("us"), mask=times == NO_TIME)
    return pc.binary_join_element_wise(moments.cast(pa.string()), "Z", "")


def _for_engine(table: Table, ids: Array, times: Array, written: str | None) -> Table:
    """A time that could not be read stays as it was `written`, so that its rejection can quote it."""
    texts = _as_text(times)
    if written is not None:
        texts = pc.coalesce(texts, table.columns[written].cast(pa.string()))
    return table.with_columns({_ADDED["id"]: pa.array(ids, pa.string()), _ADDED["timestamp"]: texts})
