import tarfile
from contextlib import closing

from monitor.config.load import load_config
from monitor.daemon.state import DaemonState
from monitor.engine.periods import column_detail, period_figures, sampled_rows
from monitor.state.directory import StateDirectory
from tests.support.stored_state import FOLDER


def test_windows_stored_before_there_were_periods_can_be_asked_about(tmp_path):
    with tarfile.open(FOLDER / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    config = load_config(tmp_path / "config.yaml")
    with (
        closing(StateDirectory(config.state_dir).open_store()) as store,
        closing(DaemonState(config, store).engine) as engine,
    ):
        for name in config.models:
            model = engine.models[name]
            figures, rows = period_figures(model), sampled_rows(model)
            assert len(rows) == figures.predictions > 100
            assert 0.8 * model.state.counts.matched < figures.labelled <= model.state.counts.matched
            values = [value for value in rows.columns["x"] if value is not None]
            assert min(values) <= column_detail(model, "x").spread.median <= max(values)
