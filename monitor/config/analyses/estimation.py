from monitor.common.settings import Settings


class EstimationKeys(Settings):
    estimate_performance: bool = True
