"""Aggregators, which reduce the gaps between subgroups to one score.

The three families are those of Monnier et al. (2026), section 3.3:

- **Lq norms** (3.3.1): `Norm`, and `PowerMean`, which is the norm scaled for the number of gaps.
- **Ordered weighted averages** (3.3.2): `OWA`, and its special cases `Max`, `Min`, `Mean`, `Top`.
- **Threshold indicators** (3.3.3): `Threshold`.

In the formulas, δ₁, …, δₘ are the m gaps. Every aggregator reduces an array shaped (..., gap) to
one shaped (...), so that it can score a whole batch of simulated profiles at once.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import as_ordered_tuple, counted, number_text
from fairsect.meta.contrasts import ScoreForm
from fairsect.meta.part import AGGREGATE, Part, checked_number, set_frozen_fields
from fairsect.meta.profile import (
    ROUNDING,
    Array,
    asarray_like,
    namespace,
    one_where,
    power,
    rounding,
    scale,
    zero_where,
)


class Aggregator(Part, ABC):
    """The base class of aggregators, which reduce the gaps δ to a score. Implement `aggregate`.

    Examples:
        >>> from fairsect import meta
        >>> import numpy as np
        >>> class Median(meta.Aggregator):
        ...     def aggregate(self, gaps):
        ...         return np.median(gaps, axis=-1)
        >>> score = meta.Composed(Median(), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # of 0.1, 0.4 and 0.5
        0.4
    """

    _CONTRACTS = (AGGREGATE,)

    @property
    def phrase(self) -> str:
        """The opening of a description, with `{gap}` as a placeholder for the gap's noun."""
        return f"The {self.name} of the {{gap}}s"

    @property
    def form(self) -> ScoreForm | None:
        """Whether the score is the largest gap or a multiple of their sum, if `has_form`."""
        return None

    @abstractmethod
    def aggregate(self, gaps: Array) -> Array:
        """Reduce the weighted gaps to a score, where lower is fairer.

        Args:
            gaps: The weighted gaps, shaped (..., gap).

        Returns:
            The scores, shaped (...).
        """

    def weighted(self, gaps: Array, weights: Array | None) -> Array:
        """Apply the weights to the gaps, which by default means multiplying them.

        Args:
            gaps: The gaps, shaped (..., gap).
            weights: A weight for each gap, scaled to a mean of 1 over all the gaps, or None.

        Returns:
            The terms that are passed to `aggregate`, shaped like `gaps`.
        """
        return gaps if weights is None else scale(gaps, weights)

    def influence(self, gaps: Floats, score: float) -> Floats:
        """Attribute a score to its gaps. By default each gap counts in proportion to its size.

        Args:
            gaps: The weighted gaps of one profile, shaped (gap,).
            score: The profile's score, which is finite and above 0.

        Returns:
            Each gap's contribution, shaped (gap,). Only the proportions matter.
        """
        return gaps

    def relaxed(self) -> "Aggregator":
        """Return the aggregator to train with. Override this if the score has no gradient."""
        return self


class Mergeable(Aggregator):
    """An aggregator that can work on blocks of gaps, so they need not all be in memory at once."""

    def merge(self, scores: Array, shares: Array) -> Array:
        """Combine the scores of several blocks into the score of all their gaps.

        `scores` is shaped (..., block). `shares` is the fraction of the gaps in each block, shaped
        (block,). The default, aggregating the scores again, is correct for a norm or an extreme.
        """
        return self.aggregate(scores)


@dataclass(frozen=True)
class Norm(Mergeable):
    """`l1`, `l2`, …: the Lq norm of the gaps, (Σ δᵢ^q)^(1/q). Lower is fairer.

    The norm grows with the number of subgroups. `PowerMean` does not.

    Args:
        q: The order of the norm. A larger order gives more emphasis to large gaps.

    Raises:
        FairsectError: If `q` is not a finite number above 0.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Norm(1), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.1 + 0.4 + 0.5
        1.0
    """

    q: float

    has_exact_bounds = True
    form = ScoreForm.TOTAL

    def __post_init__(self) -> None:
        set_frozen_fields(
            self, q=checked_number(self.q, lambda q: q > 0, "the q of a norm", "above 0")
        )

    @property
    def has_form(self) -> bool:
        return self.q == 1

    @property
    def is_seminorm(self) -> bool:
        return self.q >= 1

    @property
    def name(self) -> str:
        return f"l{number_text(self.q)}"

    @property
    def phrase(self) -> str:
        if self.q == 1:
            return "The sum of the {gap}s"
        return f"The L{number_text(self.q)} norm, {_emphasis_clause(self.q)}, of the {{gap}}s"

    def aggregate(self, gaps: Array) -> Array:
        return _weighted_norm(gaps, self.q, 1.0)

    def influence(self, gaps: Floats, score: float) -> Floats:
        return (gaps / score) ** self.q


@dataclass(frozen=True)
class PowerMean(Mergeable):
    """`power-mean=q`: the generalised mean of the m gaps, (Σ δᵢ^q / m)^(1/q). Lower is fairer.

    Unlike `Norm`, this score can be compared between audits with different numbers of subgroups.

    Args:
        q: The order of the mean. A larger order gives more emphasis to large gaps.

    Raises:
        FairsectError: If `q` is not a finite number above 0.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.PowerMean(2), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # √((0.01 + 0.16 + 0.25) / 3)
        0.3742
    """

    q: float

    has_exact_bounds = True

    def __post_init__(self) -> None:
        set_frozen_fields(
            self, q=checked_number(self.q, lambda q: q > 0, "the q of a power mean", "above 0")
        )

    @property
    def is_seminorm(self) -> bool:
        return self.q >= 1

    @property
    def phrase(self) -> str:
        return (
            f"The mean of order {number_text(self.q)}, {_emphasis_clause(self.q)}, of the {{gap}}s"
        )

    def aggregate(self, gaps: Array) -> Array:
        return _weighted_norm(gaps, self.q, 1 / gaps.shape[-1])

    def merge(self, scores: Array, shares: Array) -> Array:
        return _weighted_norm(scores, self.q, shares)

    def influence(self, gaps: Floats, score: float) -> Floats:
        return (gaps / score) ** self.q


@dataclass(frozen=True)
class Max(Mergeable):
    """`max`: the largest gap, max δᵢ. This worst case ignores all other gaps. Lower is fairer.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Max(), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.6 − 0.1
        0.5
    """

    phrase = "The largest {gap}"
    has_exact_bounds = True
    is_seminorm = True
    has_form = True
    form = ScoreForm.LARGEST

    def aggregate(self, gaps: Array) -> Array:
        return namespace(gaps).max(gaps, axis=-1)

    def influence(self, gaps: Floats, score: float) -> Floats:
        return tie_indicator(gaps, score)


@dataclass(frozen=True)
class Min(Mergeable):
    """`min`: the smallest gap, min δᵢ. Lower is fairer.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Min(), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.2 − 0.1
        0.1
    """

    phrase = "The smallest {gap}"
    has_exact_bounds = True

    def aggregate(self, gaps: Array) -> Array:
        return namespace(gaps).min(gaps, axis=-1)

    def influence(self, gaps: Floats, score: float) -> Floats:
        return tie_indicator(gaps, score)


class _Average(Mergeable):
    """An aggregator that takes the arithmetic mean of its terms."""

    def aggregate(self, gaps: Array) -> Array:
        return namespace(gaps).mean(gaps, axis=-1)

    def merge(self, scores: Array, shares: Array) -> Array:
        return namespace(scores).sum(scores * shares, axis=-1)


@dataclass(frozen=True)
class Mean(_Average):
    """`mean`: the arithmetic mean of the m gaps, Σ δᵢ / m. Lower is fairer.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Mean(), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # (0.1 + 0.4 + 0.5) / 3
        0.3333
    """

    phrase = "The average {gap}"
    has_exact_bounds = True
    is_seminorm = True
    has_form = True
    form = ScoreForm.TOTAL


@dataclass(frozen=True)
class Threshold(_Average):
    """`threshold=ε`: the fraction of the m gaps that exceed ε, Σ 1[δᵢ > ε] / m. Lower is fairer.

    The score measures how often subgroups differ, not by how much. Weights multiply the indicators
    1[δᵢ > ε] instead of the gaps.

    Args:
        epsilon: The largest gap that is tolerated.

    Raises:
        FairsectError: If `epsilon` is not a finite number of 0 or more.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Threshold(0.2), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # two of 0.1, 0.4 and 0.5
        0.6667
    """

    epsilon: float

    has_exact_bounds = True

    def __post_init__(self) -> None:
        epsilon = checked_number(self.epsilon, lambda e: e >= 0, "a threshold's ε", "of 0 or more")
        set_frozen_fields(self, epsilon=epsilon)

    @property
    def phrase(self) -> str:
        return f"The share above {number_text(self.epsilon)} of the {{gap}}s"

    def cutoff(self, gaps: Array) -> float:
        """Return ε plus a tolerance for rounding, so that 0.9 − 0.7 does not exceed 0.2."""
        return self.epsilon + rounding(gaps) * max(1.0, self.epsilon)

    def weighted(self, gaps: Array, weights: Array | None) -> Array:
        # Weighting the gaps themselves would change which of them exceed ε.
        indicators = namespace(gaps).astype(gaps > self.cutoff(gaps), gaps.dtype)
        return indicators if weights is None else indicators * weights

    def relaxed(self) -> Aggregator:
        # The soft threshold divides by ε, so ε must not be 0.
        return _SoftThreshold(max(self.epsilon, 0.01))


@dataclass(frozen=True)
class _SoftThreshold(_Average):
    """A differentiable substitute for `Threshold`, used in training.

    The indicator 1[δ > ε] is replaced by δ² / (δ² + ε²), which is 0 at δ = 0 and ½ at δ = ε. Its
    slope decays more slowly than a logistic sigmoid's, so large gaps still have a useful gradient.
    """

    epsilon: float

    def weighted(self, gaps: Array, weights: Array | None) -> Array:
        indicators = 1 - 1 / (1 + (gaps / self.epsilon) ** 2)
        return indicators if weights is None else indicators * weights


class Ordered(Aggregator):
    """An ordered weighted average, Σ wᵢ δ₍ᵢ₎, where δ₍ᵢ₎ is the i-th smallest gap."""

    @abstractmethod
    def rank_weights(self, count: int) -> Floats:
        """Return the weights for `count` gaps, from the smallest gap to the largest."""

    def aggregate(self, gaps: Array) -> Array:
        xp = namespace(gaps)
        weights = asarray_like(self.rank_weights(gaps.shape[-1]), gaps)
        return xp.sum(scale(xp.sort(gaps, axis=-1), weights), axis=-1)

    def influence(self, gaps: Floats, score: float) -> Floats:
        order = np.argsort(gaps)
        ascending = gaps[order]
        # Tied gaps get equal parts of their total, so the order of the subgroups does not matter.
        tie_group = np.cumsum(np.diff(ascending, prepend=0) > ROUNDING * score)
        group_totals = np.bincount(tie_group, scale(ascending, self.rank_weights(len(gaps))))
        group_sizes = np.bincount(tie_group)
        influence = np.empty_like(gaps)
        influence[order] = group_totals[tie_group] / group_sizes[tie_group]
        return influence


@dataclass(frozen=True)
class OWA(Ordered):
    """`owa=w1,…,wm`: the ordered weighted average Σ wᵢ δ₍ᵢ₎ (Yager 1988). Lower is fairer.

    δ₍ᵢ₎ is the i-th smallest gap, so a weight belongs to a rank and not to particular subgroups.

    Args:
        weights: A weight for each gap, from the smallest gap to the largest.

    Raises:
        FairsectError: If a weight is negative, or the weights do not sum to 1. Scoring raises it
            too if the number of weights differs from the number of gaps.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.OWA((0, 0.2, 0.8)), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.2 × 0.4 + 0.8 × 0.5
        0.48
    """

    weights: tuple[float, ...]

    phrase = "An average, weighted by rank, of the {gap}s"
    has_exact_bounds = True

    def __post_init__(self) -> None:
        weights = tuple(
            checked_number(weight, lambda w: w >= 0, "an OWA weight", "of 0 or more")
            for weight in as_ordered_tuple(self.weights, "the OWA weights")
        )
        if not math.isclose(sum(weights), 1, abs_tol=1e-6):
            raise FairsectError(
                f"the OWA weights sum to {sum(weights):g}.", "give weights that sum to 1."
            )
        set_frozen_fields(self, weights=weights)

    @property
    def is_seminorm(self) -> bool:
        # The triangle inequality holds if a larger gap never has a smaller weight.
        return all(a <= b for a, b in pairwise(self.weights))

    @property
    def name(self) -> str:
        return f"owa={','.join(map(number_text, self.weights))}"

    def rank_weights(self, count: int) -> Floats:
        if count != len(self.weights):
            raise FairsectError(
                f"owa has {counted(len(self.weights), 'weight')}, but the subgroups that take "
                f"part have {counted(count, 'gap')}.",
                "give one weight for each gap, or use top=0.25, which fits any number of them.",
            )
        return np.array(self.weights)

    def relaxed(self) -> Aggregator:
        return _StretchedOWA(self.weights)


@dataclass(frozen=True)
class _StretchedOWA(Ordered):
    """An `OWA` for any number of gaps, used in training because a batch may lack some subgroups.

    The cumulative weights are interpolated linearly to the number of gaps that there are.
    """

    weights: tuple[float, ...]

    def rank_weights(self, count: int) -> Floats:
        quantiles = np.linspace(0, 1, len(self.weights) + 1)
        cumulative = np.cumsum([0, *self.weights])
        weights: Floats = np.diff(np.interp(np.linspace(0, 1, count + 1), quantiles, cumulative))
        return weights


@dataclass(frozen=True)
class Top(Ordered):
    """`top=f`: the mean of the largest ⌈f·m⌉ of the m gaps (a top-k mean). Lower is fairer.

    Args:
        fraction: The fraction f of the gaps to average.

    Raises:
        FairsectError: If `fraction` is not above 0 and at most 1.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Top(0.5), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # (0.4 + 0.5) / 2
        0.45
    """

    fraction: float

    has_exact_bounds = True
    is_seminorm = True

    def __post_init__(self) -> None:
        fraction = checked_number(
            self.fraction, lambda f: 0 < f <= 1, "the fraction of top", "above 0 and at most 1"
        )
        set_frozen_fields(self, fraction=fraction)

    @property
    def phrase(self) -> str:
        return f"The average of the largest {100 * self.fraction:g}% of the {{gap}}s"

    def rank_weights(self, count: int) -> Floats:
        # The tolerance stops 0.28 × 25 = 7.000000000000001 from being rounded up to 8.
        k = math.ceil(self.fraction * count * (1 - ROUNDING))
        weights = np.zeros(count)
        weights[-k:] = 1 / k
        return weights


def tie_indicator(values: Floats, extreme: float) -> Floats:
    """Return 1 where a value equals `extreme` up to rounding error, and 0 elsewhere."""
    tolerance = 1000 * ROUNDING
    low, high = sorted([extreme * (1 - tolerance), extreme * (1 + tolerance)])
    return ((values >= low) & (values <= high)).astype(float)


def _emphasis_clause(q: float) -> str:
    """Return the clause of a description that says which gaps the order q emphasises."""
    if q == 1:
        return "which counts all alike"
    return "which stresses the large ones" if q > 1 else "which stresses the many small ones"


def _weighted_norm(gaps: Array, q: float, weights: Array) -> Array:
    """Return (Σ weight · gap^q)^(1/q) over the last axis, or infinity if a gap is infinite.

    The gaps are divided by their maximum first, so that no power overflows.
    """
    xp = namespace(gaps)
    largest = xp.max(gaps, axis=-1, keepdims=True)
    is_infinite = xp.isinf(largest)
    unit = one_where(is_infinite | (largest == 0), largest)
    total = xp.sum(weights * power(zero_where(is_infinite, gaps) / unit, q), axis=-1)
    with np.errstate(over="ignore"):  # With a tiny q, the true norm may exceed the largest float.
        norm = unit[..., 0] * power(total, 1 / q)
    return xp.where(is_infinite[..., 0], largest[..., 0], norm)
