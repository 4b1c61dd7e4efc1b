"""Simulation studies of how far meta-metrics agree with one another.

A *profile* is a vector with one rate for each subgroup, and stands for one hypothetical model.
These functions score many profiles under several meta-metrics, and compare the resulting rankings.
They follow Monnier et al. (2026): section 4.2 measures agreement by Kendall's rank correlation, and
section 4.3 inspects individual profiles.

A meta-metric may be given as a name or as an object, including an object of your own class.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import as_tuple, whole_number
from fairsect.inference.ranking import kendall_taus, ranks
from fairsect.meta import MetaMetric, meta_metric

__all__ = [
    "Disagreement",
    "correlation_trend",
    "disagreements",
    "random_profiles",
    "rank_correlation",
    "worst_profiles",
]

Meta = str | MetaMetric


@dataclass(frozen=True, eq=False)
class Disagreement:
    """Profiles that one meta-metric ranks as much fairer than another meta-metric does.

    Attributes:
        profiles: The rates, shaped (profile, subgroup), with the largest disagreement first.
        rank_differences: How many places apart each profile's two ranks are, shaped (profile,).

    Examples:
        >>> from fairsect import study
        >>> profiles = [[0.0, 0.0, 0.0, 0.6], [0.0, 0.0, 0.5, 0.5]]
        >>> by_max, _ = study.disagreements("max:one-vs-all", "mean:one-vs-all", profiles)
        >>> by_max.rank_differences.tolist()
        [1.0]
    """

    profiles: Floats
    rank_differences: Floats


def random_profiles(subgroups: int, count: int = 1000, *, random_state: int = 0) -> Floats:
    """Draw profiles whose rates are independent and uniformly distributed from 0 to 1.

    Args:
        subgroups: The number of rates in a profile.
        count: The number of profiles to draw.
        random_state: The seed.

    Returns:
        The rates, shaped (count, subgroups).

    Raises:
        FairsectError: If `subgroups` or `count` is not a whole number of 2 or more.

    Examples:
        >>> from fairsect import study
        >>> study.random_profiles(4, 100).shape
        (100, 4)
    """
    n_profiles = whole_number(count, "count", least=2)
    n_subgroups = whole_number(subgroups, "subgroups", least=2)
    return np.random.default_rng([random_state, subgroups]).random((n_profiles, n_subgroups))


def rank_correlation(metas: Iterable[Meta], profiles: Any, **context: Any) -> Floats:
    """Compute Kendall's τ-b between the scores of every pair of meta-metrics.

    τ-b is (concordant − discordant pairs of profiles) / √(n₁ · n₂), where n₁ and n₂ are the numbers
    of pairs that each of the two meta-metrics does not tie.

    Args:
        metas: The meta-metrics, as names or objects.
        profiles: Rates shaped (profile, subgroup), such as those from `random_profiles`.
        **context: `sizes`, `keys`, `attributes` or `reference`, for meta-metrics that need them.

    Returns:
        A symmetric matrix shaped (meta, meta), in the order of `metas`. An entry is 1 if the two
        meta-metrics rank the profiles identically, and NaN if either gives them all the same score.

    Raises:
        FairsectError: If a name is unknown, or the profiles are not rates of that shape.

    Examples:
        >>> from fairsect import study
        >>> metas = ["l1:one-vs-all", "mean:one-vs-all"]  # With six gaps, l1 = 6 × mean.
        >>> study.rank_correlation(metas, study.random_profiles(4, 20)).round(4).tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    scores = np.stack([_scores(meta, profiles, context) for meta in as_tuple(metas)])
    return kendall_taus(scores)


def correlation_trend(
    metas: Iterable[Meta],
    subgroups: Iterable[int] = range(2, 21),
    count: int = 1000,
    *,
    random_state: int = 0,
) -> dict[int, Floats]:
    """Compute the rank correlations on random profiles, for several numbers of subgroups.

    Each subgroup has 100 people and a different value of a single attribute. The first subgroup is
    the reference.

    Args:
        metas: The meta-metrics, as names or objects.
        subgroups: The numbers of subgroups to try.
        count: The number of random profiles to draw for each number of subgroups.
        random_state: The seed.

    Returns:
        The matrix from `rank_correlation`, by number of subgroups.

    Raises:
        FairsectError: If a name is unknown, or a number is below 2.

    Examples:
        >>> from fairsect import study
        >>> trend = study.correlation_trend(["max:one-vs-all", "min:one-vs-all"], [2, 3], 20)
        >>> round(float(trend[2][0, 1]), 4)  # Two subgroups have only one gap.
        1.0
    """
    metas = as_tuple(metas)
    return {
        number: rank_correlation(
            metas,
            random_profiles(number, count, random_state=random_state),
            sizes=np.full(number, 100),
            keys=range(number),
            reference=0,
        )
        for number in subgroups
    }


def worst_profiles(meta: Meta, profiles: Any, count: int = 5, **context: Any) -> Floats:
    """Return the profiles with the highest scores, which a meta-metric considers the least fair.

    Args:
        meta: The meta-metric, as a name or an object.
        profiles: Rates shaped (profile, subgroup), such as those from `random_profiles`.
        count: The largest number of profiles to return.
        **context: `sizes`, `keys`, `attributes` or `reference`, for meta-metrics that need them.

    Returns:
        The rates, shaped (profile, subgroup), with the worst profile first.

    Raises:
        FairsectError: If a name is unknown, or the profiles are not rates of that shape.

    Examples:
        >>> from fairsect import study
        >>> study.worst_profiles("max:one-vs-all", [[0.4, 0.5], [0.1, 0.9]], 1).tolist()
        [[0.1, 0.9]]
    """
    worst = np.argsort(-_scores(meta, profiles, context), kind="stable")[:count]
    return np.asarray(profiles, float)[worst]


def disagreements(
    first: Meta, second: Meta, profiles: Any, count: int = 5, **context: Any
) -> tuple[Disagreement, Disagreement]:
    """Find the profiles whose ranks differ the most between two meta-metrics.

    Args:
        first: A meta-metric, as a name or an object.
        second: The meta-metric to compare with `first`.
        profiles: Rates shaped (profile, subgroup), such as those from `random_profiles`.
        count: The largest number of profiles to return in each direction.
        **context: `sizes`, `keys`, `attributes` or `reference`, for meta-metrics that need them.

    Returns:
        The profiles that `first` ranks as fairer than `second` does, and then the profiles that
        `second` ranks as fairer than `first` does.

    Raises:
        FairsectError: If a name is unknown, or the profiles are not rates of that shape.

    Examples:
        >>> from fairsect import study
        >>> profiles = [[0.0, 0.0, 0.0, 0.6], [0.0, 0.0, 0.5, 0.5]]
        >>> by_max, by_mean = study.disagreements("max:one-vs-all", "mean:one-vs-all", profiles)
        >>> by_max.profiles.tolist()  # Its largest gap is the smaller: 0.5 against 0.6.
        [[0.0, 0.0, 0.5, 0.5]]
        >>> by_mean.profiles.tolist()  # Its mean gap is the smaller: 1.8 / 6 against 2 / 6.
        [[0.0, 0.0, 0.0, 0.6]]
    """
    first_ranks = ranks(_scores(first, profiles, context))
    second_ranks = ranks(_scores(second, profiles, context))
    return (
        _largest_differences(profiles, second_ranks - first_ranks, count),
        _largest_differences(profiles, first_ranks - second_ranks, count),
    )


def _largest_differences(profiles: Any, rank_differences: Floats, count: int) -> Disagreement:
    """Select up to `count` profiles with the largest positive rank differences."""
    largest = np.argsort(-rank_differences, kind="stable")[:count]
    largest = largest[rank_differences[largest] > 0]
    return Disagreement(np.asarray(profiles, float)[largest], rank_differences[largest])


def _scores(meta: Meta, profiles: Any, context: dict[str, Any]) -> Floats:
    """Score every profile, giving an array shaped (profile,)."""
    scores: Floats = meta_metric(meta)(profiles, **context)
    if np.ndim(scores) != 1:
        raise FairsectError(
            "the profiles are not shaped (profile, subgroup).", "make some with random_profiles."
        )
    return scores
