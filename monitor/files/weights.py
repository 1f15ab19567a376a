"""Reading the weights of a reference's rows."""

from typing import TYPE_CHECKING

import structlog

from detectors.column import Array
from detectors.weights import WeightSums
from monitor.common.errors import InputError
from monitor.config.model import ModelSettings
from monitor.events.errors import shown
from monitor.files.names import Roles
from monitor.tasks.weights import VALID_WEIGHT, WEIGHT, read_weights

if TYPE_CHECKING:
    from monitor.files.table import Table

log = structlog.get_logger()
_LEAST_EFFECTIVE_SHARE = 0.01


def reference_weights(table: "Table", roles: Roles, settings: ModelSettings) -> Array | None:
    """None unless the model is weighted and the table has weights. Many bad ones raise `InputError`."""
    from monitor.files.cells import Cells

    column = roles.fields.get(WEIGHT)

    def warn(problem: str) -> None:
        log.warning(
            problem, file=str(table.path), column=shown(column or settings.columns.get(WEIGHT) or WEIGHT)
        )

    if not settings.weighted:
        if column:
            warn("columns.weight names this column, but it is not used without weighted: true")
        return None
    if column is None or not (cells := Cells(table, column, settings.files)).present:
        warn("the reference has no weights, so each of its rows counts the same")
        return None
    if WEIGHT not in settings.columns and column in roles.features.values():
        warn("this feature is also taken for each row's weight; set columns.weight to confirm or change that")
    weights = read_weights(cells.checked_numbers())
    table.report_bad_values(column, weights.invalid, cells.present, f"which is not {VALID_WEIGHT}")
    if lacking := int((weights.missing | weights.invalid).sum()):
        warn(f"{lacking:,} of {len(table):,} rows have no usable weight, and count with a weight of 1")
    effective = WeightSums.of(weights.values).effective_rows
    if not effective:
        raise InputError(f"{table.path}: every weight in {shown(column)} is 0")
    if effective < _LEAST_EFFECTIVE_SHARE * len(table):
        warn(f"a few rows hold most of the weight: {len(table):,} rows are worth only {effective:,.0f}")
    return weights.values
