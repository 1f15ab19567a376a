"""A table as the tasks see it, when they look for their own kind of output."""

import numpy as np

from detectors.column import Array
from monitor.config.columns import Columns
from monitor.config.model import ModelSettings
from monitor.drafting.recognition import all_fields
from monitor.files.cells import Cells
from monitor.files.outputs import find_roles
from monitor.files.table import Table

SERVING_SIGNS = ("latency", "time_to_first_token", "inter_token_latency", "output_tokens")


class TableSample:
    """It follows the protocol `monitor.tasks.sample.Sample`."""

    def __init__(self, table: Table, settings: ModelSettings, columns: Columns) -> None:
        fields = (*all_fields(), *SERVING_SIGNS)
        self.table, self.roles = find_roles(table, fields, settings.features or (), columns)
        self._files = settings.files

    def _cells(self, field: str) -> Cells | None:
        column = self.roles.fields.get(field)
        return None if column is None else Cells(self.table, column, self._files)

    def has(self, field: str) -> bool:
        return field in self.roles.fields or field in self.roles.groups

    def texts(self, field: str) -> Array:
        cells = self._cells(field)
        return cells.texts(cells.is_whole_floats()) if cells else np.full(len(self.table), None)

    def numbers(self, field: str) -> Array | None:
        cells = self._cells(field)
        if cells is None or not (cells.holds_numbers() or (field == "score" and cells.looks_numeric())):
            return None
        return cells.numbers()[0]

    def holds_lists(self, field: str) -> bool:
        cells = self._cells(field)
        return cells is not None and any(isinstance(value, list) for value in cells.verbatim(field)[:1000])

    def class_scores(self) -> dict[str, Array]:
        classes = self.roles.classes
        return {name: Cells(self.table, column, self._files).numbers()[0] for name, column in classes.items()}
