"""What a check's report must point out beside the verdicts, decided as data.

A pass says only that the limits are met. These functions find what it could hide: a significant
gap that a rule allows, a gap in a metric that no rule limits, and a group that is newly harmed by
less than the guard's limit.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from fairsect._core.text import matching_positions
from fairsect.analyses.audit.findings import top_level_results
from fairsect.analyses.gate.results import Case, Check, NewHarm, RuleVerdict
from fairsect.auditing.results import Result
from fairsect.reporting.findings import has_clear_disparity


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
