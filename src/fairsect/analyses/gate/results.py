"""The results of a check, and what a report must point out beside the verdicts.

A `Check` has a `RuleVerdict` for each rule, which has a `Case` for each model, metric, stratum and
class. A case records why it has its verdict as data: the test that was made (`LimitTest` or
`RangeTest`), any `Obstacle` to a pass, and what the `Guard` found. `gate.reasons` words that data.
The fields are the keys of the JSON, except for those with `compare=False`.

A pass says only that the limits are met. The functions at the end find what it could hide: a
significant gap that a rule allows, a gap in a metric that no rule limits, and a group that is newly
harmed by less than the guard's limit.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from fairsect._core.strict_json import INLINE, optional
from fairsect._core.subgroups import NamedKey
from fairsect._core.text import matching_positions
from fairsect.analyses.audit.results import Audit, top_level_results
from fairsect.auditing.results import LeftOut, Result
from fairsect.inference.verdict import Verdict
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side
from fairsect.reporting.findings import has_clear_disparity


@dataclass(frozen=True)
class LimitTest:
    """How a case's value, or its interval, was compared with one limit.

    Attributes:
        quantity: The name of what is limited, such as "score".
        limit: The highest acceptable value, or the lowest if `at_least`.
        on_estimate: Whether the point estimate was compared, and not the interval.
        is_approximate: Whether the interval rests on a large-sample approximation.
        n_tests: The number of tests in the Bonferroni correction, if that affected the interval.
        baseline: The model whose score was subtracted, if the value is a difference.
        why_unpaired: Why the interval of a difference is unpaired, if it is.
    """

    quantity: str
    limit: float
    on_estimate: bool
    at_least: bool = False
    is_approximate: bool = False
    n_tests: int | None = None
    baseline: str | None = None
    why_unpaired: str | None = None


@dataclass(frozen=True)
class RangeTest:
    """How each subgroup's value, or its interval, was compared with a range."""

    floor: float
    ceiling: float
    on_estimate: bool
    # The numbers of subgroups with each verdict, on the observed rows.
    n_failing: int
    n_inconclusive: int


class ObstacleCode(Enum):
    """Why a case cannot pass, other than a wide interval.

    The comment beside a code lists the keys of its `Obstacle.details`.
    """

    # The model gives everyone the same decision, so it would look perfectly fair.
    DEGENERATE_MODEL = auto()  # cause
    DEGENERATE_BASELINE = auto()  # baseline, cause
    ALMOST_NO_GOOD_OUTCOMES = auto()
    ALMOST_ONE_DECISION = auto()

    # There is nothing to compare with the limit.
    UNDEFINED_SCORE = auto()  # cause
    NO_SCORE_INTERVAL = auto()  # cause
    NO_IMPACT_RATIOS = auto()  # cause
    NO_VALUES = auto()  # causes
    NO_VALUE_INTERVALS = auto()  # cause

    # The figures do not cover everyone, so they could hide a gap.
    UNADJUSTED_PEOPLE = auto()  # people
    UNKNOWN_ATTRIBUTE = auto()  # attribute
    POOLED_BY_CLASS = auto()
    NO_FINITE_VALUE = auto()  # subgroups

    # No model could break the limit.
    LIMIT_ABOVE_ANY_SCORE = auto()
    RANGE_HOLDS_ANY_VALUE = auto()  # floor, ceiling

    # Rows with a missing value could change the verdict.
    TOO_MANY_MISSING = auto()
    SUBGROUPS_ALL_MISSING = auto()  # subgroups
    MISSING_COULD_RAISE = auto()  # worst_case, limit
    MISSING_COULD_LOWER = auto()  # worst_case, limit
    MISSING_COULD_LEAVE_RANGE = auto()  # worst_case

    # The guard of a no-worse rule cannot rule out that a group is shut out.
    MISSING_COULD_HIDE_HARM = auto()  # guard
    RATE_VANISHED = auto()  # guard, model, baseline


@dataclass(frozen=True)
class Obstacle:
    """A reason why a case cannot pass, with the names and figures that its wording needs."""

    code: ObstacleCode
    details: Mapping[str, Any] = field(default_factory=dict)


class Remedy(Enum):
    """What would settle an inconclusive case, other than more rows."""

    CHECK_THE_MODEL = auto()
    FIND_OUTCOMES = auto()
    COARSER_CONTROLS = auto()
    MORE_CLUSTERS = auto()
    SUPPLY_VALUES = auto()
    SUPPLY_ATTRIBUTE = auto()
    RENAME_A_CODE = auto()


@dataclass(frozen=True)
class FailingGroup:
    """A group that is responsible for a failure. `people` is the size of its denominator."""

    key: NamedKey
    value: float | None
    people: float


@dataclass(frozen=True)
class SubgroupVerdict:
    """The verdict on one subgroup. `value` is what the rule limits, such as the subgroup's gap."""

    key: NamedKey
    verdict: Verdict
    value: float | None
    interval: Interval | None
    people: float


@dataclass(frozen=True)
class NewHarm:
    """A group that a model has moved significantly further from the overall rate.

    The group may be defined by all the sensitive attributes, or by only some of them.

    Attributes:
        side: Whether the group's rate is lower or higher than the overall rate.
        value: The group's rate under the model, as `baseline_value` is under the baseline.
        overall: Everyone's rate under the model, as `baseline_overall` is under the baseline.
        gap: The distance from the overall rate, toward `side`.
        growth: How much `gap` has grown since the baseline.
        at_least: The smaller of the Bonferroni-corrected lower bounds of `gap` and `growth`.
        beyond_limit: Whether `at_least` exceeds the guard's limit.
        halved: Whether the group significantly lost over half its chance of the good outcome.
    """

    key: NamedKey
    class_: str | None
    side: Side
    people: float
    value: float
    baseline_value: float
    overall: float
    baseline_overall: float
    gap: float
    growth: float
    at_least: float
    beyond_limit: bool
    halved: bool = False

    @property
    def fails(self) -> bool:
        """Whether this harm fails the rule."""
        return self.beyond_limit or self.halved

    @property
    def is_direct_loss(self) -> bool:
        """Whether at least half of the growth comes from a change in the group's rate.

        A gap also grows when the group's rate stays put and other groups gain.
        """
        rise = self.value - self.baseline_value
        movement = rise if self.side == "higher" else -rise
        return self.halved or movement >= self.growth / 2


@dataclass(frozen=True)
class UnjudgedGroup:
    """A group that is too small for the guard. `people` includes the rows that were left out."""

    key: NamedKey
    people: float


@dataclass(frozen=True)
class Guard:
    """What the guard of a no-worse rule found. `rules.guard` explains the method.

    Attributes:
        limit: The largest acceptable new harm, or None if the guard is turned off.
        harms: The significant new harms. Those that fail come first, then by `at_least`.
        too_small: The groups with no significant harm, for which a harm beyond the limit cannot
            be ruled out either.
        hidden: The groups that would fail if their left-out rows went against them.
        vanished: The groups that had a rate under the baseline and have none under the model. For
            example, a group has no precision if the model selects none of its members.
        tests_halving: Whether a group also fails by losing over half its chance of the good
            outcome.
    """

    limit: float | None
    harms: tuple[NewHarm, ...] = ()
    too_small: tuple[UnjudgedGroup, ...] = ()
    hidden: tuple[NamedKey, ...] = ()
    vanished: tuple[NamedKey, ...] = ()
    tests_halving: bool = False

    @property
    def failures(self) -> list[NewHarm]:
        """The harms that fail the rule."""
        return [harm for harm in self.harms if harm.fails]


@dataclass(frozen=True)
class Case(Scope):
    """One rule's verdict for one model, metric, stratum and class.

    Attributes:
        value: What the rule limits, such as a score or the lowest impact ratio.
        interval: The confidence interval that the verdict rests on.
        reason: The explanation in words, which `reasons.with_reason` writes from the other fields.
        failing: The groups that are responsible for a failure.
        left_out: The rows with a missing value, by subgroup, the largest share first.
        worst_case: The missing-data bound: how far those rows could move the judged end of the
            interval, or the value if the rule is judged on estimates.
        decides_nothing: Whether the model gives everyone the same decision.
        subgroups: Each included subgroup's verdict, if the rule limits something that each has.
        share_cleared: The share of all people who are in a subgroup that passes.
        rows_needed: About how many more rows would settle an inconclusive case.
        settling_min_size: A `min_size` at which the rule would pass or fail.
        verdict_shown: In a report that withholds, `verdict` is for everyone, while the figures
            leave some people out. This is the verdict that the figures give, if it differs.
        test: How the figures were compared with the limit, or None if they could not be.
        test_verdict: The outcome of `test` alone, before the obstacles and the guard.
        obstacles: Why the case cannot pass. The guard's obstacle, if any, comes last.
        excluded: The subgroups that are not in the figures, each with the cause.
        levels_down: Whether the model beats its baseline only because people are worse off.
        too_wide: Whether an inconclusive case's interval contains the limit.
        remedy: What would settle an inconclusive case, other than more rows.
    """

    value: float | None
    interval: Interval | None
    verdict: Verdict
    reason: str = ""
    failing: tuple[FailingGroup, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    worst_case: float | None = None
    decides_nothing: bool = False
    subgroups: tuple[SubgroupVerdict, ...] | None = None
    share_cleared: float | None = None
    rows_needed: int | None = None
    settling_min_size: int | None = None
    guard: Guard | None = optional()
    verdict_shown: Verdict | None = optional()

    test: LimitTest | RangeTest | None = field(default=None, compare=False)
    test_verdict: Verdict | None = field(default=None, compare=False)
    obstacles: tuple[Obstacle, ...] = field(default=(), compare=False)
    excluded: tuple[tuple[NamedKey, str], ...] = field(default=(), compare=False)
    levels_down: bool = field(default=False, compare=False)
    too_wide: bool = field(default=False, compare=False)
    remedy: Remedy | None = field(default=None, compare=False)

    @property
    def verdict_of_figures(self) -> Verdict:
        """The verdict for the people who are in the figures, which the wording must follow."""
        return self.verdict_shown or self.verdict


@dataclass(frozen=True)
class RuleVerdict:
    """One rule's verdict, which is the worst of its cases' verdicts.

    Attributes:
        terms: The rule's keys in the policy. Each is also an attribute, as in `rule.at_most`, and
            a key of the JSON.
        reason: The reason of the case that decides the verdict.
        statement: What must hold, in the policy's technical terms.
    """

    terms: Mapping[str, Any] = field(metadata={INLINE: True})
    verdict: Verdict
    reason: str
    cases: tuple[Case, ...]
    statement: str = field(compare=False)

    def __getattr__(self, name: str) -> Any:
        # `vars` avoids endless recursion while an instance is being unpickled or copied.
        try:
            return vars(self)["terms"][name]
        except KeyError:
            raise AttributeError(f"this rule has no {name!r}") from None


@dataclass(frozen=True)
class Check(Audit):
    """An audit together with the verdicts of a policy's rules.

    Attributes:
        verdict: The worst of the rules' verdicts.
        policy: The policy as it was applied, in a form that `fairsect.check` accepts.
        version: The version of fairsect.
        table_sha256: The hash of the table of sums, or None in a report that withholds.
        incomplete_sha256: The hash of the sums of the rows with a missing value, if any.
        unjudged_models: The models that were read, and that no rule judges or uses as a baseline.
    """

    verdict: Verdict
    rules: tuple[RuleVerdict, ...]
    policy: dict[str, Any]
    version: str
    table_sha256: str | None
    incomplete_sha256: str | None
    unjudged_models: tuple[str, ...]


@dataclass(frozen=True)
class HarmInCase:
    """A new harm, with the case and the rule whose guard found it."""

    harm: NewHarm
    case: Case
    rule: RuleVerdict


def result_of(case: Case, check: Check, model: str | None = None) -> Result:
    """Return the audit's result behind a case, or the corresponding result of another `model`."""
    results = [result for result in check.every_result if result.topic_key == case.topic_key]
    matches = matching_positions(model or case.model, [result.model for result in results])
    return results[matches[0]]


def worse_side(case: Case, rule: RuleVerdict, check: Check) -> Side | None:
    """Return the side that a no-worse rule took as worse. `rules.no_worse` explains the choice."""
    return result_of(case, check).worse or result_of(case, check, rule.baseline).worse


def scopes_with_significant_gap(check: Check) -> set[Hashable]:
    """Return the `scope_key` of each case whose result has a significant disparity."""
    judged = {case.scope_key for rule in check.rules for case in rule.cases}
    return {
        result.scope_key
        for result in check.every_result
        if result.scope_key in judged and has_clear_disparity(result)
    }


def gap_may_be_new(case: Case, rule: RuleVerdict, check: Check) -> bool:
    """Return whether a gap may have arisen since the rule's baseline, and so does not "remain"."""
    baseline = rule.terms.get("baseline")
    if baseline is None:
        return False
    if case.guard and case.guard.harms:
        return True
    return not has_clear_disparity(result_of(case, check, baseline))


def unlimited_disparities(check: Check) -> list[Result]:
    """Return the judged models' results with a significant gap in a metric that no rule limits."""
    cases = [case for rule in check.rules for case in rule.cases]
    models = {case.model for case in cases}
    limited_metrics = {case.metric for case in cases}
    return [
        result
        for result in top_level_results(check)
        if result.model in models
        and result.metric not in limited_metrics
        and has_clear_disparity(result)
    ]


def new_harms(check: Check) -> list[HarmInCase]:
    """Return each significant new harm once, even if several rules found it.

    Harms that fail a rule come first, then direct losses, then the larger lower bounds.
    """
    harms: dict[Hashable, HarmInCase] = {}
    for rule in check.rules:
        for case in rule.cases:
            if case.guard is None:
                continue
            for harm in distinct_harms(case.guard.harms):
                key = case.scope_key, rule.baseline, tuple(harm.key.items())
                harms.setdefault(key, HarmInCase(harm, case, rule))
    return sorted(
        harms.values(),
        key=lambda item: (not item.harm.fails, not item.harm.is_direct_loss, -item.harm.at_least),
    )


def distinct_harms(harms: Sequence[NewHarm]) -> list[NewHarm]:
    """Drop each group that contains, or is part of, a group that is kept from earlier in the list.

    For example, if Black women are listed first, then women and Black people are dropped.
    """
    distinct: list[NewHarm] = []
    for harm in harms:
        levels = harm.key.items()
        earlier_levels = (earlier.key.items() for earlier in distinct)
        if not any(levels <= other or levels >= other for other in earlier_levels):
            distinct.append(harm)
    return distinct
