from monitor.common.settings import Settings
from monitor.config.analyses.declaration import Declaration


class RootCauseKeys(Settings):
    root_cause: bool = True
    """Whether to explain each alert by column, segment and onset."""


ANALYSIS = Declaration(
    name="root_cause",
    keys=RootCauseKeys,
    factory="monitor.analyses.root_cause.analysis:RootCauseAnalysis",
    enabled=lambda model: model.root_cause,
    works_on_spark=True,
    per_version=True,
)
