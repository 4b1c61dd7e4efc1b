"""The `worse_by_at_most` rule: a model's score may exceed a baseline's by at most a margin.

This is a non-inferiority test on the difference between the two scores. The interval is paired
where possible, since both models decide on the same people (see `inference.paired`). The rule
passes if the interval's upper end is within the margin. It fails if the lower end,
Bonferroni-corrected for the number of cases, is above the margin.

A score can hide harm in two ways, so the rule makes two more checks:

- One small group may be shut out while the score barely moves. The guard tests each group for that
  (see `rules.guard`), and can fail the rule by itself.
- A model may close its gaps by making people worse off, which is called levelling down. The rule
  reports that, and does not pass a model that gives almost nobody the good outcome.

Both checks need the worse side of the metric. An error rate has none under a model that predicts
the label backward, since the label may be the wrong way round. If only one of the two models is
backward, the fault is taken to be that model's, and the other model's worse side applies.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo, field_validator

from fairsect._core.errors import FairsectError
from fairsect._core.text import find_position, listing, matching_positions, quote
from fairsect.analyses.gate.case_answer import ScoreCaseAnswer
from fairsect.analyses.gate.reasons import guard_requirement
from fairsect.analyses.gate.results import (
    Case,
    FailingGroup,
    Guard,
    LimitTest,
    Obstacle,
    ObstacleCode,
    Remedy,
    SubgroupVerdict,
    result_of,
    worse_side,
)
from fairsect.analyses.gate.rules.base import (
    Rule,
    RuleInputs,
    judge_against_limit,
    left_out_rows,
    missing_data_obstacle,
    missing_values_are_needed,
    vacuous_score_obstacle,
    with_remedies,
)
from fairsect.analyses.gate.rules.guard import GroupRates, agree_on_every_row, run_guard
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import LeftOut, Result, plain_number
from fairsect.inference.limits import least_growth
from fairsect.inference.missing_data import (
    best_case_score,
    subgroups_with_missing_rows,
    worst_case_score,
)
from fairsect.inference.paired import Change, ModelPair, score_change
from fairsect.inference.paired.changes import (
    is_levelling_down,
    missing_data_widening,
    significant_rate_changes,
)
from fairsect.inference.verdict import exceeds, verdict_of
from fairsect.meta import MetaMetric, meta_metric
from fairsect.meta.box import Interval
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.metric import Metric, Side
from fairsect.render.notation import format_value
from fairsect.table.design import Design
from fairsect.table.sums import Table

# The guard's limit for a rate, unless the rule has `group_loses_at_most`.
DEFAULT_GUARD_LIMIT = 0.1
# An outcome has collapsed if it is over this many times rarer than under the baseline.
_COLLAPSE_FACTOR = 10


class NoWorseAnswer(ScoreCaseAnswer):
    """How a report describes a case of the `worse_by_at_most` rule."""

    @property
    def allowed_range(self) -> Interval:
        return -math.inf, self.rule.worse_by_at_most

    @property
    def _baseline_result(self) -> Result:
        return result_of(self.case, self.check, self.rule.baseline)

    def requirement(self) -> str:
        margin = self.measure.limit(self.rule.worse_by_at_most)
        on_score = (
            f"{self.measure.name} may be at most {margin} above that under {self.rule.baseline}"
        )
        guard = next((case.guard for case in self.rule.cases if case.guard), Guard(limit=None))
        has_direction = worse_side(self.case, self.rule, self.check) is not None
        if on_groups := guard_requirement(guard, self.metric, has_direction=has_direction):
            return f"{on_score}, and {on_groups} ({self.metric_definitions()})"
        return f"{on_score} ({self.metric_definitions()})"

    def format_figure(self, value: float) -> str:
        number = self.measure.number(value, beside=self.rule.worse_by_at_most)
        return f"+{number}" if 0 < value < math.inf else number

    def finding(self, value: float, subgroup: SubgroupVerdict | None) -> str:
        old = self.measure.number(self.score_in(self._baseline_result).value)
        new = self.measure.amount(self.score_in(self.result).value)
        # After a sentence about the guard, "it" would be taken for that group's gap.
        follows_guard = self.case.guard is not None and bool(self.case.guard.failures)
        subject = self.measure.name if follows_guard else "it"
        return f"{subject} goes from {old} to {new}, a change of {self.format_figure(value)}"

    def why_gap_passes(self) -> str:
        return f"The rule passes since it limits only the change from {self.rule.baseline}."

    def failure_figures(self, group: FailingGroup, value: float) -> str:
        figures = super().failure_figures(group, value)
        before = self._baseline_result.subgroup(group.key).value
        if before is None:
            return figures
        return f"{figures}, from {format_value(self.metric, before)}"


def _read_guard_limit(given: Any) -> Any:
    is_number = isinstance(given, int | float) and not isinstance(given, bool)
    if given is False or (is_number and 0 <= given < math.inf):
        return given
    raise ValueError("the limit is neither false nor a number of 0 or more")


class NoWorse(Rule):
    """The rule that the score of `meta` is at most `worse_by_at_most` above the `baseline`'s."""

    limit_key = "worse_by_at_most"
    answer_type = NoWorseAnswer
    direction_hint = f"{Rule.direction_hint} Only its guard, group_loses_at_most, needs that."

    meta: Annotated[MetaMetric, BeforeValidator(meta_metric), PlainSerializer(str)] = Field(
        description='name the meta-metric, as in meta = "mean:one-vs-mean:size".'
    )
    baseline: str = Field(
        description='name the model to compare with, as in baseline = "production".'
    )
    worse_by_at_most: float = Field(
        ge=0,
        allow_inf_nan=False,
        description="give the most that the score may exceed a baseline's, as in "
        "worse_by_at_most = 0.02.",
    )
    group_loses_at_most: Annotated[float | bool | None, BeforeValidator(_read_guard_limit)] = Field(
        None,
        description="give the most that a group may newly fall behind, as in "
        "group_loses_at_most = 0.1, or false to turn that guard off.",
    )

    @field_validator("group_loses_at_most")
    @classmethod
    def _require_limit_to_fit_metric(
        cls, limit: float | bool, info: ValidationInfo
    ) -> float | bool:
        if limit is False:
            return limit
        for metric in read_metrics(info.data.get("metric")):
            if metric.is_rate and limit >= 1:
                raise FairsectError(
                    f"no rate can lose more than {limit:g}, so group_loses_at_most tests nothing.",
                    "ten points are 0.1. To turn the guard off, write false.",
                )
            if metric.reads_bands or not metric.is_average:
                raise FairsectError(
                    f"group_loses_at_most is for rates and means, and not for {metric.name}.",
                    "limit each subgroup's own value with each_between, in another rule.",
                )
        return limit

    @property
    def guard_limit(self) -> float | None:
        """The guard's limit, or None if it is off. A mean has no default, as scales differ."""
        if self.group_loses_at_most is None:
            return DEFAULT_GUARD_LIMIT if self.metrics[0].is_rate else None
        if self.group_loses_at_most is False:
            return None
        return float(self.group_loses_at_most)

    @property
    def _tests_halving(self) -> bool:
        """Whether the guard also tests for a halved rate, which only the default guard does."""
        return self.group_loses_at_most is None and self.metrics[0].is_rate

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        if self.guard_limit is None:
            return ()
        # A share of the labels is the same under every model, so its direction decides nothing.
        return tuple(
            metric for metric in self.metrics if metric.needs_direction and not metric.counts_labels
        )

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        return (self.meta,)

    @property
    def baseline_model(self) -> str:
        return self.baseline

    @property
    def statement(self) -> str:
        on_score = (
            f"{self.meta.name} of {self.metric} is at most {self.worse_by_at_most:g} above that of "
            f"{self.baseline}"
        )
        if self.guard_limit is None:
            return on_score
        on_groups = f"no group is clearly newly harmed by over {self.guard_limit:g}"
        if self._tests_halving:
            return f"{on_score}, and {on_groups} or shut out"
        return f"{on_score}, and {on_groups}"

    def models(self, design: Design) -> Sequence[str]:
        """Return the models that the rule judges, which never include its baseline."""
        baseline = design.models[find_position(self.baseline, design.models, "baseline model")]
        if candidates := [model for model in super().models(design) if model != baseline]:
            return candidates
        raise FairsectError(
            f"there is no other model to compare with the baseline {quote(baseline)}.",
            f'name both, as in prediction = ["{baseline}", "candidate"], and judge the other one.',
        )

    def cases(self, inputs: RuleInputs) -> Iterator[Case]:
        baselines = self._baselines_by_topic(inputs)
        # A rate is tested for new harms even if the guard is off, so that they can be reported.
        groups = None
        if self.guard_limit is not None or self.metrics[0].is_rate:
            pooled = bool(self.pooled)
            groups = GroupRates(inputs.table, self.metrics, inputs.settings, pooled=pooled)
        for candidate in inputs.evaluations:
            if not candidate.rates.supports(self.meta):
                continue
            baseline = baselines[candidate.result.topic_key]
            worse = candidate.result.worse or baseline.result.worse
            case = self._judge_difference(candidate, baseline, worse, inputs)
            if groups and not case.decides_nothing:
                guard = run_guard(
                    groups,
                    candidate.rates,
                    baseline.rates,
                    self.guard_limit,
                    inputs.alpha_per_test,
                    worse=worse,
                    tests_halving=self._tests_halving,
                )
                case = _with_guard(case, guard, self.baseline)
            yield case

    def _baselines_by_topic(self, inputs: RuleInputs) -> dict[Hashable, Evaluation]:
        """Return the baseline's evaluation for each metric, stratum and class."""
        evaluations = inputs.evaluations_of_all_models
        models = list(dict.fromkeys(evaluation.rates.model for evaluation in evaluations))
        matches = matching_positions(self.baseline, models)
        if not matches or not inputs.evaluations:
            raise FairsectError(
                f"{quote(self.name)} needs the {self.metric} of {quote(self.baseline)} and of "
                "another model.",
                f"it is known only for {listing(models)}.",
            )
        return {
            evaluation.result.topic_key: evaluation
            for evaluation in evaluations
            if evaluation.rates.model == models[matches[0]]
        }

    def _judge_difference(
        self, candidate: Evaluation, baseline: Evaluation, worse: Side | None, inputs: RuleInputs
    ) -> Case:
        """Judge the candidate's score minus the baseline's, without the guard."""
        rates, limit, alpha = candidate.rates, self.worse_by_at_most, inputs.settings.alpha
        pair = ModelPair.in_table(
            inputs.table,
            inputs.evidence(rates, on_estimate=self.on_estimate),
            inputs.evidence(baseline.rates, on_estimate=self.on_estimate),
        )
        uncorrected = score_change(pair, self.meta, alpha)
        change = self._with_corrected_lower_end(uncorrected, pair, inputs)
        degenerate = _either_is_degenerate(candidate, baseline, inputs)

        left_out, upper_end = _left_out_of_either(candidate, baseline), self._upper_end(change)
        worst_case = missing = None
        if left_out and upper_end is not None:
            bound = self._missing_data_bound(candidate, baseline, alpha)
            if bound is not None:
                rests_on_changes = change.paired or self.on_estimate
                if rests_on_changes and _missing_labels_cannot_matter(inputs.table, pair):
                    bound = 0
                elif change.paired:
                    bound += missing_data_widening(pair, self.meta, alpha)
                worst_case = upper_end + bound
            missing = missing_data_obstacle(limit, worst_case, rates, baseline.rates)
        levels_down = not degenerate and is_levelling_down(pair, self.meta, worse, alpha)
        vacuous = None
        if change.value is not None:
            vacuous = vacuous_score_obstacle(limit, rates, self.meta, is_margin=True)
        vacuous = vacuous or _collapse_obstacle(candidate, baseline, worse, levels_down=levels_down)

        test = LimitTest(
            "difference",
            limit,
            self.on_estimate,
            is_approximate=change.interval_basis == "approximate",
            n_tests=inputs.n_tests if change.interval != uncorrected.interval else None,
            baseline=baseline.rates.model,
            why_unpaired=None if change.paired or self.on_estimate else change.interval_note,
        )
        case = judge_against_limit(
            rates, change, test, degenerate=degenerate, obstacle_to_pass=missing or vacuous
        )
        case = replace(case, left_out=left_out, worst_case=worst_case, levels_down=levels_down)
        if case.verdict == "pass":
            return case
        if case.verdict == "fail":
            failing = self._failing_groups(candidate, baseline, pair, worse)
            return replace(case, failing=tuple(failing))

        low, high = change.interval or (0, 0)
        too_wide = not degenerate and verdict_of(limit, low, high) == "inconclusive"
        # Left-out rows that have no bound could take the difference beyond any limit.
        can_pass = not (vacuous or (missing and worst_case is None))
        growth = self._growth_needed(case, pair, inputs, can_pass=can_pass) if too_wide else None
        if change.value is None:
            needs_values = bool(left_out)
        elif missing and not vacuous and upper_end is not None:
            bound = None if worst_case is None else worst_case - upper_end
            needs_values = missing_values_are_needed(limit, change.value, bound, too_wide=too_wide)
        else:
            needs_values = False
        return with_remedies(
            case, rates, inputs, needs_values=needs_values, too_wide=too_wide, growth=growth
        )

    def _upper_end(self, change: Change) -> float | None:
        """Return the figure that must be within the margin for a pass, if there is one."""
        if self.on_estimate:
            return change.value
        return change.interval[1] if change.interval else None

    def _with_corrected_lower_end(
        self, change: Change, pair: ModelPair, inputs: RuleInputs
    ) -> Change:
        """Bonferroni-correct the interval's lower end, if the uncorrected end would fail."""
        low, high = change.interval or (0, 0)
        if not exceeds(low, self.worse_by_at_most) or inputs.fail_alpha >= pair.model.alpha:
            return change
        corrected = score_change(pair, self.meta, inputs.fail_alpha).interval
        corrected_low = corrected[0] if corrected else -math.inf
        return replace(change, interval=(min(low, corrected_low), high))

    def _missing_data_bound(
        self, candidate: Evaluation, baseline: Evaluation, alpha: float
    ) -> float | None:
        """Return the most that the left-out rows could add to the difference, or None if unbounded.

        This worst-case bound (Manski, 1989) is the most that those rows could raise the candidate's
        score, plus the most that they could lower the baseline's.
        """
        total = 0.0
        for evaluation in (candidate, baseline):
            rates, score = evaluation.rates, evaluation.score(self.meta)
            if score.value is None or len(subgroups_with_missing_rows(rates)) == 0:
                continue
            upper_end = score.interval[1] if score.interval and not self.on_estimate else None
            highest = worst_case_score(rates, self.meta, score.value, upper_end, alpha)
            lowest = best_case_score(rates, self.meta, score.value)
            if highest is None or lowest is None:
                return None
            rise = highest - (upper_end or score.value)
            fall = score.value - lowest
            if evaluation is candidate:
                total += rise
            elif upper_end is None:
                total += fall
            else:
                # The true score may be higher than the observed one, with further to fall. It
                # cannot fall by more than its upper end, since no score is negative.
                total += min(max(fall, rise), upper_end)
        return math.inf if math.isnan(total) else float(total)

    def _failing_groups(
        self, candidate: Evaluation, baseline: Evaluation, pair: ModelPair, worse: Side | None
    ) -> Iterator[FailingGroup]:
        """Yield the subgroups whose rate changed significantly, and that add most to the score.

        A subgroup must add over a third as much as the subgroup that adds most.
        """
        rates = candidate.rates
        added = candidate.score_by_subgroup(self.meta) - baseline.score_by_subgroup(self.meta)
        changed = significant_rate_changes(pair, pair.model.alpha).places
        indices = changed[added[changed] > added.max() / 3].tolist()
        # A gap also widens when a favoured subgroup gains, but the subgroups that lost come first.
        rose = rates.shares[:, 0] > baseline.rates.shares[:, 0]
        lost = rose if worse == "higher" else ~rose
        for index in sorted(indices, key=lambda index: not lost[index]):
            value, people = float(rates.shares[index, 0]), plain_number(rates.people[index])
            yield FailingGroup(rates.subgroups.named(index), value, people)

    def _growth_needed(
        self, case: Case, pair: ModelPair, inputs: RuleInputs, *, can_pass: bool
    ) -> float | None:
        """Return how many times the sample would settle the case, or None if none tried would.

        This assumes that the difference stays as it is, and that with g times the sample each end
        of the interval is 1 / √g as far from the difference.
        """
        value, limit = case.value, self.worse_by_at_most
        if value is None or case.interval is None or not math.isfinite(value):
            return None
        low, high = case.interval
        if exceeds(value, limit):
            # The case would be settled as a failure, which needs the corrected lower end.
            corrected = score_change(pair, self.meta, inputs.fail_alpha).interval
            low = corrected[0] if corrected else low
        # A larger sample loses the same share of its rows, so this bound does not shrink.
        missing_data_bound = 0 if case.worst_case is None else case.worst_case - high

        def is_settled(growth: float) -> bool:
            new_low = value + (low - value) / math.sqrt(growth)
            new_high = value + (high - value) / math.sqrt(growth)
            verdict = verdict_of(limit, new_low, new_high + missing_data_bound)
            return verdict == "fail" or (verdict == "pass" and can_pass)

        return least_growth(is_settled)


def _missing_labels_cannot_matter(table: Table, pair: ModelPair) -> bool:
    """Return whether the table shows that both models made the same decision on every row.

    Their rates are then equal whatever the missing labels are, so the difference is exactly 0, and
    the left-out rows add no disagreement to a paired interval. An unpaired interval is different,
    because its width depends on the rates themselves.

    The result is False if the left-out rows could bring a further subgroup into the score, since
    the interval does not cover that subgroup.
    """
    rates = pair.model.rates
    adds_no_subgroup = np.isin(subgroups_with_missing_rows(rates), rates.included).all()
    return bool(adds_no_subgroup) and agree_on_every_row(table, rates, pair.baseline.rates)


def _with_guard(case: Case, guard: Guard, baseline: str) -> Case:
    """Combine the verdict on the score with what the guard found.

    A group that is too small to judge never stops a pass. A group whose harm could be hidden by
    left-out rows, or whose rate has vanished, makes the case inconclusive unless it fails.
    """
    case = replace(case, guard=guard)
    if guard.failures:
        harmed = {
            tuple(harm.key.items()): FailingGroup(harm.key, harm.value, harm.people)
            for harm in guard.failures
        }
        others = [group for group in case.failing if tuple(group.key.items()) not in harmed]
        return replace(
            case,
            verdict="fail",
            failing=(*harmed.values(), *others),
            rows_needed=None,
            levels_down=False,
            too_wide=False,
            remedy=None,
        )
    if case.verdict == "fail" or not (guard.hidden or guard.vanished):
        return case
    if guard.hidden:
        obstacle = Obstacle(ObstacleCode.MISSING_COULD_HIDE_HARM, {"guard": guard})
    else:
        details = {"guard": guard, "model": case.model, "baseline": baseline}
        obstacle = Obstacle(ObstacleCode.RATE_VANISHED, details)
    return replace(
        case,
        verdict="inconclusive",
        obstacles=(*case.obstacles, obstacle),
        rows_needed=None,
        remedy=Remedy.SUPPLY_VALUES if guard.hidden else None,
    )


def _either_is_degenerate(
    candidate: Evaluation, baseline: Evaluation, inputs: RuleInputs
) -> Obstacle | None:
    """Return an obstacle if either model gives everyone the same decision."""
    if obstacle := inputs.degenerate_model(candidate):
        return obstacle
    if obstacle := inputs.degenerate_model(baseline):
        details = {**obstacle.details, "baseline": baseline.rates.model}
        return Obstacle(ObstacleCode.DEGENERATE_BASELINE, details)
    return None


def _collapse_obstacle(
    candidate: Evaluation, baseline: Evaluation, worse: Side | None, *, levels_down: bool
) -> Obstacle | None:
    """Return an obstacle if the good outcome has become too rare to leave room for a gap.

    If it is not known which outcome is the good one, the collapse of either counts.
    """
    rates = candidate.rates
    if not rates.metric.is_rate:
        return None
    new, old = candidate.result.overall, baseline.result.overall
    rate_collapsed = (new or 0) < (old or 0) / _COLLAPSE_FACTOR
    complement_collapsed = 1 - (new or 0) < (1 - (old or 0)) / _COLLAPSE_FACTOR
    good_outcome_collapsed = complement_collapsed if worse == "higher" else rate_collapsed
    if levels_down and good_outcome_collapsed:
        return Obstacle(ObstacleCode.ALMOST_NO_GOOD_OUTCOMES)
    direction_is_unknown = rates.metric.needs_direction and rates.class_ is None and worse is None
    both_are_defined = new is not None and old is not None
    if direction_is_unknown and both_are_defined and (rate_collapsed or complement_collapsed):
        return Obstacle(ObstacleCode.ALMOST_ONE_DECISION)
    return None


def _left_out_of_either(candidate: Evaluation, baseline: Evaluation) -> tuple[LeftOut, ...]:
    """Return each subgroup's left-out rows, under the model that left out more of its people."""
    losses: dict[Hashable, LeftOut] = {}
    for loss in (*left_out_rows(candidate), *left_out_rows(baseline)):
        key = tuple(loss.key.values())
        if key not in losses or loss.people > losses[key].people:
            losses[key] = loss
    return tuple(losses.values())
