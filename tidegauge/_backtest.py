"""`tidegauge.backtest`."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import Any

from monitor.common.errors import InputError
from tidegauge._result import BacktestResult

_FLAG = r"--(id|timestamp|score|prediction|label-timestamp|label) |--column (\w+)="


def backtest(
    table: Any,
    *,
    reference: Any = None,
    reference_until: str | datetime | None = None,
    outcomes: Any = None,
    columns: Mapping[str, Any] | None = None,
    name: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> BacktestResult:
    """Run the monitor over a table that has a row for each prediction, in any order.

    Args:
        table: A pandas, Polars or Arrow table, or the path of a CSV, Parquet or JSON Lines file. It holds
            features and the model's output, and may hold ids, times and labels.
        reference: A table of rows from normal times. By default it is the first weeks of `table`.
        reference_until: Takes the rows of `table` before this time as the reference.
        outcomes: A table of ids and labels, if `table` lacks the labels.
        columns: The column of each field that is not recognised, as in `{"score": "p", "label": "y"}`.
            None says that the table has no such column.
        name: The model's name.
        quiet: Print nothing. What would be printed is in the result's `inferred` and `warnings`.
        **settings: Any keys of a model's config, such as `window="1d"` or `segments=["country"]`.

    Raises:
        InputError: If a table cannot be read, or it is not clear what one of its columns is for.
    """
    from monitor.backtest.findings import explain_run, fail_if_unreadable
    from monitor.backtest.table_run import TableRun
    from monitor.common.logs import collect_warnings
    from monitor.files.frames import library_of

    chosen = _plain(settings | ({"columns": columns} if columns else {}))
    results: list[dict[str, Any]] = []
    warnings: list[str] = []

    def warn(line: str) -> None:
        warnings.append(_in_python_terms(line))
        if not quiet:
            print(f"warning: {warnings[-1]}")

    with ExitStack() as resources, _errors_in_python_terms(), collect_warnings(warn):
        run = TableRun.prepare(table, reference, outcomes, reference_until, name, chosen)
        inferred = "\n".join(map(_in_python_terms, run.describe()))
        if not quiet:
            print(inferred)
        engine_run = resources.enter_context(run.open(results.append))
        for _ in engine_run.run():
            pass
        snapshot = engine_run.final_snapshot()
        explain_run(engine_run, snapshot)
        fail_if_unreadable(engine_run, snapshot)
        return BacktestResult(
            run, engine_run, snapshot, results, inferred, warnings, library_of(table), resources.pop_all()
        )


def _plain(value: Any) -> Any:
    """As YAML would give it."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)  # noqa: PTH100
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple | set) else value


def _in_python_terms(text: str) -> str:
    """The engine's advice names the command's options, and here those are arguments."""

    def column(match: re.Match[str]) -> str:
        field, name = (match[1] or match[2]).replace("-", "_"), match[3]
        return f'columns={{"{field}": {None if name == "none" else repr(name).replace(chr(39), chr(34))}}}'

    text = re.sub(rf"(?:{_FLAG})([^\s;,)]*[^\s;,).])", column, text)
    return re.sub(
        r"--(reference-until|reference|task|name)\b(?: FILE)?",
        lambda match: match[1].replace("-", "_") + "=",
        text,
    )


@contextmanager
def _errors_in_python_terms() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_in_python_terms(str(error))) from None
