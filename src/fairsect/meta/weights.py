"""Weights: how much each gap counts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.levels import DEFAULT_RULES
from fairsect._core.subgroups import Key, Subgroups, describe
from fairsect._core.text import number_text, quote, suggestion
from fairsect.meta.arrays import Array, asarray_like
from fairsect.meta.comparisons import Pairs
from fairsect.meta.part import WEIGH, Part, checked_number, escape, settle, unescape
from fairsect.meta.profile import Profile


class Weight(Part, ABC):
    """A factor for each gap. A subclass writes `weigh`; the result is rescaled to a mean of 1.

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

    pairs_only: ClassVar[bool] = False
    counts_by_size: ClassVar[bool] = False

    @property
    def phrase(self) -> str:
        """What follows "weighted by" in a description."""
        return self.name

    @abstractmethod
    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        """Say how much some gaps count.

        Args:
            profile: A profile, or a batch of them.
            pairs: Who is compared in these gaps.

        Returns:
            A weight of 0 or more for each gap.
        """


@dataclass(frozen=True)
class Size(Weight):
    """`size`: a subgroup's denominator, or the product of a pair's.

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
    """`inverse-size`: the reciprocal of `Size`, so that small subgroups count most.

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
    """`distance`: the number of attributes on which a pair of subgroups differs.

    Args:
        saliences: What some attributes count for, in place of 1.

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
        settle(self, saliences=tuple(sorted(_numbers((saliences or {}).items(), "a salience"))))

    @classmethod
    def parse(cls, argument: str) -> Self:
        """The weight whose name has this text after "="."""
        items = _split(argument, "distance=race@2")
        return cls({unescape(attribute) or "": salience for attribute, salience in items})

    @property
    def name(self) -> str:
        items = [f"{escape(name)}@{number_text(salience)}" for name, salience in self.saliences]
        return f"distance={','.join(items)}" if items else "distance"

    def check(self, subgroups: Subgroups) -> None:
        for attribute, _ in self.saliences:
            subgroups.position(attribute)

    def weigh(self, profile: Profile, pairs: Pairs) -> Array:
        subgroups = profile.keyed("the distance weight")
        saliences = {subgroups.position(name): salience for name, salience in self.saliences}
        distance = np.zeros(len(pairs))
        for position, codes in enumerate(subgroups.codes.T):
            distance += saliences.get(position, 1.0) * (codes[pairs.first] != codes[pairs.second])
        return asarray_like(distance, profile.shares)


@dataclass(frozen=True, init=False)
class BySubgroup(Weight):
    """`by-subgroup`: your own weights. A pair gets the product of its two.

    Args:
        weights: By subgroup key. A subgroup that is not named gets 1.

    Raises:
        FairsectError: If there are none, or one is not a finite number of 0 or more.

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
        items = zip(Subgroups.from_keys(list(weights)).keys, weights.values(), strict=True)
        settle(self, weights=tuple(sorted(_numbers(items, "a subgroup's weight"), key=repr)))

    @classmethod
    def parse(cls, argument: str) -> Self:
        """The weight whose name has this text after "="."""
        items = _split(argument, "by-subgroup=F&A@2")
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
        exact, observed = dict(self.weights), set(keys)
        respelled = {
            DEFAULT_RULES.fold_key(key): weight
            for key, weight in self.weights
            if key not in observed
        }
        weights = [exact.get(key, respelled.get(DEFAULT_RULES.fold_key(key), 1.0)) for key in keys]
        return pairs.product(asarray_like(weights, profile.shares))


def _numbers(items: Iterable[tuple[Any, object]], what: str) -> list[tuple[Any, float]]:
    return [
        (key, checked_number(value, lambda w: w >= 0, what, "of 0 or more")) for key, value in items
    ]


def _split(argument: str, example: str) -> list[tuple[str, str]]:
    """The items of `what@number,what@number`."""
    items = [item.rpartition("@") for item in argument.split(",")]
    if not all(mark for _, mark, _ in items):
        raise FairsectError(f"{quote(argument)} lacks an @ and a number.", f"write {example}.")
    return [(what, number) for what, _, number in items]
