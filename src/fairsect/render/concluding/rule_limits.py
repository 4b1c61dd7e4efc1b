"""A rule's limit, whatever its kind, and the results that it was judged on."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum

from fairsect._core.text import matching
from fairsect.auditing.results import Result
from fairsect.inference.limits.verdict import Verdict, verdict_within
from fairsect.policy.cases import Case
from fairsect.policy.check import Check, RuleVerdict
from fairsect.render.concluding.selection import is_alarming, overarching


class LimitKind(Enum):
    """By the key that holds it."""

    SCORE = "at_most"
    NO_WORSE = "worse_by_at_most"
    IMPACT = "impact_at_least"
    RANGE = "each_between"


@dataclass(frozen=True)
class RuleLimit:
    kind: LimitKind
    # What is judged must lie between these. Only a range has two that are finite.
    floor: float
    ceiling: float
    meta: str | None
    baseline: str | None

    @classmethod
    def of(cls, rule: RuleVerdict) -> "RuleLimit | None":
        """None for a kind of rule that has only its own statement and reasons."""
        terms = rule.terms
        kind = next((kind for kind in LimitKind if kind.value in terms), None)
        if kind is None:
            return None
        limit = terms[kind.value]
        ends = {LimitKind.RANGE: limit, LimitKind.IMPACT: (limit, math.inf)}
        floor, ceiling = ends.get(kind, (-math.inf, limit))
        return cls(kind, floor, ceiling, terms.get("meta"), terms.get("baseline"))

    def nearest(self, figure: float) -> float:
        """The end of the limit that a figure must be told apart from."""
        if math.isinf(self.floor) or math.isinf(self.ceiling):
            return self.ceiling if math.isinf(self.floor) else self.floor
        return min(self.floor, self.ceiling, key=lambda end: abs(end - figure))

    def verdict_on(self, low: float, high: float) -> Verdict:
        """What an interval alone shows."""
        return verdict_within(self.floor, self.ceiling, low, high)

    def is_overturned(self, case: Case) -> bool:
        """Whether the rows that it left out could take a case past the limit."""
        if case.worst_case is None or case.decides_nothing:
            return False
        return self.verdict_on(case.worst_case, case.worst_case) == "fail"


def result_of(case: Case, check: Check, model: str | None = None) -> Result:
    """The result that a case rests on, or another `model`'s on the same topic."""
    alike = [each for each in check.every_result if each.topic_key == case.topic_key]
    return alike[matching(model or case.model, [each.model for each in alike])[0]]


def cases_beside_a_gap(check: Check) -> set[Hashable]:
    """The scopes of the cases whose result shows more than chance against some subgroup."""
    judged = {case.scope_key for rule in check.rules for case in rule.cases}
    return {r.scope_key for r in check.every_result if r.scope_key in judged and is_alarming(r)}


def has_new_gap(case: Case, check: Check, baseline: str | None) -> bool:
    """Whether a gap under the case's model may be new, and so cannot be said to remain."""
    if baseline is None:
        return False
    return bool(case.guard and case.guard.harms) or not is_alarming(
        result_of(case, check, baseline)
    )


def unguarded(check: Check) -> list[Result]:
    """The clear findings about a judged model, under a base metric that no rule limits."""
    cases = [case for rule in check.rules for case in rule.cases]
    models, limited = {c.model for c in cases}, {c.metric for c in cases}
    return [
        each
        for each in overarching(check)
        if each.model in models and each.metric not in limited and is_alarming(each)
    ]
