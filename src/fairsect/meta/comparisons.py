"""Comparisons, which choose the rates that are compared (Monnier et al. 2026, section 3.2).

A comparison either pairs subgroups with each other (`OneVsAll`, `OneVsReference`), or is a
`Baseline` that compares every subgroup with one common rate (`OneVsMean`, `OneVsUnweightedMean`).
Each pair of rates gives one gap.

There are n(n − 1)/2 pairs of n subgroups, so a comparison yields its pairs in blocks, which keeps
the memory that is needed bounded.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.box import Box
from fairsect.meta.contrasts import Contrasts
from fairsect.meta.part import BASELINE, Part
from fairsect.meta.profile import Array, Profile, namespace, take, weighted_mean

# The approximate number of gaps that are held in memory at once.
GAPS_PER_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class Pairs:
    """The subgroups that are compared in a block of gaps.

    Args:
        first: The position of each gap's first subgroup, shaped (gap,).
        second: The position of each gap's second subgroup, or None if the gaps are from a baseline.

    Examples:
        >>> from fairsect import meta
        >>> import numpy as np
        >>> pairs = meta.Pairs(np.array([0, 1]), np.array([1, 2]))
        >>> pairs.product(np.array([10, 20, 30])).tolist()
        [200, 600]
    """

    first: Indices
    second: Indices | None = None

    def __len__(self) -> int:
        return len(self.first)

    def product(self, by_subgroup: Array) -> Array:
        """Convert a value for each subgroup into a value for each gap, by multiplying.

        Args:
            by_subgroup: The subgroups' values, shaped (..., subgroup).

        Returns:
            The product of the two subgroups' values, shaped (..., gap). A gap from a baseline gets
            the value of its only subgroup.
        """
        first = take(by_subgroup, self.first)
        return first if self.second is None else first * take(by_subgroup, self.second)


class Comparison(Part, ABC):
    """The base class of comparisons. Implement `pairs` to choose which subgroups are compared.

    To compare every subgroup with one common rate, subclass `Baseline` instead.

    Examples:
        >>> from fairsect import meta
        >>> import numpy as np
        >>> class Neighbours(meta.Comparison):
        ...     def pairs(self, profile):
        ...         places = np.arange(len(profile))
        ...         yield meta.Pairs(places[:-1], places[1:])
        >>> score = meta.Composed(meta.Max(), Neighbours())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.6 − 0.2
        0.4
    """

    # Whether the user must name a reference subgroup.
    needs_reference: ClassVar[bool] = False

    @property
    def phrase(self) -> str:
        """The words that follow "the largest difference" in a description."""
        return f"under the comparison {self.name}"

    @abstractmethod
    def pairs(self, profile: Profile) -> Iterator[Pairs]:
        """Choose the pairs of subgroups to compare.

        Args:
            profile: The subgroups that are being scored.

        Yields:
            The pairs, in one block or in several.
        """

    def count(self, profile: Profile) -> int:
        """Return the number of gaps."""
        blocks = self.pairs(profile)
        if not isinstance(blocks, Iterable):
            raise _not_pairs_error(self)
        count = 0
        for pairs in blocks:
            if not isinstance(pairs, Pairs):
                raise _not_pairs_error(self)
            count += len(pairs)
        return count

    def sides(self, profile: Profile, pairs: Pairs) -> tuple[Array, Array]:
        """Return the first and second rate of each gap, which broadcast to (..., gap)."""
        return take(profile.rates, pairs.first), take(profile.rates, pairs.second)

    def second_bounds(self, box: Box, pairs: Pairs) -> tuple[Floats, Floats]:
        """Return the lower and upper confidence limits of each gap's second rate.

        The limits are shaped (gap,), or (1,) for a baseline. A `Baseline` that sets
        `has_exact_bounds` must override this method.
        """
        if pairs.second is None:
            raise NotImplementedError
        return box.low[pairs.second, 0], box.high[pairs.second, 0]

    def contrasts(self, profile: Profile) -> Contrasts:
        """Express each gap's first rate minus its second as a linear contrast of the rates.

        A `Baseline` that sets `has_form` must override this method.
        """
        blocks = [np.array([pairs.first, pairs.second]) for pairs in self.pairs(profile)]
        first, second = np.hstack(blocks)
        return Contrasts.of_pairs(first, second, len(profile))


class Baseline(Comparison):
    """The base class of comparisons of every subgroup with one rate. Implement `baseline`.

    Examples:
        >>> from fairsect import meta
        >>> class OneVsBest(meta.Baseline):
        ...     def baseline(self, profile):
        ...         return profile.rates.max(axis=-1)
        >>> score = meta.Composed(meta.Norm(1), OneVsBest())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.5 + 0.4 + 0
        0.9
    """

    _CONTRACTS = (BASELINE,)

    @abstractmethod
    def baseline(self, profile: Profile) -> Array:
        """Compute the rate that every subgroup is compared with.

        Args:
            profile: A profile, or a batch of profiles.

        Returns:
            One rate for each profile, in the shape of the batch.
        """

    def pairs(self, profile: Profile) -> Iterator[Pairs]:
        yield Pairs(np.arange(len(profile)))

    def sides(self, profile: Profile, pairs: Pairs) -> tuple[Array, Array]:
        shape = (*profile.batch_shape, 1)
        return profile.rates, namespace(profile.rates).reshape(self.baseline(profile), shape)


@dataclass(frozen=True)
class OneVsAll(Comparison):
    """`one-vs-all`: compares all n(n − 1)/2 unordered pairs of the n subgroups.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Norm(1), meta.OneVsAll())
        >>> round(score([0.1, 0.2, 0.6]), 4)  # 0.1 + 0.4 + 0.5
        1.0
    """

    phrase = "between two subgroups"
    has_exact_bounds = True
    has_form = True

    def pairs(self, profile: Profile) -> Iterator[Pairs]:
        # Each block is some rows of the upper triangle of the subgroup × subgroup matrix.
        positions = np.arange(len(profile))
        rows_per_block = max(1, GAPS_PER_BLOCK // len(profile))
        for start in range(0, len(profile) - 1, rows_per_block):
            rows = positions[start : start + rows_per_block, None]
            first, second = np.nonzero(rows < positions)
            yield Pairs(first + start, second)

    def count(self, profile: Profile) -> int:
        return len(profile) * (len(profile) - 1) // 2

    def contrasts(self, profile: Profile) -> Contrasts:
        return replace(super().contrasts(profile), all_pairs=True)


@dataclass(frozen=True)
class OneVsMean(Baseline):
    """`one-vs-mean`: compares each subgroup with the pooled rate, Σ size · rate / Σ size.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Max(), meta.OneVsMean())
        >>> round(score([0.1, 0.5], sizes=[30, 10]), 4)  # 0.5 − 8 / 40
        0.3
    """

    phrase = "between a subgroup and the pooled rate"
    has_exact_bounds = True
    has_form = True

    def baseline(self, profile: Profile) -> Array:
        return profile.pooled(profile.shares)[..., 0]

    def second_bounds(self, box: Box, pairs: Pairs) -> tuple[Floats, Floats]:
        return box.pooled_low[:1], box.pooled_high[:1]

    def contrasts(self, profile: Profile) -> Contrasts:
        return Contrasts.around_mean(profile.population_shares)


@dataclass(frozen=True)
class OneVsUnweightedMean(Baseline):
    """`one-vs-unweighted-mean`: compares each subgroup with the simple mean of the rates.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Max(), meta.OneVsUnweightedMean())
        >>> round(score([0.1, 0.5], sizes=[30, 10]), 4)  # 0.5 − 0.3
        0.2
    """

    phrase = "between a subgroup and the plain mean of the rates"
    has_exact_bounds = True
    has_form = True

    def baseline(self, profile: Profile) -> Array:
        return weighted_mean(profile.rates, namespace(profile.sizes).ones_like(profile.sizes))

    def second_bounds(self, box: Box, pairs: Pairs) -> tuple[Floats, Floats]:
        return box.low[:, 0].mean(keepdims=True), box.high[:, 0].mean(keepdims=True)

    def contrasts(self, profile: Profile) -> Contrasts:
        return Contrasts.around_mean(np.full(len(profile), 1 / len(profile)))


@dataclass(frozen=True)
class OneVsReference(Comparison):
    """`one-vs-reference`: compares the reference subgroup with every other subgroup.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Norm(1), meta.OneVsReference())
        >>> round(score([0.1, 0.2, 0.6], reference=0), 4)  # 0.1 + 0.5
        0.6
    """

    phrase = "between a subgroup and the reference subgroup"
    needs_reference = True
    has_exact_bounds = True
    has_form = True

    def pairs(self, profile: Profile) -> Iterator[Pairs]:
        others = np.flatnonzero(np.arange(len(profile)) != profile.reference)
        yield Pairs(others, np.full(len(others), profile.reference))


def _not_pairs_error(comparison: Comparison) -> FairsectError:
    return FairsectError(
        f"the pairs method of {type(comparison).__name__} does not yield Pairs.",
        "write yield Pairs(first, second), with two arrays of subgroup positions.",
    )
