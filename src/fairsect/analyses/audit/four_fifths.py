"""Word a result's standing under the 80% (four-fifths) rule.

A subgroup's impact ratio is its rate of the favourable decision, divided by the rate of a reference
subgroup. The words distinguish three levels of evidence:

- "below": the ratio is under 0.8, which alone may be chance;
- "adverse impact": the ratio is under 0.8, and the gap to the reference is significant;
- "breach": the ratio's whole confidence interval is under 0.8.

The rule is applied to the subgroups by all the attributes, and again to the groups by each subset
of the attributes. Each of those groupings has one reference.
"""

from collections.abc import Iterator, Sequence

from fairsect._core.subgroups import NamedKey
from fairsect._core.text import counted
from fairsect.auditing.results import ImpactReference, Result, SelectedSubgroup, Subset
from fairsect.meta.profile import ROUNDING
from fairsect.render.notation import (
    count_people,
    format_p_value,
    format_percent,
    join_words,
    subgroup_name,
)
from fairsect.reporting.findings import adversely_affected, four_fifths_status, sorted_by_impact
from fairsect.reporting.sentences import FOUR_FIFTHS_REQUIREMENT, ratio_as_percent

# The subgroups by all the attributes, or the groups by a subset of the attributes.
Grouping = Result | Subset

_HOW_CHOSEN = {
    "named": "named by --reference",
    "highest": "best placed of those large enough and with no unknown value",
}


def four_fifths_sentences(result: Result, alpha: float) -> Iterator[str]:
    """Say whether the rule is breached, met or unsettled, and who has an adverse impact."""
    status = four_fifths_status(result)
    groupings: list[Grouping] = [result, *result.subsets]
    adverse = next((by for by in groupings if adversely_affected(by.subgroups)), None)
    if adverse and (reference := _reference_key(adverse)):
        worst = adversely_affected(adverse.subgroups)[0]
        yield _adverse_impact_sentence(result, adverse)
        ratio = ratio_as_percent(worst.impact_ratio)
        yield (
            f"{subgroup_name(worst.key)} got the good outcome {ratio} as often as "
            f"{subgroup_name(reference)}, where the rule asks for 80%."
        )
    elif status == "breach":  # There is no group to name.
        yield f"Breached. It asks that each subgroup gets {_requirement(result)}."
    elif status == "met" and all(subgroup.is_ranked for subgroup in result.subgroups):
        yield f"Met. Every subgroup got {_requirement(result)}."
    elif status == "met":
        yield f"Met. Every subgroup compared got {_requirement(result)}."
    elif status:
        yield f"The data cannot tell whether every subgroup gets {_requirement(result)}."
        yield from _uncorrected_test_sentences(groupings, alpha)


def hidden_breach_sentence(result: Result) -> str:
    """Say that an intersection breaches the rule though no single attribute does, or return ""."""
    alone = {subset.four_fifths for subset in result.subsets if len(subset.attributes) == 1}
    breached = [subset for subset in result.subsets if subset.four_fifths == "breach"]
    if not breached or "breach" in alone:
        return ""
    attributes = join_words(breached[0].attributes)
    if alone == {"met"}:
        return f"Each attribute meets the 80% rule alone, but {attributes} together breach it."
    return f"No attribute breaches the 80% rule alone, but {attributes} together breach it."


def describe_reference(reference: ImpactReference) -> str:
    """Say which subgroup the ratios divide by and why, or else why there are no ratios."""
    if reference.key is None or reference.chosen is None:
        return f"There are no impact ratios: {reference.undefined}."
    size = count_people(reference.people)
    if reference.rows is not None:
        size = counted(reference.rows, "row")
    return (
        f"The reference is {subgroup_name(reference.key)} ({_HOW_CHOSEN[reference.chosen]}): "
        f"{format_percent(reference.favourable_rate)} of its {size} get the favourable decision. "
        "Each ratio is to that rate, and may exceed 1."
    )


def subgroup_verdict(subgroup: SelectedSubgroup) -> str:
    """The strongest thing that is known of a subgroup, for a table's cell."""
    if subgroup.adverse_impact and subgroup.four_fifths != "breach":
        return "adverse impact"
    # The reference is the only tested subgroup without a p-value. Its verdict can be inconclusive,
    # since it may have the highest rate by chance, but that word would puzzle beside a ratio of 1.
    if subgroup.four_fifths == "inconclusive" and subgroup.p_value is None:
        return "the reference"
    if subgroup.four_fifths:
        return subgroup.four_fifths
    return "below, untested" if subgroup.below_four_fifths else "untested"


def subset_verdict(subset: Subset) -> str:
    """The worst verdict among a subset's groups, for a table's cell."""
    if subset.four_fifths != "breach" and adversely_affected(subset.subgroups):
        return "adverse impact"
    return subset.four_fifths or ""


def describe_evidence(subgroup: SelectedSubgroup, *, weighted: bool) -> str:
    """The p-value of a subgroup's gap to the reference, and its shortfall in people."""
    p_value = subgroup.p_value or 0
    test = "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.2g}"
    shortfall = round(subgroup.shortfall or 0)
    # With weights or clusters, the shortfall is not a number of people.
    if weighted or subgroup.rows or not shortfall:
        return f"{test}."
    return f"{test}, a shortfall of {count_people(shortfall)}."


def _reference_key(grouping: Grouping) -> NamedKey | None:
    return grouping.impact_reference.key if grouping.impact_reference else None


def _adverse_impact_sentence(result: Result, grouping: Grouping) -> str:
    """Say whether the adverse impact in this grouping amounts to a breach."""
    affected = adversely_affected(grouping.subgroups)
    breaches = sum(group.four_fifths == "breach" for group in affected)
    attributes = join_words(list(affected[0].key))
    if breaches and grouping is result:
        return f"Breached for {counted(breaches, 'subgroup')}."
    if breaches:
        return f"Breached for {counted(breaches, 'group')} by {attributes} alone."
    for subset in result.subsets:
        if subset.four_fifths == "breach":
            return f"Breached by {join_words(subset.attributes)}."
    if grouping is result:
        return "There is adverse impact: a real gap, which may or may not be a breach."
    return (
        f"There is adverse impact by {attributes} alone: a real gap, which may or may not be a "
        "breach."
    )


def _uncorrected_test_sentences(groupings: Sequence[Grouping], alpha: float) -> Iterator[str]:
    """Mention a group below 0.8 whose gap is significant before correcting for multiple tests.

    A regulator may test one pair of groups alone, and would then flag this group.
    """
    flagged = []
    for grouping in groupings:
        if reference := _reference_key(grouping):
            for group in sorted_by_impact(grouping.subgroups):
                if group.below_four_fifths and group.p_value is not None and group.p_value <= alpha:
                    flagged.append((group.p_value, group, reference))
    if flagged:
        p_value, group, reference = min(flagged, key=lambda candidate: candidate[0])
        yield (
            f"{subgroup_name(group.key)} got it {ratio_as_percent(group.impact_ratio)} as often as "
            f"{subgroup_name(reference)} ({format_p_value(p_value)}), which could be chance among "
            "so many comparisons."
        )


def _requirement(result: Result) -> str:
    """What the rule asks for. The reference is "the best placed" only if nobody is ahead of it."""
    reference = result.impact_reference
    if not (reference and reference.key):
        return FOUR_FIFTHS_REQUIREMENT
    with_name = f"the good outcome at least 80% as often as {subgroup_name(reference.key)}"
    if reference.chosen == "named":
        return with_name
    ratios = (subgroup.impact_ratio or 0 for subgroup in sorted_by_impact(result.subgroups))
    if any(ratio > 1 + ROUNDING for ratio in ratios):
        return f"{with_name}, the best placed large subgroup with no unknown value"
    return FOUR_FIFTHS_REQUIREMENT
