from monitor.config.types import Settings


class DataQualityKeys(Settings):
    pass
