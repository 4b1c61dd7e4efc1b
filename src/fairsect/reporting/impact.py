"""The 80% rule in words. A result has one reference, and every sentence speaks of that one."""

import math
from collections.abc import Iterator, Sequence

from fairsect._core.text import counted
from fairsect.auditing.impact import FOUR_FIFTHS
from fairsect.auditing.results import ImpactReference, Result, SelectedSubgroup, Subset
from fairsect.meta.arrays import ROUNDING
from fairsect.render.notation import (
    count_people,
    format_p_value,
    format_percent,
    format_ratio,
    join_words,
    subgroup_name,
)
from fairsect.reporting.findings import adversely_affected, four_fifths_status, sorted_by_impact

_CHOSEN = {
    "named": "named by --reference",
    "highest": "best placed of those large enough and with no unknown value",
}
_AS_OFTEN_AS = "the good outcome at least 80% as often as {}"
FOUR_FIFTHS_REQUIREMENT = _AS_OFTEN_AS.format("the best placed")


def four_fifths_sentences(result: Result, alpha: float) -> Iterator[str]:
    """Adverse impact and breaches. A ratio below four-fifths may by itself be chance."""
    levels: list[Result | Subset] = [result, *result.subsets]
    level = next((each for each in levels if adversely_affected(each.subgroups)), None)
    verdict, divisor = four_fifths_status(result), (level or result).impact_reference
    if level and divisor and divisor.key:
        affected = adversely_affected(level.subgroups)
        by = f" by {join_words(list(affected[0].key))} alone" * (level is not result)
        if breaches := sum(each.four_fifths == "breach" for each in affected):
            yield f"Breached for {counted(breaches, 'group' if by else 'subgroup')}{by}."
        elif verdict == "breach":
            breached = next(each for each in result.subsets if each.four_fifths == "breach")
            yield f"Breached by {join_words(breached.attributes)}."
        else:
            yield f"There is adverse impact{by}: a real gap, which may or may not be a breach."
        yield (
            f"{subgroup_name(affected[0].key)} got the good outcome {ratio_as_percent(affected[0].impact_ratio)} as "
            f"often as {subgroup_name(divisor.key)}, where the rule asks for 80%."
        )
    elif verdict == "breach":
        yield f"Breached. It asks that each subgroup gets {_demand(result)}."
    elif verdict == "met":
        compared = "" if all(group.is_ranked for group in result.subgroups) else " compared"
        yield f"Met. Every subgroup{compared} got {_demand(result)}."
    elif verdict:
        yield f"The data cannot tell whether every subgroup gets {_demand(result)}."
        yield from _flagged_by_the_customary_test(levels, alpha)


def _flagged_by_the_customary_test(
    levels: Sequence[Result | Subset], alpha: float
) -> Iterator[str]:
    """An agency may test one pair of groups alone, without allowing for the others."""
    flagged = [
        (group, level.impact_reference.key)
        for level in levels
        if level.impact_reference and level.impact_reference.key
        for group in sorted_by_impact(level.subgroups)
        if group.below_four_fifths and group.p_value is not None and group.p_value <= alpha
    ]
    if flagged:
        group, best = min(flagged, key=lambda pair: pair[0].p_value or 0)
        yield (
            f"{subgroup_name(group.key)} got it {ratio_as_percent(group.impact_ratio)} as often as {subgroup_name(best)} "
            f"({format_p_value(group.p_value or 0)}), which could be chance among so many comparisons."
        )


def _demand(result: Result) -> str:
    """The reference is called the best placed only where no subgroup is ahead of it."""
    divisor = result.impact_reference
    if not (divisor and divisor.key):
        return FOUR_FIFTHS_REQUIREMENT
    if divisor.chosen == "named":
        return _AS_OFTEN_AS.format(subgroup_name(divisor.key))
    if any(
        (group.impact_ratio or 0) > 1 + ROUNDING for group in sorted_by_impact(result.subgroups)
    ):
        reference = f"{subgroup_name(divisor.key)}, the best placed of those large enough and known"
        return _AS_OFTEN_AS.format(reference)
    return FOUR_FIFTHS_REQUIREMENT


def ratio_as_percent(impact_ratio: float | None, limit: float = FOUR_FIFTHS) -> str:
    """An impact ratio as a percentage, which is not rounded up to the limit."""
    if impact_ratio == math.inf:
        return "infinity"
    return f"{100 * float(format_ratio(impact_ratio or 0, limit=limit)):g}%"


def describe_reference(divisor: ImpactReference | None) -> str:
    """What the impact ratios divide by, and why."""
    if divisor is None or divisor.key is None or divisor.chosen is None:
        return f"There are no impact ratios: {divisor and divisor.undefined}."
    everyone = (
        count_people(divisor.people) if divisor.rows is None else counted(divisor.rows, "row")
    )
    return (
        f"The reference is {subgroup_name(divisor.key)} ({_CHOSEN[divisor.chosen]}): "
        f"{format_percent(divisor.favourable_rate)} of its {everyone} get the favourable "
        "decision. Each ratio is to that rate, and may exceed 1."
    )


def subgroup_verdict(subgroup: SelectedSubgroup) -> str:
    """The strongest thing that is known: every breach is adverse impact too."""
    if subgroup.adverse_impact and subgroup.four_fifths != "breach":
        return "adverse impact"
    # Only the reference is tested and has no p-value. It may be ahead by chance.
    if subgroup.four_fifths == "inconclusive" and subgroup.p_value is None:
        return "the reference"
    return subgroup.four_fifths or ("below, untested" if subgroup.below_four_fifths else "untested")


def describe_evidence(subgroup: SelectedSubgroup, *, weighted: bool) -> str:
    p = subgroup.p_value or 0
    test = "p < 0.0001" if p < 0.0001 else f"p = {p:.2g}"
    # Neither weights nor clusters need be people.
    short = 0 if weighted or subgroup.rows else round(subgroup.shortfall or 0)
    return f"{test}, a shortfall of {count_people(short)}" if short else test


def subset_verdict(subset: Subset) -> str:
    is_adverse = subset.four_fifths != "breach" and adversely_affected(subset.subgroups)
    return "adverse impact" if is_adverse else subset.four_fifths or ""


def hidden_breach_sentences(result: Result) -> Iterator[str]:
    """Where no attribute breaches the 80% rule alone, and an intersection does."""
    alone = {subset.four_fifths for subset in result.subsets if len(subset.attributes) == 1}
    breached = [subset for subset in result.subsets if subset.four_fifths == "breach"]
    if breached and "breach" not in alone:
        each = (
            "Each attribute meets the 80% rule"
            if alone == {"met"}
            else "No attribute breaches the 80% rule"
        )
        yield f"{each} alone, but {join_words(breached[0].attributes)} together breach it."
