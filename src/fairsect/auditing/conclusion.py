"""What one result concludes: a gap, no clear gap, or that the subgroups cannot be compared.

A result has several tests, and an audit several results. Any one of them errs 5% of the time,
so together they would accuse a fair model far more often. The conclusion therefore rests on a
weighted Bonferroni test over all of them. Only where that finds a gap do the single tests, which
are less strict, say who is behind it (as in Fisher's protected procedure).
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from fairsect._core.subgroups import Floats, Indices
from fairsect.analyses.like_for_like.results import PooledResult
from fairsect.auditing.results import (
    NotCovered,
    Pattern,
    Result,
    SelectedSubgroup,
    Subgroup,
    plain_number,
)
from fairsect.inference.evidence import Evidence
from fairsect.inference.gap_bounds import gap_bounds
from fairsect.meta.box import Interval
from fairsect.metrics.disaggregated import Disaggregated

# `gap_allowed` covers the subgroups with this share of the people. Smaller ones would make it say
# only that they are small.
COVERED_SHARE = 0.05
# How many of the largest it covers where fewer than two are so large.
COVERED_OTHERWISE = 3

R = TypeVar("R", bound=Result)


class NotRuledOut(NamedTuple):
    """The fields that say how large a gap remains possible, where none was found."""

    gap_allowed: float
    ratio_allowed: Interval | None
    not_covered: NotCovered


def with_conclusion(
    result: R, evidence: Evidence, *, alpha: float, broader_p_value: float | None = None
) -> R:
    """The result with its conclusion.

    Args:
        result: With each of its tests taken by itself.
        evidence: What it was made from.
        alpha: This result's share of the chance of a false finding.
        broader_p_value: The corrected p-value of the groups by fewer attributes, if any.
    """
    rates = evidence.rates
    if len(rates.included) < 2 or rates.unjudged or evidence.sampling.unavailable_reason:
        return replace(result, conclusion="cannot_compare")
    if rates.all_classes and result.p_value is None:
        return replace(result, conclusion="cannot_compare")
    is_breach = any(subgroup.four_fifths == "breach" for subgroup in _rated_groups(result))
    if is_breach or _shows_gap(result, evidence, broader_p_value, alpha):
        return replace(result, conclusion="gap")
    result = replace(_with_nothing_clear(result), conclusion="no_clear_gap")
    if evidence.method == "none":
        return result
    return replace(result, **not_ruled_out(evidence)._asdict())


def not_ruled_out(evidence: Evidence) -> NotRuledOut:
    rates = evidence.rates
    covered = large_subgroups(rates.people[rates.included], float(rates.people.sum()))
    bounds = gap_bounds(evidence, covered)
    return NotRuledOut(bounds.difference, bounds.ratio, _not_covered(rates, covered))


def large_subgroups(people: Floats, everyone: float) -> Indices:
    """Which of the subgroups with these sizes a bound on the gap should cover."""
    large = np.flatnonzero(people >= round(COVERED_SHARE * everyone, 6))
    return large if len(large) >= 2 else np.argsort(-people, kind="stable")[:COVERED_OTHERWISE]


def _not_covered(rates: Disaggregated, covered: Indices) -> NotCovered:
    is_left = rates.people > 0
    is_left[rates.included[covered]] = False
    people = float(rates.people[is_left].sum().round(6))
    return NotCovered(int(is_left.sum()), plain_number(people), people / float(rates.people.sum()))


def _shows_gap(
    result: Result, evidence: Evidence, broader_p_value: float | None, alpha: float
) -> bool:
    """Half of α goes to each subgroup against the rest, and the other tests share the other half.

    With two subgroups, those that compare them are one and the same test.
    """
    if result.is_all_classes:
        return result.p_value is not None and result.p_value <= alpha
    has_many = len(evidence.rates.included) > 2
    others = [result.p_value, broader_p_value] if has_many else []
    if isinstance(result, PooledResult) and result.disagreement:
        others.append(result.disagreement.p_value)
    p_values = [p_value for p_value in others if p_value is not None]
    if p_values and min(p_values) <= alpha / 2 / len(p_values):
        return True
    findings = [*result.findings, *filter(None, [result.other_end])]
    if not any(finding.clear for finding in findings):
        return False  # Not even by the less strict test.
    return bool(evidence.subgroup_tests(alpha / 2 if p_values else alpha).significant.any())


def _rated_groups(result: Result) -> list[SelectedSubgroup]:
    """The subgroups, and the groups by fewer attributes, that stand under the 80% rule."""
    levels = [result.subgroups, *(subset.subgroups for subset in result.subsets)]
    return [group for level in levels for group in level if isinstance(group, SelectedSubgroup)]


def _with_nothing_clear(result: R) -> R:
    """No single test counts as a finding unless the test of them all does. P-values stay."""

    def without_adverse_impact(groups: tuple[Subgroup, ...]) -> tuple[Subgroup, ...]:
        return tuple(
            replace(group, adverse_impact=False)
            if isinstance(group, SelectedSubgroup) and group.adverse_impact
            else group
            for group in groups
        )

    most, other_end = result.most_affected, result.other_end
    result = replace(
        result,
        findings=tuple(replace(finding, clear=False, also=()) for finding in result.findings),
        other_end=other_end and replace(other_end, clear=False, also=()),
        most_affected=most and replace(most, clear=False),
        hidden_intersection=None,
        pattern=result.pattern and Pattern("noise", True, ()),
        subgroups=without_adverse_impact(result.subgroups),
        subsets=tuple(
            replace(subset, subgroups=without_adverse_impact(subset.subgroups))
            for subset in result.subsets
        ),
    )
    if isinstance(result, PooledResult) and result.disagreement:
        return replace(result, disagreement=replace(result.disagreement, clear=False, strata=()))
    return result
