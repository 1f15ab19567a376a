from monitor.config.types import Settings


class ServingKeys(Settings):
    pass
