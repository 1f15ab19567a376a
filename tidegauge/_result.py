"""What a backtest found."""

import html
import os
import weakref
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.backtest.replay import Backtest
    from monitor.backtest.table_run import TableRun
    from sinks.snapshot import Snapshot


class BacktestResult:
    """Made by `tidegauge.backtest`. A notebook shows it as the report.

    Its tables are pandas or Polars tables if the backtest was given one, and otherwise Arrow tables.
    """

    def __init__(
        self,
        run: "TableRun",
        engine_run: "Backtest",
        snapshot: "Snapshot",
        results: list[dict[str, Any]],
        inferred: str,
        warnings: list[str],
        library: str,
        resources: ExitStack,
    ) -> None:
        import msgspec

        self._run, self._snapshot, self._library = run, snapshot, library
        # The engine stays open on its scratch files for as long as the result lives, to answer queries.
        self._engine_run = engine_run
        weakref.finalize(self, resources.close)
        self.results: list[dict[str, Any]] = msgspec.json.decode(msgspec.json.encode(results))
        """Every result, as `--json` prints them."""
        self.totals: dict[str, Any] = next(
            each for each in reversed(self.results) if each["kind"] == "totals"
        )
        """The counts and metrics of the whole run."""
        self.inferred = inferred
        """What was inferred and assumed, in words."""
        self.warnings = warnings

    @cached_property
    def alerts(self) -> Any:
        """A row for each time that an alert started, changed or ended."""
        return self._table("alert")

    @cached_property
    def drift(self) -> Any:
        """A row for each window and column, with its scores."""
        return self._table("drift")

    @cached_property
    def performance(self) -> Any:
        """A row for each window, with its metrics."""
        return self._table("performance")

    @property
    def config(self) -> str:
        """The config that was inferred, as YAML."""
        return self._run.config_text()

    def save_config(self, path: str | os.PathLike[str]) -> None:
        """Write a config for `tidegauge run`. A reference that has no file is written beside it."""
        self._run.save_config(Path(path))

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML file."""
        Path(path).write_text(self._report, "utf-8")

    @cached_property
    def _report(self) -> str:
        from sinks.page.render import render_report

        return render_report(self._run.with_notes(self._snapshot))

    def _table(self, kind: str) -> Any:
        from monitor.backtest.result_tables import result_table

        table = result_table(kind, self.results, self._run.wide.clock)
        if self._library == "polars":
            import polars

            return polars.from_arrow(table)
        return table.to_pandas() if self._library == "pandas" else table

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles and the notebook's apart.
        style = "width: 100%; height: 900px; border: 0"
        return (
            f'<iframe title="tidegauge report" style="{style}" srcdoc="{html.escape(self._report)}"></iframe>'
        )

    def __repr__(self) -> str:
        totals = self.totals
        fired = sorted({each["name"] for each in self.results if each["kind"] == "alert"})
        return (
            f"<BacktestResult: {totals['predictions']:,} predictions, {totals['matched']:,} with a label; "
            f"alerts: {', '.join(fired) or 'none'}>"
        )
