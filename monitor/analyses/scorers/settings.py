from monitor.config.types import Settings


class ScorerKeys(Settings):
    pass
