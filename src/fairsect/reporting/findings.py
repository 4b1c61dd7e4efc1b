"""Questions that several reports ask of a finished `Result`.

The functions here say which groups stand out, how a result stands under the 80% rule, which
subgroups and results to show when there are too many, and whom the figures leave out. They run no
statistical test. They only read the flags that `auditing` has set, in which "clear" means
statistically significant after correction for multiple comparisons.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.provenance import fewest_rows_lost, left_out_totals
from fairsect.auditing.results import (
    AffectedGroup,
    Finding,
    Result,
    SelectedSubgroup,
    Subgroup,
    Withheld,
)
from fairsect.metrics.metric import Metric, Side

ResultT = TypeVar("ResultT", bound=Result)
# From the worst status to the best. "Adverse impact" is a significant gap with a ratio below 0.8,
# and a "breach" needs the ratio's whole interval to be below 0.8.
FourFifthsStatus = Literal["breach", "adverse impact", "inconclusive", "met"]

# How many subgroups a chart shows in full and, of more than that, how many from each end.
MOST_SUBGROUPS = 20
_WORST_SUBGROUPS, _BEST_SUBGROUPS = 10, 4


@dataclass(frozen=True)
class Standout:
    """A group, by any number of attributes, whose value is significantly on one side."""

    key: NamedKey
    side: Side


def standouts(result: Result) -> list[Standout]:
    """The groups that a headline names: `headline_group`, or else the significant findings."""
    group = headline_group(result)
    if group and result.worse:
        return [Standout(group.key, result.worse)]
    return [Standout(finding.key, finding.side) for finding in clear_findings(result)]


def headline_group(result: Result) -> AffectedGroup | None:
    """The significant group with the most people affected, or a hidden intersection inside it.

    For example, if the gap for women is nearly all that of Black women, this returns Black women.
    """
    most, hidden = clear_most_affected(result), result.hidden_intersection
    if most and hidden and most.key.items() <= hidden.group.key.items():
        return hidden.group
    return most


def clear_most_affected(result: Result) -> AffectedGroup | None:
    """The group with the most people affected, if its gap is significant."""
    most = result.most_affected
    return most if most and most.clear else None


def clear_findings(result: Result) -> list[Finding]:
    """The significant findings, the larger gap first. There is at most one on each side."""
    clear = (finding for finding in result.findings if finding.clear)
    # Rounding keeps floating-point error from ordering two gaps of equal size.
    return sorted(clear, key=lambda finding: -float(f"{abs(finding.difference):.9g}"))


def has_clear_disparity(result: Result) -> bool:
    """Whether some particular group has a significant gap or an adverse impact."""
    return bool(
        clear_findings(result) or clear_most_affected(result) or first_adverse_impact(result)
    )


def equality_is_rejected(result: Result, alpha: float) -> bool:
    """Whether the omnibus test rejects equality at `alpha`, and the result concludes a gap."""
    return result.conclusion == "gap" and result.p_value is not None and result.p_value <= alpha


def four_fifths_status(result: Result) -> FourFifthsStatus | None:
    """The result's worst status under the 80% rule, or None if the rule was not tested.

    A breach or an adverse impact by any subset of the attributes counts. Otherwise the status is
    that of the subgroups by all the attributes.
    """
    verdicts = {
        subgroup.four_fifths
        for subgroup in result.subgroups
        if isinstance(subgroup, SelectedSubgroup)
    }
    if result.subsets:
        verdicts.add(result.subsets[-1].four_fifths)  # The last subset has all the attributes.
    elif result.withheld and "met" in verdicts:
        verdicts.add("inconclusive")  # A withheld subgroup might not meet the rule.
    if "breach" in verdicts or any(subset.four_fifths == "breach" for subset in result.subsets):
        return "breach"
    if first_adverse_impact(result):
        return "adverse impact"
    if "inconclusive" in verdicts:
        return "inconclusive"
    return "met" if "met" in verdicts else None


def first_adverse_impact(result: Result) -> SelectedSubgroup | None:
    """The worst subgroup with an adverse impact or, failing that, a group by fewer attributes."""
    for groups in (result.subgroups, *(subset.subgroups for subset in result.subsets)):
        if affected := adversely_affected(groups):
            return affected[0]
    return None


def adversely_affected(subgroups: Sequence[Subgroup]) -> list[SelectedSubgroup]:
    """The subgroups with an adverse impact, in the order of `sorted_by_impact`."""
    return [subgroup for subgroup in sorted_by_impact(subgroups) if subgroup.adverse_impact]


def sorted_by_impact(subgroups: Sequence[Subgroup]) -> list[SelectedSubgroup]:
    """The subgroups that have an impact ratio, with the strongest evidence of a low ratio first.

    Adverse impacts come first. Next, the order is by the upper end of the ratio's interval, so that
    a tiny subgroup with an extreme but uncertain ratio does not head the list.
    """

    def order(subgroup: SelectedSubgroup) -> tuple[bool, float, float]:
        upper_end = subgroup.impact_interval[1] if subgroup.impact_interval else 0
        return not subgroup.adverse_impact, upper_end, subgroup.impact_ratio or 0

    rated = [
        subgroup
        for subgroup in subgroups
        if isinstance(subgroup, SelectedSubgroup) and subgroup.impact_ratio is not None
    ]
    return sorted(rated, key=order)


def lowest_impact_ratio(subgroups: Sequence[Subgroup]) -> float | None:
    """The lowest impact ratio, or None if no subgroup has a ratio."""
    ratios = (subgroup.impact_ratio or 0 for subgroup in sorted_by_impact(subgroups))
    return min(ratios, default=None)


def strongest_results(results: Sequence[ResultT], most: int | None) -> list[ResultT]:
    """The `most` results with the strongest findings, in their original order. None keeps all."""

    def strength(index: int) -> tuple[bool, bool, bool, tuple[bool, float]]:
        result = results[index]
        gaps = [(bool(finding.clear), abs(finding.difference)) for finding in result.findings]
        return (
            has_clear_disparity(result),
            result.conclusion == "gap",
            result.is_all_classes,
            max(gaps, default=(False, 0)),
        )

    strongest = sorted(range(len(results)), key=strength, reverse=True)[:most]
    return [results[index] for index in sorted(strongest)]


def worst_first(result: Result) -> list[Subgroup]:
    """The scored subgroups from the worst value to the best, with the larger first in a tie.

    If neither side is worse, the lowest value comes first.
    """
    sign = -1 if result.worse == "higher" else 1
    scored = (subgroup for subgroup in result.subgroups if subgroup.is_ranked)
    return sorted(
        scored, key=lambda subgroup: (sign * (subgroup.value or 0), -(subgroup.people or 0))
    )


def extreme_subgroups(
    result: Result, ranked: Sequence[Subgroup], most: tuple[int, int, int] | None = None
) -> list[Subgroup]:
    """Shorten a long list of subgroups to the findings, and those most surely at either end.

    The ends are judged by confidence bounds, because the most extreme values mostly belong to tiny
    subgroups. The surest low subgroup has the lowest upper bound, and the surest high subgroup has
    the highest lower bound.

    Args:
        result: The result that the subgroups belong to.
        ranked: The subgroups, whose order is kept.
        most: The longest list that is kept whole, and how many of the worst and of the best
            subgroups to keep from a longer list.
    """
    max_whole, worst_count, best_count = most or (MOST_SUBGROUPS, _WORST_SUBGROUPS, _BEST_SUBGROUPS)
    if len(ranked) <= max_whole:
        return list(ranked)
    bounds = [subgroup.interval or (subgroup.value or 0,) * 2 for subgroup in ranked]
    lowest = sorted(range(len(ranked)), key=lambda index: bounds[index][1])
    highest = sorted(range(len(ranked)), key=lambda index: -bounds[index][0])
    worst, best = (highest, lowest) if result.worse == "higher" else (lowest, highest)
    at_the_ends = {*worst[:worst_count], *best[:best_count]}
    finding_keys = [finding.key for finding in result.findings]
    return [
        subgroup
        for index, subgroup in enumerate(ranked)
        if index in at_the_ends or subgroup.key in finding_keys
    ]


@dataclass(frozen=True)
class BelowMinSize:
    """The subgroups that `min_size` keeps out of a result, and their `share` of its people."""

    result: Result
    subgroups: tuple[Subgroup, ...]
    share: float

    @property
    def could_hide_a_gap(self) -> bool:
        """Whether these are many of the people, or one subgroup is large enough to show a gap."""
        has_sizeable = any((subgroup.people or 0) >= MIN_PEOPLE for subgroup in self.subgroups)
        return has_sizeable or self.share > Withheld.MUCH


def below_min_size(result: Result) -> BelowMinSize:
    """The subgroups that were excluded as too small, the largest first."""
    small = [subgroup for subgroup in result.subgroups if Why.TOO_SMALL.explains(subgroup.excluded)]
    small.sort(key=lambda subgroup: -(subgroup.people or 0))
    excluded = sum(subgroup.people or 0 for subgroup in small)
    everyone = sum(subgroup.people or 0 for subgroup in result.subgroups)
    return BelowMinSize(result, tuple(small), excluded / everyone if everyone else 0)


def incomplete_rows(data: Provenance) -> tuple[int, int]:
    """Count the rows that are left out for a missing value.

    A row without a label still counts in the selection rate, for example, so the results differ.

    Returns:
        The fewest rows that any one result leaves out, and the rows that some result leaves out.
    """
    lost_anywhere, _ = left_out_totals(data.left_out)
    losses = ((rates, rates.left_out) for rates in data.measured_rates)
    return fewest_rows_lost(losses, lost_anywhere), lost_anywhere


def partly_withheld_metrics(data: Provenance) -> list[Metric]:
    """The base metrics that withhold a subgroup which is large enough for other metrics."""
    if not data.withheld:
        return []
    partly = {tuple(key.values()) for key in data.withheld.partly or ()}
    metrics = (
        rates.base_metric
        for rates in data.measured_rates
        if rates.withheld and any(tuple(key.values()) in partly for key in rates.withheld.keys)
    )
    return list(dict.fromkeys(metrics))
