"""What to show first, where there is too much to show."""

from collections.abc import Sequence
from typing import TypeVar

from fairsect._core.errors import FairsectError
from fairsect._core.text import find
from fairsect.auditing.comparison_results import ModelComparison, Ranking
from fairsect.auditing.results import Audit, GroupScore, Result, Score, SelectedSubgroup, Subgroup
from fairsect.meta import DifferentialFairness, SubgroupFairness

MOST_SUBGROUPS = 20
WORST_SUBGROUPS, BEST_SUBGROUPS = 10, 4
MOST_ANSWERS = 3
# A summary lists this many subgroups of all its results together, or else a few of one result.
SHORT_TABLES = 12

R = TypeVar("R", bound=Result)


def overarching(audit: Audit) -> list[Result]:
    """The results that speak for the audit. With controls, the pooled ones speak for the strata."""
    pooled = {
        r.metric for r in audit.pooled or () if r.base_metric.is_calibration or not r.undefined
    }
    return [*(audit.pooled or ()), *(each for each in audit.results if each.metric not in pooled)]


def leading(audit: Audit) -> list[Result]:
    """The results that get an answer of their own in the summary, the alarming ones first."""

    def urgency(result: Result) -> tuple[bool, bool, bool]:
        has_pair = sum(subgroup.is_ranked for subgroup in result.subgroups) > 1
        return is_alarming(result), result.conclusion == "gap", has_pair

    return sorted(
        most_telling(uncompared(audit, overarching(audit)), MOST_ANSWERS), key=urgency, reverse=True
    )


def uncompared(audit: Audit, results: Sequence[Result]) -> list[Result]:
    """Those that the answer on the models does not speak for."""
    compared = {each.topic_key for each in audit.comparisons if compares_models(audit)}
    if is_about_calibration(audit):  # Its table of models has no room for a finding on ranking.
        compared -= {
            r.topic_key for r in results if is_alarming(r) and not r.base_metric.is_calibration
        }
    return [result for result in results if result.topic_key not in compared]


def tabled(audit: Audit, *, is_page: bool) -> list[Result]:
    """Those of them whose subgroups the summary lists: the first, or all if they are short."""
    shown = [
        result
        for result in leading(audit)
        if not (
            result.is_all_classes
            or result.base_metric.is_calibration
            or getattr(result, "undefined", None)
        )
    ]
    if sum(len(result.subgroups) for result in shown) <= SHORT_TABLES:
        return shown
    return shown[: 2 if is_page else 1]


def compares_models(audit: Audit) -> bool:
    """Whether the audit is about which model to choose. Strata are compared one by one only."""
    return bool(audit.comparisons) and not audit.control


def is_about_calibration(audit: Audit) -> bool:
    """Then no model is chosen for its small gaps, which one that is wrong for everyone has too."""
    metrics = [result.base_metric for result in audit.results]
    is_of_points = any(check.by_score for check in audit.score_checks or ())
    is_asked = is_of_points or any(metric.is_calibration for metric in metrics)
    return is_asked and not any(metric.is_rate for metric in metrics)


def is_one_of_several(result: Result, audit: Audit) -> bool:
    """Whether other models have its base metric, so that it must be told by its model."""
    return any(result.metric == each.metric for each in audit.comparisons)


def most_telling(results: Sequence[R], most: int | None) -> list[R]:
    """The results with the strongest findings, in their own order."""

    def strength(index: int) -> tuple[bool, bool, bool, tuple[bool, float]]:
        result = results[index]
        found = ((bool(each.clear), abs(each.difference)) for each in result.findings)
        has_gap = result.conclusion == "gap"
        return is_alarming(result), has_gap, result.is_all_classes, max(found, default=(False, 0))

    kept = sorted(range(len(results)), key=strength, reverse=True)[:most]
    return [results[index] for index in sorted(kept)]


def worst_first(result: Result) -> list[Subgroup]:
    """The subgroups that take part, or the lowest first where neither side is worse."""
    sign = -1 if result.worse == "higher" else 1
    scored = (subgroup for subgroup in result.subgroups if subgroup.is_ranked)
    return sorted(
        scored, key=lambda subgroup: (sign * (subgroup.value or 0), -(subgroup.people or 0))
    )


def notable(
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


def by_impact(subgroups: Sequence[Subgroup]) -> list[SelectedSubgroup]:
    """The subgroups that have an impact ratio, those surest to be low first."""
    rated = (s for s in subgroups if isinstance(s, SelectedSubgroup) and s.impact_ratio is not None)
    return sorted(
        rated,
        key=lambda s: (not s.adverse_impact, (s.impact_interval or (0, 0))[1], s.impact_ratio),
    )


def adversely_affected(subgroups: Sequence[Subgroup]) -> list[SelectedSubgroup]:
    return [subgroup for subgroup in by_impact(subgroups) if subgroup.adverse_impact]


def first_adverse_impact(result: Result) -> SelectedSubgroup | None:
    """Among the subgroups or, failing that, the groups by fewer attributes."""
    levels = (result.subgroups, *(subset.subgroups for subset in result.subsets))
    return next((each for level in levels for each in adversely_affected(level)), None)


def is_alarming(result: Result) -> bool:
    """Whether it shows more than chance against some subgroup."""
    clear = any(finding.clear for finding in result.findings)
    clear = clear or bool(result.most_affected and result.most_affected.clear)
    return clear or first_adverse_impact(result) is not None


def is_unequal(result: Result, alpha: float) -> bool:
    """Whether the test of all the subgroups together finds a gap that the result stands by."""
    return result.conclusion == "gap" and result.p_value is not None and result.p_value <= alpha


def lowest_impact(subgroups: Sequence[Subgroup]) -> float | None:
    return min((subgroup.impact_ratio or 0 for subgroup in by_impact(subgroups)), default=None)


def own_scores(result: Result, measure: str) -> list[GroupScore]:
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


def rankings_in(audit: Audit, comparison: ModelComparison) -> list[Ranking]:
    return [each for each in audit.rankings if each.topic_key == comparison.topic_key]


def scores_by_model(audit: Audit, comparison: ModelComparison, meta: str) -> dict[str, Score]:
    find(meta, list(comparison.winners), "meta-metric")
    compared = (result for result in audit.results if result.topic_key == comparison.topic_key)
    return {result.model: s for result in compared for s in result.scores if s.meta == meta}
