"""One attribute against another: the cells of a grid, for its chart and its table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import isclose

from fairsect._core.text import natural_order
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.comparison.choice import compares_models, is_about_calibration
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import (
    calibrations,
    has_decisions,
    is_off_for_some,
    outcomes_by_score,
)
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.results import (
    Result,
    Score,
    Subgroup,
)
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.reporting.findings import (
    BelowMinSize,
    ScoreReading,
    below_min_size,
    first_adverse_impact,
    has_clear_disparity,
    standouts,
    strongest_results,
)

MOST_ANSWERS = 3
# A summary lists this many subgroups of all its results together, or else a few of one result.
SHORT_TABLES = 12


def top_level_results(audit: Audit) -> list[Result]:
    """The results that speak for the audit. With controls, the pooled ones speak for the strata."""
    pooled = {
        r.metric for r in audit.pooled or () if r.base_metric.is_calibration or not r.undefined
    }
    return [*(audit.pooled or ()), *(each for each in audit.results if each.metric not in pooled)]


def summary_results(audit: Audit) -> list[Result]:
    """The results that get an answer of their own in the summary, the alarming ones first."""

    def urgency(result: Result) -> tuple[bool, bool, bool]:
        has_pair = sum(subgroup.is_ranked for subgroup in result.subgroups) > 1
        return has_clear_disparity(result), result.conclusion == "gap", has_pair

    return sorted(
        strongest_results(outside_model_comparison(audit, top_level_results(audit)), MOST_ANSWERS),
        key=urgency,
        reverse=True,
    )


def outside_model_comparison(audit: Audit, results: Sequence[Result]) -> list[Result]:
    """Those that the answer on the models does not speak for."""
    compared = {each.topic_key for each in audit.comparisons if compares_models(audit)}
    if is_about_calibration(audit):  # Its table of models has no room for a finding on ranking.
        compared -= {
            r.topic_key
            for r in results
            if has_clear_disparity(r) and not r.base_metric.is_calibration
        }
    return [result for result in results if result.topic_key not in compared]


def tabulated_results(audit: Audit, *, is_page: bool) -> list[Result]:
    """Those of them whose subgroups the summary lists: the first, or all if they are short."""
    shown = [
        result
        for result in summary_results(audit)
        if not (
            result.is_all_classes
            or result.base_metric.is_calibration
            or getattr(result, "undefined", None)
        )
    ]
    if sum(len(result.subgroups) for result in shown) <= SHORT_TABLES:
        return shown
    return shown[: 2 if is_page else 1]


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


def gap_set_aside(audit: Audit) -> BelowMinSize | None:
    """Of the results with no clear gap, the one in which `min_size` could most easily hide one."""
    quiet = (below_min_size(r) for r in top_level_results(audit) if r.conclusion == "no_clear_gap")
    return max((lost for lost in quiet if lost.is_much), key=lambda lost: lost.share, default=None)


# MERGED from render.grid:
# One attribute against another: the cells of a grid, for its chart and its table.


MOST_ROWS, MOST_COLUMNS = 14, 5

Level = str | None


@dataclass(frozen=True)
class Grid:
    """A combination that nobody has is not in `cells`. `is_cut` if only the largest levels fit."""

    attributes: tuple[str, str]
    rows: list[Level]
    columns: list[Level]
    cells: dict[tuple[Level, Level], Subgroup]
    is_cut: bool


def grid_of(result: Result, attributes: Sequence[str] | None = None) -> Grid | None:
    """By the first two attributes unless others are named. The one with more levels goes down."""
    pair = tuple(attributes or list(result.subgroups[0].key)[:2])
    choices = (result.subgroups, *(subset.subgroups for subset in result.subsets))
    subgroups = next((each for each in choices if set(each[0].key) == set(pair)), None)
    if subgroups is None or len(pair) != 2 or result.is_all_classes:
        return None
    people: dict[str, Counter[Level]] = {name: Counter() for name in pair}
    for subgroup in subgroups:
        for name in pair:
            people[name][subgroup.key[name]] += round(subgroup.people or 0)
    down, across = pair if attributes else sorted(pair, key=lambda name: -len(people[name]))
    rows, columns = (
        sorted((level for level, _ in people[name].most_common(most)), key=natural_order)
        for name, most in ((down, MOST_ROWS), (across, MOST_COLUMNS))
    )
    cells = {(subgroup.key[down], subgroup.key[across]): subgroup for subgroup in subgroups}
    is_cut = len(rows) < len(people[down]) or len(columns) < len(people[across])
    return Grid((down, across), rows, columns, cells, is_cut)


def calibration_leads(audit: Audit) -> bool:
    """Whether what a score means is the report's answer: it is off, or nothing else says more.

    Beside decisions it never leads over an adverse impact, and over another gap only if grave.
    """
    every, of_points = calibrations(audit), outcomes_by_score(audit)
    others = [result for result in audit.every_result if not result.base_metric.is_calibration]
    has_finding = any(map(has_clear_disparity, others))
    has_choice = compares_models(audit) or bool(audit.pooled_comparisons)
    points_differ = any(outcomes.same_score.conclusion == "gap" for outcomes in of_points)
    if of_points and not has_decisions(audit):
        is_off = points_differ or any(score.is_off for score in every)
        return is_off or not any(
            has_clear_disparity(r) and r.metric == ROC_AUC.name for r in others
        )
    if not every:
        return points_differ and not (has_finding or has_choice)
    if not every[0].results:
        if has_choice or any(map(first_adverse_impact, others)):
            return False
        return every[0].is_gravely_off if has_finding else every[0].is_far_off
    return every[0].is_off or not (has_finding or any(r.base_metric.is_rate for r in others))


@dataclass(frozen=True)
class Emphasis:
    """Which parts of an audit give its main answer, and so come first and say what to do next."""

    cutoffs: bool
    calibration: bool
    main_result: Result | None


def choose_emphasis(audit: Audit) -> Emphasis:
    calibration = calibration_leads(audit)
    shown = [r for r in summary_results(audit) if r.stratum or not r.base_metric.is_calibration]
    first = shown[0] if shown and not calibration else None
    if (
        audit.every_cutoff
        and first
        and not (first.base_metric.is_rate or has_clear_disparity(first))
    ):
        first = None
    return Emphasis(bool(audit.every_cutoff) and not has_decisions(audit), calibration, first)
