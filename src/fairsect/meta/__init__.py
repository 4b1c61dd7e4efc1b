"""Meta-metrics, which summarise the rates of many subgroups in one fairness score.

A score is 0 when all the subgroups have the same rate, and grows with their disparity. A *composed*
meta-metric is built from four kinds of part, following the taxonomy of Monnier et al., "Beyond Base
Metric: The Critical and Overlooked Role of Meta-Metrics in Intersectional Fairness" (FAccT 2026):

1. A `Comparison` chooses which rates are compared, such as every pair of subgroups.
2. A `Gap` measures the distance between two rates, such as their absolute difference.
3. Optional `Weight`s make some gaps count for more than others.
4. An `Aggregator` reduces the gaps to one score, such as their maximum.

A *direct* meta-metric has no such parts, and is computed from each subgroup's distribution of
outcomes: `MutualInformation`, `DifferentialFairness` and `SubgroupFairness`.

`meta_metric` builds either kind from its name. You can subclass `MetaMetric` or any kind of part.
"""

from fairsect.meta.aggregators import (
    OWA,
    Aggregator,
    Max,
    Mean,
    Min,
    Norm,
    PowerMean,
    Threshold,
    Top,
)
from fairsect.meta.base import MetaMetric
from fairsect.meta.comparisons import (
    Baseline,
    Comparison,
    OneVsAll,
    OneVsMean,
    OneVsReference,
    OneVsUnweightedMean,
    Pairs,
)
from fairsect.meta.composed import Composed
from fairsect.meta.direct.differential import DifferentialFairness
from fairsect.meta.direct.information import MutualInformation
from fairsect.meta.direct.subgroup_fairness import SubgroupFairness
from fairsect.meta.gaps import Difference, Gap, LogRatio, Ratio
from fairsect.meta.names import PANEL, meta_metric
from fairsect.meta.profile import Profile
from fairsect.meta.weights import BySubgroup, Distance, InverseSize, Size, Weight

__all__ = [
    "OWA",
    "PANEL",
    "Aggregator",
    "Baseline",
    "BySubgroup",
    "Comparison",
    "Composed",
    "Difference",
    "DifferentialFairness",
    "Distance",
    "Gap",
    "InverseSize",
    "LogRatio",
    "Max",
    "Mean",
    "MetaMetric",
    "Min",
    "MutualInformation",
    "Norm",
    "OneVsAll",
    "OneVsMean",
    "OneVsReference",
    "OneVsUnweightedMean",
    "Pairs",
    "PowerMean",
    "Profile",
    "Ratio",
    "Size",
    "SubgroupFairness",
    "Threshold",
    "Top",
    "Weight",
    "meta_metric",
]
