"""The references of many inputs, from which CIDEr weighs n-grams."""

from pathlib import Path
from typing import Any

from monitor.common.errors import InputError
from monitor.config.files import FileSettings
from monitor.files.cells import Cells
from monitor.files.names import list_names
from monitor.files.reference import load_table

MAX_CORPUS_ROWS = 100_000


def read_corpus(path: Path) -> list[Any]:
    """The file's `references`, row by row."""
    table = load_table(path, None)
    if "references" not in table.columns:
        raise InputError(f"{path}, the cider_corpus, has no column references; {list_names(table.columns)}")
    if not 2 <= len(table) <= MAX_CORPUS_ROWS:
        raise InputError(f"{path}, the cider_corpus, must have from 2 to {MAX_CORPUS_ROWS:,} rows")
    return list(Cells(table, "references", FileSettings()).verbatim("references").tolist())
