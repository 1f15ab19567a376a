from monitor.common.settings import Settings
from monitor.config.analyses.declaration import Declaration


class EstimationKeys(Settings):
    estimate_performance: bool = True
    """Whether to estimate performance before labels arrive, and to watch for concept drift."""


ANALYSIS = Declaration(
    name="estimation",
    keys=EstimationKeys,
    factory="monitor.analyses.estimation.analysis:Estimation",
    enabled=lambda model: (
        model.estimate_performance and (model.abilities.has_confidence or model.abilities.predicts_number)
    ),
    works_on_spark=True,
    per_version=True,
)
