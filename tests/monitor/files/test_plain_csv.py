import csv
import io
import random

import pytest

from monitor.files import delimited
from monitor.files.delimited import DelimitedFile
from monitor.files.plain_csv import plain_columns
from monitor.files.source import open_source


def test_lines_that_are_taken_as_plain_are_read_as_pythons_csv_reads_them():
    rng, taken = random.Random(1), 0
    cells = ["a", "1.5", "", '"a"', '"a, b"', '""', '"a""b"', "a b", "é", "a ", '" a"', "NA", "\0"] * 4
    cells += [" a", '"a"b', 'a"b', ' "a"', '"', '"a\nb"', "a,b", "\n", "\ufeff", '"a" ']
    for _ in range(1500):
        rows = (",".join(rng.choices(cells, k=2)) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(3))
        lines = list(io.StringIO("".join(rows), newline=""))
        if (columns := plain_columns(lines, ",", 2)) is not None:
            taken += 1
            read = [list(row) for row in zip(*(each.to_pylist() for each in columns), strict=True)]
            assert read == list(csv.reader(lines, skipinitialspace=True, strict=True))
    assert taken > 300


@pytest.mark.parametrize("odd", ["id,x", ",", "\xa0,\t", "", "1,2,3", '"a\nb",2', "Total,", "1,2,"])
@pytest.mark.parametrize("place", [104, 109, 110, 130])
def test_an_odd_row_is_treated_alike_wherever_it_falls_in_a_block(tmp_path, monkeypatch, odd, place):
    rows = [f"r{number},{number}" for number in range(130)]
    rows.insert(place, odd)
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["id,x", *rows]))

    def read(size):
        with open_source(path) as source:
            blocks = list(DelimitedFile(source, None).blocks(size))
        return [
            row
            for lines, columns, _ in blocks
            for row in zip(lines.tolist(), *(each.to_pylist() for each in columns), strict=True)
        ], [row for block in blocks for row in block.bad_rows]

    quick = read(110)
    monkeypatch.setattr(delimited, "plain_columns", lambda *_: None)
    assert quick == read(1000)
