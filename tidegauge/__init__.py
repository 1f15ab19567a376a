"""A drift monitor for models in production. This package runs its engine on a table.

    result = tidegauge.backtest(table)

Importing it is quick: the engine and its libraries are loaded by the first call.
"""

from tidegauge._installation import check_installation

check_installation()

from monitor.common.errors import InputError  # noqa: E402
from tidegauge._backtest import backtest  # noqa: E402
from tidegauge._result import BacktestResult  # noqa: E402

__all__ = ["BacktestResult", "InputError", "backtest"]
