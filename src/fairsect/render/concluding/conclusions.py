"""What a report concludes from one result."""

from dataclasses import dataclass
from enum import Enum, auto
from math import isclose
from typing import Literal

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.pooled_results import PooledResult
from fairsect.auditing.results import Affected, Finding, Result, Score, SelectedSubgroup, Subgroup
from fairsect.metrics.metric import Side
from fairsect.render.concluding.risk_findings import is_off_for_some
from fairsect.render.concluding.selection import first_adverse_impact

RuleStanding = Literal["breach", "adverse impact", "inconclusive", "met"]


class Conclusion(Enum):
    """The strongest thing that a result shows."""

    # Some group is clearly on the worse side or, where neither side is worse, on either.
    STANDS_OUT = auto()
    ADVERSE_IMPACT = auto()
    # The only clear finding is a subgroup on the better side.
    BETTER_OFF = auto()
    UNEQUAL = auto()
    STRATA_DISAGREE = auto()
    UNTESTED = auto()
    ALL_EQUAL = auto()
    NO_CLEAR_DIFFERENCE = auto()
    NOTHING_TO_COMPARE = auto()


class ScoreReading(Enum):
    """How a score stands to chance."""

    REAL = auto()
    # Some gap is real, and yet a fair model would typically score as much.
    DROWNED = auto()
    CHANCE = auto()
    # The score is 0, which by itself rules no gap out.
    ZERO = auto()
    # It is 0 although there is a gap, as when none passes its threshold.
    MISSED = auto()
    UNTESTED = auto()
    UNDEFINED = auto()


@dataclass(frozen=True)
class Standout:
    """A group, at any depth, that is clearly on one side of the others."""

    key: NamedKey
    side: Side


def conclusion_of(result: Result) -> Conclusion:
    """The result's own `conclusion`, told apart by what can be said of it."""
    values = [subgroup.value or 0 for subgroup in result.subgroups if subgroup.is_ranked]
    if result.conclusion == "cannot_compare":
        has_pair = len(values) >= 2 and not result.unjudged
        return Conclusion.UNTESTED if has_pair else Conclusion.NOTHING_TO_COMPARE
    if result.conclusion == "no_clear_gap":
        is_flat = all(isclose(value, values[0]) for value in values) and not result.is_all_classes
        if is_flat and not result.withheld:
            return Conclusion.ALL_EQUAL
        return Conclusion.NO_CLEAR_DIFFERENCE
    if standouts(result):
        return Conclusion.STANDS_OUT
    if first_adverse_impact(result):
        return Conclusion.ADVERSE_IMPACT
    if result.other_end and result.other_end.clear:
        return Conclusion.BETTER_OFF
    if isinstance(result, PooledResult) and result.disagreement and result.disagreement.clear:
        return Conclusion.STRATA_DISAGREE
    return Conclusion.UNEQUAL


def standouts(result: Result) -> list[Standout]:
    """Whom the headline names: the most people affected, or else each clear finding."""
    if (group := headline_group(result)) and result.worse:
        return [Standout(group.key, result.worse)]
    return [Standout(each.key, each.side) for each in clear_findings(result)]


def headline_group(result: Result) -> Affected | None:
    """A hidden intersection comes before a broader group that would only blur it."""
    most, hidden = most_affected(result), result.hidden_intersection
    if most and hidden and most.key.items() <= hidden.group.key.items():
        return hidden.group
    return most


def most_affected(result: Result) -> Affected | None:
    """If that is more than chance."""
    return result.most_affected if result.most_affected and result.most_affected.clear else None


def clear_findings(result: Result) -> list[Finding]:
    """Where there is one on each side, the larger gap comes first."""
    clear = (finding for finding in result.findings if finding.clear)
    return sorted(clear, key=lambda finding: -float(f"{abs(finding.difference):.9g}"))


def excess_of(result: Result, subgroup: Subgroup) -> float:
    """Like that of `most_affected`, and 0 where it has none."""
    if not (result.worse and result.base_metric.is_rate) or result.overall is None:
        return 0
    gap = ((subgroup.value or 0) - result.overall) * (1 if result.worse == "higher" else -1)
    return max(gap * (subgroup.rows or subgroup.people or 0), 0)


def four_fifths(result: Result) -> RuleStanding | None:
    """The worst standing under the 80% rule, by all the attributes or by fewer."""
    own = {each.four_fifths for each in result.subgroups if isinstance(each, SelectedSubgroup)}
    if result.subsets:
        own.add(result.subsets[-1].four_fifths)
    elif result.withheld and "met" in own:
        own.add("inconclusive")
    if "breach" in own or any(subset.four_fifths == "breach" for subset in result.subsets):
        return "breach"
    if first_adverse_impact(result):
        return "adverse impact"
    return "inconclusive" if "inconclusive" in own else "met" if "met" in own else None


def reading_of(score: Score, result: Result) -> ScoreReading:
    if score.value is None:
        return ScoreReading.UNDEFINED
    if score.interval is None:
        return ScoreReading.UNTESTED
    if not score.value:
        return ScoreReading.MISSED if result.conclusion == "gap" else ScoreReading.ZERO
    if result.conclusion != "gap":
        # Setting each subgroup against its scores finds what comparing their errors can miss.
        is_real = score.interval[0] > 0 and is_off_for_some(result)
        return ScoreReading.REAL if is_real else ScoreReading.CHANCE
    has_tiny = any(s.is_ranked and (s.people or 0) < MIN_PEOPLE for s in result.subgroups)
    if has_tiny and (score.noise_floor or 0) >= score.value:
        return ScoreReading.DROWNED
    return ScoreReading.REAL if score.interval[0] > 0 else ScoreReading.CHANCE
