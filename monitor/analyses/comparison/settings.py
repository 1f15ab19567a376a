from monitor.config.types import Settings


class ComparisonKeys(Settings):
    pass
