"""The config keys that the analyses add to a model."""

from monitor.config.analyses.comparison import ComparisonKeys
from monitor.config.analyses.data_quality import DataQualityKeys
from monitor.config.analyses.decisions import DecisionKeys
from monitor.config.analyses.estimation import EstimationKeys
from monitor.config.analyses.multivariate import MultivariateKeys
from monitor.config.analyses.review import ReviewKeys
from monitor.config.analyses.root_cause import RootCauseKeys
from monitor.config.analyses.scorers import ScorerKeys
from monitor.config.analyses.segments import SegmentKeys
from monitor.config.analyses.serving import ServingKeys


class AnalysisKeys(
    DataQualityKeys,
    EstimationKeys,
    DecisionKeys,
    SegmentKeys,
    ComparisonKeys,
    MultivariateKeys,
    RootCauseKeys,
    ServingKeys,
    ScorerKeys,
    ReviewKeys,
):
    def extra_fields(self, side: str) -> tuple[str, ...]:
        """The event fields that the analyses read. A keys class names its own in a method `<side>_fields`."""
        methods = (vars(keys).get(f"{side}_fields") for keys in AnalysisKeys.__bases__)
        return tuple(field for method in methods if method for field in method(self))
