"""Advice as a whole: the recommendation, its policy, and what the user's data can settle."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name, option_with
from fairsect._core.subgroups import NamedKey
from fairsect._core.text import as_tuple, find
from fairsect.advice.feasibility import Feasibility
from fairsect.advice.questions import HARM, PATTERN, RANGE_RATIONALE, Recommendation
from fairsect.auditing.direction import valence_of
from fairsect.auditing.results import Provenance
from fairsect.inference.limits.verdict import Verdict
from fairsect.meta.part import checked
from fairsect.metrics.calibration import OBSERVED_OVER_EXPECTED
from fairsect.metrics.catalogue import read_metrics
from fairsect.policy.check import RuleVerdict
from fairsect.policy.reading import Policy, read_policy
from fairsect.table.design import Design

# The options that each draft a rule, and what each may be.
LIMITS: dict[str, tuple[Callable[[float], bool], str]] = {
    "at_most": (lambda limit: limit >= 0, "of 0 or more"),
    "worse_by_at_most": (lambda limit: limit >= 0, "of 0 or more"),
    "impact_at_least": (lambda limit: 0 < limit <= 1, "above 0 and up to 1, such as 0.8"),
}
RANGE_METRIC = OBSERVED_OVER_EXPECTED.name
# For a score, unless the user gives another: four-fifths, either way.
USUAL_RANGE = (0.8, 1.25)
GOOD_OUTCOME_RATIONALE = (
    "A ratio of an adverse decision cannot see a subgroup that is shut out where most people get "
    "that decision, so a rule of its own limits ratios of the good outcome."
)
# The impact ratio under which a subgroup is shut out, as for the guard.
_SHUT_OUT = 0.5


@dataclass(frozen=True)
class Standing:
    """A drafted rule's verdict on the data at hand, and the rows that its hardest case needs."""

    rule: str
    verdict: Verdict
    rows_needed: int | None
    # The groups that are clearly further from the overall rate than under the baseline.
    new_gaps: tuple[NamedKey, ...] = ()


@dataclass(frozen=True)
class Advice(Recommendation):
    # Where there are limits.
    at_most: float | None = None
    worse_by_at_most: float | None = None
    impact_at_least: float | None = None
    each_between: list[float] | None = None
    policy: dict[str, Any] | None = None
    policy_file: str | None = None
    # Where there is data too. The first is about `at_most`, and the second about every rule.
    feasibility: Feasibility | None = None
    standings: tuple[Standing, ...] = ()
    data: Provenance | None = None


def read_limits(given: Mapping[str, Any]) -> dict[str, Any]:
    limits: dict[str, Any] = {
        name: checked(given[name], is_allowed, option_name(name), allowed)
        for name, (is_allowed, allowed) in LIMITS.items()
        if given.get(name) is not None
    }
    if (ends := given.get("each_between")) is not None:
        limits["each_between"] = _read_range(ends)
    return limits


def _read_range(given: Any) -> list[float]:
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else as_tuple(given))
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise FairsectError(
            f"{option_name('each_between')} cannot be {given!r}.",
            f"give two numbers that rise, as in {option_with('each_between', '0.8,1.25')}.",
        )
    return [low, high]


def metrics_of(
    advice: Recommendation, limits: Mapping[str, Any], options: Mapping[str, Any]
) -> list[Any]:
    """The base metrics of the policy that will be drafted, which decide how the rows are read."""
    return [*(_metric_of(name, advice) for name in limits), *as_tuple(options.get("metric"))]


def _metric_of(limit: str, advice: Recommendation) -> str:
    fixed = {"impact_at_least": "selection_rate", "each_between": RANGE_METRIC}
    return fixed.get(limit, advice.metric)


def draft_policy(
    advice: Recommendation,
    limits: Mapping[str, Any],
    options: Mapping[str, Any],
    design: Design | None,
) -> Policy:
    """With a baseline, every rule judges the other models: it is they that await release."""
    baseline = options.get("baseline")
    if "worse_by_at_most" in limits and baseline is None:
        raise FairsectError(
            f"{option_name('worse_by_at_most')} needs a model to compare with.",
            f"name it with {option_name('baseline')}.",
        )
    why, scored = _rationale(advice), {"meta": advice.meta}
    kinds: dict[str, dict[str, Any]] = {
        "at_most": scored | {"rationale": why},
        "worse_by_at_most": scored
        | {"baseline": baseline, "rationale": f"A release must not widen the gaps. {why}"},
        "impact_at_least": {
            "rationale": "No subgroup may get the favourable decision far less often than another.",
        },
        "each_between": {"rationale": RANGE_RATIONALE},
    }
    rules = [
        kinds[name] | {"metric": _metric_of(name, advice), name: limit}
        for name, limit in limits.items()
    ]
    if second := good_outcome_rule(advice, limits):
        rules.append(second)
    if baseline is not None and design:
        models = design.models or design.measured
        baseline = models[find(baseline, models, "baseline model")]
        # A no-worse rule leaves out its baseline by itself, and so can take other models later.
        for rule in (rule for rule in rules if "worse_by_at_most" not in rule):
            judged = design.measured if "each_between" in rule else models
            rule["model"] = [model for model in judged if not _is_of(baseline, model)] or None
    if advice.adverse:
        options = {**options, "adverse": True}
    elif advice.answers.get("harm") == "denied" and not _leaves_direction_open(options, design):
        options = {**options, "favourable": True}
    return read_policy({**options, "rule": rules}, options)


def good_outcome_rule(advice: Recommendation, limits: Mapping[str, Any]) -> dict[str, Any] | None:
    """What a relative `at_most` on an adverse decision needs beside it: 100% is near to 93%."""
    if not (advice.adverse and advice.answers.get("gap") == "relative" and "at_most" in limits):
        return None
    rule = {"rationale": GOOD_OUTCOME_RATIONALE}
    if advice.metric in ("false_positive_rate", "equalized_odds"):
        limit = {"meta": advice.meta, "at_most": limits["at_most"]}
        return rule | {"metric": "true_negative_rate"} | limit
    if advice.metric == "selection_rate" and "impact_at_least" not in limits:
        return rule | {"metric": "selection_rate", "impact_at_least": _SHUT_OUT}
    return None


def _rationale(advice: Recommendation) -> str:
    answers, sentences = advice.answers, []
    # A rule on a score that makes no decision does not limit the harm that was named.
    if "harm" in answers and all(metric.is_rate for metric in read_metrics(advice.metric)):
        sentences.append(f"The harm at stake: {_continued(HARM.choices[answers['harm']])}")
    if "pattern" in answers:
        pattern = PATTERN.choices[answers["pattern"]]
        sentences.append(f"The pattern to prevent: {_continued(pattern)}")
    return " ".join([*sentences, *advice.why])


def _is_of(model: str, column: str) -> bool:
    """Whether a model is this column, or a cut of it."""
    return model == column or model.startswith((f"{column}>=", f"{column}:top"))


def _leaves_direction_open(options: Mapping[str, Any], design: Design | None) -> bool:
    """With a column such as `denied`, the answer "denied" does not say which way round it is."""
    return (
        design is None
        or design.multiclass
        or valence_of(options, design.models, design).harms is None
    )


def standing_of(rule: RuleVerdict) -> Standing:
    needs = [case.rows_needed for case in rule.cases if case.verdict == "inconclusive"]
    can_settle = rule.verdict == "inconclusive" and all(needs)
    harms = (harm for case in rule.cases if case.guard for harm in case.guard.harms)
    groups = {tuple(harm.key.items()): harm.key for harm in harms}
    rows_needed = max(filter(None, needs)) if can_settle else None
    return Standing(rule.statement, rule.verdict, rows_needed, tuple(groups.values()))


def _continued(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
