"""How meta-metrics relate to one another, over random profiles (Monnier et al., 4.2 and 4.3).

Each function takes names or objects, your own included.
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
    """Profiles that one meta-metric finds much fairer than another does.

    Attributes:
        profiles: Shaped (profile, subgroup), with the largest disagreement first.
        rank_differences: By how many places each ranks better under the one than under the other.

    Examples:
        >>> from fairsect import study
        >>> profiles = [[0.0, 0.0, 0.0, 0.6], [0.0, 0.0, 0.5, 0.5]]
        >>> kinder, _ = study.disagreements("max:one-vs-all", "mean:one-vs-all", profiles)
        >>> kinder.rank_differences.tolist()
        [1.0]
    """

    profiles: Floats
    rank_differences: Floats


def random_profiles(subgroups: int, count: int = 1000, *, random_state: int = 0) -> Floats:
    """Draw rates evenly from 0 to 1.

    Args:
        subgroups: How many rates a profile has.
        count: How many profiles to draw.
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
    shape = whole_number(count, "count", least=2), whole_number(subgroups, "subgroups", least=2)
    return np.random.default_rng([random_state, subgroups]).random(shape)


def rank_correlation(metas: Iterable[Meta], profiles: Any, **context: Any) -> Floats:
    """Kendall's τ-b between every two meta-metrics.

    Args:
        metas: Names or objects.
        profiles: Rates shaped (profile, subgroup), such as those of `random_profiles`.
        **context: `sizes`, `keys`, `attributes` or `reference`, for meta-metrics that need them.

    Returns:
        A matrix in the order given. 1 means that two put the profiles in the same order, and NaN
        that one ties them all.

    Raises:
        FairsectError: If a name is unknown, or the profiles are not rates of that shape.

    Examples:
        >>> from fairsect import study
        >>> metas = ["l1:one-vs-all", "mean:one-vs-all"]  # One is six times the other.
        >>> study.rank_correlation(metas, study.random_profiles(4, 20)).round(4).tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    return kendall_taus(np.stack([_scores(meta, profiles, context) for meta in as_tuple(metas)]))


def correlation_trend(
    metas: Iterable[Meta],
    subgroups: Iterable[int] = range(2, 21),
    count: int = 1000,
    *,
    random_state: int = 0,
) -> dict[int, Floats]:
    """How the rank correlations change with the number of subgroups.

    The subgroups hold 100 people each and differ on one attribute. The first is the reference.

    Args:
        metas: Names or objects.
        subgroups: The numbers of subgroups to try.
        count: How many random profiles to draw for each.
        random_state: The seed.

    Returns:
        The matrix of `rank_correlation` for each number of subgroups.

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
    """The profiles that a meta-metric finds least fair.

    Args:
        meta: A name or an object.
        profiles: Rates shaped (profile, subgroup), such as those of `random_profiles`.
        count: How many to give at most.
        **context: `sizes`, `keys`, `attributes` or `reference`, for meta-metrics that need them.

    Returns:
        Those profiles, the worst first.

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
    """The profiles on whose rank two meta-metrics disagree most.

    Args:
        first: A name or an object.
        second: Another.
        profiles: Rates shaped (profile, subgroup), such as those of `random_profiles`.
        count: How many to give at most, each way.
        **context: `sizes`, `keys`, `attributes` or `reference`, for meta-metrics that need them.

    Returns:
        Those that `first` ranks most kindly beside `second`, and then the other way round.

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
    a, b = (ranks(_scores(meta, profiles, context)) for meta in (first, second))

    def kindest(advantage: Floats) -> Disagreement:
        chosen = np.argsort(-advantage, kind="stable")[:count]
        chosen = chosen[advantage[chosen] > 0]
        return Disagreement(np.asarray(profiles, float)[chosen], advantage[chosen])

    return kindest(b - a), kindest(a - b)


def _scores(meta: Meta, profiles: Any, context: dict[str, Any]) -> Floats:
    scores: Floats = meta_metric(meta)(profiles, **context)
    if np.ndim(scores) != 1:
        raise FairsectError(
            "the profiles are not shaped (profile, subgroup).", "make some with random_profiles."
        )
    return scores
