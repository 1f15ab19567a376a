"""A toy analysis's setting and declaration. It would be `monitor/config/analyses/big_windows.py`."""

from monitor.common.settings import Settings
from monitor.config.analyses.declaration import Declaration


class BigWindowKeys(Settings):
    big_window: int | None = None
    """Count the windows that have at least this many predictions."""


ANALYSIS = Declaration(
    name="big_windows",
    keys=BigWindowKeys,
    factory="monitor.analyses.big_windows:BigWindows",
    enabled=lambda model: model.keys_of(BigWindowKeys).big_window,
)
