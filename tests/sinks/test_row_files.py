import csv
import io

import pyarrow.parquet as pq

from sinks.figures import SampledRows
from sinks.row_files import encode_rows

TEXTS = ["=1+1", " @SUM(A1)", "+44 20", "-x", "\tcmd", 'plain, "quoted"\nline']
ROWS = SampledRows(
    0, 60, 9,
    {"id": list("abcdef"), "timestamp": ["2025-01-01T00:00:00.500000Z"] * 6, "=note": TEXTS,
     "amount": [-1.5, 2, None, 4, 5, 6], "broken": [1, "n/a", [2], None, True, 2**63]},
)  # fmt: skip


def test_text_that_looks_like_a_formula_stays_text_and_numbers_stay_numbers():
    header, *rows = csv.reader(io.StringIO(encode_rows(ROWS, "csv").decode(), newline=""))
    assert header[2] == "'=note"
    assert [row[2] for row in rows] == [*(f"'{text}" for text in TEXTS[:-1]), TEXTS[-1]]
    assert [row[3] for row in rows[:3]] == ["-1.5", "2", ""]


def test_parquet_keeps_text_as_it_is_and_writes_mixed_kinds_as_text():
    table = pq.read_table(io.BytesIO(encode_rows(ROWS, "parquet")))
    assert table["=note"].to_pylist() == TEXTS
    assert table["amount"].to_pylist() == ROWS.columns["amount"]
    assert table["broken"].to_pylist() == ["1", "n/a", "[2]", None, "true", str(2**63)]
    assert table["timestamp"][0].as_py().isoformat() == "2025-01-01T00:00:00.500000+00:00"
