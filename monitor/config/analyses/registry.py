"""Every analysis. To add one, list the module that holds its `ANALYSIS` declaration."""

from importlib import import_module

from monitor.config.analyses.declaration import in_running_order

_MODULES = (
    "monitor.config.analyses.root_cause",
    "monitor.config.analyses.estimation",
    "monitor.config.analyses.segments",
    "monitor.config.analyses.comparison",
    "monitor.config.analyses.decisions",
    "monitor.config.analyses.multivariate",
    "monitor.config.analyses.serving",
    "monitor.config.analyses.scorers",
    "monitor.config.analyses.review",
    "monitor.config.analyses.data_quality",
)

ANALYSES = in_running_order(import_module(module).ANALYSIS for module in _MODULES)
