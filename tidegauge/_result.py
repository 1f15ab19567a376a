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
    from monitor.model.monitor import ModelMonitor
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
    def incidents(self) -> list[dict[str, Any]]:
        """The run's incidents, oldest first, each with its evidence, as the `incidents/ID` route gives it."""
        from sinks.incidents_json import incident_as_json

        return [incident_as_json(each) for each in self._snapshot.models[0].explained_incidents]

    @cached_property
    def drift(self) -> Any:
        """A row for each window and column, with its scores."""
        return self._table("drift")

    @cached_property
    def performance(self) -> Any:
        """A row for each window, with its metrics."""
        return self._table("performance")

    def figures(
        self,
        start: Any = None,
        end: Any = None,
        *,
        compare: tuple[Any, Any] | None = None,
        timeline: bool = False,
    ) -> dict[str, Any]:
        """Every figure for a period, as the `figures` route gives them. By default it is the whole run.

        Times are text, dates or datetimes. `compare` is the start and end of a period to score the columns
        against, in place of the reference. `timeline` adds the figures over time.
        """
        from monitor.engine.periods import period_figures
        from sinks.figures_json import figures_as_json

        other = self._span(*compare) if compare else None
        return figures_as_json(
            period_figures(self._model, *self._span(start, end), compare=other, timeline=timeline)
        )

    def column(
        self, name: str, start: Any = None, end: Any = None, *, compare: tuple[Any, Any] | None = None
    ) -> dict[str, Any]:
        """One column in a period: its distribution, new categories, history and a few rows."""
        from monitor.engine.periods import column_detail
        from sinks.figures_json import column_as_json

        other = self._span(*compare) if compare else None
        return column_as_json(column_detail(self._model, name, *self._span(start, end), compare=other))

    def rows(self, start: Any = None, end: Any = None) -> Any:
        """A table of the rows that the monitor sampled in a period."""
        from monitor.engine.periods import sampled_rows
        from sinks.row_files import as_table

        return self._in_own_library(as_table(sampled_rows(self._model, *self._span(start, end))))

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

        return self._in_own_library(result_table(kind, self.results, self._run.wide.clock))

    @property
    def _model(self) -> "ModelMonitor":
        return self._engine_run.engine.models[self._run.wide.draft.name]

    def _span(self, start: Any, end: Any) -> tuple[int | None, int | None]:
        from monitor.engine.periods import parse_span

        return parse_span(start, end, self._model.settings.timezone)

    def _in_own_library(self, table: Any) -> Any:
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
