"""What stands in the way of a pass under any kind of rule, and what would remove it."""

import math

from fairsect._core.subgroups import NamedKey, is_unknown
from fairsect._core.text import counted, quote
from fairsect.auditing.entry import Entry
from fairsect.auditing.results import LeftOut
from fairsect.inference.limits.verdict import beside, exceeds
from fairsect.inference.limits.worst_case import (
    MOST_LOST,
    cannot_exceed_one,
    losing_subgroups,
    lost_too_many,
    unknown_attribute,
)
from fairsect.meta import MetaMetric
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.policy.cases import Remedy


def lost_by(entry: Entry) -> tuple[LeftOut, ...]:
    """The left-out rows of the subgroups that take part or would have, the largest share first."""
    lost = {tuple(each.key.values()): each for each in entry.result.left_out}
    return tuple(lost[entry.rates.subgroups.keys[place]] for place in losing_subgroups(entry.rates))


def absent_from(rates: Disaggregated) -> tuple[tuple[NamedKey, str], ...]:
    return tuple((rates.subgroups.named(i), why) for i, why in enumerate(rates.excluded) if why)


def untested(rates: Disaggregated) -> str | None:
    """Why being within any limit shows nothing."""
    if isinstance(rates, Adjusted) and (people := rates.people_unadjusted):
        return f"it could not judge {counted(people, 'person', 'people')} with no adjusted rate"
    name = unknown_attribute(rates)
    hides = "is not known for half of the people or more, which can hide any gap"
    return name and f"{quote(name)} {hides}"


def beyond_reach(
    limit: float, rates: Disaggregated, meta: MetaMetric, *, is_margin: bool = False
) -> str | None:
    if meta.is_quadratic and rates.direct_is_elsewhere:
        return "classes are pooled one at a time, and this score of them all together may be higher"
    if (limit >= 1 if is_margin else limit > 1) and cannot_exceed_one(rates, meta):
        return "this score is never above 1, so that limit tests nothing (10 points are 0.1)"
    return None


def overturned(limit: float, worst_case: float | None, *every_rates: Disaggregated) -> str | None:
    """How the left-out rows could take a figure past its limit. `worst_case` is their bound."""
    if worst_case is None:
        too_many = (
            f"a subgroup lost more than {MOST_LOST:.0%} of its people, who could overturn that"
        )
        return too_many if any(map(lost_too_many, every_rates)) else None
    if not exceeds(worst_case, limit):
        return None
    height = beside(worst_case, limit) if math.isfinite(worst_case) else "any height"
    return f"the rows left out could raise it to {height}"


def needs_missing_values(
    limit: float, value: float | None, sway: float | None, doubt: str | None, *, too_wide: bool
) -> bool:
    """Whether the left-out rows stand in the way of a pass, however many more rows there were.

    Their `sway` is the most that they could add to the value, or None if nothing bounds that.
    """
    if not doubt or value is None:
        return False
    if not too_wide:
        return True
    return not exceeds(value, limit) and (sway is None or exceeds(value + sway, limit))


def remedy(
    rates: Disaggregated, decides_nothing: str | None, for_want_of_values: bool
) -> Remedy | None:
    if decides_nothing:
        return Remedy.CHECK_THE_MODEL
    if rates.unjudged:
        return Remedy.FIND_OUTCOMES
    if isinstance(rates, Adjusted) and rates.people_unadjusted and not for_want_of_values:
        return Remedy.COARSER_CONTROLS
    if rates.clustering and rates.clustering.too_few:
        return Remedy.MORE_CLUSTERS
    if for_want_of_values:
        return Remedy.SUPPLY_VALUES
    if unknown_attribute(rates, is_unknown):
        return Remedy.SUPPLY_ATTRIBUTE
    return Remedy.RENAME_A_CODE if unknown_attribute(rates) else None
