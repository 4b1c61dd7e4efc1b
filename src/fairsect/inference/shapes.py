"""What is known of a meta-metric's shape, which decides the interval that it can have."""

from itertools import pairwise

from fairsect.meta import (
    OWA,
    Composed,
    Difference,
    DifferentialFairness,
    Max,
    Mean,
    MetaMetric,
    MutualInformation,
    Norm,
    PowerMean,
    Profile,
    Size,
    SubgroupFairness,
    Top,
)
from fairsect.meta.composed import has_relative_gap


def is_built_in(meta: MetaMetric) -> bool:
    parts = meta.parts if isinstance(meta, Composed) else ()
    return all(type(each).__module__.startswith("fairsect.") for each in (meta, *parts))


def is_seminorm(meta: MetaMetric) -> bool:
    """Whether the score obeys the triangle inequality, and so is off by at most its error's."""
    if not isinstance(meta, Composed):
        return isinstance(meta, SubgroupFairness)
    match meta.aggregator:
        case Norm(q) | PowerMean(q):
            convex = q >= 1
        case OWA(weights):
            convex = all(a <= b for a, b in pairwise(weights))
        case aggregator:
            convex = isinstance(aggregator, Max | Mean | Top)
    return convex and meta.gap == Difference()


def is_relative(meta: MetaMetric) -> bool:
    """Whether it compares rates by their ratio, so that a rate near 0 unsettles it."""
    return has_relative_gap(meta) or isinstance(meta, DifferentialFairness)


def counts_by_size(meta: MetaMetric) -> bool:
    """Whether a subgroup counts in proportion to its size."""
    weighted = isinstance(meta, Composed) and Size() in meta.weights
    return weighted or isinstance(meta, MutualInformation | SubgroupFairness)


def terms(meta: MetaMetric, profile: Profile) -> int:
    """Roughly how many numbers one evaluation goes through."""
    cells = len(profile) * int(profile.shares.shape[-1])
    if isinstance(meta, Composed) and not meta.shortcut:
        return max(cells, meta.comparison.count(profile))
    if isinstance(meta, SubgroupFairness) and profile.subgroups:
        return cells * (len(meta.groups) or (1 << len(profile.subgroups.attributes)) - 1)
    return cells
