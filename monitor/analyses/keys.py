"""The config keys that the analyses add to a model."""

from monitor.analyses.comparison.settings import ComparisonKeys
from monitor.analyses.data_quality.settings import DataQualityKeys
from monitor.analyses.decisions.settings import DecisionKeys
from monitor.analyses.estimation.settings import EstimationKeys
from monitor.analyses.multivariate.settings import MultivariateKeys
from monitor.analyses.review.settings import ReviewKeys
from monitor.analyses.root_cause.settings import RootCauseKeys
from monitor.analyses.scorers.settings import ScorerKeys
from monitor.analyses.segments.settings import SegmentKeys
from monitor.analyses.serving.settings import ServingKeys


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
