"""Advice as a whole: the recommendation, its policy, and what the user's data can settle."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairsect._core.errors import FairsectError, option_name, option_with
from fairsect._core.subgroups import Floats, NamedKey
from fairsect._core.text import as_tuple, find_position
from fairsect.analyses.advice.questions import HARM, PATTERN, RANGE_RATIONALE, Recommendation
from fairsect.analyses.gate.policy import Policy, read_policy
from fairsect.analyses.gate.results import RuleVerdict
from fairsect.analyses.gate.rules.base import untested
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.direction import infer_direction
from fairsect.inference import draws
from fairsect.inference.evidence import Evidence
from fairsect.inference.missing_data import cannot_exceed_one
from fairsect.inference.sample_size import min_sizes_to_try, rates_from_counts
from fairsect.inference.verdict import Verdict, exceeds
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.meta.part import checked_number
from fairsect.metrics.calibration import OBSERVED_OVER_EXPECTED
from fairsect.metrics.catalogue import read_metrics
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Scope
from fairsect.table.design import Design

# MERGED from advice.feasibility:
# Whether subgroups of these sizes can settle a rule at all, whatever the model.


TRIALS = 21
GROWTH = (2, 4, 10, 30, 100, 1000)
# The share of a fair model's samples that must pass.
RELIABLY = 0.8


@dataclass(frozen=True)
class Feasibility(Scope):
    """Of the rates that the rule covers, those whose sizes make it hardest to settle."""

    can_pass: bool
    can_fail: bool
    undefined: str | None = None
    # For a perfectly fair model: how often it passes, and its interval's typical upper end.
    fair_passes: float | None = None
    fair_upper_end: float | None = None
    # How many times the rows would let it pass reliably, if up to 1,000 times would.
    rows_needed: int | None = None
    smallest: NamedKey | None = None
    smallest_people: float | None = None
    # If it does not pass reliably: a limit, and a `min_size`, that were each tried and would do.
    limit_needed: float | None = None
    min_size_needed: int | None = None
    # Why no model would pass, whatever the sizes.
    obstacle: str | None = None


def feasibility(evidences: Iterable[Evidence], meta: MetaMetric, limit: float) -> Feasibility:
    candidates = []
    for evidence in (each for each in evidences if each.rates.takes(meta)):
        rates = evidence.rates
        if undefined := rates.score(meta)[1] or evidence.sampling.unavailable_reason:
            return Feasibility(
                *rates.scope_fields, can_pass=False, can_fail=False, undefined=undefined
            )
        trial = _Trial(evidence, meta)
        if obstacle := untested(rates):
            can_fail = exceeds(trial.highest_lower_end(), limit)
            return Feasibility(
                *rates.scope_fields, can_pass=False, can_fail=can_fail, obstacle=obstacle
            )
        candidates.append(trial)
    hardest = max(candidates, key=lambda trial: trial.upper_ends(1, 1)[0])
    ends = hardest.upper_ends(1, TRIALS)
    passes = _share_within(ends, limit)
    enough = (n for n in GROWTH if _share_within(hardest.upper_ends(n, 5), limit) >= RELIABLY)
    rates = hardest.rates
    smallest = int(rates.people[rates.included].argmin())
    can_pass = passes >= RELIABLY
    hardest_first = sorted(candidates, key=lambda trial: trial is not hardest)
    return Feasibility(
        *rates.scope_fields,
        can_pass=can_pass,
        can_fail=exceeds(hardest.highest_lower_end(), limit),
        fair_passes=passes,
        fair_upper_end=float(np.median(ends)),
        rows_needed=1 if can_pass else next(enough, None),
        smallest=rates.named(smallest),
        smallest_people=float(rates.people[rates.included[smallest]]),
        limit_needed=None if can_pass else _limit_needed(ends, rates, meta),
        min_size_needed=None if can_pass else _min_size_needed(hardest_first, limit),
    )


def _limit_needed(ends: Floats, rates: Disaggregated, meta: MetaMetric) -> float | None:
    """Rounded up to two digits. None if no limit that tests anything would do."""
    end = float(np.quantile(ends, RELIABLY, method="higher"))
    if not 0 < end < math.inf:
        return None
    scale = 10 ** (1 - math.floor(math.log10(end)))
    limit = float(math.ceil(end * scale) / scale)
    return None if limit >= 1 and cannot_exceed_one(rates, meta) else limit


def _min_size_needed(trials: Sequence["_Trial"], limit: float) -> int | None:
    for size in min_sizes_to_try([trial.rates for trial in trials]):
        if all(trial.passes_reliably_at(size, limit) for trial in trials):
            return size
    return None


def _share_within(ends: Floats, limit: float) -> float:
    return float(np.mean([not exceeds(end, limit) for end in ends]))


class _Trial:
    """Made-up outcomes for the same subgroups."""

    def __init__(self, evidence: Evidence, meta: MetaMetric) -> None:
        self._evidence, self._meta = evidence, meta
        self.rates, self._sampling, self._seed = evidence.rates, evidence.count_model, evidence.seed

    def upper_ends(self, growth: int, trials: int) -> Floats:
        sums = self.rates.sums[:, self.rates.included] * growth
        sampler, rng = self._sampling.null_sampler(sums), np.random.default_rng(self._seed)
        samples = sampler(self._sampling.counts_of(sums), rng, trials)
        return np.array([self._interval(counts)[1] for counts in samples])

    def passes_reliably_at(self, min_size: int, limit: float) -> bool:
        rates = replace(self.rates, min_size=min_size)
        if rates.why_unscored(self._meta):
            return False
        ends = _Trial(self._evidence.for_rates(rates), self._meta).upper_ends(1, TRIALS)
        return _share_within(ends, limit) >= RELIABLY

    def highest_lower_end(self) -> float:
        """Over the starkest models: each of the patterns, over the whole range of rates."""
        sizes = draws.rounded_sizes(self._sampling.counts).astype(float)
        by_size = np.argsort(np.argsort(-sizes))
        lone = [by_size == place for place in (0, 1, len(sizes) - 1)]
        even = by_size / (len(sizes) - 1)
        profiles = [
            *lone,
            *(~each for each in lone),
            by_size % 2,
            even,
            1 - even,
            0.5 ** (by_size + 1.0),
        ]
        hits = [np.round(sizes * rates) for rates in profiles]
        stark = [np.column_stack([each, sizes - each]) for each in hits]
        stark.append(self._sampling.counts)
        return max(self._interval(counts)[0] for counts in stark)

    def _interval(self, counts: Floats) -> Interval:
        rates = rates_from_counts(self.rates, counts)
        value = rates.score(self._meta)[0] or 0.0
        estimate = self._evidence.for_rates(rates).score_bounds(self._meta, value)
        return estimate.interval or (0, math.inf)


# MERGED from advice.drafting:
# Advice as a whole: the recommendation, its policy, and what the user's data can settle.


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
        name: checked_number(given[name], is_allowed, option_name(name), allowed)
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
        baseline = models[find_position(baseline, models, "baseline model")]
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
        or infer_direction(options, design.models, design).harms is None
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
