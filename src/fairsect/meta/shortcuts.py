"""Unweighted one-vs-all scores from sorted rates, without the quadratic array of pairs."""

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
from fairsect.meta.arrays import Array, asarray_like, namespace, power
from fairsect.meta.gaps import Difference, Gap, LogRatio, Ratio


class Shortcut(ABC):
    @abstractmethod
    def score(self, rates: Array) -> Array:
        """The score of rates shaped (..., subgroup)."""

    @abstractmethod
    def contributions(self, rates: Floats) -> Floats:
        """Each subgroup's total influence over all its pairs."""


def shortcut(aggregator: Aggregator, gap: Gap) -> Shortcut | None:
    """The fast form of an unweighted one-vs-all score, if it has one."""
    if aggregator == Max() and gap in (Difference(), Ratio(), LogRatio()):
        return _Range(gap)
    if gap != Difference():
        return None
    if aggregator in (Norm(1), Mean(), PowerMean(1)):
        return _Absolute(averaged=aggregator != Norm(1))
    if aggregator in (Norm(2), PowerMean(2)):
        return _Squared(averaged=aggregator != Norm(2))
    return _Above(aggregator) if type(aggregator) is Threshold else None


@dataclass(frozen=True)
class _Range(Shortcut):
    gap: Gap

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        return self.gap(xp.max(rates, axis=-1), xp.min(rates, axis=-1))

    def contributions(self, rates: Floats) -> Floats:
        score = self.score(rates)
        # Under a ratio, a rate of 0 is equally far from every other rate.
        high = tie_indicator(self.gap(rates, rates.min()), score)
        low = tie_indicator(self.gap(rates, rates.max()), score)
        contributions: Floats = high * low.sum() + low * high.sum()
        return contributions


@dataclass(frozen=True)
class _Absolute(Shortcut):
    averaged: bool

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        count = rates.shape[-1]
        ordered = xp.sort(rates, axis=-1)
        # The step from the i-th smallest rate to the next lies inside i·(count − i) of the gaps.
        below = np.arange(1.0, count)
        steps = Difference()(ordered[..., 1:], ordered[..., :-1])
        total = xp.sum(steps * asarray_like(below * (count - below), rates), axis=-1)
        return total / _pair_count(rates) if self.averaged else total

    def contributions(self, rates: Floats) -> Floats:
        rates = rates - rates.min()
        ordered = np.sort(rates)
        below = np.searchsorted(ordered, rates)
        sums = np.concatenate([[0], np.cumsum(ordered)])
        totals: Floats = rates * (2 * below - len(rates)) + sums[-1] - 2 * sums[below]
        return totals


@dataclass(frozen=True)
class _Squared(Shortcut):
    averaged: bool

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        excess = Difference()(rates, xp.min(rates, axis=-1, keepdims=True))
        centred = excess - xp.mean(excess, axis=-1, keepdims=True)
        total = rates.shape[-1] * xp.sum(centred**2, axis=-1)
        return power(total / _pair_count(rates) if self.averaged else total, 0.5)

    def contributions(self, rates: Floats) -> Floats:
        squares: Floats = (rates - rates.mean()) ** 2
        return len(rates) * squares + float(squares.sum())


@dataclass(frozen=True)
class _Above(Shortcut):
    threshold: Threshold

    def score(self, rates: Array) -> Array:
        xp = namespace(rates)
        count = rates.shape[-1]
        ordered = xp.sort(rates, axis=-1)
        # The array API has no batched searchsorted. Merge the rates with their own reaches
        # instead: a pair is above ε where one's rate comes after the other's reach.
        merged = xp.concat([ordered, ordered + self.threshold.cutoff(rates)], axis=-1)
        is_reach = xp.astype(xp.argsort(merged, axis=-1, stable=True) >= count, xp.int64)
        above = xp.sum(xp.cumulative_sum(is_reach, axis=-1) * (1 - is_reach), axis=-1)
        return xp.astype(above, rates.dtype) / _pair_count(rates)

    def contributions(self, rates: Floats) -> Floats:
        ordered, cutoff = np.sort(rates), self.threshold.cutoff(rates)
        higher = len(rates) - np.searchsorted(ordered, rates + cutoff, side="right")
        return (higher + np.searchsorted(ordered + cutoff, rates)).astype(float)


def _pair_count(rates: Array) -> float:
    count: int = rates.shape[-1]
    return count * (count - 1) / 2
