"""Statistical parity subgroup fairness: the largest disparity of a group, weighted by its size.

    γ = max over groups g of P(g) · |P(outcome) − P(outcome | g)|

See Kearns, Neel, Roth and Wu, "Preventing Fairness Gerrymandering" (ICML 2018).

Here a *subgroup* fixes the value of every attribute, and a *group* is a union of subgroups, such as
all women. The value of γ for a group is the absolute sum, over its subgroups s, of the weighted
deviations P(s) · (the rate in s − the pooled rate). Those deviations are computed once, and are
then summed for one `Family` of disjoint groups at a time.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import combinations
from typing import Self

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, Subgroups, sum_by_bin
from fairsect._core.text import as_text, quote
from fairsect.meta.base import GroupValue, MetaMetric
from fairsect.meta.box import Box, Interval
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.part import escape, set_frozen_fields, unescape
from fairsect.meta.profile import Array, Profile, asarray_like, namespace, same, take, zero_where

# The cost doubles with each attribute, since n attributes give 2^n − 1 families of groups.
MAX_ATTRIBUTES = 12
# With at most this many subgroups, families are cached, and a batch of at least `_MANY_DRAWS`
# profiles is summed by a matrix product, which is faster than a cumulative sum.
_FEW_SUBGROUPS = 64
_MANY_DRAWS = 500

# The (attribute, value) items that a subgroup must all match.
Condition = tuple[tuple[str, str | None], ...]
# A group as the user gives it: one condition, or several of which any may match.
GroupSpec = Mapping[str, object] | Iterable[Mapping[str, object]]


@dataclass(frozen=True, eq=False)
class Family:
    """A set of disjoint groups of subgroups, such as one group for each sex.

    Attributes:
        members: The positions of the subgroups, concatenated group by group.
        bounds: Group i is `members[bounds[i]:bounds[i + 1]]`. Shaped (group + 1,).
        fixed: The positions of the attributes whose values define the groups, if any.
        conditions: The conditions of a user-defined group, which forms a family by itself.
    """

    members: Indices
    bounds: Indices
    fixed: tuple[int, ...] = ()
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def fixing(cls, subgroups: Subgroups, positions: tuple[int, ...]) -> Self:
        """Build the family with a group for each combination of the attributes at `positions`."""
        groups, _ = subgroups.partition(positions)
        bounds = np.concatenate([[0], np.cumsum(np.bincount(groups))])
        return cls(np.argsort(groups, kind="stable"), bounds, fixed=positions)

    @cached_property
    def _indicator(self) -> Floats:
        """The 0/1 membership matrix, shaped (group, subgroup) and padded to `_FEW_SUBGROUPS`."""
        indicator = np.zeros((len(self.bounds) - 1, _FEW_SUBGROUPS))
        indicator[np.repeat(np.arange(len(indicator)), np.diff(self.bounds)), self.members] = 1
        return indicator

    def group(self, index: int) -> Indices:
        """Return the positions of the subgroups in one group."""
        return self.members[self.bounds[index] : self.bounds[index + 1]]

    def sums(self, values: Array) -> Array:
        """Sum values shaped (..., subgroup, outcome) by group, giving (..., group, outcome)."""
        xp = namespace(values)
        if values.shape[-2] <= _FEW_SUBGROUPS and values.shape[0] >= _MANY_DRAWS:
            return self._sums_by_matrix_product(values)
        members = take(values, self.members, -2)
        cumulative = xp.cumulative_sum(members, axis=-2, include_initial=True)
        return take(cumulative, self.bounds[1:], -2) - take(cumulative, self.bounds[:-1], -2)

    def _sums_by_matrix_product(self, values: Array) -> Array:
        """Compute `sums` for a whole batch with one product by the membership matrix."""
        xp = namespace(values)
        subgroup_axis, outcome_axis = values.ndim - 2, values.ndim - 1
        by_subgroup = xp.permute_dims(values, (subgroup_axis, *range(subgroup_axis), outcome_axis))
        n_subgroups = len(by_subgroup)
        indicator = asarray_like(self._indicator[:, :n_subgroups], values)
        sums = indicator @ xp.reshape(by_subgroup, (n_subgroups, -1))
        by_group = xp.reshape(sums, (-1, *by_subgroup.shape[1:]))
        return xp.permute_dims(by_group, (*range(1, outcome_axis), 0, outcome_axis))


_cached_family = lru_cache(maxsize=256)(Family.fixing)


@dataclass(frozen=True, init=False)
class SubgroupFairness(MetaMetric):
    """`subgroup-fairness`: γ, the largest P(g) · |pooled rate − rate in g|. Lower is fairer.

    P(g) is the share of the population in the group g (Kearns et al. 2018). By default the maximum
    is over every group that is defined by fixing the values of one or more attributes.

    Args:
        groups: Groups to use instead of the default ones. A group is a mapping such as
            `{"sex": "F"}`, or a list of mappings to include everyone who matches any of them.

    Raises:
        FairsectError: If a group is neither a mapping nor a list of mappings.

    Examples:
        >>> from fairsect import meta
        >>> gamma = meta.SubgroupFairness()
        >>> round(gamma([0.1, 0.5], sizes=[30, 10]), 4)  # 10 / 40 × (0.5 − 0.2)
        0.075
    """

    groups: tuple[tuple[Condition, ...], ...]

    description = "The largest of any group's distance from the pooled rate, times its share."
    example_argument = "sex@F"
    has_exact_bounds = True
    can_tighten = True
    counts_by_size = True
    is_seminorm = True
    is_symmetric = True
    has_form = True
    form = ScoreForm.LARGEST

    def __init__(self, groups: Iterable[GroupSpec] = ()) -> None:
        distinct = {_canonical_conditions(group) for group in groups}
        set_frozen_fields(self, groups=tuple(sorted(distinct, key=repr)))

    @classmethod
    def parse(cls, argument: str) -> Self:
        """Build the meta-metric from the text after "=" in its name.

        Commas separate the groups, "&" means "and", and "+" means "or". For example,
        `sex@F&race@A,race@B+race@C` has two groups: women of race A, and people of race B or C.
        """
        groups = []
        for group in argument.split(","):
            groups.append([_parse_condition(text) for text in group.split("+")])
        return cls(groups)

    @property
    def name(self) -> str:
        if not self.groups:
            return "subgroup-fairness"
        groups = ["+".join(map(_condition_text, group)) for group in self.groups]
        return f"subgroup-fairness={','.join(groups)}"

    def check(self, subgroups: Subgroups) -> None:
        for group in self.groups:
            for condition in group:
                subgroups.require(dict(condition))
        if not self.groups and len(subgroups.attributes) > MAX_ATTRIBUTES:
            raise FairsectError(
                f"subgroup-fairness takes at most {MAX_ATTRIBUTES} sensitive attributes, "
                f"and there are {len(subgroups.attributes)}.",
                f"use fewer of them, or choose other meta-metrics with {option_name('meta')}.",
            )

    def evaluate(self, profile: Profile) -> Array:
        xp = namespace(profile.shares)
        deviations = _weighted_deviations(profile)
        largest = (
            xp.max(_gammas(family, deviations), axis=-1) for family in self.families(profile)
        )
        return reduce(xp.maximum, largest)

    def count_terms(self, profile: Profile) -> int:
        if not profile.subgroups:
            return super().count_terms(profile)
        families: int = len(self.groups) or 2 ** len(profile.subgroups.attributes) - 1
        return super().count_terms(profile) * families

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        """Bound γ by interval arithmetic on P(g) · (the rate in g − the pooled rate).

        The absolute value of that quantity is at least the distance of its interval from 0, and at
        most the larger absolute end. Both bounds are maximised over the groups and the outcomes.
        """
        shares = profile.population_shares[:, None]
        lower = upper = 0.0
        for family in self.families(profile):
            lowest = family.sums(shares * (box.low - box.pooled_high))
            highest = family.sums(shares * (box.high - box.pooled_low))
            lower = max(lower, lowest.max(), -highest.min())
            upper = max(upper, highest.max(), -lowest.min())
        return float(lower), float(upper)

    def contrasts(self, profile: Profile) -> Contrasts:
        families = list(self.families(profile))
        members = np.concatenate([family.members for family in families])
        member_counts = np.concatenate([np.diff(family.bounds) for family in families])
        return Contrasts.of_groups(members, member_counts, profile.population_shares)

    def by_group(self, profile: Profile, most: int | None = None) -> list[GroupValue]:
        """Return γ for every group, or for the `most` worst groups, in descending order."""
        subgroups = profile.keyed("each group's γ")
        shares = profile.population_shares[:, None]
        group_values = []
        for family, group, gamma in self._ranked(profile, most):
            members = family.group(group)
            if family.conditions:
                conditions = tuple(dict(condition) for condition in family.conditions)
            else:
                conditions = (subgroups.named(members[0], family.fixed),)
            group_values.append(GroupValue(conditions, float(shares[members].sum()), gamma))
        return group_values

    def contributions(self, profile: Profile) -> Floats:
        """Attribute γ to the worst group's subgroups that deviate in the group's direction."""
        family, group, _ = self._ranked(profile, 1)[0]
        members = family.group(group)
        by_outcome = _weighted_deviations(profile)[members]
        worst_outcome = np.abs(by_outcome.sum(axis=0)).argmax()
        deviations = by_outcome[:, worst_outcome]
        in_same_direction = np.maximum(deviations * np.sign(deviations.sum()), 0)
        return sum_by_bin(members, in_same_direction, len(profile))

    def families(self, profile: Profile) -> Iterator[Family]:
        """Yield the families that hold all the groups, those that fix the fewest attributes first.

        If the subgroups' keys are unknown, each subgroup is a group by itself.
        """
        if self.groups:
            subgroups = profile.keyed("subgroup-fairness over your own groups")
            for conditions in self.groups:
                meets = [subgroups.where(dict(condition)) for condition in conditions]
                members = np.flatnonzero(np.any(meets, axis=0))
                yield Family(members, np.array([0, len(members)]), conditions=conditions)
        elif profile.subgroups is None:
            yield Family(np.arange(len(profile)), np.arange(len(profile) + 1))
        else:
            positions = range(len(profile.subgroups.attributes))
            build_family = _cached_family if len(profile) <= _FEW_SUBGROUPS else Family.fixing
            for n_fixed in range(1, len(positions) + 1):
                for fixed in combinations(positions, n_fixed):
                    yield build_family(profile.subgroups, fixed)

    def _ranked(self, profile: Profile, most: int | None) -> list[tuple[Family, int, float]]:
        """Return (family, index in the family, γ) for the `most` worst groups, the worst first.

        Tied groups keep the order of `families`. Ties are judged to 13 decimal places.
        """
        deviations = _weighted_deviations(profile)
        ranked: list[tuple[Family, int, float]] = []
        for family in self.families(profile):
            gammas = _gammas(family, deviations)
            worst = np.argsort(-gammas.round(13), kind="stable")[:most].tolist()
            ranked += [(family, group, float(gammas[group])) for group in worst]
            ranked = sorted(ranked, key=lambda entry: -round(entry[2], 13))[:most]
        return ranked


def _canonical_conditions(group: GroupSpec) -> tuple[Condition, ...]:
    """Validate a user's group, and return its conditions in a canonical order."""
    parts = [group] if isinstance(group, Mapping) else list(group)
    if not parts or not all(isinstance(part, Mapping) and part for part in parts):
        raise FairsectError(
            f"{group!r} does not describe a group.",
            "write SubgroupFairness([{'sex': 'F', 'race': 'A'}, {'sex': 'M'}]).",
        )
    conditions = {tuple((name, as_text(part[name])) for name in sorted(part)) for part in parts}
    return tuple(sorted(conditions, key=repr))


def _parse_condition(text: str) -> dict[str, object]:
    """Parse text such as `sex@F&race@A` into a mapping from attribute to value."""
    condition: dict[str, object] = {}
    for item in text.split("&"):
        attribute, at_sign, value = item.partition("@")
        if not at_sign:
            raise FairsectError(
                f"{quote(text)} does not describe a group.",
                "write subgroup-fairness alone, or subgroup-fairness=sex@F&race@A,sex@M.",
            )
        condition[unescape(attribute) or ""] = unescape(value)
    return condition


def _condition_text(condition: Condition) -> str:
    """Write a condition in the form that `_parse_condition` reads."""
    return "&".join(f"{escape(attribute)}@{escape(value)}" for attribute, value in condition)


def _weighted_deviations(profile: Profile) -> Array:
    """Return P(s) · (the rate in s − the pooled rate), shaped (..., subgroup, outcome)."""
    pooled = profile.pooled(profile.shares)
    deviation = zero_where(same(profile.shares, pooled), profile.shares - pooled)
    return profile.population_shares[..., None] * deviation


def _gammas(family: Family, deviations: Array) -> Array:
    """Return γ for each group of a family, maximised over the outcomes, shaped (..., group)."""
    xp = namespace(deviations)
    return xp.max(xp.abs(family.sums(deviations)), axis=-1)
