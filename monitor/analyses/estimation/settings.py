from monitor.config.types import Settings


class EstimationKeys(Settings):
    estimate_performance: bool = True
