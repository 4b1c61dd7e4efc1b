"""One rule on one result: its verdict, and the subgroups behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from fairsect._core.strict_json import INLINE, optional
from fairsect._core.subgroups import NamedKey, describe
from fairsect._core.text import counted
from fairsect.analyses.audit.results import Audit
from fairsect.auditing.left_out import describe_left_out
from fairsect.auditing.results import LeftOut
from fairsect.inference.verdict import Verdict
from fairsect.meta.box import Interval
from fairsect.metrics.metric import Scope, Side

# MERGED from policy.cases:
# One rule on one result: its verdict, and the subgroups behind it.


_MOST_NAMED = 4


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
class Failing:
    """A subgroup whose evidence fails a rule, with the people in its denominator."""

    key: NamedKey
    value: float | None
    people: float


@dataclass(frozen=True)
class SubgroupVerdict:
    """One subgroup's own verdict. Its `value` is what the rule limits: a gap, or a ratio."""

    key: NamedKey
    verdict: Verdict
    value: float | None
    interval: Interval | None
    people: float


@dataclass(frozen=True)
class NewHarm:
    """A group, at any depth, that is clearly on one `side` of the overall rate, and either clearly
    further out than under the baseline or `halved`."""

    key: NamedKey
    class_: str | None
    side: Side
    people: float
    value: float
    baseline_value: float
    overall: float
    baseline_overall: float
    # How far it is on that side of the overall rate, and how much that has grown.
    gap: float
    growth: float
    # The least that either of those two can be, allowing for the number of groups.
    at_least: float
    beyond_limit: bool
    # Whether it clearly lost over half its chance of the good outcome, where that is tested.
    halved: bool = False

    @property
    def fails(self) -> bool:
        return self.beyond_limit or self.halved

    @property
    def is_own_loss(self) -> bool:
        """Whether its own rate gave most of the growth, which the others' gains can give too."""
        rise = self.value - self.baseline_value
        return self.halved or (rise if self.side == "higher" else -rise) >= self.growth / 2


@dataclass(frozen=True)
class UnjudgedGroup:
    """Its `people` include those whose rows were left out."""

    key: NamedKey
    people: float


@dataclass(frozen=True)
class Guard:
    """What the guard of a no-worse rule found. It has no `limit` where it is turned off."""

    limit: float | None
    # The surest to be large come first.
    harms: tuple[NewHarm, ...] = ()
    # The other groups, if a new harm beyond the limit cannot be ruled out for them.
    too_small: tuple[UnjudgedGroup, ...] = ()
    # Those that would fail it, if their left-out rows went against them.
    hidden: tuple[NamedKey, ...] = ()
    # Those that clearly had a rate under the baseline and have none now, as when a model selects
    # none of them and so has no precision there.
    vanished: tuple[NamedKey, ...] = ()
    # Whether a group also fails by losing over half its chance of the good outcome.
    tests_halving: bool = False

    @property
    def failures(self) -> list[NewHarm]:
        return [harm for harm in self.harms if harm.fails]


@dataclass(frozen=True)
class Case(Scope):
    """One rule on one result."""

    value: float | None
    interval: Interval | None
    verdict: Verdict
    reason: str = ""
    failing: tuple[Failing, ...] = ()
    # Of the subgroups that take part or would have, the largest share first.
    left_out: tuple[LeftOut, ...] = ()
    # The most that those rows could make of what is judged, where they have a bound.
    worst_case: float | None = None
    # Whether the model gives everyone the same decision.
    decides_nothing: bool = False
    # Where the rule splits by subgroup: those that take part, and the share of their people who
    # are in one that passes.
    subgroups: tuple[SubgroupVerdict, ...] | None = None
    share_cleared: float | None = None
    # If it is inconclusive: about how many more rows like these would settle it, if any would.
    rows_needed: int | None = None
    # The same: a `min_size` that was tried, and gives its rule a verdict.
    settling_min_size: int | None = None
    guard: Guard | None = optional()
    # In a report that withholds, the `verdict` is on everyone and the figures are not. This is the
    # verdict that they would give, if that is another.
    verdict_shown: Verdict | None = optional()

    # The rest is for reports, and is no part of the JSON.
    # The parts of the `reason`: what names no subgroup, and who took no part, with the cause.
    grounds: str = field(default="", compare=False)
    absent: tuple[tuple[NamedKey, str], ...] = field(default=(), compare=False)
    # Whether it scores better than a baseline only because people are worse off.
    levels_down: bool = field(default=False, compare=False)
    # If it is inconclusive: whether its interval reaches both sides, whatever else stands in the
    # way, and any cure other than more rows.
    too_wide: bool = field(default=False, compare=False)
    obstacle: str | None = field(default=None, compare=False)
    remedy: Remedy | None = field(default=None, compare=False)


def with_reason(case: Case) -> Case:
    """With its `reason` written from its other fields."""
    clauses = [case.grounds]
    if case.failing:
        clauses.append(
            f"it fails on the evidence of {first_few(list(map(_with_size, case.failing)))}"
        )
    if case.verdict == "pass" and case.guard and case.guard.too_small:
        groups = [describe(group.key.values()) for group in case.guard.too_small]
        clauses.append(f"too small for the guard to judge: {first_few(groups)}")
    if case.left_out:
        losses = [f"{each.size:,} from {describe(each.key.values())}" for each in case.left_out]
        clauses.append(
            f"it left out {describe_left_out(case.left_out)} with a missing value: {first_few(losses)}"
        )
    if case.absent:
        causes = [f"{describe(key.values())} ({why})" for key, why in case.absent]
        clauses.append(f"{counted(len(causes), 'subgroup')} took no part: {first_few(causes)}")
    return replace(case, reason="; ".join(clauses))


def _with_size(subgroup: Failing) -> str:
    facts = counted(subgroup.people, "person", "people")
    if (value := subgroup.value) is not None:
        facts += f", at {value:.3g}" if abs(value) < 1000 else f", at {value:,.0f}"
    return f"{describe(subgroup.key.values())} ({facts})"


def first_few(words: Sequence[str]) -> str:
    more = f", and {len(words) - _MOST_NAMED:,} more" if words[_MOST_NAMED:] else ""
    return ", ".join(words[:_MOST_NAMED]) + more


@dataclass(frozen=True)
class RuleVerdict:
    """A rule must hold for every model, stratum and class, and for both rates of equalized odds."""

    # The rule's own keys, which stand beside the other fields as attributes and in the JSON.
    terms: Mapping[str, Any] = field(metadata={INLINE: True})
    verdict: Verdict
    reason: str
    cases: tuple[Case, ...]
    statement: str = field(compare=False)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["terms"][name]
        except KeyError:
            raise AttributeError(f"this rule has no {name!r}") from None


@dataclass(frozen=True)
class Check(Audit):
    verdict: Verdict
    rules: tuple[RuleVerdict, ...]
    policy: dict[str, Any]
    version: str
    # None in a report that withholds.
    table_sha256: str | None
    incomplete_sha256: str | None
    # The models that were read, and that no rule judges or compares with.
    unjudged_models: tuple[str, ...]
