"""What a report concludes of a score's calibration and its cut-offs. `wording` only says it."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from fairsect._core.subgroups import NamedKey
from fairsect.analyses.scores.cutoffs import TESTED
from fairsect.analyses.scores.results import (
    CutoffCurve,
    CutoffFinding,
    CutoffPoint,
    OutcomesByScore,
    ScoreAudit,
)
from fairsect.auditing.conclusion import large_subgroups
from fairsect.auditing.impact import FOUR_FIFTHS, MIN_PEOPLE
from fairsect.auditing.results import Calibration, CalibrationCheck, CurvePoint, Result, Subgroup
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Side
from fairsect.metrics.roc_auc import ROC_AUC
from fairsect.reporting.findings import worst_first

# Expected and observed that are within this factor of each other are close, however sure that is.
_CLOSE = 1.05
# Of many subgroups, one's own interval may miss by this share of its width.
_SLACK = 0.2
# Of a curve's many points, one must clear its own interval by this share of its width.
_MARGIN = 0.25
# An area under this is no longer a poor model's.
_BACKWARD = 0.4
# An interval of the area that reaches down to chance and stays under this rules out a useful one.
_WEAK = 0.65


class RiskState(Enum):
    """The strongest thing that a model's calibration shows."""

    OFF_FOR_SOME = auto()
    # And no subgroup is clearly apart from the others in that.
    OFF_FOR_EVERYONE = auto()
    NO_CLEAR_SIGN = auto()
    UNTESTED = auto()


@dataclass(frozen=True)
class ModelCalibration:
    """One score's calibration over all the strata."""

    model: str
    calibration: Calibration
    # Those under the calibration metrics. There are none if it was not asked for.
    results: tuple[Result, ...]

    @property
    def standing_out(self) -> list[NamedKey]:
        """The subgroups whose error is clearly unlike the others'."""
        # A result that is pooled over strata may have no findings of its own.
        if not any(result.findings for result in self.results):
            return [check.key for check in self.calibration.subgroups if check.stands_out]
        return [found.key for result in self.results for found in result.findings if found.clear]

    @property
    def miscalibrated(self) -> list[CalibrationCheck]:
        return [check for check in self.worst_first if check.miscalibrated]

    @cached_property
    def worst_first(self) -> list[CalibrationCheck]:
        """By how far off each surely is. The most extreme ratios are mostly of too few."""

        def surely(check: CalibrationCheck) -> tuple[bool, float, float]:
            low, high = check.interval or (check.observed_over_expected or 1,) * 2
            factor = max(low, 1 / high if high else math.inf, 1) if check.expected else math.inf
            is_off = bool(check.miscalibrated)
            return is_off, factor if check.observed or check.expected else 1, check.people

        return sorted(self.calibration.subgroups, key=surely, reverse=True)

    @property
    def state(self) -> RiskState:
        overall = self.calibration.overall.miscalibrated
        if self.calibration.untested:
            return RiskState.UNTESTED
        is_alike = all(check.miscalibrated == overall for check in self.miscalibrated)
        if overall and (not self.miscalibrated or (is_alike and self._is_evenly_off)):
            return RiskState.OFF_FOR_EVERYONE
        return RiskState.OFF_FOR_SOME if self.miscalibrated else RiskState.NO_CLEAR_SIGN

    @property
    def _is_evenly_off(self) -> bool:
        """In points, or else in proportion: twice everyone's risk is more points for some."""
        overall = self.calibration.overall.observed_over_expected or 0

        def fits(check: CalibrationCheck) -> bool:
            low, high = check.interval or (overall, overall)
            slack = _SLACK * (high - low)
            return low - slack <= overall <= high + slack

        is_by_a_factor = self.calibration.overall.miscalibrated != "uneven"
        return not self.standing_out or (is_by_a_factor and all(map(fits, self.worst_first)))

    @property
    def is_off(self) -> bool:
        return self.state in (RiskState.OFF_FOR_SOME, RiskState.OFF_FOR_EVERYONE)

    @property
    def is_close(self) -> bool:
        """Whether every error that is clear of chance is small all the same."""
        off = [c for c in (self.calibration.overall, *self.miscalibrated) if c.miscalibrated]
        shares = [(check.expected, check.observed) for check in off]
        shares += [(p.expected, p.observed) for check in off for p in [furthest_point(check)] if p]
        if any(check.miscalibrated == "uneven" and not check.curve for check in off):
            return False
        both_ways = [*shares, *((1 - expected, 1 - observed) for expected, observed in shares)]
        return all(max(pair) <= _CLOSE * min(pair) for pair in both_ways)

    @property
    def is_far_off(self) -> bool:
        return self.is_off and not self.is_close

    @property
    def is_gravely_off(self) -> bool:
        """Whether some subgroup's outcomes are surely outside four-fifths of those expected."""
        intervals = (check.interval for check in self.miscalibrated if check.interval)
        is_outside = any(high < FOUR_FIFTHS or low > 1 / FOUR_FIFTHS for low, high in intervals)
        return is_outside and self.state is RiskState.OFF_FOR_SOME

    def is_better_than(self, other: "ModelCalibration") -> bool:
        """Whether the other score has a material error, and this one has none or a smaller one."""
        if not other.is_far_off or self.state is RiskState.UNTESTED:
            return False
        at_least = (check.error_interval for check in other.miscalibrated)
        at_most = (
            check.error_interval for check in (self.calibration.overall, *self.miscalibrated)
        )
        least = max((ends[0] for ends in at_least if ends), default=0)
        return not self.is_far_off or all(ends and ends[1] < least for ends in at_most)

    @property
    def errors_allowed(self) -> "ErrorsAllowed":
        checks, overall = self.calibration.subgroups, self.calibration.overall
        people = np.array([check.people for check in checks], float)
        everyone = max(overall.people, people.sum())
        covered = [checks[place] for place in large_subgroups(people, everyone)]
        ratios = [end for check in covered or [overall] for end in check.interval or ()]
        errors = [check.error_interval for check in covered or [overall]]
        # A subgroup may have too little data only because its rows lack a score or a label.
        people_covered = sum(check.people + check.people_left_out for check in covered)
        return ErrorsAllowed(
            ratios=(min(ratios), max(ratios)) if ratios else None,
            typical_error=max(ends[1] if ends else 1 for ends in errors),
            subgroups_not_covered=len(checks) - len(covered) + self.calibration.subgroups_excluded,
            share_not_covered=1 - people_covered / (everyone + overall.people_left_out),
        )


@dataclass(frozen=True)
class ErrorsAllowed:
    """What the intervals of the larger subgroups still allow, as `gap_allowed` does for a gap."""

    # Of observed over expected.
    ratios: Interval | None
    typical_error: float
    subgroups_not_covered: int
    share_not_covered: float


def calibrations(audit: ScoreAudit) -> list[ModelCalibration]:
    """Those that are clearly off come first."""
    asked = [r for r in audit.every_result if r.base_metric.is_calibration and not r.stratum]
    every = (
        ModelCalibration(
            check.score, check.calibration, tuple(r for r in asked if r.model == check.score)
        )
        for check in audit.score_checks or ()
        if check.calibration
    )
    return sorted(every, key=lambda score: not score.is_off)


def calibration_by_model(audit: ScoreAudit) -> dict[str, ModelCalibration]:
    """For each model that is a score or a cut of one, that score's."""
    by_score = {score.model: score for score in calibrations(audit)}
    checks = (check for check in audit.score_checks or () if check.calibration)
    return {model: by_score[check.score] for check in checks for model in check.models}


def is_off_for_some(result: Result) -> bool:
    """Whether it is of a calibration metric, and finds some subgroups alone miscalibrated."""
    if not (result.base_metric.is_calibration and result.calibration):
        return False
    state = ModelCalibration(result.model, result.calibration, (result,)).state
    return state is RiskState.OFF_FOR_SOME


def outcomes_by_score(audit: ScoreAudit) -> list[OutcomesByScore]:
    """Those with a gap come first."""
    every = (check.by_score for check in audit.score_checks or () if check.by_score)
    return sorted(every, key=lambda outcomes: outcomes.same_score.conclusion != "gap")


def backward_areas(audit: ScoreAudit) -> dict[str, float]:
    """The ROC AUC of each score under which the outcome grows less likely."""
    return {
        result.model: result.overall
        for result in audit.results
        if result.base_metric == ROC_AUC and not result.stratum
        if result.overall is not None and result.overall < _BACKWARD
    }


def unranked(result: Result) -> list[Subgroup]:
    """Those whom the score does not clearly rank better than chance, and surely not well."""
    if result.base_metric != ROC_AUC:
        return []
    return [
        subgroup
        for subgroup in worst_first(result)
        if (subgroup.people or 0) >= MIN_PEOPLE
        if subgroup.interval and subgroup.interval[0] <= 0.5 and subgroup.interval[1] < _WEAK
    ]


def areas_of(score: str, audit: ScoreAudit) -> list[Result]:
    """Its ROC AUC, which with controls is in each stratum."""
    return [r for r in audit.results if r.base_metric == ROC_AUC and r.model == score]


def is_backward(score: str, audit: ScoreAudit) -> bool:
    """By its ROC AUC, or by the decisions that are cut from it."""
    cuts = {m for check in audit.score_checks or () if check.score == score for m in check.models}
    return score in backward_areas(audit) or any(b.model in cuts for b in audit.backward or ())


def has_decisions(audit: ScoreAudit) -> bool:
    """Whether the audit is of rates, so that what a score means was not asked for."""
    return any(result.base_metric.is_rate for result in audit.results)


def furthest_point(check: CalibrationCheck) -> CurvePoint | None:
    """The point of a reliability curve that is surest to be far from its score."""

    def surely(point: CurvePoint) -> float:
        low, high = point.interval or (point.observed,) * 2
        return max(low - point.expected, point.expected - high)

    return max(check.curve, key=surely, default=None)


def contrary_point(check: CalibrationCheck) -> CurvePoint | None:
    """The point that is surest to be off the other way from the average, if one clearly is."""
    if check.miscalibrated not in ("overstated", "understated"):
        return None

    def surely(point: CurvePoint) -> float:
        if point.interval is None:
            return 0
        low, high = point.interval
        beyond = low - point.expected
        if check.miscalibrated == "understated":
            beyond = point.expected - high
        return beyond - _MARGIN * (high - low)

    return max((point for point in check.curve if surely(point) > 0), key=surely, default=None)


class Dependence(Enum):
    """How one subgroup's standing depends on the cut-off."""

    ALWAYS_CLEAR = auto()
    # It is on that side at every cut-off, though not clearly so at all of them.
    ALWAYS = auto()
    SOMEWHERE = auto()
    REVERSES = auto()


@dataclass(frozen=True)
class Disadvantage:
    """A subgroup that is clearly on one `side` over some `ranges` of the share selected."""

    finding: CutoffFinding
    side: Side
    ranges: tuple[Interval, ...]
    other_ranges: tuple[Interval, ...]
    dependence: Dependence


def disadvantages(curve: CutoffCurve) -> list[Disadvantage]:
    """Those on the worse side, the widest range first."""
    found = []
    for each in curve.findings:
        side = curve.worse or ("lower" if _width(each.lower) >= _width(each.higher) else "higher")
        own, other = (each.lower, each.higher) if side == "lower" else (each.higher, each.lower)
        if other:
            dependence = Dependence.REVERSES
        elif own == (curve.tested,):
            dependence = Dependence.ALWAYS_CLEAR
        else:
            dependence = Dependence.ALWAYS if each.always else Dependence.SOMEWHERE
        found += [Disadvantage(each, side, own, other, dependence)] * bool(own)
    return sorted(found, key=lambda each: -_width(each.ranges))


def rated_points(curve: CutoffCurve) -> list[tuple[CutoffPoint, float]]:
    """The points that the 80% rule is read at, with their ratios, from the lowest cut-off up."""
    rated = [(p, p.telling_ratio) for p in curve.points[::-1] if p.telling_ratio is not None]
    return [(p, r) for p, r in rated if TESTED[0] <= p.share_selected <= TESTED[1]] or rated


def meets_four_fifths(point: CutoffPoint) -> bool:
    """On these rows. A subgroup too small to set the ratio can still be clearly in breach."""
    return (point.telling_ratio or 0) >= FOUR_FIFTHS and not point.breach


def _width(ranges: tuple[Interval, ...]) -> float:
    return sum(high - low + 1e-9 for low, high in ranges)
