"""A table's times, and the keys that say how late its labels come and how many do."""

import math
from collections.abc import Iterator

import numpy as np

from detectors.column import Array
from monitor.common.units import DAY
from monitor.drafting.draft import Draft
from monitor.events.times import explain_time, to_micros_in_order
from monitor.files.cells import Cells
from monitor.files.table import Table
from monitor.tasks.sample import Suggestion

NO_TIME = -1
_USUAL_HORIZON_DAYS = 7
_LONGEST_HORIZON_DAYS = 730


def read_times(table: Table, draft: Draft, field: str) -> Array | None:
    """Each row's time, or `NO_TIME` where it has none that can be read. None if no row has a value."""
    if (column := draft.roles(table).fields.get(field)) is None:
        return None
    settings = draft.settings
    cells = Cells(table, column, settings.files)
    if not cells.present:
        return None
    values = cells.column.to_pylist()
    times, bad = to_micros_in_order(values, settings.timezone, settings.timestamp_format)
    unreadable = bad & np.not_equal(cells.texts(), np.array(None)) if bad.any() else bad
    if bad.all() or 2 * unreadable.sum() > cells.present:
        first = int(unreadable.argmax())
        table.report_bad_values(
            column, unreadable | bad.all(), cells.present, f"and {explain_time(values[first])}"
        )
    return np.where(bad, NO_TIME, times)


def label_keys(
    times: Array | None, label_times: Array | None, labelled: Array | None = None
) -> Iterator[Suggestion]:
    """The arguments have a value for each prediction. `labelled` says which have a label."""
    days, remark = _USUAL_HORIZON_DAYS, "how long a prediction waits for its outcome"
    if times is not None and label_times is not None:
        delays = (label_times - times)[(times != NO_TIME) & (label_times != NO_TIME)]
        longest = int(delays[delays <= _LONGEST_HORIZON_DAYS * DAY].max(initial=0))
        if longest > days * DAY:
            days = math.ceil(longest / DAY)
            remark += "; the table's slowest label took this long"
    yield Suggestion("outcome_horizon", f"{days}d", remark)
    coverage = 1.0
    if labelled is not None and labelled.any():
        # The newest rows may only be waiting for their labels, so they do not count.
        share = labelled[: np.flatnonzero(labelled)[-1] + 1].mean()
        coverage = 1.0 if share >= 0.95 else float(f"{share:.2g}")
    yield Suggestion("expected_coverage", coverage, "the share of predictions that ever get one")
