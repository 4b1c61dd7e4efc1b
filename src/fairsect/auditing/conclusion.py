"""Decide what one result concludes: a gap, no clear gap, or that no comparison is possible.

A result has several tests, and an audit has several results. If each test were run at 5%, a fair
model would be accused far more than 5% of the time. The conclusion therefore rests on a weighted
Bonferroni correction over all the tests. Only if that finds a gap do the individual tests, which
are less strict, say which groups are behind it. This is the logic of Fisher's protected procedure.

Finding no gap is not evidence of fairness, so such a result also reports the largest gap that its
confidence intervals still allow.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from fairsect._core.subgroups import Floats, Indices
from fairsect.auditing.results import (
    Finding,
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

# `gap_allowed` covers the subgroups with at least this share of the people. A bound that covered
# smaller subgroups would be so wide that it only reflected their size.
_MIN_COVERED_SHARE = 0.05
# If fewer than two subgroups are that large, it covers this many of the largest.
_FALLBACK_COVERED = 3

R = TypeVar("R", bound=Result)


class NotRuledOut(NamedTuple):
    """The fields of a `Result` that say how large a gap remains possible."""

    gap_allowed: float
    ratio_allowed: Interval | None
    not_covered: NotCovered


def with_conclusion(
    result: R,
    evidence: Evidence,
    *,
    alpha: float,
    marginal_p_value: float | None = None,
    heterogeneity_p_value: float | None = None,
) -> R:
    """Return the result with its `conclusion`, and with no finding marked clear unless it is "gap".

    Args:
        result: A result whose tests have each been run individually.
        evidence: The evidence that the result was made from.
        alpha: This result's share of the audit's family-wise error rate.
        marginal_p_value: The smallest corrected p-value of a group defined by fewer attributes.
        heterogeneity_p_value: For a pooled result, the p-value of the test that the gaps are the
            same in all strata.
    """
    rates = evidence.rates
    if len(rates.included) < 2 or rates.unjudged or evidence.sampling.unavailable_reason:
        return replace(result, conclusion="cannot_compare")
    if rates.all_classes and result.p_value is None:
        return replace(result, conclusion="cannot_compare")

    # With two subgroups, these first two tests would only repeat the test of one against the other.
    p_values = [result.p_value, marginal_p_value] if len(rates.included) > 2 else []
    p_values.append(heterogeneity_p_value)
    available = [p_value for p_value in p_values if p_value is not None]
    is_breach = any(group.four_fifths == "breach" for group in _selected_groups(result))
    if is_breach or _rejects_equality(result, evidence, available, alpha):
        return replace(result, conclusion="gap")

    result = replace(_without_clear_findings(result), conclusion="no_clear_gap")
    if evidence.method == "none":
        return result
    return replace(result, **not_ruled_out(evidence)._asdict())


def not_ruled_out(evidence: Evidence) -> NotRuledOut:
    """Return simultaneous confidence bounds on the gap between each large subgroup and the rest."""
    rates = evidence.rates
    covered = large_subgroups(rates.people[rates.included], float(rates.people.sum()))
    bounds = gap_bounds(evidence, covered)
    return NotRuledOut(bounds.difference, bounds.ratio, _not_covered(rates, covered))


def large_subgroups(people: Floats, everyone: float) -> Indices:
    """Return the positions in `people`, shaped (subgroup,), that a bound on the gap covers."""
    large = np.flatnonzero(people >= round(_MIN_COVERED_SHARE * everyone, 6))
    if len(large) >= 2:
        return large
    return np.argsort(-people, kind="stable")[:_FALLBACK_COVERED]


def _not_covered(rates: Disaggregated, covered: Indices) -> NotCovered:
    """Count the non-empty subgroups outside `covered`, which indexes the included subgroups."""
    is_uncovered = rates.people > 0
    is_uncovered[rates.included[covered]] = False
    people = float(rates.people[is_uncovered].sum().round(6))
    share = people / float(rates.people.sum())
    return NotCovered(int(is_uncovered.sum()), plain_number(people), share)


def _rejects_equality(
    result: Result, evidence: Evidence, other_p_values: list[float], alpha: float
) -> bool:
    """Run the weighted Bonferroni test over all of a result's tests.

    Half of `alpha` goes to the tests of each subgroup against the rest, and the other half is split
    evenly among `other_p_values`. If there are none, the subgroup tests get the whole of `alpha`.
    A distribution over all classes has only its test of equality.
    """
    if result.is_all_classes:
        return result.p_value is not None and result.p_value <= alpha
    if other_p_values and min(other_p_values) <= alpha / 2 / len(other_p_values):
        return True
    if not any(finding and finding.clear for finding in (*result.findings, result.other_end)):
        return False  # No subgroup is significant even at the less strict level.
    subgroup_alpha = alpha / 2 if other_p_values else alpha
    return bool(evidence.subgroup_tests(subgroup_alpha).significant.any())


def _selected_groups(result: Result) -> Iterator[SelectedSubgroup]:
    """Yield every group that the 80% rule applies to, in any subset of the attributes."""
    for groups in (result.subgroups, *(subset.subgroups for subset in result.subsets)):
        yield from (group for group in groups if isinstance(group, SelectedSubgroup))


def _without_clear_findings(result: R) -> R:
    """Return the result with nothing marked as significant. Its p-values are unchanged."""

    def not_clear(finding: Finding) -> Finding:
        return replace(finding, clear=False, also=())

    def without_adverse_impact(groups: tuple[Subgroup, ...]) -> tuple[Subgroup, ...]:
        return tuple(
            replace(group, adverse_impact=False)
            if isinstance(group, SelectedSubgroup) and group.adverse_impact
            else group
            for group in groups
        )

    return replace(
        result,
        findings=tuple(map(not_clear, result.findings)),
        other_end=not_clear(result.other_end) if result.other_end else None,
        most_affected=replace(result.most_affected, clear=False) if result.most_affected else None,
        hidden_intersection=None,
        pattern=Pattern("noise", sure=True, roles=()) if result.pattern else None,
        subgroups=without_adverse_impact(result.subgroups),
        subsets=tuple(
            replace(subset, subgroups=without_adverse_impact(subset.subgroups))
            for subset in result.subsets
        ),
    )
