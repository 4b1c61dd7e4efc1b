"""Aggregators: how many gaps become one score."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats
from fairsect._core.text import as_ordered_tuple, counted, number_text
from fairsect.meta.arrays import (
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
from fairsect.meta.contrasts import ScoreForm
from fairsect.meta.part import AGGREGATE, Part, checked_number, settle


class Aggregator(Part, ABC):
    """Reduces the gaps δ to a score, of which lower is fairer. A subclass writes `aggregate`.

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
        """How a description starts. `{gap}` stands for the gaps' noun."""
        return f"The {self.name} of the {{gap}}s"

    @property
    def form(self) -> ScoreForm | None:
        """Whether it takes the largest gap or a multiple of their total, if it `has_form`."""
        return None

    @abstractmethod
    def aggregate(self, gaps: Array) -> Array:
        """Reduce the weighted gaps.

        Args:
            gaps: Shaped (..., gap).

        Returns:
            The scores, shaped (...).
        """

    def weighted(self, gaps: Array, weights: Array | None) -> Array:
        """Apply the weights to the gaps. By default it multiplies them.

        Args:
            gaps: Shaped (..., gap).
            weights: One for each gap, with a mean of 1, or None.

        Returns:
            The terms that `aggregate` gets.
        """
        return gaps if weights is None else scale(gaps, weights)

    def influence(self, gaps: Floats, score: float) -> Floats:
        """Split a score among its gaps. By default each counts by its size.

        Args:
            gaps: The weighted gaps of one profile.
            score: Their score, which is finite and above 0.

        Returns:
            How much of the score is due to each gap, in any unit.
        """
        return gaps

    def relaxed(self) -> "Aggregator":
        """The form to train on. Override it if this one has no gradient."""
        return self


class Mergeable(Aggregator):
    """An aggregator that can work block by block, so that the gaps are never all in memory."""

    def merge(self, scores: Array, shares: Array) -> Array:
        """The score of all gaps, from each block's score and its share of the gaps."""
        return self.aggregate(scores)


@dataclass(frozen=True)
class Norm(Mergeable):
    """`l1`, `l2`, …: (Σ δ^q)^(1/q). Lower is fairer. It grows with the number of subgroups.

    Args:
        q: The order. A larger one stresses large gaps.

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
        settle(self, q=checked_number(self.q, lambda q: q > 0, "the q of a norm", "above 0"))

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
        return f"The L{number_text(self.q)} norm, {_stress(self.q)}, of the {{gap}}s"

    def aggregate(self, gaps: Array) -> Array:
        return _root_of_powers(gaps, self.q, 1.0)

    def influence(self, gaps: Floats, score: float) -> Floats:
        return (gaps / score) ** self.q


@dataclass(frozen=True)
class PowerMean(Mergeable):
    """`power-mean=q`: (mean of δ^q)^(1/q). Lower is fairer.

    It is comparable between audits with different numbers of subgroups.

    Args:
        q: The order. A larger one stresses large gaps.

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
        settle(self, q=checked_number(self.q, lambda q: q > 0, "the q of a power mean", "above 0"))

    @property
    def is_seminorm(self) -> bool:
        return self.q >= 1

    @property
    def phrase(self) -> str:
        return f"The mean of order {number_text(self.q)}, {_stress(self.q)}, of the {{gap}}s"

    def aggregate(self, gaps: Array) -> Array:
        return _root_of_powers(gaps, self.q, 1 / gaps.shape[-1])

    def merge(self, scores: Array, shares: Array) -> Array:
        return _root_of_powers(scores, self.q, shares)

    def influence(self, gaps: Floats, score: float) -> Floats:
        return (gaps / score) ** self.q


@dataclass(frozen=True)
class Max(Mergeable):
    """`max`: the largest δ, which is the worst case and blind to the others. Lower is fairer.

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
    """`min`: the smallest δ. Lower is fairer.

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
    def aggregate(self, gaps: Array) -> Array:
        return namespace(gaps).mean(gaps, axis=-1)

    def merge(self, scores: Array, shares: Array) -> Array:
        return namespace(scores).sum(scores * shares, axis=-1)


@dataclass(frozen=True)
class Mean(_Average):
    """`mean`: Σ δ / m, over the m gaps. Lower is fairer.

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
    """`threshold=ε`: the share of gaps with δ > ε. Lower is fairer.

    It tells how often subgroups differ, and not by how much. Weights scale each gap's vote.

    Args:
        epsilon: The largest gap that is let pass.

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
        settle(self, epsilon=epsilon)

    @property
    def phrase(self) -> str:
        return f"The share above {number_text(self.epsilon)} of the {{gap}}s"

    def cutoff(self, gaps: Array) -> float:
        """ε, with room for rounding: 0.9 − 0.7 is not above 0.2."""
        return self.epsilon + rounding(gaps) * max(1.0, self.epsilon)

    def weighted(self, gaps: Array, weights: Array | None) -> Array:
        # The weights scale the votes and not the gaps, so that ε keeps its meaning.
        above = namespace(gaps).astype(gaps > self.cutoff(gaps), gaps.dtype)
        return above if weights is None else above * weights

    def relaxed(self) -> Aggregator:
        return _SoftThreshold(max(self.epsilon, 0.01))


@dataclass(frozen=True)
class _SoftThreshold(_Average):
    """Votes that rise from 0 through ½ at ε. Unlike a sigmoid's, their slope dies away slowly."""

    epsilon: float

    def weighted(self, gaps: Array, weights: Array | None) -> Array:
        votes = 1 - 1 / (1 + (gaps / self.epsilon) ** 2)
        return votes if weights is None else votes * weights


class Ordered(Aggregator):
    """A weighted mean of the gaps, whose weights go by rank."""

    @abstractmethod
    def rank_weights(self, count: int) -> Floats:
        """The weights of the `count` gaps in ascending order."""

    def aggregate(self, gaps: Array) -> Array:
        xp = namespace(gaps)
        weights = asarray_like(self.rank_weights(gaps.shape[-1]), gaps)
        return xp.sum(scale(xp.sort(gaps, axis=-1), weights), axis=-1)

    def influence(self, gaps: Floats, score: float) -> Floats:
        order = np.argsort(gaps)
        ordered = gaps[order]
        # Tied gaps share their ranks' weights, so that the order of the subgroups has no say.
        tie = np.cumsum(np.diff(ordered, prepend=0) > ROUNDING * score)
        totals = np.bincount(tie, scale(ordered, self.rank_weights(len(gaps))))
        influence = np.empty_like(gaps)
        influence[order] = totals[tie] / np.bincount(tie)[tie]
        return influence


@dataclass(frozen=True)
class OWA(Ordered):
    """`owa=w1,…,wm`: the ordered weighted average Σ wᵢ δ₍ᵢ₎. Lower is fairer.

    Args:
        weights: One for each gap, from the smallest gap to the largest.

    Raises:
        FairsectError: If a weight is negative or they do not sum to 1 or, when scoring, if
            there is not one for each gap.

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
        settle(self, weights=weights)

    @property
    def is_seminorm(self) -> bool:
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
    """OWA weights shared out over any number of gaps, for a batch that lacks some subgroups."""

    weights: tuple[float, ...]

    def rank_weights(self, count: int) -> Floats:
        ranks, running = np.linspace(0, 1, len(self.weights) + 1), np.cumsum([0, *self.weights])
        weights: Floats = np.diff(np.interp(np.linspace(0, 1, count + 1), ranks, running))
        return weights


@dataclass(frozen=True)
class Top(Ordered):
    """`top=f`: the mean of the largest ⌈f·m⌉ of the m gaps. Lower is fairer.

    Args:
        fraction: The share f of the gaps that count.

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
        settle(self, fraction=fraction)

    @property
    def phrase(self) -> str:
        return f"The average of the largest {100 * self.fraction:g}% of the {{gap}}s"

    def rank_weights(self, count: int) -> Floats:
        largest = math.ceil(self.fraction * count * (1 - ROUNDING))
        weights = np.zeros(count)
        weights[-largest:] = 1 / largest
        return weights


def tie_indicator(values: Floats, extreme: float) -> Floats:
    """1 where a value equals the extreme but for rounding, and 0 elsewhere."""
    low, high = sorted([extreme * (1 - 1000 * ROUNDING), extreme * (1 + 1000 * ROUNDING)])
    return ((values >= low) & (values <= high)).astype(float)


def _stress(q: float) -> str:
    if q == 1:
        return "which counts all alike"
    return "which stresses the large ones" if q > 1 else "which stresses the many small ones"


def _root_of_powers(gaps: Array, q: float, weights: Array) -> Array:
    """(Σ weight·gap^q)^(1/q), in units of the largest gap so that no power overflows."""
    xp = namespace(gaps)
    largest = xp.max(gaps, axis=-1, keepdims=True)
    infinite = xp.isinf(largest)
    unit = one_where(infinite | (largest == 0), largest)
    total = xp.sum(weights * power(zero_where(infinite, gaps) / unit, q), axis=-1)
    with np.errstate(over="ignore"):  # A tiny q can take the true score past the largest float.
        root = unit[..., 0] * power(total, 1 / q)
    return xp.where(infinite[..., 0], largest[..., 0], root)
