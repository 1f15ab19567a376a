"""Reading a model's reference from a file."""

import unicodedata
from collections import Counter
from itertools import repeat
from operator import is_not
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import structlog

from detectors.column import Array
from monitor.common.errors import InputError
from monitor.common.limits import MAX_COLUMN_NAME_LENGTH, MAX_COLUMNS
from monitor.common.units import DAY, HOUR
from monitor.common.vectors import usual_length
from monitor.config.analyses.scorers import MAX_SCORER_DIMENSIONS
from monitor.config.model import ModelSettings
from monitor.events.errors import shown
from monitor.events.serving import PREFIX as SERVING_PREFIX
from monitor.events.serving import read_serving
from monitor.events.times import explain_time, to_micros_in_order
from monitor.files.loading import load_table
from monitor.files.names import CLASS_PREFIX, VERBATIM, is_numeric_field, is_reserved, list_names
from monitor.files.reference_outcomes import read_outcomes
from monitor.files.usual_names import usual_field
from monitor.files.weights import reference_weights
from monitor.reference.data import Labelled, ReferenceData, Rows
from monitor.state.frame import boxed
from monitor.tasks.binary import explain_conflicts
from monitor.tasks.fields import table_fields
from monitor.tasks.interface import Fields, Task
from monitor.tasks.weights import WEIGHT

if TYPE_CHECKING:
    from monitor.files.cells import Cells
    from monitor.files.table import Table

log = structlog.get_logger()
_MOST_YEARS_FROM_MEDIAN = 30
_LATEST = 1_000 * 365 * DAY


def read_reference(path: Path, settings: ModelSettings) -> ReferenceData:
    """A few bad values are left out with a warning. Anything worse raises `InputError`."""
    data = _ReferenceReader(load_table(path, settings.files.encoding), settings, owns_table=True).read()
    task = settings.create_task()
    if data.labelled is not None and task.most_reference_pairs:
        data.labelled = (
            _score_pairs(data.labelled, task, task.most_reference_pairs) if settings.has_outcomes else None
        )
    return data


def event_fields(settings: ModelSettings) -> tuple[str, ...]:
    """The columns that are not features: the fields that the task and the analyses read.

    An analysis's field that the user has declared as a feature stays a feature.
    """
    task = settings.create_task()
    extra = settings.extra_fields("predictions") + settings.extra_fields("outcomes")
    undeclared = tuple(name for name in extra if name == WEIGHT or name not in (settings.features or ()))
    return task.prediction_fields + task.outcome_fields + undeclared


def to_reference(table: "Table", settings: ModelSettings) -> ReferenceData:
    return _ReferenceReader(table, settings).read()


def events_per_hour(times: Array | None) -> float | None:
    """The earliest and latest 1% of the times are left out, so that one wrong timestamp has no effect."""
    if times is None:
        return None
    inner = np.sort(times)[len(times) // 100 : len(times) - len(times) // 100]
    span = int(inner[-1] - inner[0])
    return (len(inner) - 1) * HOUR / span if span else None


class _ReferenceReader:
    def __init__(self, table: "Table", settings: ModelSettings, *, owns_table: bool = False) -> None:
        """If it `owns_table`, it gives up each feature's column once that is read, to save memory."""
        from monitor.files.outputs import find_roles

        self._owns_table = owns_table
        self.settings = settings
        self.task = settings.create_task()
        self.fields = self.task.prediction_fields + self.task.outcome_fields
        self.table, self.roles = find_roles(
            table, event_fields(settings), settings.features or (), settings.columns
        )

    def read(self) -> ReferenceData:
        self._warn_of_several_models()
        self._warn_of_absent_columns()
        times = self._times()
        features = self._features()
        outputs, labelled = self._outputs(times)
        outputs |= self._serving()
        if not features and not outputs:
            columns = list_names(self.table.columns)
            raise InputError(f"{self.table.path} holds neither features nor outputs; {columns}")
        weights = reference_weights(self.table, self.roles, self.settings)
        if labelled is not None and weights is not None:
            labelled.event_weights = weights[labelled.keys]
        rows = Rows(features, outputs, times, event_weights=weights, fields=self._scorer_vectors())
        return ReferenceData(rows, labelled)

    def _cells(self, column: str) -> "Cells":
        from monitor.files.cells import Cells

        return Cells(self.table, column, self.settings.files)

    def _warn(self, problem: str, column: str, **details: object) -> None:
        log.warning(problem, file=str(self.table.path), column=shown(column), **details)

    def _warn_of_several_models(self) -> None:
        if (column := self.roles.fields.get("model")) and len(set(self._cells(column).texts()) - {None}) > 1:
            self._warn("the rows name several models, and all of them are read", column)

    def _warn_of_absent_columns(self) -> None:
        for field, name in self.settings.columns.items():
            if name is not None and not self.roles.place(field) and field in (*self.fields, "timestamp"):
                self._warn(f"the reference lacks the column that columns.{field} names", str(name))

    def _times(self) -> Array | None:
        """Each row's time. Rows whose time cannot be read are removed from `self.table`."""
        if not (column := self.roles.fields.get("timestamp")) or not (cells := self._cells(column)).present:
            return None
        if self.settings.timestamp_format or (times := cells.instants()) is None:
            values = cells.column.to_pylist()
            times, bad = to_micros_in_order(values, self.settings.timezone, self.settings.timestamp_format)
            if bad.any():
                problem = f"and {explain_time(values[int(bad.argmax())])}"
                self.table.report_bad_values(column, bad, len(bad), problem)
                self.table, times = self.table.take(np.flatnonzero(~bad)), times[~bad]
        # Such as 9999-12-31 for "never". Bands are fitted by day, and local times end in the year 9999.
        stray = (np.abs(times - np.median(times)) > _MOST_YEARS_FROM_MEDIAN * 365 * DAY) | (times > _LATEST)
        if stray.any():
            self.table.report_bad_values(column, stray, len(stray), "a time too far off to be real")
            self.table, times = self.table.take(np.flatnonzero(~stray)), times[~stray]
        if times.max() < 365 * DAY:
            self._warn(
                "every time falls in 1970; if these are a spreadsheet's days, save them as dates", column
            )
        return times

    def _features(self) -> dict[str, Array]:
        from monitor.files.vectors import holds_vectors, read_vectors

        declared = self.settings.features
        if declared is None and len(self.roles.features) > MAX_COLUMNS:
            raise InputError(
                f"{self.table.path} has over {MAX_COLUMNS:,} features; list those to watch under features"
            )
        features, roles = {}, self.roles
        readers = Counter([*roles.features.values(), *roles.fields.values(), *roles.classes.values()])
        for name in self.roles.features if declared is None else declared:
            if (column := self.roles.features.get(name)) is None:
                fix = f"; that name is reserved, so call it features.{name}" if is_reserved(name) else ""
                columns = list_names(self.table.columns)
                raise InputError(f"{self.table.path} lacks the feature {shown(name)}{fix}; {columns}")
            cells = self._cells(column)
            if declared[name] == "vector" if declared is not None else holds_vectors(cells):
                if self.settings.spark:
                    self._warn("left out a vector, since spark does not work with vector features", column)
                else:
                    features[name] = read_vectors(self.table, column, self.settings.files)
                continue
            if declared is not None:
                numeric = declared[name] == "numeric"
            elif (
                not cells.present or cells.is_nested or cells.holds_json or len(name) > MAX_COLUMN_NAME_LENGTH
            ):
                self._warn("left out a column that is empty, nested or has too long a name", column)
                continue
            elif not (numeric := cells.holds_numbers()) and cells.looks_numeric():
                self._warn("numbers stored as text are categories, unless declared numeric", column)
            if declared is None and (field := usual_field(name)):
                self._warn(f"read as a feature; if it is the {field}, set columns.{field}", column)
            features[name] = cells.checked_numbers() if numeric else self._categories(cells, column)
            del cells
            if self._owns_table and readers[column] == 1:
                self.table.release(column)
        return features

    def _scorer_vectors(self) -> dict[str, Array]:
        """A scorer can also learn from the stream, so a column that it cannot use is only a warning."""
        from monitor.files.vectors import read_vectors

        found = {}
        for scorer in self.settings.scorers.values():
            column = self.roles.fields.get(scorer.field)
            if scorer.type != "vector" or not scorer.dimensions or column is None:
                continue
            try:
                vectors = read_vectors(self.table, column, self.settings.files, MAX_SCORER_DIMENSIONS)
                if (length := usual_length(vectors)) != scorer.dimensions:
                    raise InputError(f"they have {length:,} dimensions, and the scorer {scorer.dimensions:,}")
                found[scorer.field] = vectors
            except InputError as error:
                self._warn(
                    "a scorer cannot use these vectors, and learns from the stream", column, cause=str(error)
                )
        return found

    def _categories(self, cells: "Cells", column: str) -> Array:
        if whole_floats := cells.is_whole_floats():
            self._warn("every value ends in .0, which is dropped, so that 3.0 matches the number 3", column)
        if words := cells.possible_missing_words():
            self._warn("read as categories; if they mean no value, set files.missing", column, values=words)
        texts = cells.texts(whole_floats)
        if alike := _similar_categories(texts):
            self._warn("these look alike, but are different categories", column, values=shown(alike))
        return texts

    def _outputs(self, times: Array | None) -> tuple[dict[str, Array], Labelled | None]:
        from monitor.files.gathering import gather

        gathered = gather(self.table, self.roles, self.settings, self.fields)
        columns = {name: self.roles.fields[name] for name in self.fields if name in self.roles.fields}
        columns |= {name: self.roles.columns_of(name)[0] for name in gathered}
        columns |= {CLASS_PREFIX + name: column for name, column in self.roles.classes.items()}
        raw = {
            name: boxed(gathered[name]) if name in gathered else self._field(name, column)
            for name, column in columns.items()
        }
        fields, _ = self.task.read_table(raw)
        read = self.task.read_predictions(fields)
        traffic = self._traffic(fields, times) if raw and self.task.reads_traffic else {}
        outputs = {
            name: values for name, values in (read.columns | traffic).items() if _present(values).any()
        }
        for name in sorted(read.invalid_rows.keys() & raw.keys()):
            problem = f"which is no usable {name}" + "; in CSV, write a list as JSON" * (name != "text")
            self.table.report_bad_values(
                columns[name], read.invalid_rows[name], int(_present(raw[name]).sum()), problem
            )
        for name in raw.keys() & read.columns.keys():
            given = _present(raw[name])
            expected = "from 0 to 1" if name.startswith("score") else "a class; set positive_label"
            bad = given & ~_present(read.columns[name])
            self.table.report_bad_values(columns[name], bad, int(given.sum()), f"which is not {expected}")
        if read.conflicts is not None and (count := int(read.conflicts.sum())):
            self._warn(explain_conflicts(count, self.settings.threshold), columns["prediction"])
        if not outputs:
            names = [
                f"{CLASS_PREFIX}CLASS" if name == "scores" else name
                for name in self.task.output_fields[: 1 if self.task.reads_traffic else None]
            ]
            self._warn("the model's output is absent, so it has no reference", " or ".join(names))
            return outputs, None
        labels = [name for name in self.task.outcome_fields if name in raw]
        if not labels:
            return outputs, None
        outcomes, usable = read_outcomes(self.task, fields)
        given = np.any([_present(raw[name]) for name in labels], axis=0)
        bad = given & ~usable
        self.table.report_bad_values(
            columns[labels[0]], bad, int(given.sum()), f"but {outcomes[bad.argmax()]}"
        )
        kept = usable & np.fromiter(map(is_not, read.payloads, repeat(None)), bool, len(usable))
        if not kept.any():
            return outputs, None
        outcomes = outcomes[kept]
        if len(outcomes) > 1 and all(outcome == outcomes[0] for outcome in outcomes):
            hint = "; check positive_label" if self.settings.positive_label is not None else ""
            self._warn(f"every row has the same outcome{hint}", columns[labels[0]])
        times = None if times is None else times[kept]
        return outputs, Labelled(boxed(read.payloads)[kept], outcomes, times, keys=np.flatnonzero(kept))

    def _traffic(self, fields: Fields, times: Array | None) -> dict[str, Array]:
        names = list(map(str, range(len(self.table))))
        times = np.zeros(len(names), np.int64) if times is None else times
        return self.task.traffic_columns(names, times, fields, self.task.traffic_memory())

    def _serving(self) -> dict[str, Array]:
        columns = {
            name: self.roles.fields[name]
            for name in self.settings.serving_fields
            if name in self.roles.fields
        }
        if not columns or self.settings.serving is None:
            return {}
        raw = {
            name: self._field(name, column)
            if name in (*VERBATIM, "error")
            else self._cells(column).checked_numbers()
            for name, column in columns.items()
        }
        read = read_serving(table_fields(raw, self.settings.serving_fields)[0], self.settings.serving)
        for name in columns.keys() & read.invalid.keys():
            present = int(_present(raw[name]).sum())
            self.table.report_bad_values(
                columns[name], read.invalid[name], present, "which is not a number from 0 up"
            )
        # A file without an error column has an unknown error rate, not a rate of zero.
        unknown = () if "error" in columns else (f"{SERVING_PREFIX}error",)
        return {
            name: values
            for name, values in read.columns.items()
            if name not in unknown and _present(values).any()
        }

    def _field(self, name: str, column: str) -> Array:
        cells = self._cells(column)
        if name in VERBATIM:
            return cells.verbatim(name)
        if is_numeric_field(name, self.settings.abilities):
            return cells.checked_numbers()
        return (
            self._categories(cells, column)
            if cells.possible_missing_words()
            else cells.texts(cells.is_whole_floats())
        )


def _score_pairs(pairs: Labelled, task: Task, most: int) -> Labelled:
    """Score at most `most` evenly spaced pairs now, so that their scores are stored and their text is not."""
    from monitor.files.corpus import read_column

    task.prepare()
    task.load_files(read_column)
    rows = np.unique(np.linspace(0, len(pairs.payloads) - 1, most).astype(np.int64))
    payloads, outcomes = task.condense(pairs.payloads[rows].tolist(), pairs.outcomes[rows].tolist())
    optional = (pairs.times, pairs.weights, pairs.keys, pairs.event_weights)
    return Labelled(
        boxed(payloads), boxed(outcomes), *(None if each is None else each[rows] for each in optional)
    )


def _present(column: Array) -> Array:
    present: Array = np.not_equal(column, np.array(None)) if column.dtype == object else ~np.isnan(column)
    return present


def _similar_categories(texts: Array) -> list[str] | None:
    distinct = set(texts.tolist()) - {None}
    seen: dict[str, str] = {}
    # Among very many categories, such as ids, two may look alike by chance.
    for text in sorted(distinct) if len(distinct) <= 1000 else ():
        first = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().strip().rstrip("."), text)
        if first != text:
            return [first, text]
    return None
