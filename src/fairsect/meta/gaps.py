"""Gaps, which measure the distance between two rates (Monnier et al. 2026, section 3.2).

A gap is the absolute difference of the rates, one minus their ratio, or the absolute logarithm of
their ratio. All three are symmetric, are 0 for equal rates, and work element by element.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from fairsect.meta.contrasts import ScoreForm
from fairsect.meta.part import BETWEEN, Part
from fairsect.meta.profile import Array, log, namespace, one_where, same, zero_where


class Gap(Part, ABC):
    """The base class of gaps, each a distance δ ≥ 0 between two rates. Implement `between`.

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
        """The word for this gap in a description, such as "difference"."""
        return f"{self.name} gap"

    @property
    def form(self) -> ScoreForm | None:
        """The form of the largest such gap between two subgroups. It applies only if `has_form`."""
        return None

    @abstractmethod
    def between(self, a: Array, b: Array) -> Array:
        """Compute the gaps, element by element.

        Args:
            a: The first rate of each gap, in an array of any shape.
            b: The second rate of each gap, in a shape that broadcasts with `a`.

        Returns:
            The gaps, which must not be negative, in the broadcast shape.
        """

    def __call__(self, a: Array, b: Array) -> Array:
        """Compute the gaps, giving exactly 0 where two rates differ only by rounding error."""
        # An aggregator such as l0.1 would otherwise magnify rounding error into a visible score.
        return zero_where(same(a, b), self.between(a, b))


@dataclass(frozen=True)
class Difference(Gap):
    """`difference`, the default gap: the absolute difference |a − b|.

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
    """`ratio`: the relative shortfall 1 − min(a, b) / max(a, b), which is 0 if both rates are 0.

    For rates of the favourable decision, a gap above 0.2 breaks the four-fifths rule.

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
    """`log-ratio`: |ln a − ln b|. It is infinite if exactly one rate is 0, and 0 if both are.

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
        only_one_is_zero = (a == 0) != (b == 0)
        return xp.where(only_one_is_zero, xp.full_like(finite, math.inf), finite)
