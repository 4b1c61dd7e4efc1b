"""What an audit finds, and the decisions behind its report. The other modules only word them.

The fields of `Audit` are the keys of its JSON, which docs/json.md describes.

- `conclusion_of` decides what one result shows, and which groups its headline names.
- `panel_of` decides how a result's scores are to be read, and which figure leads each row.
- `summary_results`, `tabulated_results` and `summary_panels` choose what the summary has room for.
- `choose_emphasis` decides which part of the audit gives its main answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import isclose

from fairsect._core.errors import FairsectError
from fairsect._core.strict_json import OPTIONAL
from fairsect._core.subgroups import NamedKey
from fairsect.analyses.comparison.findings import compares_models, is_about_calibration
from fairsect.analyses.comparison.results import ComparisonAudit, ModelComparison, Ranking
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.analyses.scores.findings import (
    calibrations,
    has_decisions,
    is_off_for_some,
    outcomes_by_score,
)
from fairsect.analyses.scores.results import EveryCutoff, ScoreCheck
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.results import GroupScore, Result, Score, Subgroup
from fairsect.meta import DifferentialFairness, SubgroupFairness
from fairsect.metrics.row_metrics import ROC_AUC
from fairsect.options.declarations import Method
from fairsect.reporting.findings import (
    BelowMinSize,
    Standout,
    below_min_size,
    clear_findings,
    clear_most_affected,
    first_adverse_impact,
    has_clear_disparity,
    standouts,
    strongest_results,
)
from fairsect.reporting.sentences import measure_of

_MAX_SUMMARY_RESULTS = 3
# A summary has a table for each of its results if they have at most this many subgroups in all.
_MAX_SUBGROUPS_IN_ALL_TABLES = 12
# The same for the panels of scores.
_MAX_SCORES_IN_ALL_PANELS = 6
# A score understates a group's gap if it is below this fraction of that gap.
_UNDERSTATED_BELOW = 0.5


@dataclass(frozen=True)
class Audit(ComparisonAudit):
    """Everything that an audit finds.

    Each analysis inside an audit reads it through a base class, which documents that analysis's
    fields: `BaseAudit`, `PooledAudit` (like for like), `ScoreAudit` and `ComparisonAudit`. Those
    classes only declare types. The fields are defined here, in the order of the JSON's keys, and an
    optional field is left out of the JSON when it is None.
    """

    uncertainty: Method
    min_size: int
    pooled: tuple[PooledResult, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    pooled_comparisons: tuple[ModelComparison, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    pooled_rankings: tuple[Ranking, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    every_cutoff: EveryCutoff | None = field(default=None, kw_only=True, metadata={OPTIONAL: True})
    score_checks: tuple[ScoreCheck, ...] | None = field(
        default=None, kw_only=True, metadata={OPTIONAL: True}
    )
    results: tuple[Result, ...]
    rankings: tuple[Ranking, ...]
    comparisons: tuple[ModelComparison, ...]


class ConclusionKind(Enum):
    """The strongest thing that a result shows. It refines the result's `conclusion`."""

    # These five refine "gap".
    # A group is significantly on the worse side or, if neither side is worse, on either side.
    STANDS_OUT = auto()
    # No group stands out from everyone else, but a group fails the 80% rule's test.
    ADVERSE_IMPACT = auto()
    # The only significant finding is a subgroup on the better side.
    BETTER_OFF = auto()
    # The pooled rates show no finding, but the gaps differ significantly between the strata.
    STRATA_DISAGREE = auto()
    # The subgroups differ as a whole, though no single group is significant.
    UNEQUAL = auto()

    # These two refine "no_clear_gap".
    ALL_EQUAL = auto()
    NO_CLEAR_DIFFERENCE = auto()

    # These two refine "cannot_compare".
    UNTESTED = auto()
    NOTHING_TO_COMPARE = auto()


@dataclass(frozen=True)
class Conclusion:
    """What a result shows, and the groups that its headline names, if any."""

    kind: ConclusionKind
    groups: Sequence[Standout] = ()


def conclusion_of(result: Result) -> Conclusion:
    """Decide the strongest thing that can be said of a result."""
    if groups := standouts(result):
        return Conclusion(ConclusionKind.STANDS_OUT, groups)
    if result.worse and (group := first_adverse_impact(result)):
        return Conclusion(ConclusionKind.ADVERSE_IMPACT, [Standout(group.key, result.worse)])

    values = [subgroup.value or 0 for subgroup in result.subgroups if subgroup.is_ranked]
    if result.conclusion == "cannot_compare":
        if len(values) >= 2 and not result.unjudged:
            return Conclusion(ConclusionKind.UNTESTED)
        return Conclusion(ConclusionKind.NOTHING_TO_COMPARE)
    if result.conclusion == "no_clear_gap":
        are_equal = all(isclose(value, values[0]) for value in values)
        if are_equal and not result.is_all_classes and not result.withheld:
            return Conclusion(ConclusionKind.ALL_EQUAL)
        return Conclusion(ConclusionKind.NO_CLEAR_DIFFERENCE)

    if (end := result.other_end) and end.clear:
        return Conclusion(ConclusionKind.BETTER_OFF, [Standout(end.key, end.side)])
    if isinstance(result, PooledResult) and result.disagreement and result.disagreement.clear:
        return Conclusion(ConclusionKind.STRATA_DISAGREE)
    return Conclusion(ConclusionKind.UNEQUAL)


class PanelKind(Enum):
    """What the tests show of a result, which decides the figure that leads its panel of scores.

    A fair model's estimate is above 0, so an estimate may lead only where a gap has been found.
    """

    GAP = auto()
    NO_CLEAR_GAP = auto()
    UNTESTED = auto()


class ScoreReading(Enum):
    """What one score shows by itself. A reading never rests on the score's estimate."""

    # The score's interval excludes 0, and the result has a gap or some miscalibrated subgroups.
    SIGNIFICANT = auto()
    # The raw score is above 0, but could be noise.
    CHANCE = auto()
    # The raw score is 0, which alone does not rule a gap out.
    ZERO = auto()
    # The raw score is 0 although the result has a gap, as when no gap passes the score's threshold.
    MISSED = auto()
    UNTESTED = auto()
    UNDEFINED = auto()


@dataclass(frozen=True)
class PanelRow:
    """One score, and how to present it.

    Attributes:
        leads_with_estimate: Whether the row leads with the estimate, and not with the raw score.
        is_doubtful: Whether the result has a gap that this score alone does not confirm.
        raw_is_noise: Whether the result has a gap, but its tiny subgroups would typically give a
            fair model at least this raw score.
    """

    score: Score
    reading: ScoreReading
    leads_with_estimate: bool
    is_doubtful: bool
    raw_is_noise: bool

    @property
    def leading_figure(self) -> float | None:
        return self.score.estimate if self.leads_with_estimate else self.score.value


@dataclass(frozen=True)
class GroupGap:
    """A group with a significant gap, and its raw value minus the value it was compared with."""

    key: NamedKey
    difference: float


@dataclass(frozen=True)
class Panel:
    """A result's scores as every medium presents them.

    Attributes:
        understated: A significant gap that no row's leading figure comes near, or None. Without a
            warning, such a panel's small figures would read as an all-clear.
    """

    result: Result
    kind: PanelKind
    rows: Sequence[PanelRow]
    understated: GroupGap | None

    @property
    def leads_with_estimates(self) -> bool:
        return any(row.leads_with_estimate for row in self.rows)

    @property
    def has_interval_above_zero(self) -> bool:
        return any(row.score.interval and row.score.interval[0] > 0 for row in self.rows)

    @property
    def value_name(self) -> str:
        """What to call a score's `value`. With controls, "raw" already means "not adjusted"."""
        return "adjusted" if self.result.is_pooled else "raw"


def panel_of(result: Result) -> Panel:
    """Decide how a result's scores are to be read, in agreement with the result's conclusion."""
    readings = [_reading_of(score, result) for score in result.scores]
    if result.conclusion == "gap" or ScoreReading.SIGNIFICANT in readings:
        kind = PanelKind.GAP
    elif result.conclusion == "no_clear_gap":
        kind = PanelKind.NO_CLEAR_GAP
    else:
        kind = PanelKind.UNTESTED

    has_gap = kind is PanelKind.GAP
    has_tiny = any(subgroup.is_ranked and is_tiny(subgroup) for subgroup in result.subgroups)
    rows = []
    for score, reading in zip(result.scores, readings, strict=True):
        is_within_noise_floor = 0 < (score.value or 0) <= (score.noise_floor or 0)
        is_unconfirmed = reading not in (ScoreReading.SIGNIFICANT, ScoreReading.UNDEFINED)
        row = PanelRow(
            score,
            reading,
            leads_with_estimate=has_gap and score.estimate is not None,
            is_doubtful=has_gap and is_unconfirmed,
            raw_is_noise=has_gap and has_tiny and is_within_noise_floor,
        )
        rows.append(row)
    return Panel(result, kind, rows, _understated_gap(result, rows))


def _reading_of(score: Score, result: Result) -> ScoreReading:
    if score.value is None:
        return ScoreReading.UNDEFINED
    if score.interval is None:
        return ScoreReading.UNTESTED
    has_gap = result.conclusion == "gap"
    if score.value == 0:
        return ScoreReading.MISSED if has_gap else ScoreReading.ZERO
    # Testing each subgroup's calibration can find what a comparison of their errors misses.
    if score.interval[0] > 0 and (has_gap or is_off_for_some(result)):
        return ScoreReading.SIGNIFICANT
    return ScoreReading.CHANCE


def _understated_gap(result: Result, rows: Sequence[PanelRow]) -> GroupGap | None:
    """The largest finding or the most affected group, unless some score is on the scale of its gap.

    For example, a small subgroup that is 40 points below the rest barely moves a size-weighted
    mean. Only a score in the base metric's own unit can show the size of a gap.
    """
    if findings := clear_findings(result):
        gap = GroupGap(findings[0].key, findings[0].difference)
    elif (group := clear_most_affected(result)) and result.overall is not None:
        gap = GroupGap(group.key, group.value - result.overall)
    else:
        return None
    for row in rows:
        is_gap = measure_of(row.score, result.base_metric).is_gap
        if is_gap and (row.leading_figure or 0) >= _UNDERSTATED_BELOW * abs(gap.difference):
            return None
    return gap


def is_tiny(subgroup: Subgroup) -> bool:
    """Whether a subgroup is so small that its value is mostly noise."""
    return (subgroup.people or 0) < MIN_PEOPLE


def excess_count(result: Result, subgroup: Subgroup) -> float:
    """How many more of a subgroup fare badly than would at the overall rate.

    This is the gap on the worse side times the subgroup's size, which with clusters is in rows. It
    is 0 for a subgroup on the better side, and for a metric that is not a rate with a worse side.
    """
    if not (result.worse and result.base_metric.is_rate) or result.overall is None:
        return 0
    difference = (subgroup.value or 0) - result.overall
    gap = difference if result.worse == "higher" else -difference
    return max(gap * (subgroup.rows or subgroup.people or 0), 0)


def group_level_scores(result: Result, measure: str) -> list[GroupScore]:
    """Each group's own "epsilon" or "gamma", over every subset of the attributes, highest first."""
    meta = {"epsilon": DifferentialFairness(), "gamma": SubgroupFairness()}.get(measure)
    if meta is None:
        raise FairsectError(f"there is no measure {measure!r}.", "give 'epsilon' or 'gamma'.")
    scores: Sequence[Score] = result.scores
    if result.subsets:
        scores = [score for subset in result.subsets for score in subset.scores]
    groups = [group for score in scores if score.meta == meta.name for group in score.groups or ()]
    return sorted(groups, key=lambda group: (-group.value, -group.share))


def top_level_results(audit: Audit) -> list[Result]:
    """The audit's results, with a pooled result in place of its strata where pooling worked.

    A calibration metric's pooled result always replaces its strata, since calibration is reported
    over all the strata.
    """
    pooled = audit.pooled or ()
    replaced = {
        result.metric
        for result in pooled
        if result.base_metric.is_calibration or not result.undefined
    }
    return [*pooled, *(result for result in audit.results if result.metric not in replaced)]


def outside_model_comparison(audit: Audit, results: Sequence[Result]) -> list[Result]:
    """The results that the answer on the models does not already cover."""
    if not compares_models(audit):
        return list(results)
    covered = {comparison.topic_key for comparison in audit.comparisons}
    if is_about_calibration(audit):
        # The table of the models' calibration has no room for a finding on ranking.
        for result in results:
            if has_clear_disparity(result) and not result.base_metric.is_calibration:
                covered.discard(result.topic_key)
    return [result for result in results if result.topic_key not in covered]


def summary_results(audit: Audit) -> list[Result]:
    """The few results that the summary reports, with the most serious first."""

    def seriousness(result: Result) -> tuple[bool, bool, bool]:
        is_comparable = sum(subgroup.is_ranked for subgroup in result.subgroups) > 1
        return has_clear_disparity(result), result.conclusion == "gap", is_comparable

    candidates = outside_model_comparison(audit, top_level_results(audit))
    strongest = strongest_results(candidates, _MAX_SUMMARY_RESULTS)
    return sorted(strongest, key=seriousness, reverse=True)


def answered_results(audit: Audit) -> list[Result]:
    """The summary's results that get an answer card.

    Calibration over all the strata has a separate answer, because subgroups can be equally
    miscalibrated, and so agreement between them is not enough.
    """
    return [
        result
        for result in summary_results(audit)
        if result.stratum or not result.base_metric.is_calibration
    ]


def tabulated_results(audit: Audit, *, is_page: bool) -> list[Result]:
    """The summary's results that get a table of subgroups: all if short, or else the first."""

    def has_table(result: Result) -> bool:
        if isinstance(result, PooledResult) and result.undefined:
            return False
        return not (result.is_all_classes or result.base_metric.is_calibration)

    results = list(filter(has_table, summary_results(audit)))
    if sum(len(result.subgroups) for result in results) <= _MAX_SUBGROUPS_IN_ALL_TABLES:
        return results
    return results[: 2 if is_page else 1]


def summary_panels(audit: Audit, *, is_page: bool) -> tuple[list[Panel], list[Result]]:
    """The panels that the summary shows, and its other results with scores, which must wait.

    The summary shows every panel if the panels are short, and otherwise only the first.
    """
    results = [result for result in summary_results(audit) if has_a_score(result)]
    count = 2 if is_page else 1
    if sum(len(result.scores) for result in results) <= _MAX_SCORES_IN_ALL_PANELS:
        count = len(results)
    return [panel_of(result) for result in results[:count]], results[count:]


def has_a_score(result: Result) -> bool:
    return any(score.value is not None for score in result.scores)


def largest_loss_to_min_size(audit: Audit) -> BelowMinSize | None:
    """Of the results with no clear gap, the one in which `min_size` could most easily hide one."""
    losses = [
        below_min_size(result)
        for result in top_level_results(audit)
        if result.conclusion == "no_clear_gap"
    ]
    serious = [loss for loss in losses if loss.could_hide_a_gap]
    return max(serious, key=lambda loss: loss.share, default=None)


@dataclass(frozen=True)
class Emphasis:
    """Which parts of an audit give its main answer.

    Attributes:
        cutoffs: Whether the answer on every cut-off comes first, as it does if no threshold is set.
        calibration: Whether the answer on what the scores mean comes before the results.
        main_result: The result whose answer is given in full and ends with the next step. It is
            None if another part of the audit gives the next step.
    """

    cutoffs: bool
    calibration: bool
    main_result: Result | None


def choose_emphasis(audit: Audit) -> Emphasis:
    """Decide which parts of the audit give its main answer."""
    cutoffs = bool(audit.every_cutoff) and not has_decisions(audit)
    calibration = _calibration_leads(audit)
    results = answered_results(audit)
    if calibration or not results:
        return Emphasis(cutoffs, calibration, None)
    first = results[0]
    # An unremarkable ROC AUC must not seem to overrule the cut-offs, which may call for action.
    if audit.every_cutoff and not (first.base_metric.is_rate or has_clear_disparity(first)):
        return Emphasis(cutoffs, calibration, None)
    return Emphasis(cutoffs, calibration, first)


def _calibration_leads(audit: Audit) -> bool:
    """Whether the main answer is about what the scores mean.

    A score is either a probability, which has a calibration, or points, which are checked for
    whether the same score means the same outcome rate in every subgroup.
    """
    probabilities, points = calibrations(audit), outcomes_by_score(audit)
    points_differ = any(outcomes.same_score.conclusion == "gap" for outcomes in points)
    others = [result for result in audit.every_result if not result.base_metric.is_calibration]
    disparities = [result for result in others if has_clear_disparity(result)]
    has_model_choice = compares_models(audit) or bool(audit.pooled_comparisons)

    if points and not has_decisions(audit):
        # The scores are all that is audited. Only a disparity in ranking can be the bigger news.
        is_off = points_differ or any(score.is_off for score in probabilities)
        return is_off or not any(result.metric == ROC_AUC.name for result in disparities)
    if not probabilities:
        return points_differ and not (disparities or has_model_choice)

    worst = probabilities[0]
    if worst.results:
        # Calibration was asked for. It leads if it is off, or if nothing else has more to say.
        has_rates = any(result.base_metric.is_rate for result in others)
        return worst.is_off or not (disparities or has_rates)
    # Calibration was checked unasked. It never leads over a choice of model or an adverse impact,
    # and leads over another disparity only if the error is grave.
    if has_model_choice or any(map(first_adverse_impact, others)):
        return False
    return worst.is_gravely_off if disparities else worst.is_far_off
