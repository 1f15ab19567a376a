"""A daemon's first start on a reference of a million rows."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.speed.traffic import stamps, table

ROWS = 1_000_000
_FOUR_WEEKS_MS = 28 * 86_400_000


def write(path):
    """20 features, a score, a label and a time, as CSV or as Parquet."""
    times = stamps(np.arange(-ROWS, 0) * (_FOUR_WEEKS_MS // ROWS))
    rows = pa.Table.from_pandas(table(ROWS, 20, seed=0).assign(timestamp=times), preserve_index=False)
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(rows, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        pyarrow.parquet.write_table(rows, path)
