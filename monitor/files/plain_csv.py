"""The quick way to read CSV lines that hold no surprise: one row on each, and every row whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

_QUOTE, _SPACE, _NEWLINE, _RETURN = b'" \n\r'


def plain_columns(lines: Sequence[str], separator: str, width: int) -> list[Any] | None:
    """The columns as Arrow text. None wherever Python's `csv` might read the lines otherwise."""
    data = "".join(lines).encode(errors="surrogatepass")
    if data.startswith(b"\xef\xbb\xbf") or not _is_plain(data, ord(separator)):
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    # An empty line is skipped and a quoted line break joins two lines, so either leaves fewer rows.
    return [column.combine_chunks() for column in table.columns] if len(table) == len(lines) else None


def _is_plain(data: bytes, separator: int) -> bool:
    """Whether no cell begins with a space, and quotes stand only around whole cells or doubled in them."""
    text = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    edges = [separator, _NEWLINE, _RETURN]
    quotes = np.flatnonzero(text == _QUOTE) if _QUOTE in data else np.zeros(0, int)
    neighbours = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    if len(quotes) % 2 or not np.isin(neighbours, [*edges, _QUOTE]).all():
        return False
    spaces = np.flatnonzero(text == _SPACE) if _SPACE in data else np.zeros(0, int)
    leading = spaces[np.isin(text[spaces - 1], edges)]
    return bool((quotes.searchsorted(leading) % 2).all())
