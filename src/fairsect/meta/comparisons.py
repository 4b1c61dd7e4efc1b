"""Comparisons: what each subgroup's rate is set against."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.subgroups import Floats, Indices
from fairsect.meta.arrays import Array, namespace, take, weighted_mean
from fairsect.meta.box import Box
from fairsect.meta.contrasts import Contrasts
from fairsect.meta.part import BASELINE, Part
from fairsect.meta.profile import Profile

# How many gaps are worked on at once.
BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class Pairs:
    """Who is compared in some gaps.

    Args:
        first: For each gap, a subgroup's position.
        second: The position of the one that it is set against, or None for a baseline.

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
        """Turn a value for each subgroup into one for each gap.

        Args:
            by_subgroup: Shaped (..., subgroup).

        Returns:
            For each gap, the product of its subgroups' values.
        """
        first = take(by_subgroup, self.first)
        return first if self.second is None else first * take(by_subgroup, self.second)


class Comparison(Part, ABC):
    """Chooses the gaps. Subclass it to pair subgroups up, or `Baseline` for one common rate.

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

    needs_reference: ClassVar[bool] = False

    @property
    def phrase(self) -> str:
        """Who is compared, as it follows "the largest difference" in a description."""
        return f"under the comparison {self.name}"

    @abstractmethod
    def pairs(self, profile: Profile) -> Iterator[Pairs]:
        """Say who is compared with whom.

        Args:
            profile: The subgroups that take part.

        Yields:
            The pairs, in one block or in several.
        """

    def count(self, profile: Profile) -> int:
        """The number of gaps."""
        blocks = self.pairs(profile)
        count = 0
        for pairs in blocks if isinstance(blocks, Iterable) else [None]:
            if not isinstance(pairs, Pairs):
                raise FairsectError(
                    f"the pairs method of {type(self).__name__} does not yield Pairs.",
                    "write yield Pairs(first, second), with two arrays of subgroup positions.",
                )
            count += len(pairs)
        return count

    def sides(self, profile: Profile, pairs: Pairs) -> tuple[Array, Array]:
        """The two rates of each gap."""
        return take(profile.rates, pairs.first), take(profile.rates, pairs.second)

    def second_bounds(self, box: Box, pairs: Pairs) -> tuple[Floats, Floats]:
        """The interval of each gap's second rate. A baseline with exact bounds writes its own."""
        if pairs.second is None:
            raise NotImplementedError
        return box.low[pairs.second, 0], box.high[pairs.second, 0]

    def contrasts(self, profile: Profile) -> Contrasts:
        """Each gap's first rate minus its second. A baseline that `has_form` writes its own."""
        first, second = np.hstack([np.array([p.first, p.second]) for p in self.pairs(profile)])
        return Contrasts.of_pairs(first, second, len(profile))


class Baseline(Comparison):
    """Sets each subgroup against one rate. A subclass writes `baseline`.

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
        """The rate that all are compared with.

        Args:
            profile: A profile, or a batch of them.

        Returns:
            One rate for each profile of the batch.
        """

    def pairs(self, profile: Profile) -> Iterator[Pairs]:
        yield Pairs(np.arange(len(profile)))

    def sides(self, profile: Profile, pairs: Pairs) -> tuple[Array, Array]:
        shape = (*profile.batch_shape, 1)
        return profile.rates, namespace(profile.rates).reshape(self.baseline(profile), shape)


@dataclass(frozen=True)
class OneVsAll(Comparison):
    """`one-vs-all`: every unordered pair of subgroups.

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
        subgroups = np.arange(len(profile))
        step = max(1, BLOCK // len(profile))
        for start in range(0, len(profile) - 1, step):
            first, second = np.nonzero(subgroups[start : start + step, None] < subgroups)
            yield Pairs(first + start, second)

    def count(self, profile: Profile) -> int:
        return len(profile) * (len(profile) - 1) // 2

    def contrasts(self, profile: Profile) -> Contrasts:
        return replace(super().contrasts(profile), all_pairs=True)


@dataclass(frozen=True)
class OneVsMean(Baseline):
    """`one-vs-mean`: each subgroup against the pooled rate, Σ size · rate / Σ size.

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
    """`one-vs-unweighted-mean`: each subgroup against the plain mean of the rates.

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
    """`one-vs-reference`: each other subgroup against the one named as the reference.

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
