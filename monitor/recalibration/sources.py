"""A model's cohorts, from a copy of the state or from a backtest."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.backtest.replay import Backtest, open_backtest
from monitor.common.errors import InputError
from monitor.common.units import DAY
from monitor.config.schema import Config
from monitor.daemon.commands import submit
from monitor.daemon.control import Checkpoint
from monitor.model.monitor import STATE, ModelMonitor, ModelState
from monitor.model.performance.cohorts import Cohorts
from monitor.state.directory import StateDirectory
from monitor.state.store import Store

_FOR_EVER = 36_500 * DAY


@contextmanager
def from_state(config: Config, name: str) -> Iterator[Cohorts]:
    """As of the last commit. The state itself is left alone, so the daemon may be running."""
    settings, directory = config.models[name], StateDirectory(config.state_dir)
    if not directory.exists():
        raise InputError(f"there is no state in {config.state_dir}; give --predictions and --outcomes")
    with directory.scratch() as scratch:
        copy = Path(scratch) / "checkpoint"
        submit(config, Checkpoint(str(copy)))
        with closing(Store(copy, durable=False)) as store:
            space = store.space("models").child(name)
            state = space.load(STATE, ModelState)
            if state is None or state.settings.get("task") != settings.task:
                raise InputError(f"the state in {config.state_dir} has no {settings.task} model {name}")
            yield ModelMonitor(name, settings, space, state, _discard, backtest=False).performance.cohorts


@contextmanager
def from_files(
    config: Config, name: str, predictions: Path, outcomes: Path, run: Callable[[Backtest], None]
) -> Iterator[Cohorts]:
    """All the files' cohorts, however far back `history` would keep them."""
    settings = config.models[name].model_copy(update={"history": _FOR_EVER})
    config = config.model_copy(update={"models": {name: settings}})
    with open_backtest(config, predictions, outcomes, _discard) as backtest:
        run(backtest)
        yield backtest.engine.models[name].performance.cohorts


def _discard(_result: object) -> None:
    pass
