"""Decide what a report concludes about a score. The tests have already been run.

On calibration and ranking, this module decides:

- whether a probability is miscalibrated, for whom, and how seriously (`ModelCalibration`);
- what the reader should do about that (`calibration_advice`);
- whether a score ranks people backward or hardly at all, by its ROC AUC.

A score is "off" if it is significantly miscalibrated. O/E is the ratio of observed to expected
outcomes, which is 1 for a calibrated score.

On the audit at every cut-off, it decides:

- which subgroups are behind, and how that depends on the cut-off (`disadvantages`);
- where the 80% rule is met (`meets_four_fifths`);
- whether two models cross, so that each is the fairer somewhere (`leads_in_turn`).
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import groupby

import numpy as np

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.scores.cutoffs import TESTED_SHARES
from fairsect.analyses.scores.results import (
    CutoffCurve,
    CutoffFinding,
    CutoffPoint,
    EveryCutoff,
    Lead,
    OutcomesByScore,
    ScoreAudit,
)
from fairsect.auditing.evaluation import large_subgroups
from fairsect.auditing.impact import MIN_PEOPLE
from fairsect.auditing.results import Calibration, CalibrationCheck, CurvePoint, Result, Subgroup
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Side
from fairsect.metrics.rates import FOUR_FIFTHS
from fairsect.metrics.row_metrics import ROC_AUC
from fairsect.reporting.findings import worst_first

# An error is small if the expected and observed rates are within this factor of each other.
_SMALL_ERROR_FACTOR = 1.05
# These two widen an interval at each end by a share of its width, as a rough allowance for looking
# at many subgroups, or at many points of a reliability curve.
_SUBGROUP_MARGIN = 0.2
_POINT_MARGIN = 0.25

_CHANCE_AUC = 0.5
# A ROC AUC under this is too far below chance to come from a merely poor model.
_BACKWARD_AUC = 0.4
# A ROC AUC under this is of little use.
_USEFUL_AUC = 0.65


class CalibrationState(Enum):
    """The strongest thing that the tests of a score's calibration show."""

    OFF_FOR_SOME = auto()
    # The score is off overall, and no subgroup is off in a different way.
    OFF_FOR_EVERYONE = auto()
    NO_CLEAR_ERROR = auto()
    UNTESTED = auto()


@dataclass(frozen=True)
class PossibleErrors:
    """How large an error the intervals of the larger subgroups still allow.

    Attributes:
        ratios: The lowest and the highest O/E in those intervals.
        typical_error: The highest upper bound on their calibration errors.
        subgroups_not_covered: How many subgroups have too little data to be among them.
        share_not_covered: The share of people who are in such subgroups.
    """

    ratios: Interval | None
    typical_error: float
    subgroups_not_covered: int
    share_not_covered: float


@dataclass(frozen=True)
class ModelCalibration:
    """The conclusions on one score's calibration, over all the strata.

    Attributes:
        model: The score's column.
        calibration: The tests, for everyone and for each subgroup.
        results: The score's results under the calibration metrics. There are none if the user did
            not ask for calibration.
    """

    model: str
    calibration: Calibration
    results: tuple[Result, ...]

    @property
    def state(self) -> CalibrationState:
        if self.calibration.untested:
            return CalibrationState.UNTESTED
        if self.calibration.overall.miscalibrated and self._has_one_error_for_all:
            return CalibrationState.OFF_FOR_EVERYONE
        if self.miscalibrated:
            return CalibrationState.OFF_FOR_SOME
        return CalibrationState.NO_CLEAR_ERROR

    @property
    def is_off(self) -> bool:
        return self.state in (CalibrationState.OFF_FOR_SOME, CalibrationState.OFF_FOR_EVERYONE)

    @property
    def is_far_off(self) -> bool:
        """Whether an error is both significant and large enough to matter."""
        return self.is_off and not self._has_only_small_errors

    @property
    def is_gravely_off(self) -> bool:
        """Whether only some subgroups are off, and an interval for O/E is outside 0.8 to 1.25."""
        intervals = [check.interval for check in self.miscalibrated if check.interval]
        is_outside = any(high < FOUR_FIFTHS or low > 1 / FOUR_FIFTHS for low, high in intervals)
        return is_outside and self.state is CalibrationState.OFF_FOR_SOME

    @property
    def main_check(self) -> CalibrationCheck:
        """The group that the answer is about: the worst subgroup, or else everyone."""
        if self.state is CalibrationState.OFF_FOR_SOME:
            return self.miscalibrated[0]
        return self.calibration.overall

    @cached_property
    def worst_first(self) -> list[CalibrationCheck]:
        """The subgroups: those that are off first, and then by the smallest error plausible."""
        return sorted(
            self.calibration.subgroups,
            key=lambda check: (bool(check.miscalibrated), _least_error_factor(check), check.people),
            reverse=True,
        )

    @property
    def miscalibrated(self) -> list[CalibrationCheck]:
        """The subgroups that are off, the worst first."""
        return [check for check in self.worst_first if check.miscalibrated]

    @property
    def standing_out(self) -> list[NamedKey]:
        """The subgroups whose error differs significantly from the other subgroups' error."""
        findings = [finding for result in self.results for finding in result.findings]
        if findings:
            return [finding.key for finding in findings if finding.clear]
        # There may be no results, and a result that is pooled over strata may have no findings.
        return [check.key for check in self.calibration.subgroups if check.stands_out]

    @property
    def possible_errors(self) -> PossibleErrors:
        """What the data does not rule out. It is to calibration what `gap_allowed` is to a gap."""
        checks, overall = self.calibration.subgroups, self.calibration.overall
        people = np.array([check.people for check in checks], float)
        everyone = max(overall.people, people.sum())
        covered = [checks[index] for index in large_subgroups(people, everyone)]
        ratios = [end for check in covered or [overall] for end in check.interval or ()]
        errors = [check.error_interval for check in covered or [overall]]
        # People without a score or a label count too, since they may be most of a subgroup.
        people_covered = sum(check.people + check.people_left_out for check in covered)
        return PossibleErrors(
            ratios=(min(ratios), max(ratios)) if ratios else None,
            typical_error=max(interval[1] if interval else 1 for interval in errors),
            subgroups_not_covered=len(checks) - len(covered) + self.calibration.subgroups_excluded,
            share_not_covered=1 - people_covered / (everyone + overall.people_left_out),
        )

    def is_better_than(self, other: "ModelCalibration") -> bool:
        """Whether the other score is far off, and this score either is not, or is off by less.

        "By less" means that its intervals for the calibration error, overall and in each subgroup
        that is off, all lie below the interval of the other score's worst subgroup.
        """
        if not other.is_far_off or self.state is CalibrationState.UNTESTED:
            return False
        if not self.is_far_off:
            return True
        others = [check.error_interval for check in other.miscalibrated]
        lower_bound = max((interval[0] for interval in others if interval), default=0)
        return all(
            check.error_interval and check.error_interval[1] < lower_bound
            for check in (self.calibration.overall, *self.miscalibrated)
        )

    @property
    def _has_one_error_for_all(self) -> bool:
        """Whether the overall error describes every subgroup, as a difference or as a ratio.

        A score that doubles everyone's risk is off by more points where the risk is higher. Such a
        subgroup stands out, but its O/E agrees with the overall O/E.
        """
        overall = self.calibration.overall
        if not self.miscalibrated:
            return True
        if any(check.miscalibrated != overall.miscalibrated for check in self.miscalibrated):
            return False
        if not self.standing_out:
            return True
        if overall.miscalibrated == "uneven":
            return False
        ratio = overall.observed_over_expected or 0
        for check in self.calibration.subgroups:
            low, high = check.interval or (ratio, ratio)
            margin = _SUBGROUP_MARGIN * (high - low)
            if not low - margin <= ratio <= high + margin:
                return False
        return True

    @property
    def _has_only_small_errors(self) -> bool:
        """Whether each significant error is small, on average and at its curve's worst point."""
        for check in (self.calibration.overall, *self.miscalibrated):
            if not check.miscalibrated:
                continue
            if check.miscalibrated == "uneven" and not check.curve:
                return False
            if not _is_small_error(check.expected, check.observed):
                return False
            point = furthest_point(check)
            if point and not _is_small_error(point.expected, point.observed):
                return False
        return True


def _least_error_factor(check: CalibrationCheck) -> float:
    """The factor by which O/E differs from 1, at the end of its interval that is nearer to 1.

    Ranking by the estimate itself would put tiny subgroups first.
    """
    if not check.expected:
        return math.inf if check.observed else 1
    estimate = check.observed_over_expected or 1
    low, high = check.interval or (estimate, estimate)
    return max(low, 1 / high if high else math.inf, 1)


def _is_small_error(expected: float, observed: float) -> bool:
    """Whether two rates are close in ratio, and so are their complements."""
    pairs = (expected, observed), (1 - expected, 1 - observed)
    return all(max(pair) <= _SMALL_ERROR_FACTOR * min(pair) for pair in pairs)


def furthest_point(check: CalibrationCheck) -> CurvePoint | None:
    """The point of a reliability curve whose interval is furthest from its expected rate."""

    def distance(point: CurvePoint) -> float:
        low, high = point.interval or (point.observed, point.observed)
        return max(low - point.expected, point.expected - high)

    return max(check.curve, key=distance, default=None)


def contrary_point(check: CalibrationCheck) -> CurvePoint | None:
    """The point of a reliability curve that is most clearly off against the average error, if any.

    For example, a score may overstate the risk on average, but understate it at low scores.
    """
    if check.miscalibrated not in ("overstated", "understated"):
        return None

    def distance(point: CurvePoint) -> float:
        if point.interval is None:
            return 0
        low, high = point.interval
        is_overstated = check.miscalibrated == "overstated"
        beyond = low - point.expected if is_overstated else point.expected - high
        return beyond - _POINT_MARGIN * (high - low)

    return max((point for point in check.curve if distance(point) > 0), key=distance, default=None)


def calibrations(audit: ScoreAudit) -> list[ModelCalibration]:
    """The calibration of each score that is a probability. Scores that are off come first."""
    requested = [
        result
        for result in audit.every_result
        if result.base_metric.is_calibration and not result.stratum
    ]
    scores = []
    for check in audit.score_checks or ():
        if check.calibration:
            results = tuple(result for result in requested if result.model == check.score)
            scores.append(ModelCalibration(check.score, check.calibration, results))
    return sorted(scores, key=lambda score: not score.is_off)


def calibration_by_model(audit: ScoreAudit) -> dict[str, ModelCalibration]:
    """Map each model that is a probability, or is cut from one, to that score's calibration."""
    by_score = {score.model: score for score in calibrations(audit)}
    checks = [check for check in audit.score_checks or () if check.calibration]
    return {model: by_score[check.score] for check in checks for model in check.models}


def is_off_for_some(result: Result) -> bool:
    """Whether a calibration metric's result finds the score off for particular subgroups."""
    if not (result.base_metric.is_calibration and result.calibration):
        return False
    state = ModelCalibration(result.model, result.calibration, (result,)).state
    return state is CalibrationState.OFF_FOR_SOME


class CalibrationAdvice(Enum):
    """What the reader should do next about a score's calibration."""

    REVERSE_THE_SCORE = auto()
    DO_NOT_ACT_UNTESTED = auto()
    GATHER_MORE_DATA = auto()
    WEIGH_A_SMALL_ERROR = auto()
    # Recalibrating keeps the order of the scores, so it cannot help where they rank people poorly.
    DISTRUST_THE_RANKING = auto()
    RECALIBRATE_BY_SUBGROUP = auto()
    RECALIBRATE = auto()


def calibration_advice(score: ModelCalibration, audit: ScoreAudit) -> CalibrationAdvice:
    """Decide the next step for one score."""
    if _is_backward(score.model, audit):
        return CalibrationAdvice.REVERSE_THE_SCORE
    if score.state is CalibrationState.UNTESTED:
        return CalibrationAdvice.DO_NOT_ACT_UNTESTED
    if not score.is_off:
        return CalibrationAdvice.GATHER_MORE_DATA
    if not score.is_far_off:
        return CalibrationAdvice.WEIGH_A_SMALL_ERROR
    if poorly_ranked_by(score.model, audit):
        return CalibrationAdvice.DISTRUST_THE_RANKING
    if score.state is CalibrationState.OFF_FOR_SOME:
        return CalibrationAdvice.RECALIBRATE_BY_SUBGROUP
    return CalibrationAdvice.RECALIBRATE


def outcomes_by_score(audit: ScoreAudit) -> list[OutcomesByScore]:
    """The check of each score that is not a probability. Scores with a gap come first."""
    checks = [check.by_score for check in audit.score_checks or () if check.by_score]
    return sorted(checks, key=lambda outcomes: outcomes.same_score.conclusion != "gap")


def has_decisions(audit: ScoreAudit) -> bool:
    """Whether the audit measures any rate, so that the scores are not its only subject."""
    return any(result.base_metric.is_rate for result in audit.results)


def auc_results(score: str, audit: ScoreAudit) -> list[Result]:
    """A score's results for ROC AUC. With controls there is one for each stratum."""
    return [
        result
        for result in audit.results
        if result.base_metric == ROC_AUC and result.model == score
    ]


def overall_aucs(audit: ScoreAudit) -> dict[str, float]:
    """The ROC AUC for everyone together, of each score that has one."""
    return {
        result.model: result.overall
        for result in audit.results
        if result.base_metric == ROC_AUC and not result.stratum and result.overall is not None
    }


def backward_aucs(audit: ScoreAudit) -> dict[str, float]:
    """The ROC AUC of each score under which the outcome is less common at higher scores."""
    return {score: auc for score, auc in overall_aucs(audit).items() if auc < _BACKWARD_AUC}


def poorly_ranked(result: Result) -> list[Subgroup]:
    """The subgroups whose interval for ROC AUC reaches down to chance and is nowhere useful."""
    if result.base_metric != ROC_AUC:
        return []
    subgroups = []
    for subgroup in worst_first(result):
        if subgroup.interval and (subgroup.people or 0) >= MIN_PEOPLE:
            low, high = subgroup.interval
            if low <= _CHANCE_AUC and high < _USEFUL_AUC:
                subgroups.append(subgroup)
    return subgroups


def poorly_ranked_by(score: str, audit: ScoreAudit) -> list[Subgroup]:
    """The subgroups that a score ranks poorly over all the strata.

    Single strata are ignored, because a useful score can fail to rank people within a stratum.
    """
    results = [result for result in auc_results(score, audit) if not result.stratum]
    return [subgroup for result in results for subgroup in poorly_ranked(result)]


def _is_backward(score: str, audit: ScoreAudit) -> bool:
    """Whether a score points the wrong way, by its ROC AUC or by the decisions cut from it."""
    checks = [check for check in audit.score_checks or () if check.score == score]
    models = {model for check in checks for model in check.models}
    has_backward_decisions = any(backward.model in models for backward in audit.backward or ())
    return score in backward_aucs(audit) or has_backward_decisions


class Dependence(Enum):
    """How a subgroup's gap depends on the cut-off."""

    # The gap is significant at every cut-off tested.
    CLEAR_THROUGHOUT = auto()
    # The gap has the same sign at every cut-off, but is significant at only some of them.
    SAME_SIDE_THROUGHOUT = auto()
    # The gap is significant over part of the range, and vanishes or changes sign elsewhere.
    SOMEWHERE = auto()
    # The gap is significant in one direction at some cut-offs, and in the other at others.
    REVERSES = auto()


@dataclass(frozen=True)
class Disadvantage:
    """A subgroup whose rate is significantly on one side of everyone else's at some cut-offs.

    Attributes:
        key: The subgroup.
        side: The worse side or, if neither is worse, the side with the wider ranges.
        ranges: The ranges of the share selected over which the subgroup is on that side.
        opposite_ranges: The ranges over which it is significantly on the other side.
        dependence: The summary of those ranges.
        has_dips: Whether the gap is not significant at some cut-off inside a range.
    """

    key: NamedKey
    side: Side
    ranges: tuple[Interval, ...]
    opposite_ranges: tuple[Interval, ...]
    dependence: Dependence
    has_dips: bool


def disadvantages(curve: CutoffCurve) -> list[Disadvantage]:
    """The subgroups that are significantly behind somewhere, the widest ranges first."""
    candidates = [_disadvantage(finding, curve) for finding in curve.findings]
    behind = [candidate for candidate in candidates if candidate.ranges]
    return sorted(behind, key=lambda disadvantage: -_total_width(disadvantage.ranges))


def _disadvantage(finding: CutoffFinding, curve: CutoffCurve) -> Disadvantage:
    side = curve.worse
    if side is None:
        side = "lower" if _total_width(finding.lower) >= _total_width(finding.higher) else "higher"
    if side == "lower":
        ranges, opposite = finding.lower, finding.higher
    else:
        ranges, opposite = finding.higher, finding.lower

    if opposite:
        dependence = Dependence.REVERSES
    elif ranges == (curve.tested,) and not finding.has_dips:
        dependence = Dependence.CLEAR_THROUGHOUT
    elif finding.always:
        dependence = Dependence.SAME_SIDE_THROUGHOUT
    else:
        dependence = Dependence.SOMEWHERE
    return Disadvantage(finding.key, side, ranges, opposite, dependence, finding.has_dips)


def _total_width(ranges: tuple[Interval, ...]) -> float:
    # The tiny term makes a range of a single cut-off count for more than no range.
    return sum(high - low + 1e-9 for low, high in ranges)


def points_with_ratios(curve: CutoffCurve) -> list[CutoffPoint]:
    """The points at which the 80% rule is judged, from the lowest cut-off up.

    They are those within `TESTED_SHARES` that have an impact ratio, or else all that have one.
    """
    points = [point for point in reversed(curve.points) if point.reported_ratio is not None]
    low, high = TESTED_SHARES
    return [point for point in points if low <= point.share_selected <= high] or points


def meets_four_fifths(point: CutoffPoint) -> bool:
    """Whether the reported ratio is at least 0.8, and no subgroup is significantly in breach.

    The second condition covers the small subgroups that the reported ratio leaves out.
    """
    return (point.reported_ratio or 0) >= FOUR_FIFTHS and not point.breach


def four_fifths_depends_on_cutoff(curve: CutoffCurve) -> bool:
    """Whether the 80% rule is met at some cut-offs but not at others."""
    return len({meets_four_fifths(point) for point in points_with_ratios(curve)}) > 1


def leads_in_turn(
    cutoffs: EveryCutoff, first: CutoffCurve, second: CutoffCurve
) -> list[list[Lead]]:
    """Two models' leads over each other, grouped into consecutive leads of the same model.

    With no group, neither model is ever significantly fairer. With two or more, the models cross.
    """
    models = {first.model, second.model}
    leads = [
        lead
        for lead in cutoffs.leads
        if lead.metric == second.metric and {lead.fairer, lead.than} == models
    ]
    return [list(group) for _, group in groupby(leads, key=lambda lead: lead.fairer)]


def main_curves(cutoffs: EveryCutoff) -> list[CutoffCurve]:
    """Each score's curve under the first base metric, which the answer is about."""
    return [curve for curve in cutoffs.curves if curve.metric == cutoffs.curves[0].metric]
