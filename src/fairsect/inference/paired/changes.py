"""Changes from a baseline to a model on the same rows: in a score, in a rate and in a gap.

`score_change` has two intervals for score(model) − score(baseline):

- The *unpaired* interval uses only the two separate intervals, [l₁, u₁] and [l₂, u₂]. It runs from
  l₁ − u₂ to u₁ − l₂, and holds under any dependence between the models.
- The *paired* interval uses the models' joint decisions (see `score_bounds`). It is approximate,
  and is usually much narrower.

Where a paired method applies, the result is the intersection of the two. Otherwise it is the
unpaired interval, with a note that says why.

The other methods are approximate, and each has a conservative fallback for unpaired models:

- `significant_rate_changes` finds the subgroups whose rate changed, by Bonett–Price intervals.
  `is_levelling_down` uses it to detect a model that is fairer only because some are worse off.
- `gap_changes` bounds the change in each subgroup's gap from the overall rate, by profile
  likelihood and MOVER. The gate's guard uses it.
- `significantly_higher_pairs` compares overall rates, such as accuracies, by McNemar's test.

Joint counts are shaped (subgroup, 2, 2). Among a subgroup's n people, n₁₀ are hits under the model
only (cell [0, 1]), and n₀₁ are hits under the baseline only (cell [1, 0]).
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from fairsect._core.arrays import z_critical
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices
from fairsect._core.text import quote
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.model_pair import ModelPair
from fairsect.inference.paired.score_bounds import paired_interval, why_no_paired_method
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.subgroup_bounds import gaps_from_overall
from fairsect.inference.verdict import Basis, RawScore
from fairsect.meta import MetaMetric
from fairsect.meta.box import Interval
from fairsect.meta.profile import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Side
from fairsect.table.statistics import WEIGHT
from fairsect.table.sums import Table

_WEAKEST_BASIS_FIRST: tuple[Basis, ...] = ("approximate", "simulated", "exact")

# The bisection steps that locate an end of a profile-likelihood interval.
_BISECTIONS = 24


@dataclass(frozen=True)
class Change(RawScore):
    """One model's score minus another's. If it is not `paired`, `interval_note` says why."""

    paired: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class RateChanges:
    """The model's rates minus the baseline's, with intervals, for the subgroups at `places`."""

    places: Indices
    values: Floats
    low: Floats
    high: Floats

    def are_all_losses(self, worse: Side) -> bool:
        """Return whether there is any change, and all changes are toward the worse side."""
        rises = self.values > 0
        losses = rises if worse == "higher" else ~rises
        return bool(len(losses) and losses.all())


@dataclass(frozen=True, eq=False)
class GapChanges:
    """Gaps from the overall rate, for the subgroups that are included under both models.

    `gaps` and `changes` are shaped (3, subgroup): the lower end, the value and the upper end.

    Attributes:
        places: The subgroups' positions.
        gaps: Each subgroup's rate minus the overall rate, under the model.
        changes: Those gaps minus the same gaps under the baseline.
    """

    places: Indices
    gaps: Floats
    changes: Floats


def score_change(pair: ModelPair, meta: MetaMetric, alpha: float) -> Change:
    """Return the model's score minus the baseline's, with a 1 − alpha interval."""
    raw_scores = {}
    for evidence in (pair.model, pair.baseline):
        value, undefined = evidence.rates.score(meta)
        raw_scores[evidence] = evidence.with_interval(meta, value, undefined, alpha / 2)
    return score_changes([pair], meta, alpha, raw_scores)[0]


def score_changes(
    pairs: Sequence[ModelPair],
    meta: MetaMetric,
    alpha: float,
    raw_scores: Mapping[Evidence, RawScore],
) -> list[Change]:
    """Return `score_change` for several pairs that have the same base metric and stratum.

    Args:
        pairs: The pairs of models.
        meta: The meta-metric.
        alpha: One minus the level of each paired interval. The caller corrects it for the number
            of pairs.
        raw_scores: Each model's score, with intervals that hold simultaneously over the models.
    """
    why_unpaired = {
        pair: raw_scores[pair.model].undefined
        or raw_scores[pair.baseline].undefined
        or pair.why_unpaired_under(meta)
        or why_no_paired_method(meta, pair.model.rates.profile, alpha)
        for pair in pairs
    }
    paired = _paired_intervals([pair for pair in pairs if not why_unpaired[pair]], meta, alpha)
    return [_build_change(pair, raw_scores, paired.get(pair), why_unpaired[pair]) for pair in pairs]


def missing_data_widening(pair: ModelPair, meta: MetaMetric, alpha: float) -> float:
    """Return how much wider the paired interval would be if every left-out row were discordant.

    Half of those rows are added to each of the two discordant cells.
    """
    model, baseline = pair.model.rates, pair.baseline.rates
    included = model.included
    # With clusters, a person may have lost one row of many, so rows are counted instead of people.
    left_out = [
        rates.left_out.totals[WEIGHT, included] for rates in (model, baseline) if rates.left_out
    ]
    per_observed_row = np.sum(left_out, axis=0) / model.denominators[included]
    added = per_observed_row * pair.counts.sum(axis=(1, 2))
    discordant = added[:, None, None] * (1 - np.eye(2)) / 2
    cells = np.array([pair.counts, pair.counts + discordant])
    low, high = paired_interval(meta, model.profile, cells, alpha, pair.model.seed)
    observed_width, worst_width = (high - low).tolist()
    return float(max(worst_width - observed_width, 0))


def significant_rate_changes(pair: ModelPair, alpha: float) -> RateChanges:
    """Return the subgroups whose Bonferroni-corrected interval for the change in rate excludes 0.

    The subgroup whose interval is furthest from 0 comes first.
    """
    model, baseline = pair.model.rates, pair.baseline.rates
    places = np.intersect1d(model.included, baseline.included)
    if model.all_classes or pair.model.method == "none" or not len(places):
        return RateChanges(places[:0], np.empty(0), np.empty(0), np.empty(0))
    values = model.shares[places, 0] - baseline.shares[places, 0]
    error = alpha / len(places)
    if pair.why_unpaired:
        low, high = _unpaired_interval(pair, places, error)
    else:
        low, high = bonett_price_interval(pair.counts, error)
    distance_from_zero = np.maximum(low, -high)
    n_significant = np.count_nonzero(distance_from_zero > 0)
    order = np.argsort(-distance_from_zero, kind="stable")[:n_significant]
    low, high = np.minimum(low, values), np.maximum(high, values)
    return RateChanges(places[order], values[order], low[order], high[order])


def bonett_price_interval(counts: Floats, error: float) -> Ends:
    """Return the two-sided adjusted Wald interval for each subgroup's paired change in rate.

    This is the interval of Bonett and Price (2012), with the variance taken under the hypothesis of
    no change: (n₁₀ − n₀₁ ± z·√(n₁₀ + n₀₁ + 2)) / (n + 2).
    """
    sizes, up, down = counts.sum(axis=(1, 2)) + 2, counts[:, 0, 1], counts[:, 1, 0]
    margin = z_critical(error / 2) * np.sqrt(up + down + 2)
    return np.maximum((up - down - margin) / sizes, -1), np.minimum((up - down + margin) / sizes, 1)


def is_levelling_down(pair: ModelPair, meta: MetaMetric, worse: Side | None, alpha: float) -> bool:
    """Return whether the model levels down from its baseline.

    It does if it is fairer mainly through its losses, some subgroup is significantly worse off,
    and no subgroup is significantly better off. `worse` is the harmful direction of the rate. If
    that is unknown, the answer is no.
    """
    return (
        worse is not None
        and is_fairer_by_levelling_down(meta, pair.model.rates, pair.baseline.rates, worse)
        and significant_rate_changes(pair, alpha).are_all_losses(worse)
    )


def is_fairer_by_levelling_down(
    meta: MetaMetric, model: Disaggregated, than: Disaggregated, worse: Side
) -> bool:
    """Return whether a model has a lower score mainly because it makes some subgroups worse off.

    Every subgroup is given the worse of its two rates, which keeps the model's losses and drops its
    gains. The answer is yes if those rates achieve over half of the improvement in the score. This
    uses point estimates only.
    """
    model, than = model.for_meta_metrics([meta]), than.for_meta_metrics([meta])
    score, other_score = model.score(meta)[0], than.score(meta)[0]
    if score is None or other_score is None or not np.array_equal(model.included, than.included):
        return False
    if not score + ROUNDING < other_score:
        return False
    worse_of = np.maximum if worse == "higher" else np.minimum
    losses_only = replace(model.profile, shares=worse_of(model.profile.shares, than.profile.shares))
    return float(meta.evaluate(losses_only)) < (score + other_score) / 2


def gap_changes(pair: ModelPair, error: float) -> GapChanges:
    """Bound each subgroup's gap from the overall rate, and its change since the baseline.

    Each end has the one-sided error probability `error`. A gap is (1 − the subgroup's share) ×
    (the subgroup's rate − the rest's rate). The changes in those two rates get profile-likelihood
    intervals, which are combined by MOVER (Zou and Donner, 2008).

    Counts that cannot be paired are assumed to disagree as much as possible. For other metrics, the
    margins of the two gaps are added, which holds under any correlation.
    """
    model, baseline = pair.model, pair.baseline
    places, in_model, in_baseline = np.intersect1d(
        model.rates.included, baseline.rates.included, return_indices=True
    )
    if len(places) < 2 or model.sampling.unavailable_reason or baseline.sampling.unavailable_reason:
        return GapChanges(places[:0], np.empty((3, 0)), np.empty((3, 0)))
    gaps = gaps_from_overall(model, error)[:, in_model]
    baseline_gaps = gaps_from_overall(baseline, error)[:, in_baseline]
    if not pair.why_unpaired:
        below, above = _gap_change_margins(pair.counts, model, in_model, error)
    elif isinstance(model.sampling, CountModel):
        counts = _most_discordant_counts(
            model.count_model.counts[in_model], baseline.count_model.counts[in_baseline]
        )
        below, above = _gap_change_margins(counts, model, in_model, error)
    else:
        below, above = np.diff(gaps, axis=0) + np.diff(baseline_gaps, axis=0)[::-1]
    change = gaps[1] - baseline_gaps[1]
    return GapChanges(places, gaps, np.stack([change - below, change, change + above]))


def profile_likelihood_margins(counts: Floats, error: float) -> Ends:
    """Return the profile-likelihood margins below and above each subgroup's paired change in rate.

    The counts are trinomial: up, down or unchanged. An end of the interval is the change at which
    the profile log-likelihood is z²/2 below its maximum, for the one-sided `error`.
    """
    sizes = counts.sum(axis=(1, 2))
    up, down = counts[:, 0, 1] / sizes, counts[:, 1, 0] / sizes
    max_divergence = z_critical(error) ** 2 / (2 * sizes)
    # The margin below is the margin above with the models swapped.
    return _margin_above(down, up, max_divergence), _margin_above(up, down, max_divergence)


def significantly_higher_pairs(
    table: Table, models: Sequence[Evidence], alpha: float
) -> Iterator[tuple[str, str]]:
    """Yield (higher, lower) names for each pair of models whose overall rates differ significantly.

    A pair gets McNemar's test, Bonferroni-corrected for the number of pairs. Models that cannot
    be paired differ only if their simultaneous Clopper–Pearson intervals are disjoint.
    """
    if len(models) < 2:
        return
    intervals = {model: _overall_interval(model, alpha / len(models)) for model in models}
    z = z_critical(alpha / math.comb(len(models), 2) / 2)
    highest_first = sorted(models, key=lambda model: -(model.rates.overall or 0))
    for higher, lower in combinations(highest_first, 2):
        pair = ModelPair.in_table(table, higher, lower)
        if pair.why_unpaired:
            is_significant = intervals[higher][0] > intervals[lower][1]
        else:
            difference = (higher.rates.overall or 0) - (lower.rates.overall or 0)
            is_significant = difference > z * _mcnemar_standard_error(pair)
        if is_significant:
            yield higher.rates.model, lower.rates.model


def _paired_intervals(
    pairs: Sequence[ModelPair], meta: MetaMetric, alpha: float
) -> dict[ModelPair, Interval]:
    """Return the paired intervals, with one call for all pairs with the same subgroup sizes."""
    pairs_by_sizes = defaultdict(list)
    for pair in pairs:
        pairs_by_sizes[pair.model.rates.denominators.tobytes()].append(pair)
    intervals = {}
    for batch in pairs_by_sizes.values():
        first, cells = batch[0].model, np.array([pair.counts for pair in batch])
        lows, highs = paired_interval(meta, first.rates.profile, cells, alpha, first.seed)
        for pair, low, high in zip(batch, lows.tolist(), highs.tolist(), strict=True):
            shift = _shift_for_unequal_sizes(pair, meta)
            intervals[pair] = low + shift, high + shift
    return intervals


def _shift_for_unequal_sizes(pair: ModelPair, meta: MetaMetric) -> float:
    """Return the baseline's score at the model's subgroup sizes, minus its score at its own sizes.

    The paired methods score both models at the model's sizes. The baseline's sizes differ from
    those if the two models are missing different decisions, and this shift corrects for that.
    """
    baseline, model_sizes = pair.baseline.rates.profile, pair.model.rates.profile.sizes
    if np.array_equal(baseline.sizes, model_sizes):
        return 0
    unsmoothed = meta.unsmoothed()[0]
    at_model_sizes = float(unsmoothed.evaluate(replace(baseline, sizes=model_sizes)))
    at_own_sizes = float(unsmoothed.evaluate(baseline))
    return at_model_sizes - at_own_sizes if math.isfinite(at_own_sizes) else 0


def _build_change(
    pair: ModelPair,
    raw_scores: Mapping[Evidence, RawScore],
    paired: Interval | None,
    why_unpaired: str | None,
) -> Change:
    """Subtract the two scores, and intersect the unpaired interval with any `paired` one."""
    first, second = raw_scores[pair.model], raw_scores[pair.baseline]
    name, description = first.meta, first.description
    if first.value is None or second.value is None:
        unscored = pair.model if first.value is None else pair.baseline
        reason = Why.UNSCORED(model=quote(unscored.rates.model), why=raw_scores[unscored].undefined)
        return Change(name, description, None, reason)
    if math.isinf(first.value) and math.isinf(second.value):
        return Change(name, description, None, Why.BOTH_SCORES_INFINITE())
    value = first.value - second.value
    if abs(value) <= ROUNDING:
        value = 0.0
    if first.interval is None or second.interval is None:
        unbounded = second if first.interval else first
        note = unbounded.interval_note or why_unpaired
        return Change(name, description, value, None, interval_note=note)

    lows = [-math.inf, first.interval[0] - second.interval[1]]
    highs = [math.inf, first.interval[1] - second.interval[0]]
    bases = {first.interval_basis, second.interval_basis}
    if paired:
        lows.append(paired[0])
        highs.append(paired[1])
        bases.add("approximate")
    # The difference of two infinite ends is NaN, and bounds nothing.
    interval = min(float(np.nanmax(lows)), value), max(float(np.nanmin(highs)), value)
    basis = next(basis for basis in _WEAKEST_BASIS_FIRST if basis in bases)
    return Change(
        name, description, value, None, interval, basis, why_unpaired, paired=bool(paired)
    )


def _unpaired_interval(pair: ModelPair, places: Indices, error: float) -> Ends:
    """Bound each change in rate by the ends of the two models' Bonferroni-corrected intervals."""
    low, high = pair.model.sampling.subgroup_intervals(error / 2)
    baseline_low, baseline_high = pair.baseline.sampling.subgroup_intervals(error / 2)
    return (low - baseline_high)[places], (high - baseline_low)[places]


def _gap_change_margins(counts: Floats, model: Evidence, places: Indices, error: float) -> Ends:
    """Return the MOVER margins below and above the change in each gap, from joint counts."""
    shares = model.rates.profile.population_shares[places]
    shares = shares / shares.sum()
    rest = _joint_counts_of_rest(counts, shares) / model.sampling.pooled_inflation
    below, above = profile_likelihood_margins(counts, error)
    rest_below, rest_above = profile_likelihood_margins(rest, error)
    combine = np.add if model.method == "exact" else np.hypot
    return (1 - shares) * combine(below, rest_above), (1 - shares) * combine(above, rest_below)


def _joint_counts_of_rest(counts: Floats, shares: Floats) -> Floats:
    """For each subgroup, return the pooled joint counts of all the other subgroups.

    The others are weighted by their population `shares` s, and the result is scaled to their
    effective sample size, (Σs)² / Σ(s² / n).
    """
    sizes = counts.sum(axis=(1, 2))
    weighted, terms = counts * (shares / sizes)[:, None, None], shares**2 / sizes
    rest_sizes = (1 - shares) ** 2 / np.maximum(terms.sum() - terms, 1e-300)
    scale = rest_sizes / (1 - shares)
    rest: Floats = np.maximum(weighted.sum(axis=0) - weighted, 0) * scale[:, None, None]
    return rest


def _most_discordant_counts(first: Floats, second: Floats) -> Floats:
    """Return the joint counts in which two models with these counts disagree most.

    This is the lower Fréchet bound, P(both) = max(p + q − 1, 0). It maximises the variance of the
    difference, and so is conservative whatever the true pairing. It is the true pairing if one
    model selects nobody. The arguments are shaped (subgroup, 2).
    """
    sizes = np.minimum(first.sum(axis=1), second.sum(axis=1))
    p, q = first[:, 0] / first.sum(axis=1), second[:, 0] / second.sum(axis=1)
    both = np.maximum(p + q - 1, 0)
    cells = np.stack([both, p - both, q - both, 1 - p - q + both], axis=-1)
    joint: Floats = (np.maximum(cells, 0) * sizes[:, None]).reshape(-1, 2, 2)
    return joint


def _margin_above(up: Floats, down: Floats, max_divergence: Floats) -> Floats:
    """Find the upper profile-likelihood margin of up − down by bisection.

    `up` and `down` are the observed shares of the two discordant cells. The loss of log-likelihood
    per person is the Kullback–Leibler divergence of the fitted shares from the observed shares.
    """
    from scipy.special import rel_entr  # Slow to import.

    observed = np.stack([up, down, np.maximum(1 - up - down, 0)])
    low, high = up - down, np.ones_like(up)
    for _ in range(_BISECTIONS):
        change = (low + high) / 2
        # Given this change, the maximum-likelihood share that goes down solves a quadratic.
        linear = (2 - up + down) * change - up - down
        root = np.sqrt(np.maximum(linear**2 + 8 * down * change * (1 - change), 0))
        fitted_down = (root - linear) / 4
        fitted = np.stack([fitted_down + change, fitted_down, 1 - 2 * fitted_down - change])
        is_inside = rel_entr(observed, np.maximum(fitted, 1e-300)).sum(axis=0) <= max_divergence
        low, high = np.where(is_inside, change, low), np.where(is_inside, high, change)
    margin: Floats = high - (up - down)
    return margin


def _overall_interval(model: Evidence, alpha: float) -> tuple[float, float]:
    """Return the Clopper–Pearson interval for the pooled rate of the included subgroups."""
    sampling = model.count_model
    low, high = clopper_pearson(sampling.pooled_counts(sampling.sums), alpha)
    return float(low[0]), float(high[0])


def _mcnemar_standard_error(pair: ModelPair) -> float:
    """Return the standard error of the difference in overall rates, if there is no difference.

    It is √Σ(s / n)²(n₁₀ + n₀₁) over the subgroups, where s is a subgroup's share of the population.
    Two discordant people are added in all, as in the Bonett–Price interval.
    """
    counts, rates = pair.counts, pair.model.rates
    sizes, discordant = counts.sum(axis=(1, 2)), counts[:, 0, 1] + counts[:, 1, 0]
    shares = rates.denominators[rates.included] / rates.denominators.sum()
    added = 2 * sizes / sizes.sum()
    return float(np.sqrt(np.sum((shares / sizes) ** 2 * (discordant + added))))
