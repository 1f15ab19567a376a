from detectors.multivariate.rule import Relation
from sinks.analyses.multivariate import MultivariateView


def sample_view():
    return MultivariateView(
        45,
        (
            Relation(("distance", "sched_minutes"), -0.91, 0.97, 11.2),
            Relation(("carrier", "origin"), 0.31, 0.42, 0.4),
        ),
    )
