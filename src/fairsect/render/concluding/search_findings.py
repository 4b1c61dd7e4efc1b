"""What a search leads with."""

import math
from collections.abc import Iterable, Sequence

from fairsect.auditing.search import Group, Search


def by_topic(groups: Iterable[Group]) -> list[list[Group]]:
    """Those of one model, base metric, stratum and class together, in the order given."""
    together: dict[object, list[Group]] = {}
    for group in groups:
        together.setdefault(group.scope_key, []).append(group)
    return list(together.values())


def first_topic(search: Search) -> list[Group]:
    """The strongest group and those like it: the harmed, or else those that differ or gain."""
    # One person's outcome says nothing of a group, however rare that outcome is.
    several = [group for group in search.groups if group.people > 1]
    for worse_off in (True, None, False):
        if topics := by_topic(group for group in several if group.worse_off is worse_off):
            return topics[0]
    return []


def other_end(first: Group, search: Search) -> Group | None:
    """The strongest group on the other side of the same figure."""
    alike = (group for group in search.groups if group.scope_key == first.scope_key)
    return next((group for group in alike if group.side != first.side and group.people > 1), None)


def in_other_strata(first: Group, search: Search) -> list[Group]:
    """The strongest group on the same side of the same figure, in each other stratum."""
    alike = (
        group
        for group in search.groups
        if (group.model, group.metric, group.class_) == (first.model, first.metric, first.class_)
        if group.side == first.side and group.stratum != first.stratum and group.people > 1
    )
    return [groups[0] for groups in by_topic(alike)]


def first_groups(groups: Sequence[Group], most: int | None) -> list[Group]:
    """The strongest, in their order. The most severe is never among those that are cut."""
    kept = sorted(range(len(groups)), key=lambda place: not groups[place].most_severe)[:most]
    return [groups[place] for place in sorted(kept)]


def only_through(group: Group, inner: Group) -> bool:
    """Whether it holds the inner group, and without that is within chance of everyone else."""
    if not group.key.items() < inner.key.items() or group.people <= inner.people:
        return False
    rate = (group.numerator - inner.numerator) / max(group.denominator - inner.denominator, 1e-12)
    error = math.sqrt(group.rest * (1 - group.rest) / (group.people - inner.people))
    return (rate - group.rest) * (1 if group.side == "higher" else -1) <= 2 * error


def excess_in(group: Group, search: Search) -> float:
    """How many of it lie on its side beyond those at the overall rate."""
    overall = next(each.overall for each in search.searched if each.scope_key == group.scope_key)
    return abs(group.value - (overall or 0)) * (group.rows or group.people)
