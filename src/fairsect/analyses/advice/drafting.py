"""Draft a policy from a recommendation and the user's limits.

Each limit makes one rule: `at_most` and `worse_by_at_most` on the recommended meta-metric,
`impact_at_least` on the selection rate, and `each_between` on calibration. Every rule gets a
rationale, which the user is asked to rewrite.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.text import as_tuple, find_position
from fairsect.analyses.advice.questions import HARM, PATTERN, RANGE_RATIONALE
from fairsect.analyses.advice.results import Recommendation
from fairsect.analyses.gate.policy import Policy, read_policy
from fairsect.auditing.direction import infer_direction
from fairsect.meta.part import checked_number
from fairsect.metrics.calibration import OBSERVED_OVER_EXPECTED
from fairsect.metrics.catalogue import read_metrics
from fairsect.table.design import Design

# The limits that are single numbers: a test of a valid value, and the same in words.
LIMITS: dict[str, tuple[Callable[[float], bool], str]] = {
    "at_most": (lambda limit: limit >= 0, "of 0 or more"),
    "worse_by_at_most": (lambda limit: limit >= 0, "of 0 or more"),
    "impact_at_least": (lambda limit: 0 < limit <= 1, "above 0 and up to 1, such as 0.8"),
}
# The metric of an `each_between` rule, and its default range: four-fifths, either way.
RANGE_METRIC = OBSERVED_OVER_EXPECTED.name
DEFAULT_RANGE = (0.8, 1.25)
GOOD_OUTCOME_RATIONALE = (
    "A ratio of an adverse decision cannot see a subgroup that is shut out where most people get "
    "that decision, so a rule of its own limits ratios of the good outcome."
)

_IMPACT_RATIONALE = "No subgroup may get the favourable decision far less often than another."
# The impact ratio under which a subgroup counts as shut out, as in the gate's guard.
_SHUT_OUT_RATIO = 0.5


def read_limits(given: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the limits that were given, and return them by their policy keys."""
    limits: dict[str, Any] = {
        name: checked_number(given[name], is_allowed, option_name(name), allowed)
        for name, (is_allowed, allowed) in LIMITS.items()
        if given.get(name) is not None
    }
    if given.get("each_between") is not None:
        limits["each_between"] = _read_range(given["each_between"])
    return limits


def metrics_to_read(
    advice: Recommendation, limits: Mapping[str, Any], options: Mapping[str, Any]
) -> list[Any]:
    """Return the base metrics that the policy will need, which decide how the rows are read."""
    return [*(_metric_for(key, advice) for key in limits), *as_tuple(options.get("metric"))]


def draft_policy(
    advice: Recommendation,
    limits: Mapping[str, Any],
    options: Mapping[str, Any],
    design: Design | None,
) -> Policy:
    """Return a policy with the audit's `options`, and a rule for each limit.

    `design` describes the user's columns, if they are known.
    """
    baseline = options.get("baseline")
    if "worse_by_at_most" in limits and baseline is None:
        raise FairsectError(
            f"{option_name('worse_by_at_most')} needs a model to compare with.",
            f"name it with {option_name('baseline')}.",
        )
    rules = [_draft_rule(key, limit, advice, baseline) for key, limit in limits.items()]
    if extra_rule := good_outcome_rule(advice, limits):
        rules.append(extra_rule)
    if baseline is not None and design:
        rules = [_without_baseline(rule, baseline, design) for rule in rules]
    if advice.adverse:
        options = {**options, "adverse": True}
    elif advice.answers.get("harm") == "denied" and _direction_is_known(options, design):
        options = {**options, "favourable": True}
    return read_policy({**options, "rule": rules}, known_options=options)


def good_outcome_rule(advice: Recommendation, limits: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return a second rule, if `at_most` limits the ratios of an adverse decision.

    Those ratios can miss a subgroup that is shut out. For example, being refused 100% of the time
    is only 1.08 times being refused 93% of the time. The second rule limits the good outcome.
    """
    if not (advice.adverse and advice.answers.get("gap") == "relative" and "at_most" in limits):
        return None
    if advice.metric in ("false_positive_rate", "equalized_odds"):
        return {
            "metric": "true_negative_rate",
            "meta": advice.meta,
            "at_most": limits["at_most"],
            "rationale": GOOD_OUTCOME_RATIONALE,
        }
    if advice.metric == "selection_rate" and "impact_at_least" not in limits:
        return {
            "metric": "selection_rate",
            "impact_at_least": _SHUT_OUT_RATIO,
            "rationale": GOOD_OUTCOME_RATIONALE,
        }
    return None


def _read_range(given: Any) -> list[float]:
    """Read two increasing numbers from a sequence, or from text such as "0.8,1.25"."""
    try:
        ends = given.split(",") if isinstance(given, str) else as_tuple(given)
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise FairsectError(
            f"{option_name('each_between')} cannot be {given!r}.",
            f"give two numbers that rise, as in {option_with('each_between', '0.8,1.25')}.",
        )
    return [low, high]


def _metric_for(limit_key: str, advice: Recommendation) -> str:
    if limit_key == "impact_at_least":
        return "selection_rate"
    if limit_key == "each_between":
        return RANGE_METRIC
    return advice.metric


def _draft_rule(
    limit_key: str, limit: Any, advice: Recommendation, baseline: Any
) -> dict[str, Any]:
    rule = {"metric": _metric_for(limit_key, advice), limit_key: limit}
    if limit_key == "impact_at_least":
        return rule | {"rationale": _IMPACT_RATIONALE}
    if limit_key == "each_between":
        return rule | {"rationale": RANGE_RATIONALE}
    if limit_key == "worse_by_at_most":
        rationale = f"A release must not widen the gaps. {_rationale(advice)}"
        return rule | {"meta": advice.meta, "baseline": baseline, "rationale": rationale}
    return rule | {"meta": advice.meta, "rationale": _rationale(advice)}


def _rationale(advice: Recommendation) -> str:
    """Restate the user's answers, and why the recommendation fits them."""
    answers, sentences = advice.answers, []
    # A rule on a score that makes no decision does not limit the harm that the user named.
    if "harm" in answers and all(metric.is_rate for metric in read_metrics(advice.metric)):
        sentences.append(f"The harm at stake: {HARM.meanings[answers['harm']]}.")
    if "pattern" in answers:
        sentences.append(f"The pattern to prevent: {PATTERN.meanings[answers['pattern']]}.")
    return " ".join([*sentences, *advice.why])


def _without_baseline(rule: dict[str, Any], baseline: Any, design: Design) -> dict[str, Any]:
    """Restrict a rule to the models other than the baseline, since only they await release."""
    models = design.models or design.measured
    baseline_name = models[find_position(baseline, models, "baseline model")]
    # A no-worse rule skips its baseline anyway. With no `model` key, it also takes future models.
    if "worse_by_at_most" in rule:
        return rule
    available = design.measured if "each_between" in rule else models
    candidates = [model for model in available if not _is_made_from(baseline_name, model)]
    return rule | {"model": candidates or None}


def _is_made_from(model: str, column: str) -> bool:
    """Whether a model is this column, or a cut-off on it such as "risk>=0.5"."""
    return model == column or model.startswith((f"{column}>=", f"{column}:top"))


def _direction_is_known(options: Mapping[str, Any], design: Design | None) -> bool:
    """Whether the columns leave no doubt about which decision is the benefit.

    With a column named `denied`, the answer "denied" does not say which way round the column is.
    """
    if design is None or design.multiclass:
        return False
    return infer_direction(options, design.models, design).harms is not None
