"""Files through the engine, on scratch state."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import structlog

from monitor.backtest.ordering import in_time_order
from monitor.common.clock import read_clocks
from monitor.common.errors import InputError
from monitor.common.values import Side
from monitor.config.schema import Config
from monitor.engine.engine import Engine
from monitor.engine.routes import for_files
from monitor.engine.views import final_snapshot, report_totals
from monitor.events.batch import Reject
from monitor.events.records import Records
from monitor.files.events import EventFile
from monitor.state.store import Store
from sinks.results import Result
from sinks.snapshot import Snapshot

log = structlog.get_logger()
_REJECTS_SHOWN = 1_000


def open_files(
    config: Config, predictions: Path, outcomes: Path | None
) -> tuple[Config, dict[Side, EventFile]]:
    """The files by side, and the config that reads them."""
    config = for_files(config, with_outcomes=outcomes is not None)
    files: dict[Side, EventFile] = {"predictions": EventFile(predictions, "predictions", config)}
    if outcomes is not None:
        if "outcomes" not in config.topics:
            raise InputError("--outcomes is given, but every model has outcomes_topic: null")
        files["outcomes"] = EventFile(outcomes, "outcomes", config)
    return config, files


class Backtest:
    def __init__(
        self, engine: Engine, store: Store, files: dict[Side, EventFile], config: Config | None = None
    ) -> None:
        """With the `config` that reads them, files that are out of order are sorted first."""
        self._config = config
        self.engine = engine
        self.files = files
        self.rejected = 0
        self._store = store

    def run(self, rows: int | None = None) -> Iterator[None]:
        """Yields after each chunk, always reading on in the file that is behind in event time."""
        engine = self.engine
        rows = rows or engine.batch_size
        if self._config is not None:
            chunks = in_time_order(self._config, self.files, rows)
        else:
            chunks = {side: file.chunks(rows) for side, file in self.files.items()}
        while chunks:
            side = min(chunks, key=self.reached)
            records = next(chunks[side], None)
            if records is None:
                del chunks[side]
                for model in engine.models.values():
                    model.end(side)
                continue
            self._show(engine.ingest(records, read_clocks()), records, self.files[side].path)
            for model in engine.models.values():
                model.watermarks[side].follow_file()
                model.drain()
            if engine.needs_commit:
                self._commit()
            yield
        for model in engine.models.values():
            report_totals(model)

    def reached(self, side: Side) -> int:
        return max(model.watermarks[side].state.mark for model in self.engine.models.values())

    def snapshot(self) -> Snapshot:
        self._commit()
        return self.engine.snapshot(read_clocks().wall)

    def final_snapshot(self) -> Snapshot:
        return replace(self.snapshot(), models=tuple(map(final_snapshot, self.engine.models.values())))

    def _commit(self) -> None:
        self.engine.save()
        self._store.commit()

    def _show(self, rejects: list[Reject], records: Records, path: Path) -> None:
        for reject in sorted(rejects, key=lambda each: each.record)[: max(0, _REJECTS_SHOWN - self.rejected)]:
            line = f", line {records.envelopes[reject.record].offset()}" if reject.record >= 0 else ""
            log.warning(f"{path}{line}: rejected ({reject.reason}): {reject.detail}")
        if self.rejected <= _REJECTS_SHOWN < self.rejected + len(rejects):
            log.warning(f"rejects after the first {_REJECTS_SHOWN:,} are only counted")
        self.rejected += len(rejects)


@contextmanager
def open_backtest(
    config: Config, predictions: Path, outcomes: Path | None, sink: Callable[[Result], None]
) -> Iterator[Backtest]:
    """Unlike the daemon, it refuses to start with a reference that cannot be read."""
    with open_sources(*open_files(config, predictions, outcomes), sink) as backtest:
        yield backtest


@contextmanager
def open_sources(
    config: Config, files: dict[Side, EventFile], sink: Callable[[Result], None], in_order: bool = False
) -> Iterator[Backtest]:
    """`config` is one that `for_files` has made. `in_order` says that the sources need no sorting."""
    with (
        tempfile.TemporaryDirectory(prefix="tidegauge-") as scratch,
        closing(Store(Path(scratch), durable=False)) as store,
        closing(Engine(config, store, sink, read_clocks().wall, backtest=True)) as engine,
    ):
        yield Backtest(engine, store, files, None if in_order else config)
