"""What every kind of rule shares: its common keys, its inputs, and how a case gets its verdict.

`Rule` is the base class, and `RuleInputs` is what a rule is judged on. `judge_against_limit` makes
a `Case` from one score, and `with_subgroup_verdicts` adds a verdict for each subgroup.

A pass must be evidence about everyone, so an *obstacle* stops a case from passing although its
interval is within the limit. There is an obstacle if the model decides nothing, if the figures
leave people out, if no model could break the limit, or if the rows with a missing value could
change the verdict. For those rows the rules use worst-case bounds (Manski, 1989), which assume
nothing about why a value is missing. They never prevent a failure, which rests on the observed
rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from fairsect._core.errors import FairsectError
from fairsect._core.levels import is_unknown
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import as_tuple, find_position, quote
from fairsect.analyses.gate.case_answer import CaseAnswer
from fairsect.analyses.gate.results import (
    Case,
    FailingGroup,
    LimitTest,
    Obstacle,
    ObstacleCode,
    Remedy,
    SubgroupVerdict,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.auditing.results import LeftOut, plain_number
from fairsect.auditing.settings import Settings
from fairsect.inference.counts import Ends
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits import fail_alpha, further_rows
from fairsect.inference.missing_data import (
    cannot_exceed_one,
    mostly_unknown_attribute,
    subgroups_with_missing_rows,
    too_many_missing,
)
from fairsect.inference.verdict import RawScore, Verdict, exceeds, verdict_of
from fairsect.meta import MetaMetric
from fairsect.metrics.adjusted import Adjusted
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Metric
from fairsect.metrics.rates import degenerate_decisions_reason
from fairsect.table.design import Design
from fairsect.table.sums import Table

# In a written policy, these keys follow the keys of the rule's kind.
_KEYS_WRITTEN_LAST = ("model", "pooled", "rationale", "judge")


@dataclass(frozen=True)
class RuleInputs:
    """What one rule is judged on.

    Attributes:
        evaluations: The results under the rule's base metrics, for the models that it judges.
        evaluations_of_all_models: The same for every model, including a baseline.
        n_tests: The divisor of α in the Bonferroni correction of a failure. It is the number of
            rules that are judged on intervals, times this rule's number of evaluations.
        is_trial: Whether only the verdicts are wanted, and no estimate of the rows needed.
    """

    table: Table
    settings: Settings
    evaluations: Sequence[Evaluation]
    evaluations_of_all_models: Sequence[Evaluation]
    n_tests: int = 1
    is_trial: bool = False

    @property
    def alpha_per_test(self) -> float:
        """One case's share of the probability of a false failure."""
        return self.settings.alpha / self.n_tests

    @property
    def fail_alpha(self) -> float:
        """The α of the two-sided interval that decides a failure. A pass uses `settings.alpha`."""
        return fail_alpha(self.settings.alpha, self.n_tests)

    def evidence(self, rates: Disaggregated, *, on_estimate: bool) -> Evidence:
        """Return the rates with their sampling model, which has no noise if `on_estimate`."""
        method = "none" if on_estimate else self.settings.uncertainty
        return Evidence(rates, method, self.settings.seed, self.settings.alpha)

    def degenerate_model(self, evaluation: Evaluation) -> Obstacle | None:
        """Return an obstacle if the metric reads decisions, and the model's are all alike."""
        rates = evaluation.rates
        if rates.metric.reads_decisions and (cause := self._degeneracies[rates.model]):
            return Obstacle(ObstacleCode.DEGENERATE_MODEL, {"cause": cause})
        return None

    @cached_property
    def _degeneracies(self) -> Mapping[str, str | None]:
        models = self.table.design.models
        return {model: degenerate_decisions_reason(self.table, model) for model in models}


def _canonical_metric_name(metric: str) -> str:
    """Return a metric's full name. Only equalized odds stands for more than one metric."""
    metrics = read_metrics(metric)
    return metrics[0].name if len(metrics) == 1 else "equalized_odds"


def _tuple_as_list(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


class Rule(BaseModel, ABC):
    """One `[[rule]]` of a policy.

    The fields are the rule's keys. A field's description is the hint that the user gets when the
    key is missing or invalid.
    """

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )
    # The key that holds the limit, and selects this kind of rule.
    limit_key: ClassVar[str]
    # How a report describes the cases of this kind.
    answer_type: ClassVar[type[CaseAnswer]]
    # What to write instead, if this kind cannot be judged on adjusted rates.
    instead_of_pooling: ClassVar[str | None] = None
    direction_hint: ClassVar[str] = (
        "at the top of the policy, write adverse = true if the positive decision harms the person, "
        "or favourable = true if it is good for them. As options, they are --adverse and "
        "--favourable."
    )

    name: Annotated[str, BeforeValidator(str)]
    metric: Annotated[str, AfterValidator(_canonical_metric_name)] = Field(
        description='name the base metric, as in metric = "true_positive_rate".'
    )
    model: Annotated[
        str | Annotated[list[str], Field(min_length=1)] | None, BeforeValidator(_tuple_as_list)
    ] = Field(None, description='name one model or several, as in model = ["old", "new"].')
    pooled: bool | None = Field(
        None, description="write pooled = true to judge the rates pooled over the strata."
    )
    rationale: Annotated[str, AfterValidator(str.strip)] = Field(
        description="say in a sentence why this metric, meta-metric and limit fit the decision."
    )
    judge: Literal["interval", "estimate"] = Field(
        "interval", description='write "interval" or "estimate".'
    )

    @property
    @abstractmethod
    def statement(self) -> str:
        """What must hold, in the policy's technical terms."""

    @abstractmethod
    def cases(self, inputs: RuleInputs) -> Iterator[Case]:
        """Judge each evaluation that the rule covers. The caller words each case's `reason`."""

    @property
    def on_estimate(self) -> bool:
        """Whether the point estimate is compared with the limit, ignoring sampling error."""
        return self.judge == "estimate"

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The rule's base metrics. There are two for equalized odds, and otherwise one."""
        return read_metrics(self.metric)

    @property
    def metas(self) -> tuple[MetaMetric, ...]:
        """The meta-metrics whose scores the rule needs."""
        return ()

    @property
    def directed_metrics(self) -> tuple[Metric, ...]:
        """The base metrics for which the rule must know which outcome is the good one."""
        return ()

    @property
    def baseline_model(self) -> str | None:
        """The model that the judged models are compared with, if any."""
        return None

    @property
    def uses_reference(self) -> bool:
        """Whether the verdict can depend on the reference subgroup."""
        return any(meta.needs_reference for meta in self.metas)

    def models(self, design: Design) -> Sequence[str]:
        """Return the models that the rule judges, or raise an error if it names an unknown one."""
        known = design.models
        named = [known[find_position(name, known, "model")] for name in as_tuple(self.model)]
        return named or known

    def check_pooling(self, design: Design) -> None:
        """Raise an error if the rule has `pooled = true`, and cannot be pooled."""
        if self.pooled and self.instead_of_pooling:
            raise FairsectError(f"{self.limit_key} cannot be pooled.", self.instead_of_pooling)
        if self.pooled and not design.control:
            raise FairsectError(
                "pooled = true needs strata to pool over, and there is no control.",
                'name their column at the top of the policy, as in control = "job".',
            )

    def check_direction(self, settings: Settings) -> None:
        """Raise an error if the rule must know which outcome is good, and that is unclear."""
        direction = settings.outcome_direction
        if all(direction.harms_under(metric) is not None for metric in self.directed_metrics):
            return
        if direction.harm_word:
            cause = f"{quote(direction.harm_word)} sounds like a harm"
        else:
            cause = "the label's name leaves it open"
        raise FairsectError(
            f"{self.limit_key} must know which outcome is the good one, and {cause}.",
            self.direction_hint,
        )

    def as_data(self) -> dict[str, Any]:
        """Return the rule's keys, in the order in which a policy file gives them."""
        keys = self.model_dump(exclude_none=True)
        return dict(sorted(keys.items(), key=lambda item: item[0] in _KEYS_WRITTEN_LAST))

    @classmethod
    def hint_for(cls, key: str) -> str:
        """Return the hint for a key that is missing or invalid."""
        return cls.model_fields[key].description or ""


def judge_against_limit(
    rates: Disaggregated,
    score: RawScore,
    test: LimitTest,
    *,
    degenerate: Obstacle | None,
    obstacle_to_pass: Obstacle | None,
) -> Case:
    """Compare a raw score with a limit, as in an equivalence or non-inferiority test.

    The case passes if the whole interval is within the limit, fails if the whole interval is beyond
    it, and is otherwise inconclusive.

    Args:
        rates: The rates that the score was computed from.
        score: The value and its interval.
        test: The limit, and how the score is compared with it.
        degenerate: Why the model is practically constant, if so. It then neither passes nor fails.
        obstacle_to_pass: What turns a pass into "inconclusive". It does not affect a failure.
    """
    untested = Case(
        *rates.scope_fields,
        value=score.value,
        interval=score.interval,
        verdict="inconclusive",
        decides_nothing=degenerate is not None,
        excluded=() if score.value is None else excluded_subgroups(rates),
    )
    if degenerate:
        return replace(untested, obstacles=(degenerate,))
    if score.value is None or score.undefined:
        undefined = Obstacle(ObstacleCode.UNDEFINED_SCORE, {"cause": score.undefined})
        return replace(untested, obstacles=(undefined,))
    interval = (score.value, score.value) if test.on_estimate else score.interval
    if interval is None:
        no_interval = Obstacle(ObstacleCode.NO_SCORE_INTERVAL, {"cause": score.interval_note})
        return replace(untested, obstacles=(no_interval,))

    verdict = verdict_of(test.limit, *interval, at_least=test.at_least)
    tested = replace(untested, test=test, test_verdict=verdict)
    if verdict == "pass" and obstacle_to_pass:
        return replace(tested, obstacles=(obstacle_to_pass,))
    return replace(tested, verdict=verdict)


def with_subgroup_verdicts(
    case: Case,
    rates: Disaggregated,
    verdicts: Sequence[Verdict],
    values: Floats,
    intervals: Ends | None,
    *,
    can_pass: bool,
) -> Case:
    """Add each subgroup's verdict to a case, and the share of people in the subgroups that pass.

    The subgroups' verdicts never contradict the case's. A case that passes clears every subgroup,
    since its interval covers them all at once. A subgroup can fail only in a case that fails.

    Args:
        case: The case, with its verdict.
        rates: The rates that were judged.
        verdicts: The verdict of each included subgroup's interval.
        values: What the rule limits, of shape (included subgroups,).
        intervals: The lower and the upper ends, each of that shape, or None.
        can_pass: Whether a subgroup may pass in a case that does not.
    """
    subgroups = []
    for index, verdict in enumerate(verdicts):
        if case.verdict == "pass":
            verdict = "pass"
        elif verdict == "fail":
            verdict = "fail" if case.verdict == "fail" else "inconclusive"
        elif not can_pass:
            verdict = "inconclusive"
        interval = None
        if intervals is not None:
            interval = float(intervals[0][index]), float(intervals[1][index])
        people = plain_number(rates.people[rates.included[index]])
        subgroups.append(
            SubgroupVerdict(rates.named(index), verdict, float(values[index]), interval, people)
        )
    everyone = rates.people + rates.people_left_out
    passes = [subgroup.verdict == "pass" for subgroup in subgroups]
    share_cleared = float(everyone[rates.included][passes].sum() / everyone.sum())
    return replace(case, subgroups=tuple(subgroups), share_cleared=share_cleared)


def failing_groups(subgroups: Iterable[SubgroupVerdict]) -> tuple[FailingGroup, ...]:
    """Return those of the subgroups that fail, in the same order."""
    return tuple(
        FailingGroup(subgroup.key, subgroup.value, subgroup.people)
        for subgroup in subgroups
        if subgroup.verdict == "fail"
    )


def left_out_rows(evaluation: Evaluation) -> tuple[LeftOut, ...]:
    """Return the rows with a missing value, by subgroup, with the largest share lost first.

    Only the subgroups that are included, or would be with those rows, are listed.
    """
    rates = evaluation.rates
    by_key = {tuple(loss.key.values()): loss for loss in evaluation.result.left_out}
    return tuple(by_key[rates.subgroups.keys[i]] for i in subgroups_with_missing_rows(rates))


def excluded_subgroups(rates: Disaggregated) -> tuple[tuple[NamedKey, str], ...]:
    """Return each subgroup that is not in the figures, with the cause."""
    return tuple(
        (rates.subgroups.named(index), cause) for index, cause in enumerate(rates.excluded) if cause
    )


def coverage_obstacle(rates: Disaggregated) -> Obstacle | None:
    """Return an obstacle if people were never compared, so that being within a limit shows nothing.

    That happens if some people have no adjusted rate, or an attribute is mostly unknown.
    """
    if isinstance(rates, Adjusted) and rates.people_unadjusted:
        return Obstacle(ObstacleCode.UNADJUSTED_PEOPLE, {"people": rates.people_unadjusted})
    if attribute := mostly_unknown_attribute(rates):
        return Obstacle(ObstacleCode.UNKNOWN_ATTRIBUTE, {"attribute": attribute})
    return None


def vacuous_score_obstacle(
    limit: float, rates: Disaggregated, meta: MetaMetric, *, is_margin: bool = False
) -> Obstacle | None:
    """Return an obstacle if a score within the limit would show nothing.

    If `is_margin`, the limit is on the difference between two models' scores.
    """
    if obstacle := coverage_obstacle(rates):
        return obstacle
    if meta.is_quadratic and rates.is_one_class_of_distribution:
        return Obstacle(ObstacleCode.POOLED_BY_CLASS)
    is_too_high = limit >= 1 if is_margin else limit > 1
    if is_too_high and cannot_exceed_one(rates, meta):
        return Obstacle(ObstacleCode.LIMIT_ABOVE_ANY_SCORE)
    return None


def missing_data_obstacle(
    limit: float, worst_case: float | None, *rates_of_models: Disaggregated
) -> Obstacle | None:
    """Return an obstacle if the left-out rows could take a figure above its limit.

    `worst_case` is their bound, or None if they have none, as for a mean. Without a bound, each
    subgroup may lose only a small share of its people.
    """
    if worst_case is None:
        if any(too_many_missing(rates) for rates in rates_of_models):
            return Obstacle(ObstacleCode.TOO_MANY_MISSING)
    elif exceeds(worst_case, limit):
        details = {"worst_case": worst_case, "limit": limit}
        return Obstacle(ObstacleCode.MISSING_COULD_RAISE, details)
    return None


def missing_values_are_needed(
    limit: float, value: float, missing_data_bound: float | None, *, too_wide: bool
) -> bool:
    """Return whether a `missing_data_obstacle` would remain, however many more rows there were.

    More rows shrink the interval to the value, but they lose the same share to missing values.

    Args:
        limit: The highest acceptable value.
        value: The point estimate.
        missing_data_bound: The most that the left-out rows could add, or None if it is unbounded.
        too_wide: Whether the interval contains the limit even without those rows.
    """
    if not too_wide:
        return True
    if exceeds(value, limit):
        return False  # More rows would settle the case as a failure.
    return missing_data_bound is None or exceeds(value + missing_data_bound, limit)


def with_remedies(
    case: Case,
    rates: Disaggregated,
    inputs: RuleInputs,
    *,
    needs_values: bool,
    too_wide: bool = False,
    growth: float | None = None,
) -> Case:
    """Add what would settle an inconclusive case: more rows, another remedy, or both.

    Args:
        case: The inconclusive case.
        rates: The rates that were judged.
        inputs: What the rule is judged on.
        needs_values: Whether the missing values are needed, however many more rows there were.
        too_wide: Whether the interval contains the limit.
        growth: How many times the sample would settle the case, if that is known.
    """
    # A row with a count of n is n rows.
    rows_needed = further_rows(growth, float(inputs.table.expanded_rows.sum()))
    remedy = _choose_remedy(case, rates, needs_missing_values=needs_values)
    return replace(case, rows_needed=rows_needed, too_wide=too_wide, remedy=remedy)


def _choose_remedy(
    case: Case, rates: Disaggregated, *, needs_missing_values: bool
) -> Remedy | None:
    """Return the first thing to do about an inconclusive case, other than gathering more rows."""
    if case.decides_nothing:
        return Remedy.CHECK_THE_MODEL
    if rates.unjudged:
        return Remedy.FIND_OUTCOMES
    if isinstance(rates, Adjusted) and rates.people_unadjusted and not needs_missing_values:
        return Remedy.COARSER_CONTROLS
    if rates.clustering and rates.clustering.too_few_clusters_reason:
        return Remedy.MORE_CLUSTERS
    if needs_missing_values:
        return Remedy.SUPPLY_VALUES
    if mostly_unknown_attribute(rates, is_unknown):
        return Remedy.SUPPLY_ATTRIBUTE
    # The attribute is mostly unknown only if a level such as NA is taken to mean unknown.
    if mostly_unknown_attribute(rates):
        return Remedy.RENAME_A_CODE
    return None
