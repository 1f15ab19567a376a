"""One column of a file, for a task whose settings name one."""

from pathlib import Path
from typing import Any

from monitor.common.errors import InputError
from monitor.config.files import FileSettings
from monitor.files.loading import load_table
from monitor.files.names import list_names


def read_column(path: Path, name: str) -> list[Any]:
    from monitor.files.cells import Cells

    table = load_table(path, None)
    if name not in table.columns:
        raise InputError(f"{path} has no column {name}; {list_names(table.columns)}")
    return list(Cells(table, name, FileSettings()).verbatim(name).tolist())
