"""Weights, which make some gaps count for more than others (Monnier et al. 2026, section 3.4).

A gap can be weighted by the sizes of its subgroups (`Size` and `InverseSize`, section 3.4.1), by
the number of attributes on which they differ (`Distance`, section 3.4.2), or by weights that the
user chooses (`BySubgroup`). `Composed` multiplies its weights together, and rescales the products
to a mean of 1 over all the gaps.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Key, Subgroups, describe
from fairsect._core.text import number_text, quote, suggestion
from fairsect.meta.comparisons import Pairs
from fairsect.meta.part import WEIGH, Part, checked_number, escape, set_frozen_fields, unescape
from fairsect.meta.profile import Array, Profile, asarray_like


class Weight(Part, ABC):
    """The base class of weights, which give each gap a factor. Implement `weigh`.

    Only the proportions matter, because the factors are rescaled to a mean of 1.

    Examples:
        >>> from fairsect import meta
        >>> class SquaredSize(meta.Weight):
        ...     def weigh(self, profile, pairs):
        ...         return pairs.product(profile.sizes) ** 2
        >>> score = meta.Composed(meta.Mean(), meta.OneVsMean(), weights=[SquaredSize()])
        >>> round(score([0.1, 0.5], sizes=[30, 10]), 4)  # (900 × 0.1 + 100 × 0.3) / 1000
        0.12
    """

    _CONTRACTS = (WEIGH,)

    # Whether the weight needs two subgroups, and so cannot be used with a `Baseline`.
    pairs_only: ClassVar[bool] = False
    # Whether a subgroup's weight is proportional to its size.
    counts_by_size: ClassVar[bool] = False

    @property
    def phrase(self) -> str:
        """The words that follow "weighted by" in a description."""
        return self.name

    @abstractmethod
    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        """Compute the weights of a block of gaps.

        Args:
            profile: A profile, or a batch of profiles.
            pairs: The subgroups that are compared in each gap.

        Returns:
            A non-negative weight for each gap, shaped (gap,) or (..., gap).
        """


@dataclass(frozen=True)
class Size(Weight):
    """`size`: nᵢ for a subgroup's gap from a baseline, or nᵢ · nⱼ for a pair of subgroups.

    The size n of a subgroup is the denominator of its rate.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Mean(), meta.OneVsMean(), weights=[meta.Size()])
        >>> round(score([0.1, 0.5], sizes=[30, 10]), 4)  # (30 × 0.1 + 10 × 0.3) / 40
        0.15
    """

    phrase = "size"
    has_exact_bounds = True
    counts_by_size = True

    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        return pairs.product(profile.population_shares)


@dataclass(frozen=True)
class InverseSize(Weight):
    """`inverse-size`: 1 / nᵢ, or 1 / (nᵢ · nⱼ) for a pair, so small subgroups count the most.

    Examples:
        >>> from fairsect import meta
        >>> score = meta.Composed(meta.Mean(), meta.OneVsMean(), weights=[meta.InverseSize()])
        >>> round(score([0.1, 0.5], sizes=[30, 10]), 4)  # (1 × 0.1 + 3 × 0.3) / 4
        0.25
    """

    phrase = "inverse size"
    has_exact_bounds = True

    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        return 1 / pairs.product(profile.population_shares)


@dataclass(frozen=True, init=False)
class Distance(Weight):
    """`distance`: the number of attributes on which two subgroups differ (the Hamming distance).

    With saliences s, the weight of the pair (i, j) is Σₐ sₐ · 1[i and j differ on attribute a].

    Args:
        saliences: How much a difference counts, by attribute. The default for an attribute is 1.

    Raises:
        FairsectError: If a salience is not a finite number of 0 or more.

    Examples:
        >>> from fairsect import meta
        >>> keys = [dict(sex="F", race="A"), dict(sex="F", race="B"), dict(sex="M", race="B")]
        >>> score = meta.Composed(meta.Mean(), meta.OneVsAll(), weights=[meta.Distance()])
        >>> round(score([0.1, 0.2, 0.6], keys=keys), 4)  # (0.1 + 2 × 0.5 + 0.4) / 4
        0.375
    """

    saliences: tuple[tuple[str, float], ...]

    pairs_only = True
    phrase = "the attributes on which the two differ"
    has_exact_bounds = True

    def __init__(self, saliences: Mapping[str, float | str] | None = None) -> None:
        items = _non_negative_values((saliences or {}).items(), "a salience")
        set_frozen_fields(self, saliences=tuple(sorted(items)))

    @classmethod
    def parse(cls, argument: str) -> Self:
        """Build the weight from the text after "=" in its name, such as "race@2,sex@1"."""
        items = _split_items(argument, "distance=race@2")
        return cls({unescape(attribute) or "": salience for attribute, salience in items})

    @property
    def name(self) -> str:
        items = [f"{escape(name)}@{number_text(salience)}" for name, salience in self.saliences]
        return f"distance={','.join(items)}" if items else "distance"

    def check(self, subgroups: Subgroups) -> None:
        for attribute, _ in self.saliences:
            subgroups.position(attribute)  # Raises an error for an unknown attribute.

    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        subgroups = profile.keyed("the distance weight")
        saliences = {subgroups.position(name): salience for name, salience in self.saliences}
        distance = np.zeros(len(pairs))
        for position, codes in enumerate(subgroups.codes.T):
            distance += saliences.get(position, 1.0) * (codes[pairs.first] != codes[pairs.second])
        return asarray_like(distance, profile.shares)


@dataclass(frozen=True, init=False)
class BySubgroup(Weight):
    """`by-subgroup`: a weight wᵢ that you choose for each subgroup. A pair gets wᵢ · wⱼ.

    Args:
        weights: The weights, by subgroup key. Any other subgroup has a weight of 1.

    Raises:
        FairsectError: If `weights` is empty, or a weight is not a finite number of 0 or more.

    Examples:
        >>> from fairsect import meta
        >>> weights = meta.BySubgroup({("F",): 4})
        >>> score = meta.Composed(meta.Mean(), meta.OneVsMean(), weights=[weights])
        >>> round(score([0.1, 0.5], sizes=[30, 10], keys=[("F",), ("M",)]), 4)  # (0.4 + 0.3) / 5
        0.14
    """

    weights: tuple[tuple[Key, float], ...]

    phrase = "the weight given to each subgroup"
    has_exact_bounds = True

    def __init__(self, weights: Mapping[Any, float | str]) -> None:
        if not isinstance(weights, Mapping) or not weights:
            raise FairsectError(
                "weights by subgroup must be a mapping that is not empty.",
                "write BySubgroup({('F', 'A'): 2}).",
            )
        keys = Subgroups.from_keys(list(weights)).keys
        items = _non_negative_values(
            zip(keys, weights.values(), strict=True), "a subgroup's weight"
        )
        set_frozen_fields(self, weights=tuple(sorted(items, key=repr)))

    @classmethod
    def parse(cls, argument: str) -> Self:
        """Build the weight from the text after "=" in its name, such as "F&A@2,M&B@0.5"."""
        items = _split_items(argument, "by-subgroup=F&A@2")
        return cls({tuple(map(unescape, key.split("&"))): weight for key, weight in items})

    @property
    def name(self) -> str:
        items = [f"{'&'.join(map(escape, key))}@{number_text(w)}" for key, w in self.weights]
        return f"by-subgroup={','.join(items)}"

    def check(self, subgroups: Subgroups) -> None:
        observed = set(map(DEFAULT_RULES.fold_key, subgroups.keys))
        for key, _ in self.weights:
            if DEFAULT_RULES.fold_key(key) not in observed:
                raise FairsectError(
                    f"there is no subgroup {quote(describe(key))} to give a weight to.",
                    suggestion(describe(key), map(describe, subgroups.keys[:1000])),
                )

    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        keys = profile.keyed("a weight by subgroup").keys
        observed = set(keys)
        by_exact_key = dict(self.weights)
        # A key that no subgroup has exactly applies to other spellings of that key.
        by_folded_key = {
            DEFAULT_RULES.fold_key(key): weight
            for key, weight in self.weights
            if key not in observed
        }
        weights = []
        for key in keys:
            if key in by_exact_key:
                weights.append(by_exact_key[key])
            else:
                weights.append(by_folded_key.get(DEFAULT_RULES.fold_key(key), 1.0))
        return pairs.product(asarray_like(weights, profile.shares))


def _non_negative_values(items: Iterable[tuple[Any, object]], what: str) -> list[tuple[Any, float]]:
    """Convert the values of (key, value) items to floats, refusing any that is negative."""
    return [
        (key, checked_number(value, lambda number: number >= 0, what, "of 0 or more"))
        for key, value in items
    ]


def _split_items(argument: str, example: str) -> list[tuple[str, str]]:
    """Split the text `name@number,name@number` into (name, number) items."""
    items = []
    for item in argument.split(","):
        name, at_sign, number = item.rpartition("@")
        if not at_sign:
            raise FairsectError(f"{quote(argument)} lacks an @ and a number.", f"write {example}.")
        items.append((name, number))
    return items
