"""The config keys that the analyses add to a model."""

from typing import TYPE_CHECKING, TypeVar

from monitor.config.analyses.registry import ANALYSES

K = TypeVar("K")

if TYPE_CHECKING:
    # A type checker cannot follow computed bases. A new analysis need not be listed: it can use `keys_of`.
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

    class _EveryKey(
        RootCauseKeys,
        EstimationKeys,
        SegmentKeys,
        ComparisonKeys,
        DecisionKeys,
        MultivariateKeys,
        ServingKeys,
        ScorerKeys,
        ReviewKeys,
        DataQualityKeys,
    ): ...
else:

    class _EveryKey(*(analysis.keys for analysis in ANALYSES)): ...


class AnalysisKeys(_EveryKey):
    def keys_of(self, kind: type[K]) -> K:
        """These settings, typed as one analysis's keys."""
        assert isinstance(self, kind)
        return self

    def extra_fields(self, side: str) -> tuple[str, ...]:
        """The event fields that the analyses read. A keys class names its own in a method `<side>_fields`."""
        methods = (vars(analysis.keys).get(f"{side}_fields") for analysis in ANALYSES)
        return tuple(field for method in methods if method for field in method(self))

    def extra_features(self) -> tuple[str, ...]:
        """The features that the analyses read even if the reference lacks them, from `named_features`."""
        methods = (vars(analysis.keys).get("named_features") for analysis in ANALYSES)
        return tuple(name for method in methods if method for name in method(self))
