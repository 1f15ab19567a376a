from monitor.config.types import Settings


class RootCauseKeys(Settings):
    root_cause: bool = True
