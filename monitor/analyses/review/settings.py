from monitor.config.types import Settings


class ReviewKeys(Settings):
    pass
