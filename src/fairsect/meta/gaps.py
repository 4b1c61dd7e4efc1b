"""Gaps: how far apart two rates are."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from fairsect.meta.arrays import Array, log, namespace, one_where, same, zero_where
from fairsect.meta.contrasts import ScoreForm
from fairsect.meta.part import BETWEEN, Part


class Gap(Part, ABC):
    """A distance δ between two rates. A subclass writes `between`.

    Examples:
        >>> from fairsect import meta
        >>> class Squared(meta.Gap):
        ...     def between(self, a, b):
        ...         return (a - b) ** 2
        >>> score = meta.Composed(meta.Max(), meta.OneVsAll(), Squared())
        >>> round(score([0.2, 0.5]), 4)  # 0.3²
        0.09
    """

    _CONTRACTS = (BETWEEN,)

    @property
    def noun(self) -> str:
        """What one such gap is called in a description."""
        return f"{self.name} gap"

    @property
    def form(self) -> ScoreForm | None:
        """The form of the largest such gap between two subgroups, if it `has_form`."""
        return None

    @abstractmethod
    def between(self, a: Array, b: Array) -> Array:
        """Measure the gaps.

        Args:
            a: Some rates.
            b: The rates that they are set against, which broadcast with them.

        Returns:
            The gaps, each 0 or more.
        """

    def __call__(self, a: Array, b: Array) -> Array:
        # An aggregator such as l0.1 would blow a rounding error up into a visible score.
        return zero_where(same(a, b), self.between(a, b))


@dataclass(frozen=True)
class Difference(Gap):
    """`difference`, the default gap: |a − b|.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Max(), meta.OneVsAll(), meta.Difference())
        >>> round(score([0.2, 0.5]), 4)  # 0.5 − 0.2
        0.3
    """

    noun = "difference"
    has_exact_bounds = True
    has_form = True
    form = ScoreForm.LARGEST

    def between(self, a: Array, b: Array) -> Array:
        return namespace(a).abs(a - b)


@dataclass(frozen=True)
class Ratio(Gap):
    """`ratio`: 1 − min(a, b) / max(a, b), which is 0 for equal rates.

    Between rates of the favourable decision, a gap above 0.2 is a ratio below four-fifths.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Max(), meta.OneVsAll(), meta.Ratio())
        >>> round(score([0.2, 0.5]), 4)  # 1 − 0.2 / 0.5
        0.6
    """

    noun = "relative shortfall"
    has_exact_bounds = True
    has_form = True
    form = ScoreForm.LARGEST_SHORTFALL

    def between(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        larger = xp.maximum(a, b)
        return xp.abs(a - b) / one_where(larger == 0, larger)


@dataclass(frozen=True)
class LogRatio(Gap):
    """`log-ratio`: |ln a − ln b|, which is infinite where only one of them is 0.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Max(), meta.OneVsAll(), meta.LogRatio())
        >>> round(score([0.2, 0.5]), 4)  # ln 2.5
        0.9163
    """

    noun = "log ratio"
    has_exact_bounds = True
    has_form = True
    form = ScoreForm.LARGEST_LOG

    def between(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        finite = xp.abs(log(a) - log(b))
        return xp.where((a == 0) != (b == 0), xp.full_like(finite, math.inf), finite)
