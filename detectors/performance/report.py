"""What a summary of matched pairs says. Undefined figures are left out, never NaN."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class ReliabilityBin:
    lower: float
    upper: float
    count: float
    mean_score: float
    observed_rate: float


@dataclass(frozen=True, slots=True)
class Report:
    metrics: dict[str, float] = field(default_factory=dict)
    classes: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each class or label: support, precision, recall, f1 and roc_auc."""
    confusion: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Counts, or sums of weights, by label and then by predicted class."""
    reliability: tuple[ReliabilityBin, ...] = ()
    roc: tuple[tuple[float, float], ...] = ()
    """At most 101 points of (false positive rate, true positive rate)."""
    precision_recall: tuple[tuple[float, float], ...] = ()
    """At most 101 points of (recall, precision)."""
    horizons: dict[str, dict[str, float]] = field(default_factory=dict)
    """A forecast's figures for each horizon, nearest first."""
    quantiles: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each level: pairs, pinball, and observed_share, the share of labels at or below the quantile."""
