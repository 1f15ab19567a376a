from monitor.config.types import Settings


class MultivariateKeys(Settings):
    multivariate: bool = True
