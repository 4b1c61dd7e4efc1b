"""The `at_most` rule: a meta-metric's score must be at most a limit.

The rule passes if the upper end of the score's confidence interval is within the limit. It fails
if the lower end, Bonferroni-corrected for the number of cases, is above the limit.

If the score is the largest gap from a mean or a reference, each subgroup's gap also gets a MOVER
interval and a verdict. One subgroup that fails then fails the case.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer

from fairsect.analyses.gate.case_answer import GAP_IS_ALLOWED, ScoreCaseAnswer
from fairsect.analyses.gate.results import Case, FailingGroup, LimitTest, SubgroupVerdict
from fairsect.analyses.gate.rules.base import (
    Rule,
    RuleInputs,
    judge_against_limit,
    left_out_rows,
    missing_data_obstacle,
    missing_values_are_needed,
    vacuous_score_obstacle,
    with_remedies,
    with_subgroup_verdicts,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import Score, plain_number
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits import corrected_lower_bound, failing_subgroups, growth_needed
from fairsect.inference.missing_data import worst_case_score
from fairsect.inference.subgroup_bounds import SubgroupScores, subgroup_scores
from fairsect.inference.verdict import RawScore, Verdict, exceeds, verdict_of
from fairsect.meta import MetaMetric, meta_metric
from fairsect.meta.box import Interval
from fairsect.render.notation import format_value, subgroup_name

RawScoreT = TypeVar("RawScoreT", bound=RawScore)


class ScoreLimitAnswer(ScoreCaseAnswer):
    """How a report describes a case of the `at_most` rule."""

    @property
    def allowed_range(self) -> Interval:
        return -math.inf, self.rule.at_most

    def requirement(self) -> str:
        return f"{self.measure.at_most(self.rule.at_most)} ({self.metric_definitions()})"

    def format_figure(self, value: float) -> str:
        return self.measure.number(value, beside=self.rule.at_most)

    def finding(self, value: float, subgroup: SubgroupVerdict | None) -> str:
        if subgroup:
            gap = self.measure.amount(subgroup.value, beside=self.rule.at_most)
            return f"the gap of {subgroup_name(subgroup.key)} is {gap}"
        return f"{self.measure.name} is {self.measure.amount(value, beside=self.rule.at_most)}"

    def why_gap_passes(self) -> str:
        if self.measure.bounds_each:
            return GAP_IS_ALLOWED
        return "The rule passes since it limits one figure for all the subgroups, and not each."

    def featured_subgroup(self) -> SubgroupVerdict | None:
        """Return the subgroup that most surely fails, unless its gap is the score itself."""
        subgroup = self.surest_failure()
        if subgroup and math.isclose(subgroup.value or 0, self.case.value or 0):
            return None
        return subgroup

    def failure_reference(self) -> Iterator[str]:
        if self.result.overall is not None:
            yield f"Overall it is {format_value(self.metric, self.result.overall)}."


class ScoreLimit(Rule):
    """The rule that the score of `meta` is at most `at_most`."""

    limit_key = "at_most"
    answer_type = ScoreLimitAnswer

    meta: Annotated[MetaMetric, BeforeValidator(meta_metric), PlainSerializer(str)] = Field(
        description='no meta-metric is the default. Name one, as in meta = "max:one-vs-mean".'
    )
    at_most: float = Field(
        ge=0,
        allow_inf_nan=False,
        description="give the largest score that is acceptable, as in at_most = 0.1.",
    )

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        return (self.meta,)

    @property
    def statement(self) -> str:
        return f"{self.meta.name} of {self.metric} is at most {self.at_most:g}"

    def cases(self, inputs: RuleInputs) -> Iterator[Case]:
        for evaluation in inputs.evaluations:
            for score in evaluation.result.scores:
                if score.meta == self.meta.name:
                    yield self._judge(evaluation, score, inputs)

    def _judge(self, evaluation: Evaluation, audit_score: Score, inputs: RuleInputs) -> Case:
        rates = evaluation.rates
        evidence = inputs.evidence(rates, on_estimate=self.on_estimate)
        gaps = None if audit_score.value is None else self._subgroup_gaps(evidence, inputs)
        corrected = self._with_corrected_lower_end(audit_score, evidence, inputs)
        score = self._with_lower_end_from_gaps(corrected, gaps)
        can_be_tested = score.value is not None and (self.on_estimate or score.interval is not None)

        left_out = left_out_rows(evaluation)
        degenerate = inputs.degenerate_model(evaluation)
        worst_case = missing = vacuous = None
        if score.value is not None:
            if left_out and can_be_tested:
                upper_end = score.interval[1] if score.interval and not self.on_estimate else None
                worst_case = worst_case_score(
                    rates, self.meta, score.value, upper_end, evidence.alpha
                )
                missing = missing_data_obstacle(self.at_most, worst_case, rates)
            vacuous = vacuous_score_obstacle(self.at_most, rates, self.meta)

        test = LimitTest(
            "score",
            self.at_most,
            self.on_estimate,
            is_approximate=score.interval_basis == "approximate",
            n_tests=inputs.n_tests if corrected.interval != audit_score.interval else None,
        )
        case = judge_against_limit(
            rates, score, test, degenerate=degenerate, obstacle_to_pass=missing or vacuous
        )
        case = replace(case, left_out=left_out, worst_case=worst_case)

        # Left-out rows that have no bound could put any subgroup beyond the limit.
        is_unbounded = missing is not None and worst_case is None
        can_pass = not (degenerate or vacuous or is_unbounded)
        if can_be_tested and gaps:
            case = self._with_verdicts_on_gaps(case, evidence, gaps, can_pass=can_pass)
        if case.verdict == "fail":
            return replace(case, failing=self._failing_groups(case, evidence))
        if case.verdict == "inconclusive" and not inputs.is_trial:
            is_blocked = missing is not None and vacuous is None
            return self._with_needs(
                case, evidence, inputs, can_pass=can_pass, is_blocked_by_missing_rows=is_blocked
            )
        return case

    def _subgroup_gaps(self, evidence: Evidence, inputs: RuleInputs) -> SubgroupScores | None:
        """Return each subgroup's gap with its interval, if the score is the largest such gap."""
        if evidence.method != "none" and evidence.sampling.unavailable_reason:
            return None
        return subgroup_scores(evidence, self.meta, inputs.alpha_per_test)

    def _with_corrected_lower_end(
        self, score: RawScoreT, evidence: Evidence, inputs: RuleInputs
    ) -> RawScoreT:
        """Bonferroni-correct the interval's lower end, if the uncorrected end would fail."""
        if self.on_estimate or not (score.value and score.interval):
            return score
        low, high = score.interval
        if exceeds(low, self.at_most):
            low = corrected_lower_bound(evidence, self.meta, score.value, low, inputs.fail_alpha)
        return replace(score, interval=(low, high))

    def _with_lower_end_from_gaps(self, score: RawScoreT, gaps: SubgroupScores | None) -> RawScoreT:
        """Raise the interval's lower end to that of a subgroup whose gap is surely over the limit.

        The largest gap is at least any one subgroup's gap. The score's lower end can be far below
        that, because it allows for the noise of every tiny subgroup.
        """
        if self.on_estimate or gaps is None or score.interval is None:
            return score
        highest_lower_end = float(gaps.lows.max())
        if not exceeds(highest_lower_end, self.at_most):
            return score
        low, high = score.interval
        return replace(score, interval=(min(max(low, highest_lower_end), high), high))

    def _with_verdicts_on_gaps(
        self, case: Case, evidence: Evidence, gaps: SubgroupScores, *, can_pass: bool
    ) -> Case:
        # The bounds on the largest gap cap each subgroup's bounds, so that the two agree.
        low, high = case.interval or (math.inf, math.inf)
        lows = gaps.lows if case.verdict == "fail" else np.minimum(gaps.lows, low)
        highs = np.minimum(gaps.highs, case.worst_case or high)
        verdicts = [verdict_of(self.at_most, *ends) for ends in zip(lows, highs, strict=True)]
        intervals = None if self.on_estimate else (lows, highs)
        return with_subgroup_verdicts(
            case, evidence.rates, verdicts, gaps.values, intervals, can_pass=can_pass
        )

    def _failing_groups(self, case: Case, evidence: Evidence) -> tuple[FailingGroup, ...]:
        """Return the subgroups that fail alone, or else those that add most to the score."""
        rates, subgroups = evidence.rates, case.subgroups or ()
        indices = [i for i, subgroup in enumerate(subgroups) if subgroup.verdict == "fail"]
        indices.sort(key=lambda i: -_lower_end(subgroups[i]))
        if not indices:
            indices = failing_subgroups(
                evidence, self.meta, self.at_most, on_estimate=self.on_estimate
            )
        return tuple(
            FailingGroup(
                rates.named(index),
                None if rates.all_classes else float(rates.profile.rates[index]),
                plain_number(rates.people[rates.included[index]]),
            )
            for index in indices
        )

    def _with_needs(
        self,
        case: Case,
        evidence: Evidence,
        inputs: RuleInputs,
        *,
        can_pass: bool,
        is_blocked_by_missing_rows: bool,
    ) -> Case:
        """Work out the rows and the missing values that an inconclusive case needs."""
        low, high = case.interval or (0, 0)
        too_wide = not (self.on_estimate or case.decides_nothing) and low <= self.at_most < high
        # A larger sample loses the same share of its rows, so this bound does not shrink.
        missing_data_bound = 0.0
        if case.worst_case and math.isfinite(high):
            missing_data_bound = case.worst_case - high

        def verdict_on(larger_sample: Evidence) -> Verdict:
            new_low, new_high = self._interval_on(larger_sample, inputs)
            verdict = verdict_of(self.at_most, new_low, new_high + missing_data_bound)
            return verdict if can_pass or verdict == "fail" else "inconclusive"

        growth = growth_needed(evidence, verdict_on) if too_wide else None
        if case.value is None:
            needs_values = bool(case.left_out)
        else:
            bound = None if case.worst_case is None else missing_data_bound
            needs_values = is_blocked_by_missing_rows and missing_values_are_needed(
                self.at_most, case.value, bound, too_wide=too_wide
            )
        return with_remedies(
            case,
            evidence.rates,
            inputs,
            needs_values=needs_values,
            too_wide=too_wide,
            growth=growth,
        )

    def _interval_on(self, sample: Evidence, inputs: RuleInputs) -> Interval:
        """Return the interval that the rule would judge on a hypothetical sample."""
        value, _ = sample.rates.score(self.meta)
        if value is None:
            return 0, math.inf
        score = RawScore("", "", value, None, sample.score_bounds(self.meta, value).interval)
        score = self._with_corrected_lower_end(score, sample, inputs)
        if score.interval and exceeds(value, self.at_most):
            score = self._with_lower_end_from_gaps(score, self._subgroup_gaps(sample, inputs))
        return score.interval or (0, math.inf)


def _lower_end(subgroup: SubgroupVerdict) -> float:
    """Return the lower end of a subgroup's gap, or the gap itself if it has no interval."""
    if subgroup.interval:
        return subgroup.interval[0]
    return subgroup.value or 0
