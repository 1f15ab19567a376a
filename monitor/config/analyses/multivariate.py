from monitor.common.settings import Settings
from monitor.config.analyses.declaration import Declaration


class MultivariateKeys(Settings):
    multivariate: bool = True
    """Whether to watch the relations between features."""


ANALYSIS = Declaration(
    name="multivariate",
    keys=MultivariateKeys,
    factory="monitor.analyses.multivariate.analysis:MultivariateAnalysis",
    enabled=lambda model: model.multivariate,
    works_on_spark=True,
    per_version=True,
)
