"""What the guard of a no-worse rule found, in plain words."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from fairsect._core.text import counted, matching_positions
from fairsect.analyses.audit.findings import top_level_results
from fairsect.analyses.gate.results import Case, Check, Guard, NewHarm, RuleVerdict
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.results import Result
from fairsect.inference.verdict import Verdict, verdict_within
from fairsect.metrics.metric import Metric
from fairsect.render.notation import count_people, format_gap, format_value
from fairsect.render.outline import (
    RenderOptions,
)
from fairsect.reporting.findings import has_clear_disparity
from fairsect.reporting.measures import Measure
from fairsect.reporting.phrases import Phrases, phrases_for

# MERGED from render.concluding.rule_limits:
# A rule's limit, whatever its kind, and the results that it was judged on.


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
    return alike[matching_positions(model or case.model, [each.model for each in alike])[0]]


def cases_beside_a_gap(check: Check) -> set[Hashable]:
    """The scopes of the cases whose result shows more than chance against some subgroup."""
    judged = {case.scope_key for rule in check.rules for case in rule.cases}
    return {
        r.scope_key for r in check.every_result if r.scope_key in judged and has_clear_disparity(r)
    }


def has_new_gap(case: Case, check: Check, baseline: str | None) -> bool:
    """Whether a gap under the case's model may be new, and so cannot be said to remain."""
    if baseline is None:
        return False
    return bool(case.guard and case.guard.harms) or not has_clear_disparity(
        result_of(case, check, baseline)
    )


def unguarded(check: Check) -> list[Result]:
    """The clear findings about a judged model, under a base metric that no rule limits."""
    cases = [case for rule in check.rules for case in rule.cases]
    models, limited = {c.model for c in cases}, {c.metric for c in cases}
    return [
        each
        for each in top_level_results(check)
        if each.model in models and each.metric not in limited and has_clear_disparity(each)
    ]


# MERGED from render.wording.new_harms:
# What the guard of a no-worse rule found, in plain words.


# Longer than other lists, since a group that was shut out may be any one of them.
_MOST_TOO_SMALL = 16
_HALF = "over half its chance of the good outcome"


def limit_of(limit: float, metric: Metric) -> str:
    return Measure("", metric, is_gap=True).limit(limit)


def demand(guard: Guard, metric: Metric, *, has_direction: bool) -> str | None:
    """What the guard asks, if it is on."""
    if guard.limit is None:
        return None
    further = "further behind" if has_direction else "further out"
    limited = f"no group may clearly be over {limit_of(guard.limit, metric)} {further}"
    return f"{limited} or lose {_HALF}" if guard.tests_halving else limited


def size_of(people: float, words: Phrases) -> str:
    """Under a condition it is not all of the group's people, and the rule has said which."""
    if not words.condition:
        return words.count(people)
    return f"{words.count(people) if words.clustered else count_people(people)} counted"


def distinct(harms: Sequence[NewHarm]) -> list[NewHarm]:
    """Without the groups that hold, or are part of, one whose harm is surer."""
    kept: list[NewHarm] = []
    for harm in harms:
        key = harm.key.items()
        if not any(key <= surer.key.items() or key >= surer.key.items() for surer in kept):
            kept.append(harm)
    return kept


def change(harm: NewHarm, case: Case, data: Provenance) -> str:
    """A group's rate before and after, beside everyone's: its own may not have moved at all."""
    metric, words = case.base_metric, phrases_for(data, case)
    before, after, overall_before, overall = (
        format_value(metric, value)
        for value in (harm.baseline_value, harm.value, harm.baseline_overall, harm.overall)
    )
    group = f"{words.name(harm.key)} ({size_of(harm.people, words)})"
    if harm.class_ != case.class_:
        group += f", for class {harm.class_},"
    return f"{group} goes from {before} to {after}, and everyone from {overall_before} to {overall}"


def failures(guard: Guard, case: Case, data: Provenance, options: RenderOptions) -> Iterator[str]:
    if guard.limit is None or not (harms := distinct(guard.failures)):
        return
    metric, words, (first, *others) = case.base_metric, phrases_for(data, case), harms
    side = "below" if first.side == "lower" else "above"
    yield f"{change(first, case, data)}."
    yield f"It is now {format_gap(metric, first.gap)} {side} the overall {metric.noun}."
    if first.beyond_limit:
        limit = limit_of(guard.limit, metric)
        yield f"That gap and its growth are both clearly over the limit of {limit}."
    else:
        yield f"It has clearly lost {_HALF}, and has under half of everyone's."
    if others:
        named = [words.name(harm.key) for harm in others]
        yield f"The guard also fails for {options.listed(named)}."


def too_small(
    guard: Guard, case: Case, data: Provenance, options: RenderOptions, withheld: int
) -> Iterator[str]:
    """`withheld` is the number of subgroups that the report may not name."""
    if guard.limit is None:
        return
    words, limit = phrases_for(data, case), limit_of(guard.limit, case.base_metric)
    options = replace(
        options, name_limit=options.name_limit and max(options.name_limit, _MOST_TOO_SMALL)
    )
    if named := [f"{words.name(g.key)} ({size_of(g.people, words)})" for g in guard.too_small]:
        harm = "that would fail the guard" if guard.tests_halving else f"of over {limit}"
        yield f"A new harm {harm} cannot be ruled out for {options.listed(named)}."
    if withheld:
        yield f"The guard can say little of the {counted(withheld, 'subgroup')} too small to name."
