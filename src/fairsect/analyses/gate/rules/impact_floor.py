"""The `impact_at_least` rule: every subgroup's impact ratio must be at least a limit.

With a limit of 0.8, this is the 80% (four-fifths) rule. An impact ratio is a subgroup's rate of the
favourable decision, divided by the reference subgroup's rate. `auditing.impact` computes the
ratios and their confidence bounds.

The rule passes if every ratio's lower bound meets the limit, whatever the left-out rows held. It
fails if some ratio's upper bound is below the limit, after a Bonferroni correction for the
subgroups and the cases.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import Field, field_validator

from fairsect._core.errors import FairsectError
from fairsect.analyses.gate.case_answer import GAP_IS_ALLOWED, CaseAnswer
from fairsect.analyses.gate.results import (
    Case,
    FailingGroup,
    LimitTest,
    Obstacle,
    ObstacleCode,
    SubgroupVerdict,
)
from fairsect.analyses.gate.rules.base import (
    Rule,
    RuleInputs,
    coverage_obstacle,
    failing_groups,
    judge_against_limit,
    left_out_rows,
    with_remedies,
    with_subgroup_verdicts,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.impact import ImpactRatios, ratios_of
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits import growth_needed
from fairsect.inference.verdict import RawScore, Verdict, verdict_of
from fairsect.meta.box import Interval
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.metric import Metric
from fairsect.render.notation import subgroup_name
from fairsect.reporting.sentences import ratio_as_percent


class ImpactFloorAnswer(CaseAnswer):
    """How a report describes a case of the `impact_at_least` rule."""

    @property
    def allowed_range(self) -> Interval:
        return self.rule.impact_at_least, math.inf

    def requirement(self) -> str:
        reference = self.result.impact_reference
        if reference and reference.chosen == "named" and reference.key:
            name = subgroup_name(reference.key)
        else:
            name = "the best placed"
        floor = f"{100 * self.rule.impact_at_least:g}%"
        return f"every subgroup must get the good outcome at least {floor} as often as {name}"

    def format_figure(self, value: float) -> str:
        return ratio_as_percent(value, self.rule.impact_at_least)

    def finding(self, value: float, subgroup: SubgroupVerdict | None) -> str:
        if subgroup is None:
            return f"the lowest subgroup gets it {self.format_figure(value)} as often"
        ratio = self.format_figure(subgroup.value or 0)
        if subgroup.verdict == "fail":
            return f"{subgroup_name(subgroup.key)} gets it {ratio} as often"
        name = self.name_and_size(subgroup.key, subgroup.people)
        return f"the lowest subgroup, {name}, gets it {ratio} as often"

    def why_gap_passes(self) -> str:
        return GAP_IS_ALLOWED

    def why_no_upper_end(self) -> str:
        return "It has no upper end, since the rate that it is divided by could be 0."

    def failure_figures(self, group: FailingGroup, value: float) -> str:
        return f"{self.size(group.people)}, {self.format_figure(value)} as often"

    def failure_reference(self) -> Iterator[str]:
        reference = self.result.impact_reference
        if reference and reference.key:
            yield f"Each is set against {subgroup_name(reference.key)}."


class ImpactFloor(Rule):
    """The rule that every subgroup's impact ratio is at least `impact_at_least`."""

    limit_key = "impact_at_least"
    answer_type = ImpactFloorAnswer
    instead_of_pooling = (
        'for ratios of the adjusted rates, use meta = "max:one-vs-all:ratio" with at_most = 0.2. '
        "That ignores adverse, so make the good outcome the positive one."
    )

    impact_at_least: float = Field(
        gt=0,
        le=1,
        description="give the lowest impact ratio that is acceptable, as in impact_at_least = 0.8.",
    )

    @field_validator("metric")
    @classmethod
    def _require_impact_ratios(cls, name: str) -> str:
        if not all(metric.has_impact_ratios for metric in read_metrics(name)):
            raise FairsectError(
                f"impact_at_least is for the selection rate, and the metric is {name}.",
                'for the ratios of another, use meta = "max:one-vs-all:ratio" with at_most = 0.2.',
            )
        return name

    @property
    def uses_reference(self) -> bool:
        return True

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        return self.metrics

    @property
    def statement(self) -> str:
        return f"every subgroup's impact ratio is at least {self.impact_at_least:g}"

    def cases(self, inputs: RuleInputs) -> Iterator[Case]:
        for evaluation in inputs.evaluations:
            evidence = inputs.evidence(evaluation.rates, on_estimate=self.on_estimate)
            ratios = _impact_ratios(evidence, inputs)
            if isinstance(ratios, str):
                yield _case_without_ratios(evaluation, inputs, cause=ratios)
            else:
                yield self._judge(evaluation, evidence, ratios, inputs)

    def _judge(
        self, evaluation: Evaluation, evidence: Evidence, ratios: ImpactRatios, inputs: RuleInputs
    ) -> Case:
        """Judge the lowest ratio, and then each subgroup's ratio."""
        rates, limit = evaluation.rates, self.impact_at_least
        value, worst_case = float(ratios.values.min()), ratios.lowest_possible
        low, high = float(ratios.seen_lows.min()), float(ratios.highs.min())
        why_no_interval = evidence.sampling.unavailable_reason
        interval = None if self.on_estimate or why_no_interval else (low, high)
        lowest_ratio = RawScore("", "", value, None, interval, interval_note=why_no_interval)

        left_out = left_out_rows(evaluation)
        degenerate = inputs.degenerate_model(evaluation)
        vacuous = coverage_obstacle(rates)
        missing = None
        if self._verdict(worst_case, math.inf) != "pass":
            details = {"worst_case": worst_case, "limit": limit}
            missing = Obstacle(ObstacleCode.MISSING_COULD_LOWER, details)

        could_fail = value < limit and not self.on_estimate
        test = LimitTest(
            "lowest impact ratio",
            limit,
            self.on_estimate,
            at_least=True,
            n_tests=inputs.n_tests if could_fail and inputs.n_tests > 1 else None,
        )
        case = judge_against_limit(
            rates, lowest_ratio, test, degenerate=degenerate, obstacle_to_pass=vacuous or missing
        )
        case = replace(case, left_out=left_out, worst_case=worst_case if left_out else None)

        lows, highs = ratios.lows, ratios.highs
        verdicts = [self._verdict(*ends) for ends in zip(lows, highs, strict=True)]
        intervals = None if interval is None else (lows, highs)
        case = with_subgroup_verdicts(
            case, rates, verdicts, ratios.values, intervals, can_pass=not (degenerate or vacuous)
        )
        if case.verdict == "pass":
            return case
        if case.verdict == "fail":
            assert case.subgroups is not None
            lowest_first = [case.subgroups[index] for index in np.argsort(highs, kind="stable")]
            return replace(case, failing=failing_groups(lowest_first))

        too_wide = not degenerate and interval is not None and low < limit
        # A larger sample loses the same share of its rows, so this bound does not shrink.
        missing_data_bound = low - worst_case
        growth = None
        if too_wide and not (vacuous or inputs.is_trial):
            growth = self._growth_needed(evidence, inputs, missing_data_bound)
        if not left_out or vacuous:
            needs_values = False
        elif too_wide:
            needs_values = value - missing_data_bound < limit <= value
        else:
            needs_values = missing is not None
        return with_remedies(
            case, rates, inputs, needs_values=needs_values, too_wide=too_wide, growth=growth
        )

    def _verdict(self, low: float, high: float) -> Verdict:
        return verdict_of(self.impact_at_least, low, high, at_least=True)

    def _growth_needed(
        self, evidence: Evidence, inputs: RuleInputs, missing_data_bound: float
    ) -> float | None:
        """Return how many times the sample would settle the case, or None if none tried would."""

        def verdict_on(larger_sample: Evidence) -> Verdict:
            ratios = _impact_ratios(larger_sample, inputs)
            if isinstance(ratios, str):
                return "inconclusive"
            return self._verdict(ratios.lows.min() - missing_data_bound, ratios.highs.min())

        return growth_needed(evidence, verdict_on)


def _impact_ratios(evidence: Evidence, inputs: RuleInputs) -> ImpactRatios | str:
    """Return the impact ratios, or the reason why there are none."""
    # The ratios' upper bounds are one-sided, so they take α per test and not `fail_alpha`.
    return ratios_of(evidence, adverse=inputs.settings.harms, breach_alpha=inputs.alpha_per_test)


def _case_without_ratios(evaluation: Evaluation, inputs: RuleInputs, *, cause: str) -> Case:
    rates, left_out = evaluation.rates, left_out_rows(evaluation)
    degenerate = inputs.degenerate_model(evaluation)
    case = Case(
        *rates.scope_fields,
        value=None,
        interval=None,
        verdict="inconclusive",
        left_out=left_out,
        decides_nothing=degenerate is not None,
        obstacles=(degenerate or Obstacle(ObstacleCode.NO_IMPACT_RATIOS, {"cause": cause}),),
    )
    return with_remedies(case, rates, inputs, needs_values=bool(left_out))
