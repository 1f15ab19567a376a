from monitor.config.types import Settings


class EstimationKeys(Settings):
    pass
