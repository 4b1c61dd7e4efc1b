"""What to show first, where there is too much to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, TypeVar

from fairsect._core.errors import FairsectError
from fairsect._core.reasons import Why
from fairsect._core.subgroups import NamedKey
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.provenance import fewest_rows_lost, totals_of
from fairsect.auditing.results import (
    Affected,
    Finding,
    GroupScore,
    Provenance,
    Result,
    SelectedSubgroup,
    Subgroup,
    Withheld,
)
from fairsect.meta import DifferentialFairness, SubgroupFairness
from fairsect.metrics.metric import Metric, Side

# MERGED from render.concluding.selection:
# What to show first, where there is too much to show.


MOST_SUBGROUPS = 20
WORST_SUBGROUPS, BEST_SUBGROUPS = 10, 4

R = TypeVar("R", bound=Result)


def strongest_results(results: Sequence[R], most: int | None) -> list[R]:
    """The results with the strongest findings, in their own order."""

    def strength(index: int) -> tuple[bool, bool, bool, tuple[bool, float]]:
        result = results[index]
        found = ((bool(each.clear), abs(each.difference)) for each in result.findings)
        has_gap = result.conclusion == "gap"
        return (
            has_clear_disparity(result),
            has_gap,
            result.is_all_classes,
            max(found, default=(False, 0)),
        )

    kept = sorted(range(len(results)), key=strength, reverse=True)[:most]
    return [results[index] for index in sorted(kept)]


def worst_first(result: Result) -> list[Subgroup]:
    """The subgroups that take part, or the lowest first where neither side is worse."""
    sign = -1 if result.worse == "higher" else 1
    scored = (subgroup for subgroup in result.subgroups if subgroup.is_ranked)
    return sorted(
        scored, key=lambda subgroup: (sign * (subgroup.value or 0), -(subgroup.people or 0))
    )


def extreme_subgroups(
    result: Result, ranked: Sequence[Subgroup], most: tuple[int, int, int] | None = None
) -> list[Subgroup]:
    """Of many subgroups, those surest to be at either end. The most extreme are mostly tiny.

    `most` says how many are not too many, and else how many of the worst and of the best to keep.
    """
    at_most, of_worst, of_best = most or (MOST_SUBGROUPS, WORST_SUBGROUPS, BEST_SUBGROUPS)
    if len(ranked) <= at_most:
        return list(ranked)
    ends = [subgroup.interval or (subgroup.value or 0,) * 2 for subgroup in ranked]
    lowest = sorted(range(len(ranked)), key=lambda place: ends[place][1])
    highest = sorted(range(len(ranked)), key=lambda place: -ends[place][0])
    worst, best = (highest, lowest) if result.worse == "higher" else (lowest, highest)
    kept, found = (
        {*worst[:of_worst], *best[:of_best]},
        [f.key for f in result.findings],
    )
    return [each for place, each in enumerate(ranked) if place in kept or each.key in found]


def sorted_by_impact(subgroups: Sequence[Subgroup]) -> list[SelectedSubgroup]:
    """The subgroups that have an impact ratio, those surest to be low first."""
    rated = (s for s in subgroups if isinstance(s, SelectedSubgroup) and s.impact_ratio is not None)
    return sorted(
        rated,
        key=lambda s: (not s.adverse_impact, (s.impact_interval or (0, 0))[1], s.impact_ratio),
    )


def adversely_affected(subgroups: Sequence[Subgroup]) -> list[SelectedSubgroup]:
    return [subgroup for subgroup in sorted_by_impact(subgroups) if subgroup.adverse_impact]


def first_adverse_impact(result: Result) -> SelectedSubgroup | None:
    """Among the subgroups or, failing that, the groups by fewer attributes."""
    levels = (result.subgroups, *(subset.subgroups for subset in result.subsets))
    return next((each for level in levels for each in adversely_affected(level)), None)


def has_clear_disparity(result: Result) -> bool:
    """Whether it shows more than chance against some subgroup."""
    clear = any(finding.clear for finding in result.findings)
    clear = clear or bool(result.most_affected and result.most_affected.clear)
    return clear or first_adverse_impact(result) is not None


def equality_is_rejected(result: Result, alpha: float) -> bool:
    """Whether the test of all the subgroups together finds a gap that the result stands by."""
    return result.conclusion == "gap" and result.p_value is not None and result.p_value <= alpha


def lowest_impact_ratio(subgroups: Sequence[Subgroup]) -> float | None:
    return min(
        (subgroup.impact_ratio or 0 for subgroup in sorted_by_impact(subgroups)), default=None
    )


def group_level_scores(result: Result, measure: str) -> list[GroupScore]:
    """Each group's own ε, among its peers at each subset of the attributes, or its own γ."""
    wanted = {"epsilon": DifferentialFairness(), "gamma": SubgroupFairness()}.get(measure)
    if wanted is None:
        raise FairsectError(f"there is no measure {measure!r}.", "give 'epsilon' or 'gamma'.")
    levels = [subset.scores for subset in result.subsets] or [result.scores]
    groups = (
        g for scores in levels for s in scores if s.meta == wanted.name for g in s.groups or ()
    )
    return sorted(groups, key=lambda group: (-group.value, -group.share))


def all_or_none(subgroups: Sequence[Subgroup]) -> list[Subgroup]:
    """Those at 0% or 100%, any of which makes ε infinite for all beside it. The largest first."""
    extreme = (each for each in subgroups if each.is_ranked and each.value in (0, 1))
    return sorted(extreme, key=lambda each: -(each.people or 0))


# MERGED from render.concluding.conclusions:
# What a report concludes from one result.


FourFifthsStatus = Literal["breach", "adverse impact", "inconclusive", "met"]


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


def standouts(result: Result) -> list[Standout]:
    """Whom the headline names: the most people affected, or else each clear finding."""
    if (group := headline_group(result)) and result.worse:
        return [Standout(group.key, result.worse)]
    return [Standout(each.key, each.side) for each in clear_findings(result)]


def headline_group(result: Result) -> Affected | None:
    """A hidden intersection comes before a broader group that would only blur it."""
    most, hidden = clear_most_affected(result), result.hidden_intersection
    if most and hidden and most.key.items() <= hidden.group.key.items():
        return hidden.group
    return most


def clear_most_affected(result: Result) -> Affected | None:
    """If that is more than chance."""
    return result.most_affected if result.most_affected and result.most_affected.clear else None


def clear_findings(result: Result) -> list[Finding]:
    """Where there is one on each side, the larger gap comes first."""
    clear = (finding for finding in result.findings if finding.clear)
    return sorted(clear, key=lambda finding: -float(f"{abs(finding.difference):.9g}"))


def excess_count(result: Result, subgroup: Subgroup) -> float:
    """Like that of `most_affected`, and 0 where it has none."""
    if not (result.worse and result.base_metric.is_rate) or result.overall is None:
        return 0
    gap = ((subgroup.value or 0) - result.overall) * (1 if result.worse == "higher" else -1)
    return max(gap * (subgroup.rows or subgroup.people or 0), 0)


def four_fifths_status(result: Result) -> FourFifthsStatus | None:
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


# MERGED from render.concluding.coverage:
# Whom a report's figures leave out, and which figures those are.


@dataclass(frozen=True)
class BelowMinSize:
    """The subgroups that `min_size` keeps out of a result, and their `share` of its people."""

    result: Result
    subgroups: tuple[Subgroup, ...]
    share: float

    @property
    def is_much(self) -> bool:
        """Whether they are many of the people, or one of them is large enough to show a gap."""
        has_sizeable = any((subgroup.people or 0) >= MIN_PEOPLE for subgroup in self.subgroups)
        return has_sizeable or self.share > Withheld.MUCH


def below_min_size(result: Result) -> BelowMinSize:
    """The largest first."""
    small = [s for s in result.subgroups if Why.TOO_SMALL.explains(s.excluded)]
    small.sort(key=lambda subgroup: -(subgroup.people or 0))
    lost, everyone = (sum(s.people or 0 for s in among) for among in (small, result.subgroups))
    return BelowMinSize(result, tuple(small), lost / everyone if everyone else 0)


def incomplete_rows(data: Provenance) -> tuple[int, int]:
    """How many the result that uses the most of them leaves out, and how many any result does."""
    anywhere, _ = totals_of(data.left_out)
    losses = ((result, result.left_out) for result in data.measured_rates)
    return fewest_rows_lost(losses, anywhere), anywhere


def partly_withheld_metrics(data: Provenance) -> list[Metric]:
    """The base metrics that withhold a subgroup which is large enough to count in others."""
    if not data.withheld:
        return []
    partly = {tuple(key.values()) for key in data.withheld.partly or ()}
    metrics = (
        result.base_metric
        for result in data.measured_rates
        if result.withheld and any(tuple(key.values()) in partly for key in result.withheld.keys)
    )
    return list(dict.fromkeys(metrics))
