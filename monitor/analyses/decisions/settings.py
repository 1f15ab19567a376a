from monitor.config.types import Settings


class DecisionKeys(Settings):
    pass
