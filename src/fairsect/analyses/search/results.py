"""What a search finds, and the decisions behind its report.

The fields of `Search` are the keys of its JSON, which docs/json.md describes.

A search can find hundreds of groups. `conclusion_of` decides what the search shows, and picks the
few groups that its answer names. The answer is about a single *scope*, meaning one model, base
metric, stratum and class: the scope of the worse-off group with the strongest evidence. It never
names a group of one person, because one outcome says nothing about a group.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fairsect._core.strict_json import optional
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.results import LeftOut, MeasuredRates, NotCovered, Withheld
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side


@dataclass(frozen=True)
class Group(Scope):
    """A group whose rate differs significantly from everyone else's.

    Attributes:
        key: Only the attributes that define the group, with their values.
        people: The number of people, or of clusters, in the denominator.
        value: The group's rate.
        interval: The Clopper–Pearson interval of that rate, with no correction for the search.
        rest: The rate of everyone outside the group.
        side: Whether `value` is lower or higher than `rest`.
        worse_off: Whether that is the worse side, or None if neither side is worse.
        statistic: The G statistic of the group against the rest.
        p_value: The p-value, corrected for every group that the search tested.
        most_severe: Whether an audit of the same rates would name this group as its finding.
        folded: The significant groups within this one that add little to it, strongest first.
        rows: With clusters, the number of rows in the denominator.
    """

    key: NamedKey
    numerator: float
    denominator: float
    people: float
    value: float
    interval: Interval
    rest: float
    side: Side
    worse_off: bool | None
    statistic: float
    p_value: float
    most_severe: bool = False
    folded: tuple["Group", ...] = ()
    rows: float | None = optional()


@dataclass(frozen=True)
class Searched(MeasuredRates):
    """One model, base metric, stratum and class that was searched. `tried` counts its groups.

    If no group of more than one person was found, `gap_allowed`, `ratio_allowed` and `not_covered`
    say how large a gap remains possible, as in an audit's `Result`.
    """

    overall: float | None
    tried: int
    left_out: tuple[LeftOut, ...]
    people: float | None
    gap_allowed: float | None = None
    ratio_allowed: Interval | None = None
    not_covered: NotCovered | None = None
    withheld: Withheld | None = optional()


@dataclass(frozen=True)
class Search(Provenance):
    """The result of a search.

    Attributes:
        depth: The largest number of attributes that may define a group.
        searched: Each set of rates that was searched.
        groups: The significant groups, with the strongest evidence first.
    """

    depth: int
    searched: tuple[Searched, ...]
    groups: tuple[Group, ...]

    @property
    def measured_rates(self) -> tuple[Searched, ...]:
        """The same as `searched`."""
        return self.searched


class ConclusionKind(Enum):
    """The strongest thing that a search shows."""

    # A group is significantly on the worse side or, if neither side is worse, on either side.
    STANDS_OUT = auto()
    # The only significant groups are on the better side.
    BETTER_OFF = auto()
    # The only significant groups consist of one person each.
    ONLY_INDIVIDUALS = auto()
    NO_CLEAR_DIFFERENCE = auto()
    # No group could be tested.
    UNTESTED = auto()


@dataclass(frozen=True)
class NamedGroups:
    """The groups that the answer names. All but the last two fields share a scope and `worse_off`.

    Attributes:
        clearest: The group with the strongest evidence, which the headline names.
        most_affected: If `clearest` is worse off, the group with the largest excess, unless that
            is `clearest` itself.
        most_severe: If `clearest` is worse off, the group that an audit would name first, unless
            it is one of the two above.
        only_through_clearest: The broader groups whose gap could be chance without `clearest`.
        others: The remaining groups.
        other_end: The strongest group on the other side of the same scope.
        in_other_strata: The strongest group on the same side, in each other stratum.
    """

    clearest: Group
    most_affected: Group | None
    most_severe: Group | None
    only_through_clearest: Sequence[Group]
    others: Sequence[Group]
    other_end: Group | None
    in_other_strata: Sequence[Group]


@dataclass(frozen=True)
class Conclusion:
    """What a search shows, and the groups that its answer names, if any."""

    kind: ConclusionKind
    groups: NamedGroups | None = None


def conclusion_of(search: Search) -> Conclusion:
    """Decide what to lead with: worse-off groups, or else differing ones, or else favoured ones."""
    candidates = [group for group in search.groups if group.people > 1]
    for worse_off in (True, None, False):
        scopes = by_scope(group for group in candidates if group.worse_off is worse_off)
        if scopes:
            kind = ConclusionKind.BETTER_OFF if worse_off is False else ConclusionKind.STANDS_OUT
            return Conclusion(kind, _name_groups(scopes[0], candidates, search))
    if not count_tests(search):
        return Conclusion(ConclusionKind.UNTESTED)
    if search.groups:
        return Conclusion(ConclusionKind.ONLY_INDIVIDUALS)
    return Conclusion(ConclusionKind.NO_CLEAR_DIFFERENCE)


def count_tests(search: Search) -> int:
    """Return the number of groups that were tested, over all the scopes."""
    return sum(rates.tried for rates in search.searched)


def has_several_models(search: Search) -> bool:
    return len({rates.model for rates in search.searched}) > 1


def by_scope(groups: Iterable[Group]) -> list[list[Group]]:
    """Split groups into a list for each model, base metric, stratum and class, keeping order."""
    scopes: dict[Hashable, list[Group]] = {}
    for group in groups:
        scopes.setdefault(group.scope_key, []).append(group)
    return list(scopes.values())


def groups_to_show(groups: Sequence[Group], limit: int | None) -> list[Group]:
    """Return up to `limit` groups in their order, keeping the most severe and then the first."""
    by_priority = sorted(range(len(groups)), key=lambda index: not groups[index].most_severe)
    return [groups[index] for index in sorted(by_priority[:limit])]


def excess_count(group: Group, search: Search) -> float:
    """Return a group's distance from the overall rate, times its size in people or in rows."""
    overall = next(rates.overall for rates in search.searched if rates.scope_key == group.scope_key)
    return abs(group.value - (overall or 0)) * (group.rows or group.people)


def _name_groups(
    leading: Sequence[Group], candidates: Sequence[Group], search: Search
) -> NamedGroups:
    """Give each of the `leading` groups its role. Both lists have the strongest group first."""
    clearest = leading[0]
    only_through = [group for group in leading if _differs_only_through(group, clearest)]
    others = [group for group in leading[1:] if group not in only_through]
    most_affected = most_severe = None
    if clearest.worse_off:
        largest = max([clearest, *others], key=lambda group: excess_count(group, search))
        if largest is not clearest:
            most_affected = largest
            others.remove(largest)
        most_severe = next((group for group in others if group.most_severe), None)
        if most_severe:
            others.remove(most_severe)

    subject = clearest.model, clearest.metric, clearest.class_
    related = [g for g in candidates if (g.model, g.metric, g.class_) == subject]
    opposite = [g for g in related if g.stratum == clearest.stratum and g.side != clearest.side]
    elsewhere = [g for g in related if g.stratum != clearest.stratum and g.side == clearest.side]
    return NamedGroups(
        clearest=clearest,
        most_affected=most_affected,
        most_severe=most_severe,
        only_through_clearest=only_through,
        others=others,
        other_end=opposite[0] if opposite else None,
        in_other_strata=[groups[0] for groups in by_scope(elsewhere)],
    )


def _differs_only_through(group: Group, inner: Group) -> bool:
    """Return whether `group` contains `inner`, and its gap could be chance without `inner`.

    This is a rough one-sided z test. The rate of the remaining n people must be at most two
    standard errors, √(p(1 − p)/n), beyond the rate p of everyone outside `group`.
    """
    contains_inner = group.key.items() < inner.key.items()
    if not contains_inner or group.people <= inner.people:
        return False
    rate = (group.numerator - inner.numerator) / max(group.denominator - inner.denominator, 1e-12)
    standard_error = math.sqrt(group.rest * (1 - group.rest) / (group.people - inner.people))
    gap = rate - group.rest if group.side == "higher" else group.rest - rate
    return gap <= 2 * standard_error
