"""The `each_between` rule: every subgroup's value must lie within a range.

The rule limits the values themselves and not their gaps, so it also detects a fault that all the
subgroups share, such as miscalibration.

It passes if every subgroup's confidence interval is inside the range, which is an
intersection–union test and needs no correction. It fails if some interval is wholly outside the
range, after a Bonferroni correction for the subgroups and the cases.

Arrays here have the shape (included subgroups,), and `Ends` is a pair of them: lower and upper.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats
from fairsect.analyses.gate.case_answer import CaseAnswer
from fairsect.analyses.gate.reasons import describe_range
from fairsect.analyses.gate.results import (
    Case,
    Obstacle,
    ObstacleCode,
    RangeTest,
    SubgroupVerdict,
)
from fairsect.analyses.gate.rules.base import (
    Rule,
    RuleInputs,
    coverage_obstacle,
    excluded_subgroups,
    failing_groups,
    left_out_rows,
    with_remedies,
    with_subgroup_verdicts,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.inference.counts import Ends
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits import fail_alpha, growth_needed
from fairsect.inference.missing_data import subgroups_with_missing_rows, too_many_missing
from fairsect.inference.subgroup_bounds import value_intervals, worst_case_value_intervals
from fairsect.inference.verdict import Verdict, verdict_within, worst
from fairsect.meta.box import Interval
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.calibration import ObservedOverExpected
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.render.notation import format_number, format_percent, subgroup_name


class ValueRangeAnswer(CaseAnswer):
    """How a report describes a case of the `each_between` rule."""

    @property
    def allowed_range(self) -> Interval:
        floor, ceiling = self.rule.each_between
        return floor, ceiling

    def requirement(self) -> str:
        allowed, definitions = self._range_in_units(), self.metric_definitions()
        return f"every subgroup's {self.metric.noun} must be {allowed} ({definitions})"

    def format_figure(self, value: float) -> str:
        finite_ends = [end for end in self.allowed_range if math.isfinite(end)]
        nearest_end = min(finite_ends, key=lambda end: abs(end - value), default=None)
        if self.metric.is_rate:
            return format_percent(value, limit=nearest_end)
        return format_number(value, limit=nearest_end)

    def finding(self, value: float, subgroup: SubgroupVerdict | None) -> str:
        if subgroup is None:
            return f"the subgroup that is least sure to meet it is at {self.format_figure(value)}"
        figure = self.format_figure(subgroup.value or 0)
        if subgroup.verdict == "fail":
            return f"the {self.metric.noun} of {subgroup_name(subgroup.key)} is {figure}"
        name = self.name_and_size(subgroup.key, subgroup.people)
        return f"the subgroup that is least sure to meet it, {name}, is at {figure}"

    def why_gap_passes(self) -> str:
        return "The rule passes since it limits each subgroup's own figure, and not the gaps."

    def _range_in_units(self) -> str:
        """Return the range with the user's digits, in percent if the metric is a rate."""
        floor, ceiling = self.allowed_range
        if math.isinf(floor) and math.isinf(ceiling):
            return "anything"
        if self.metric.is_rate:
            return describe_range(100 * floor, 100 * ceiling, unit="%")
        return describe_range(floor, ceiling)


def _read_range(given: Any) -> list[float]:
    """Return two increasing numbers, or raise a `ValueError` for pydantic to report."""
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError("there are not two ends")
    low, high = _read_end(given[0]), _read_end(given[1])
    if not low < high:
        raise ValueError("the ends do not increase")
    return [low, high]


def _read_end(end: object) -> float:
    # Strict JSON has no infinite numbers, so a stored check holds them as text.
    if isinstance(end, bool) or not (isinstance(end, Real) or end in ("inf", "-inf")):
        raise ValueError("an end is not a number")
    return float(str(end))


class ValueRange(Rule):
    """The rule that every subgroup's value is within `each_between`."""

    limit_key = "each_between"
    answer_type = ValueRangeAnswer

    each_between: Annotated[list[float], BeforeValidator(_read_range)] = Field(
        description="give the lowest and the highest value that a subgroup may have, as in "
        "each_between = [0.8, 1.25]. Either may be inf."
    )

    @property
    def statement(self) -> str:
        floor, ceiling = self.each_between
        return f"every subgroup's {self.metric} is {describe_range(floor, ceiling)}"

    def cases(self, inputs: RuleInputs) -> Iterator[Case]:
        for evaluation in inputs.evaluations:
            # A distribution over all the classes has no single value. Each class is a case.
            if not evaluation.rates.all_classes:
                yield self._judge(evaluation, inputs)

    def _judge(self, evaluation: Evaluation, inputs: RuleInputs) -> Case:
        rates = _rates_to_judge(evaluation.rates)
        evidence = inputs.evidence(rates, on_estimate=self.on_estimate)
        degenerate = inputs.degenerate_model(evaluation)
        case = Case(
            *rates.scope_fields,
            value=None,
            interval=None,
            verdict="inconclusive",
            left_out=left_out_rows(evaluation),
            decides_nothing=degenerate is not None,
        )
        if no_test := _why_no_test(evidence):
            needs_values = bool(case.left_out) and len(rates.included) == 0
            case = replace(case, obstacles=(no_test,))
            return with_remedies(case, rates, inputs, needs_values=needs_values)

        intervals = self._intervals(evidence, inputs)
        verdicts = self._verdicts(*intervals)
        test_verdict = worst(verdicts)
        too_wide = test_verdict == "inconclusive"
        worst_case_intervals = worst_case_value_intervals(evidence)
        # A model that treats everyone alike can be outside the range, so it may still fail.
        vacuous = degenerate or coverage_obstacle(rates) or self._vacuous_range_obstacle(rates)
        missing = self._missing_data_obstacle(evidence, worst_case_intervals, too_wide=too_wide)
        obstacle = None if test_verdict == "fail" else vacuous or missing

        floor, ceiling = self.each_between
        n_failing, n_inconclusive = verdicts.count("fail"), verdicts.count("inconclusive")
        case = replace(
            case,
            verdict="inconclusive" if obstacle else test_verdict,
            test=RangeTest(floor, ceiling, self.on_estimate, n_failing, n_inconclusive),
            test_verdict=test_verdict,
            obstacles=(obstacle,) if obstacle else (),
            excluded=excluded_subgroups(rates),
        )
        if case.left_out and worst_case_intervals:
            case = replace(case, worst_case=self._furthest_end(worst_case_intervals))
        case = with_subgroup_verdicts(
            case,
            rates,
            self._allowing_for_missing_rows(verdicts, worst_case_intervals),
            rates.profile.rates,
            None if self.on_estimate else intervals,
            can_pass=not (vacuous or _lost_too_many_to_bound(rates, worst_case_intervals)),
        )
        case = self._with_worst_subgroups(case, intervals)
        if case.verdict != "inconclusive":
            return case

        def verdict_on(larger_sample: Evidence) -> Verdict:
            return worst(self._verdicts(*self._intervals(larger_sample, inputs)))

        growth = None if obstacle or inputs.is_trial else growth_needed(evidence, verdict_on)
        needs_values = missing is not None and vacuous is None
        return with_remedies(
            case, rates, inputs, needs_values=needs_values, too_wide=too_wide, growth=growth
        )

    def _intervals(self, evidence: Evidence, inputs: RuleInputs) -> Ends:
        """Return each subgroup's interval on the observed rows.

        An end that would fail the rule is Bonferroni-corrected for the subgroups and the cases.
        """
        floor, ceiling = self.each_between
        lows, highs = value_intervals(evidence, evidence.alpha)
        corrected_alpha = fail_alpha(evidence.alpha, inputs.n_tests * len(lows))
        corrected_lows, corrected_highs = value_intervals(evidence, corrected_alpha)
        return (
            np.where(lows > ceiling, corrected_lows, lows),
            np.where(highs < floor, corrected_highs, highs),
        )

    def _verdicts(self, lows: Floats, highs: Floats) -> list[Verdict]:
        floor, ceiling = self.each_between
        return [verdict_within(floor, ceiling, *ends) for ends in zip(lows, highs, strict=True)]

    def _allowing_for_missing_rows(
        self, verdicts: list[Verdict], worst_case_intervals: Ends | None
    ) -> list[Verdict]:
        """Withdraw the pass of each subgroup that its left-out rows could take out of the range."""
        if worst_case_intervals is None:
            return verdicts
        worst_cases = self._verdicts(*worst_case_intervals)
        return [
            "inconclusive" if observed == "pass" and worst_case != "pass" else observed
            for observed, worst_case in zip(verdicts, worst_cases, strict=True)
        ]

    def _with_worst_subgroups(self, case: Case, intervals: Ends) -> Case:
        """List the failing subgroups, and give the case the value and interval of the worst one.

        In a failure, the worst subgroup is the one whose whole interval is furthest outside the
        range. Otherwise it is the one whose interval reaches furthest.
        """
        assert case.subgroups is not None
        lows, highs = intervals
        if case.verdict == "fail":
            distances = self._distances_outside(highs, lows)
        else:
            distances = self._distances_outside(lows, highs)
        worst_first = [case.subgroups[index] for index in np.argsort(-distances, kind="stable")]
        first, failing = worst_first[0], failing_groups(worst_first)
        return replace(case, value=first.value, interval=first.interval, failing=failing)

    def _distances_outside(self, against_floor: Floats, against_ceiling: Floats) -> Floats:
        """Return max(floor − `against_floor`, `against_ceiling` − ceiling): negative inside."""
        floor, ceiling = self.each_between
        # An infinite end at an infinite limit gives NaN, which `fmax` ignores.
        with np.errstate(invalid="ignore"):
            return np.fmax(floor - against_floor, against_ceiling - ceiling)

    def _furthest_end(self, intervals: Ends) -> float:
        """Return the end of any interval that is furthest outside the range, or nearest to that."""
        ends = np.concatenate(intervals)
        distances = np.nan_to_num(self._distances_outside(ends, ends), nan=-np.inf)
        return float(ends[distances.argmax()])

    def _vacuous_range_obstacle(self, rates: Disaggregated) -> Obstacle | None:
        """Return an obstacle if values within the range would show nothing."""
        floor, ceiling = self.each_between
        lowest, highest = rates.metric.span
        if floor <= lowest and highest <= ceiling:
            details = {"floor": floor, "ceiling": ceiling}
            return Obstacle(ObstacleCode.RANGE_HOLDS_ANY_VALUE, details)
        if n_infinite := sum(Why.NOT_FINITE.explains(cause) for cause in rates.excluded):
            return Obstacle(ObstacleCode.NO_FINITE_VALUE, {"subgroups": n_infinite})
        return None

    def _missing_data_obstacle(
        self, evidence: Evidence, worst_case_intervals: Ends | None, *, too_wide: bool
    ) -> Obstacle | None:
        """Return an obstacle if the left-out rows could take a passing subgroup out of the range.

        If the intervals are `too_wide` anyway, those rows count only if they would still matter in
        a very large sample, whose intervals shrink to the point estimates.
        """
        rates = evidence.rates
        with_missing_rows = subgroups_with_missing_rows(rates)
        if n_lost := len(np.setdiff1d(with_missing_rows, rates.included)):
            return Obstacle(ObstacleCode.SUBGROUPS_ALL_MISSING, {"subgroups": n_lost})
        if _lost_too_many_to_bound(rates, worst_case_intervals):
            return Obstacle(ObstacleCode.TOO_MANY_MISSING)
        if worst_case_intervals is None or len(with_missing_rows) == 0:
            return None
        lows, highs = value_intervals(evidence, evidence.alpha)
        low_shifts, high_shifts = worst_case_intervals[0] - lows, worst_case_intervals[1] - highs
        if too_wide:
            lows = highs = rates.profile.rates
        observed = self._verdicts(lows, highs)
        shifted = lows + low_shifts, highs + high_shifts
        if observed == self._allowing_for_missing_rows(observed, shifted):
            return None
        # The end of a wide interval would mostly show sampling error, so it is not quoted.
        worst_case = None if too_wide else self._furthest_end(worst_case_intervals)
        return Obstacle(ObstacleCode.MISSING_COULD_LEAVE_RANGE, {"worst_case": worst_case})


def _rates_to_judge(rates: Disaggregated) -> Disaggregated:
    """Return the values that the range applies to, which differ from `rates` only if pooled."""
    if not isinstance(rates, Adjusted):
        return rates
    # The expected outcomes already allow for each person's stratum, so they need no adjustment.
    if isinstance(rates.metric, ObservedOverExpected) and rates.raw:
        return rates.raw
    return rates.within_span


def _why_no_test(evidence: Evidence) -> Obstacle | None:
    """Return an obstacle if there are no values, or no intervals, to compare with the range."""
    if len(evidence.rates.included) == 0:
        causes = tuple(dict.fromkeys(cause for cause in evidence.rates.excluded if cause))
        return Obstacle(ObstacleCode.NO_VALUES, {"causes": causes})
    if evidence.method != "none" and (cause := evidence.sampling.unavailable_reason):
        return Obstacle(ObstacleCode.NO_VALUE_INTERVALS, {"cause": cause})
    return None


def _lost_too_many_to_bound(rates: Disaggregated, worst_case_intervals: Ends | None) -> bool:
    """Whether a subgroup lost too many rows, for a metric whose missing values have no bound."""
    is_bounded = rates.metric.is_rate and worst_case_intervals is not None
    return not is_bounded and too_many_missing(rates)
