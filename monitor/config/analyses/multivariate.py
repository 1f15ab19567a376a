from monitor.common.settings import Settings


class MultivariateKeys(Settings):
    multivariate: bool = True
