from monitor.config.types import Settings


class RootCauseKeys(Settings):
    pass
