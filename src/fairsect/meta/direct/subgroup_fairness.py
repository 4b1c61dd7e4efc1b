"""Statistical parity subgroup fairness (Kearns, Neel, Roth and Wu, ICML 2018)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import combinations
from typing import Self

import numpy as np

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.subgroups import Floats, Indices, Subgroups, totals
from fairsect._core.text import as_text, quote
from fairsect.meta.arrays import Array, asarray_like, namespace, same, take, zero_where
from fairsect.meta.base import GroupValue, MetaMetric
from fairsect.meta.box import Box, Interval
from fairsect.meta.contrasts import Contrasts, ScoreForm
from fairsect.meta.part import escape, settle, unescape
from fairsect.meta.profile import Profile

# The groups are formed anew for each of the 2^n − 1 subsets of the attributes.
MAX_ATTRIBUTES = 12
# The groups of a few subgroups are kept for the next result, and a matrix adds up their draws.
_FEW_SUBGROUPS, _MANY_DRAWS = 64, 500

Condition = tuple[tuple[str, str | None], ...]
GroupSpec = Mapping[str, object] | Iterable[Mapping[str, object]]


@dataclass(frozen=True, eq=False)
class Family:
    """Groups that do not overlap: group i is the subgroups `members[bounds[i]:bounds[i + 1]]`."""

    members: Indices
    bounds: Indices
    # What defines them: the positions of the attributes that they fix, or one group's conditions.
    fixed: tuple[int, ...] = ()
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def fixing(cls, subgroups: Subgroups, positions: tuple[int, ...]) -> Self:
        groups, _ = subgroups.partition(positions)
        bounds = np.concatenate([[0], np.cumsum(np.bincount(groups))])
        return cls(np.argsort(groups, kind="stable"), bounds, fixed=positions)

    @cached_property
    def _indicator(self) -> Floats:
        """Shaped (group, subgroup)."""
        indicator = np.zeros((len(self.bounds) - 1, _FEW_SUBGROUPS))
        indicator[np.repeat(np.arange(len(indicator)), np.diff(self.bounds)), self.members] = 1
        return indicator

    def group(self, index: int) -> Indices:
        return self.members[self.bounds[index] : self.bounds[index + 1]]

    def sums(self, values: Array) -> Array:
        """Each group's sum of values shaped (..., subgroup, outcome)."""
        xp = namespace(values)
        if values.shape[-2] <= _FEW_SUBGROUPS and values.shape[0] >= _MANY_DRAWS:
            # One product for the whole batch, with the subgroups' axis first.
            order = (values.ndim - 2, *range(values.ndim - 2), values.ndim - 1)
            turned = xp.permute_dims(values, order)
            indicator = asarray_like(self._indicator[:, : len(turned)], values)
            sums = indicator @ xp.reshape(turned, (len(turned), -1))
            sums = xp.reshape(sums, (-1, *turned.shape[1:]))
            return xp.permute_dims(sums, (*range(1, values.ndim - 1), 0, values.ndim - 1))
        running = xp.cumulative_sum(take(values, self.members, -2), axis=-2, include_initial=True)
        return take(running, self.bounds[1:], -2) - take(running, self.bounds[:-1], -2)


_kept_family = lru_cache(maxsize=256)(Family.fixing)


@dataclass(frozen=True, init=False)
class SubgroupFairness(MetaMetric):
    """`subgroup-fairness`: γ, the largest P(g) · |pooled rate − rate in g|. Lower is fairer.

    By default g ranges over every group that fixes the values of one or more attributes.

    Args:
        groups: Your own groups, which replace those. Each is a mapping such as `{"sex": "F"}`, or a
            list of such mappings for everyone who meets any of them.

    Raises:
        FairsectError: If one of `groups` is neither.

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
        settle(self, groups=tuple(sorted({_conditions(group) for group in groups}, key=repr)))

    @classmethod
    def parse(cls, argument: str) -> Self:
        def condition(text: str) -> dict[str, object]:
            items = [item.partition("@") for item in text.split("&")]
            if not all(mark for _, mark, _ in items):
                raise FairsectError(
                    f"{quote(text)} does not describe a group.",
                    "write subgroup-fairness alone, or subgroup-fairness=sex@F&race@A,sex@M.",
                )
            return {unescape(name) or "": unescape(value) for name, _, value in items}

        return cls([condition(text) for text in g.split("+")] for g in argument.split(","))

    @property
    def name(self) -> str:
        groups = [
            "+".join("&".join(f"{escape(n)}@{escape(v)}" for n, v in part) for part in group)
            for group in self.groups
        ]
        return f"subgroup-fairness={','.join(groups)}" if groups else "subgroup-fairness"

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
        excess = _excess(profile)
        largest = (xp.max(_gammas(family, excess), axis=-1) for family in self.families(profile))
        return reduce(xp.maximum, largest)

    def count_terms(self, profile: Profile) -> int:
        if not profile.subgroups:
            return super().count_terms(profile)
        families = len(self.groups) or (1 << len(profile.subgroups.attributes)) - 1
        return super().count_terms(profile) * families

    def exact_bounds(self, profile: Profile, box: Box) -> Interval:
        shares = profile.population_shares[:, None]
        least = greatest = 0.0
        for family in self.families(profile):
            # P(g) · (the rate in g − the pooled rate), at its lowest and at its highest.
            lowest = family.sums(shares * (box.low - box.pooled_high))
            highest = family.sums(shares * (box.high - box.pooled_low))
            least = max(least, lowest.max(), -highest.min())
            greatest = max(greatest, highest.max(), -lowest.min())
        return float(least), float(greatest)

    def contrasts(self, profile: Profile) -> Contrasts:
        blocks = [(family.members, np.diff(family.bounds)) for family in self.families(profile)]
        members, sizes = map(np.concatenate, zip(*blocks, strict=True))
        return Contrasts.of_groups(members, sizes, profile.population_shares)

    def by_group(self, profile: Profile, most: int | None = None) -> list[GroupValue]:
        """Each group's own γ, largest first, or only the `most` largest."""
        subgroups = profile.keyed("each group's γ")
        shares = profile.population_shares[:, None]
        found = []
        for family, group, value in self._ranked(profile, most):
            members = family.group(group)
            own = tuple(map(dict, family.conditions))
            conditions = own or (subgroups.named(members[0], family.fixed),)
            found.append(GroupValue(conditions, float(shares[members].sum()), value))
        return found

    def contributions(self, profile: Profile) -> Floats:
        [(family, group, _)] = self._ranked(profile, 1)
        members = family.group(group)
        excess = _excess(profile)[members]
        excess = excess[:, np.abs(excess.sum(axis=0)).argmax()]
        pulling = np.maximum(excess * np.sign(excess.sum()), 0)
        return totals(members, pulling, len(profile))

    def families(self, profile: Profile) -> Iterator[Family]:
        """All the groups, the broadest first."""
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
            fixing = _kept_family if len(profile) <= _FEW_SUBGROUPS else Family.fixing
            for depth in positions:
                for fixed in combinations(positions, depth + 1):
                    yield fixing(profile.subgroups, fixed)

    def _ranked(self, profile: Profile, most: int | None) -> list[tuple[Family, int, float]]:
        """The groups with the largest γ. Of tied groups the broadest comes first."""
        excess = _excess(profile)
        ranked: list[tuple[Family, int, float]] = []
        for family in self.families(profile):
            values = _gammas(family, excess)
            largest = np.argsort(-values.round(13), kind="stable")[:most].tolist()
            ranked += [(family, group, float(values[group])) for group in largest]
            ranked = sorted(ranked, key=lambda entry: -round(entry[2], 13))[:most]
        return ranked


def _conditions(group: GroupSpec) -> tuple[Condition, ...]:
    parts = [group] if isinstance(group, Mapping) else list(group)
    if not parts or not all(isinstance(part, Mapping) and part for part in parts):
        raise FairsectError(
            f"{group!r} does not describe a group.",
            "write SubgroupFairness([{'sex': 'F', 'race': 'A'}, {'sex': 'M'}]).",
        )
    conditions = {tuple((n, as_text(part[n])) for n in sorted(part)) for part in parts}
    return tuple(sorted(conditions, key=repr))


def _excess(profile: Profile) -> Array:
    """P(subgroup) · (its rate − the pooled rate). A group's γ is the size of its members' sum."""
    pooled = profile.pooled(profile.shares)
    deviation = zero_where(same(profile.shares, pooled), profile.shares - pooled)
    return profile.population_shares[..., None] * deviation


def _gammas(family: Family, excess: Array) -> Array:
    xp = namespace(excess)
    return xp.max(xp.abs(family.sums(excess)), axis=-1)
