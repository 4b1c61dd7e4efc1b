"""The results of `advise`. Their fields are the keys of its JSON."""

from dataclasses import dataclass
from typing import Any

from fairsect._core.subgroups import NamedKey
from fairsect.auditing.base_report import Provenance
from fairsect.inference.verdict import Verdict
from fairsect.metrics.metric import Scope


@dataclass(frozen=True)
class Alternative:
    """A meta-metric that is close to the recommended one, and how it differs."""

    meta: str
    difference: str


@dataclass(frozen=True)
class Recommendation:
    """The base metric and the meta-metric that fit the user's answers.

    Attributes:
        answers: The choice for each question, by the option's name.
        adverse: Whether the positive decision harms the person.
        meta: The meta-metric, or None if each subgroup's calibration is held to a range.
        description: What is measured, in words.
        why: Why the choice fits, with a sentence for each answer.
        blind_to: What the choice cannot detect.
    """

    answers: dict[str, str]
    metric: str
    adverse: bool
    meta: str | None
    description: str
    why: tuple[str, ...]
    blind_to: tuple[str, ...]
    alternatives: tuple[Alternative, ...]


@dataclass(frozen=True)
class Feasibility(Scope):
    """Whether the subgroups are large enough to settle an `at_most` rule, in its hardest case.

    Attributes:
        can_pass: Whether a perfectly fair model passes in at least 80% of simulated samples.
        can_fail: Whether any of several very unfair models fails.
        undefined: Why there is no score or no interval, if so.
        fair_passes: The share of the simulated samples in which the fair model passes.
        fair_upper_end: The median upper end of the fair model's interval.
        rows_needed: How many times the rows the fair model needs, or None if over 1,000 times.
        smallest: The smallest subgroup, which has `smallest_people` people.
        limit_needed: A limit that the fair model would pass, if it cannot pass this one.
        min_size_needed: A `min_size` with which the fair model would pass, likewise.
        obstacle: Why no model would pass, at any sample size.
    """

    can_pass: bool
    can_fail: bool
    undefined: str | None = None
    fair_passes: float | None = None
    fair_upper_end: float | None = None
    rows_needed: int | None = None
    smallest: NamedKey | None = None
    smallest_people: float | None = None
    limit_needed: float | None = None
    min_size_needed: int | None = None
    obstacle: str | None = None


@dataclass(frozen=True)
class Standing:
    """A drafted rule's verdict on the user's data.

    Attributes:
        rule: What the rule requires.
        rows_needed: About how many more rows would settle all the cases of an inconclusive rule.
        new_gaps: The groups that are significantly further from the overall rate than under the
            baseline.
    """

    rule: str
    verdict: Verdict
    rows_needed: int | None
    new_gaps: tuple[NamedKey, ...] = ()


@dataclass(frozen=True)
class Advice(Recommendation):
    """A recommendation, with a policy if limits were given, and its prospects if data was.

    Attributes:
        policy: The drafted policy, in a form that `fairsect.check` accepts.
        policy_file: The path that the policy was written to.
        feasibility: Whether the data can settle the `at_most` rule.
        standings: Each rule's verdict on the data.
        data: What was read.
    """

    at_most: float | None = None
    worse_by_at_most: float | None = None
    impact_at_least: float | None = None
    each_between: list[float] | None = None
    policy: dict[str, Any] | None = None
    policy_file: str | None = None
    feasibility: Feasibility | None = None
    standings: tuple[Standing, ...] = ()
    data: Provenance | None = None
