from monitor.common.settings import Settings


class RootCauseKeys(Settings):
    root_cause: bool = True
