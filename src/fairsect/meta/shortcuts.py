"""Closed forms for the unweighted one-vs-all scores.

Comparing every pair of n subgroups takes O(n²) time. For the common aggregators the same score can
be computed in O(n) or O(n log n), without forming the pairs:

- the largest gap, from the range of the rates (`_Range`);
- the sum or mean of the differences, from the sorted rates (`_Absolute`);
- their L2 norm or root mean square, from the variance of the rates (`_Squared`);
- the fraction of differences above a threshold, by merging sorted arrays (`_Above`).

Pickled estimators contain these classes, so their names and fields must not change.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fairsect._core.subgroups import Floats
from fairsect.meta.aggregators import (
    Aggregator,
    Max,
    Mean,
    Norm,
    PowerMean,
    Threshold,
    tie_indicator,
)
from fairsect.meta.gaps import Difference, Gap, LogRatio, Ratio
from fairsect.meta.profile import Array, asarray_like, namespace, power


class Shortcut(ABC):
    """A closed form for one unweighted one-vs-all score."""

    @abstractmethod
    def score(self, rates: Array) -> Array:
        """Score rates shaped (..., subgroup), giving an array shaped (...)."""

    @abstractmethod
    def contributions(self, rates: Floats) -> Floats:
        """Sum `Aggregator.influence` over each subgroup's pairs, up to a common factor.

        The rates and the result are both shaped (subgroup,).
        """


def find_shortcut(aggregator: Aggregator, gap: Gap) -> Shortcut | None:
    """Return the closed form of an unweighted one-vs-all score, or None if there is none.

    A user's subclass of a part may change its formula, so it never gets a closed form.
    """
    if aggregator == Max() and gap in (Difference(), Ratio(), LogRatio()):
        return _Range(gap)
    if gap != Difference():
        return None
    if aggregator in (Norm(1), Mean(), PowerMean(1)):
        return _Absolute(averaged=aggregator != Norm(1))
    if aggregator in (Norm(2), PowerMean(2)):
        return _Squared(averaged=aggregator != Norm(2))
    if type(aggregator) is Threshold:
        return _Above(aggregator)
    return None


@dataclass(frozen=True)
class _Range(Shortcut):
    """The largest gap of any pair, which is the gap between the highest and the lowest rate."""

    gap: Gap

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        return self.gap(xp.max(rates, axis=-1), xp.min(rates, axis=-1))

    def contributions(self, rates: Floats) -> Floats:
        """Count the pairs of each subgroup whose gap equals the score."""
        score = self.score(rates)
        # The gaps are tested for ties, not the rates, because under a ratio every positive rate is
        # equally far from a rate of 0.
        is_high = tie_indicator(self.gap(rates, rates.min()), score)
        is_low = tie_indicator(self.gap(rates, rates.max()), score)
        contributions: Floats = is_high * is_low.sum() + is_low * is_high.sum()
        return contributions


@dataclass(frozen=True)
class _Absolute(Shortcut):
    """The sum of |rᵢ − rⱼ| over all pairs or, if `averaged`, their mean (Gini's mean difference).

    With the n rates sorted, the spacing between the k-th rate and the next is part of k(n − k)
    differences. The sum is therefore Σₖ k(n − k) · (r₍ₖ₊₁₎ − r₍ₖ₎).
    """

    averaged: bool

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        n = rates.shape[-1]
        ascending = xp.sort(rates, axis=-1)
        spacings = Difference()(ascending[..., 1:], ascending[..., :-1])
        k = np.arange(1.0, n)
        total = xp.sum(spacings * asarray_like(k * (n - k), rates), axis=-1)
        return total / _pair_count(rates) if self.averaged else total

    def contributions(self, rates: Floats) -> Floats:
        """Return Σⱼ |rᵢ − rⱼ| for each subgroup i, from cumulative sums of the sorted rates."""
        rates = rates - rates.min()
        ascending = np.sort(rates)
        n_below = np.searchsorted(ascending, rates)
        cumulative = np.concatenate([[0], np.cumsum(ascending)])
        total, sum_below = cumulative[-1], cumulative[n_below]
        distances: Floats = rates * (2 * n_below - len(rates)) + total - 2 * sum_below
        return distances


@dataclass(frozen=True)
class _Squared(Shortcut):
    """The L2 norm of the pairwise differences or, if `averaged`, their root mean square.

    The sum of (rᵢ − rⱼ)² over all pairs of n rates equals n · Σᵢ (rᵢ − r̄)², where r̄ is their mean.
    """

    averaged: bool

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        # Subtracting the minimum first makes the score exactly 0 when all the rates are equal.
        excess = Difference()(rates, xp.min(rates, axis=-1, keepdims=True))
        centred = excess - xp.mean(excess, axis=-1, keepdims=True)
        total = rates.shape[-1] * xp.sum(centred**2, axis=-1)
        return power(total / _pair_count(rates) if self.averaged else total, 0.5)

    def contributions(self, rates: Floats) -> Floats:
        """Return Σⱼ (rᵢ − rⱼ)² for each subgroup i."""
        squares: Floats = (rates - rates.mean()) ** 2
        return len(rates) * squares + float(squares.sum())


@dataclass(frozen=True)
class _Above(Shortcut):
    """The fraction of pairs whose rates differ by more than the threshold ε."""

    threshold: Threshold

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        n = rates.shape[-1]
        ascending = xp.sort(rates, axis=-1)
        # Call r + ε the limit of the rate r. A pair differs by more than ε if one rate is above the
        # other's limit. The array API has no batched searchsorted, so sort the rates and the limits
        # together, and count the limits that come before each rate. The sort is stable, so a rate
        # that equals a limit comes before that limit.
        merged = xp.concat([ascending, ascending + self.threshold.cutoff(rates)], axis=-1)
        is_limit = xp.astype(xp.argsort(merged, axis=-1, stable=True) >= n, xp.int64)
        limits_so_far = xp.cumulative_sum(is_limit, axis=-1)
        pairs_above = xp.sum(limits_so_far * (1 - is_limit), axis=-1)
        return xp.astype(pairs_above, rates.dtype) / _pair_count(rates)

    def contributions(self, rates: Floats) -> Floats:
        """Count, for each subgroup, the other subgroups whose rates are more than ε away."""
        ascending = np.sort(rates)
        cutoff = self.threshold.cutoff(rates)
        n_far_above = len(rates) - np.searchsorted(ascending, rates + cutoff, side="right")
        n_far_below = np.searchsorted(ascending + cutoff, rates)
        return (n_far_above + n_far_below).astype(float)


def _pair_count(rates: Array) -> float:
    count: int = rates.shape[-1]
    return count * (count - 1) / 2
