"""Draft a policy from a recommendation and the user's limits, and try it on the user's data.

`draft_policy` makes one rule for each limit: `at_most` and `worse_by_at_most` on the recommended
meta-metric, `impact_at_least` on the selection rate, and `each_between` on calibration. Every rule
gets a rationale, which the user is asked to rewrite. `try_on_data` gives each rule's verdict.

`feasibility` says whether subgroups of the user's sizes can settle an `at_most` rule, whatever the
model. It is a power analysis by simulation, which keeps the sizes and replaces the outcomes.

- Can the rule pass? Samples are drawn from a perfectly fair model, in which every subgroup has the
  pooled rate. The rule can pass if the upper end of the score's interval is within the limit in at
  least 80% of the samples.
- Can the rule fail? Several very unfair models are tried. The rule can fail if the lower end of the
  interval is above the limit for any of them.

If the rule cannot pass, the simulation is repeated to find a sample size, a limit and a `min_size`
with which it would.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import Floats
from fairsect._core.text import as_tuple, find_position
from fairsect.analyses.advice.questions import HARM, PATTERN, RANGE_RATIONALE
from fairsect.analyses.advice.results import Advice, Feasibility, Recommendation, Standing
from fairsect.analyses.gate.compute import check_table, policy_settings
from fairsect.analyses.gate.policy import Policy, read_policy
from fairsect.analyses.gate.reasons import obstacle_clause
from fairsect.analyses.gate.report import CheckRedactor
from fairsect.analyses.gate.results import RuleVerdict
from fairsect.analyses.gate.rules.base import coverage_obstacle
from fairsect.analyses.gate.rules.score_limit import ScoreLimit
from fairsect.analyses.scores.compute import is_made_from
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.direction import infer_direction
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.settings import Settings
from fairsect.inference import draws
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits import min_sizes_to_try, rates_from_counts
from fairsect.inference.missing_data import cannot_exceed_one
from fairsect.inference.verdict import exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.meta.part import checked_number
from fairsect.metrics.calibration import OBSERVED_OVER_EXPECTED
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.reporting.redaction import Redactor
from fairsect.reporting.suppression import without_small_cells
from fairsect.reporting.withheld import ADVICE_NOTE
from fairsect.sources.inputs import Input
from fairsect.table.design import Design
from fairsect.table.sums import Table

# The share of a fair model's samples that must pass.
_POWER = 0.8
# The multiples of the user's sample that are tried.
GROWTH_FACTORS = (2, 4, 10, 30, 100, 1000)

_N_SAMPLES = 21
_N_SAMPLES_PER_GROWTH_FACTOR = 5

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
    "If most people get the adverse decision, a ratio of its rates can miss a subgroup that is "
    "shut out. So a second rule limits the ratios of the good outcome."
)

_IMPACT_RATIONALE = "No subgroup may get the favourable decision far less often than another."
# The impact ratio under which a subgroup counts as shut out, as in the gate's guard.
_SHUT_OUT_RATIO = 0.5

AdviceT = TypeVar("AdviceT", bound=Advice)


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
    candidates = [model for model in available if not is_made_from(baseline_name, model)]
    return rule | {"model": candidates or None}


def _direction_is_known(options: Mapping[str, Any], design: Design | None) -> bool:
    """Whether the columns leave no doubt about which decision is the benefit.

    With a column named `denied`, the answer "denied" does not say which way round the column is.
    """
    if design is None or design.multiclass:
        return False
    return infer_direction(options, design.models, design).harms is not None


def try_on_data(advice: AdviceT, policy: Policy, source: Input) -> AdviceT:
    """Return the advice with its `feasibility`, `standings` and `data` filled in.

    With `hide_below`, the figures leave out the small subgroups, and the verdicts cover everyone.
    """
    settings = policy_settings(policy, source.design, source.outcome_options)
    whole = source.read()
    below = settings.hide_below or 0
    shown = without_small_cells(whole, settings.metrics, below) or whole
    all_rates = list(settings.rates(shown))

    simulated = None
    if advice.at_most is not None:
        simulated = _feasibility_of_first_rule(policy, all_rates, shown.design, settings)

    run_check = partial(check_table, policy=policy, settings=settings, notes=())
    check = CheckRedactor(run_check, whole, settings.metrics).redacted(below) or run_check(whole)
    rules = check.rules
    if simulated:
        # The simulation is about the first rule, so the other rules are listed first.
        rules = (*rules[1:], rules[0])
    return replace(
        advice,
        feasibility=simulated,
        standings=tuple(_standing(rule) for rule in rules),
        data=_describe_data(whole, shown, all_rates, settings),
    )


def _standing(rule: RuleVerdict) -> Standing:
    """Summarise a rule's verdict. More rows settle a rule only if they settle all its cases."""
    needs = [case.rows_needed for case in rule.cases if case.verdict == "inconclusive"]
    rows_needed = None
    if rule.verdict == "inconclusive" and all(needs):
        rows_needed = max(rows for rows in needs if rows)
    harms = [harm for case in rule.cases if case.guard for harm in case.guard.harms]
    distinct_groups = {tuple(harm.key.items()): harm.key for harm in harms}
    return Standing(rule.statement, rule.verdict, rows_needed, tuple(distinct_groups.values()))


def _describe_data(
    whole: Table, shown: Table, all_rates: list[Disaggregated], settings: Settings
) -> Provenance:
    """Describe the rows that were read, with an account of any that are withheld."""
    if shown is whole:
        return provenance_of(whole, settings, all_rates)

    def describe(table: Table) -> Provenance:
        return provenance_of(table, settings, all_rates, [ADVICE_NOTE])

    redactor = Redactor(describe, whole, settings.metrics)
    return redactor.with_account(describe(shown), shown, settings.hide_below or 0)


def _feasibility_of_first_rule(
    policy: Policy, all_rates: Sequence[Disaggregated], design: Design, settings: Settings
) -> Feasibility | None:
    """Simulate the `at_most` rule, which is drafted first. Only a rate can be simulated."""
    rule = policy.rules[0]
    assert isinstance(rule, ScoreLimit)
    if not rule.metrics[0].is_rate:
        return None
    method = "auto" if settings.uncertainty == "none" else settings.uncertainty
    evidences = (
        Evidence(rates, method, settings.seed, settings.alpha)
        for rates in all_rates
        if rates.metric in rule.metrics and rates.model in rule.models(design)
    )
    return feasibility(evidences, rule.meta, rule.at_most)


def feasibility(evidences: Iterable[Evidence], meta: MetaMetric, limit: float) -> Feasibility:
    """Return the feasibility of the rule's hardest case. `evidences` has one item for each case."""
    simulations = []
    for evidence in evidences:
        rates = evidence.rates
        if not rates.supports(meta):
            continue
        _, why_no_score = rates.score(meta)
        if undefined := why_no_score or evidence.sampling.unavailable_reason:
            return Feasibility(
                *rates.scope_fields, can_pass=False, can_fail=False, undefined=undefined
            )
        simulation = _Simulation(evidence, meta)
        if obstacle := coverage_obstacle(rates):
            return Feasibility(
                *rates.scope_fields,
                can_pass=False,
                can_fail=simulation.can_fail(limit),
                obstacle=obstacle_clause(obstacle),
            )
        simulations.append(simulation)

    # One sample is enough to see which case has the widest interval.
    hardest = max(simulations, key=lambda simulation: simulation.fair_upper_ends(n_samples=1)[0])
    upper_ends = hardest.fair_upper_ends()
    pass_rate = _pass_rate(upper_ends, limit)
    rates = hardest.rates
    sizes = rates.people[rates.included]
    result = Feasibility(
        *rates.scope_fields,
        can_pass=pass_rate >= _POWER,
        can_fail=hardest.can_fail(limit),
        fair_passes=pass_rate,
        fair_upper_end=float(np.median(upper_ends)),
        smallest=rates.named(int(sizes.argmin())),
        smallest_people=float(sizes.min()),
    )
    if result.can_pass:
        return replace(result, rows_needed=1)
    others = [simulation for simulation in simulations if simulation is not hardest]
    return replace(
        result,
        rows_needed=_growth_needed(hardest, limit),
        limit_needed=_limit_needed(upper_ends, rates, meta),
        min_size_needed=_min_size_needed([hardest, *others], limit),
    )


class _Simulation:
    """The score's interval for one case, with the real subgroup sizes and simulated outcomes."""

    def __init__(self, evidence: Evidence, meta: MetaMetric) -> None:
        self.rates = evidence.rates
        self._evidence = evidence
        self._meta = meta
        self._count_model = evidence.count_model

    def fair_upper_ends(self, *, growth: int = 1, n_samples: int = _N_SAMPLES) -> Floats:
        """Return the interval's upper end in each sample from a fair model: shape (n_samples,).

        Each sample has `growth` times the user's rows.
        """
        sums = self.rates.sums[:, self.rates.included] * growth
        sampler = self._count_model.null_sampler(sums)
        rng = np.random.default_rng(self._evidence.seed)
        samples = sampler(self._count_model.counts_of(sums), rng, n_samples)
        return np.array([self._interval(counts)[1] for counts in samples])

    def can_pass_with_min_size(self, min_size: int, limit: float) -> bool:
        """Return whether a fair model would pass if the smaller subgroups were excluded."""
        rates = replace(self.rates, min_size=min_size)
        if rates.why_unscored(self._meta):
            return False
        upper_ends = _Simulation(self._evidence.for_rates(rates), self._meta).fair_upper_ends()
        return _pass_rate(upper_ends, limit) >= _POWER

    def can_fail(self, limit: float) -> bool:
        """Return whether any very unfair model, or the user's model, would fail."""
        observed = self._count_model.counts
        sizes = draws.rounded_sizes(observed).astype(float)
        samples = []
        for rates in _unfair_rates(sizes):
            successes = np.round(sizes * rates)
            samples.append(np.column_stack([successes, sizes - successes]))
        highest_lower_end = max(self._interval(counts)[0] for counts in [*samples, observed])
        return exceeds(highest_lower_end, limit)

    def _interval(self, counts: Floats) -> Interval:
        """Return the score's interval for counts of shape (included subgroups, outcomes)."""
        rates = rates_from_counts(self.rates, counts)
        value, _ = rates.score(self._meta)
        bounds = self._evidence.for_rates(rates).score_bounds(self._meta, value or 0.0)
        return bounds.interval or (0, math.inf)


def _unfair_rates(sizes: Floats) -> list[Floats]:
    """Return extreme rates for each pattern of disparity. Each array has the shape of `sizes`."""
    n_subgroups = len(sizes)
    # The largest subgroup has rank 0.
    ranks = np.argsort(np.argsort(-sizes))
    # The largest, second largest or smallest subgroup is at 1 and the rest at 0, or the reverse.
    isolated = [(ranks == rank).astype(float) for rank in (0, 1, n_subgroups - 1)]
    isolated += [1 - rates for rates in isolated]
    blocks = (ranks % 2).astype(float)
    even_spread = ranks / (n_subgroups - 1)
    geometric_spread = 0.5 ** (ranks + 1.0)
    return [*isolated, blocks, even_spread, 1 - even_spread, geometric_spread]


def _pass_rate(upper_ends: Floats, limit: float) -> float:
    return float(np.mean([not exceeds(end, limit) for end in upper_ends]))


def _growth_needed(simulation: _Simulation, limit: float) -> int | None:
    """Return the first of `GROWTH_FACTORS` at which a fair model would pass, if any."""
    for growth in GROWTH_FACTORS:
        ends = simulation.fair_upper_ends(growth=growth, n_samples=_N_SAMPLES_PER_GROWTH_FACTOR)
        if _pass_rate(ends, limit) >= _POWER:
            return growth
    return None


def _limit_needed(upper_ends: Floats, rates: Disaggregated, meta: MetaMetric) -> float | None:
    """Return the lowest limit that a fair model would pass, rounded up to two significant digits.

    The result is None if that limit is infinite, or so high that no model could break it.
    """
    end = float(np.quantile(upper_ends, _POWER, method="higher"))
    if not 0 < end < math.inf:
        return None
    scale = 10 ** (1 - math.floor(math.log10(end)))
    limit = float(math.ceil(end * scale) / scale)
    if limit >= 1 and cannot_exceed_one(rates, meta):
        return None
    return limit


def _min_size_needed(simulations: Sequence[_Simulation], limit: float) -> int | None:
    """Return the first `min_size` with which a fair model would pass in every case, if any."""
    for size in min_sizes_to_try([simulation.rates for simulation in simulations]):
        if all(simulation.can_pass_with_min_size(size, limit) for simulation in simulations):
            return size
    return None
