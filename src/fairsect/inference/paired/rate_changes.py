"""The difference of two models' scores: paired where a recipe applies, and else the wider kind."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fairsect._core.arrays import z_above
from fairsect._core.subgroups import Floats, Indices
from fairsect.inference.counts import Ends, clopper_pearson
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.model_pair import ModelPair
from fairsect.inference.sampling.counts import CountModel
from fairsect.inference.subgroup_bounds import gaps_from_overall
from fairsect.meta import MetaMetric
from fairsect.meta.arrays import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.metric import Side
from fairsect.table.sums import Table

# MERGED from inference.paired.rate_changes:
# The subgroups whose own rate clearly differs between two models, and levelling down.


@dataclass(frozen=True, eq=False)
class RateChanges:
    """The model's rates minus the baseline's, at these `places` among the stratum's subgroups."""

    places: Indices
    values: Floats
    low: Floats
    high: Floats

    def are_all_losses(self, worse: Side) -> bool:
        """Whether some subgroup clearly loses, and none clearly gains."""
        return set((self.values > 0).tolist()) == {worse == "higher"}


def significant_rate_changes(pair: ModelPair, alpha: float) -> RateChanges:
    """Those whose interval leaves out 0, the surest to be large first. All hold at once."""
    model, baseline = pair.model.rates, pair.baseline.rates
    places = np.intersect1d(model.included, baseline.included)
    if model.all_classes or pair.model.method == "none" or not len(places):
        return RateChanges(places[:0], *np.empty((3, 0)))
    values = model.shares[places, 0] - baseline.shares[places, 0]
    error = alpha / len(places)
    low, high = (
        _apart(pair, places, error)
        if pair.why_unpaired
        else bonett_price_interval(pair.counts, error)
    )
    at_least = np.maximum(low, -high)
    clear = np.argsort(-at_least, kind="stable")[: np.count_nonzero(at_least > 0)]
    ends = np.minimum(low, values), np.maximum(high, values)
    return RateChanges(places[clear], *(each[clear] for each in (values, *ends)))


def is_fairer_by_levelling_down(
    meta: MetaMetric, model: Disaggregated, than: Disaggregated, worse: Side
) -> bool:
    """Whether the model scores lower, and would keep most of that lead with its losses alone."""
    model, than = model.for_meta_metrics([meta]), than.for_meta_metrics([meta])
    (score, _), (other, _) = model.score(meta), than.score(meta)
    if score is None or other is None or not np.array_equal(model.included, than.included):
        return False
    pick = np.maximum if worse == "higher" else np.minimum
    losses_alone = replace(model.profile, shares=pick(model.profile.shares, than.profile.shares))
    return score + ROUNDING < other and float(meta.evaluate(losses_alone)) < (score + other) / 2


def bonett_price_interval(counts: Floats, error: float) -> Ends:
    """Bonett and Price's interval, with the variance that it has where nothing changed."""
    sizes, up, down = counts.sum(axis=(1, 2)) + 2, counts[:, 0, 1], counts[:, 1, 0]
    margin = z_above(error / 2) * np.sqrt(up + down + 2)
    return np.maximum((up - down - margin) / sizes, -1), np.minimum((up - down + margin) / sizes, 1)


def _apart(pair: ModelPair, places: Indices, error: float) -> Ends:
    (low, high), (other_low, other_high) = (
        each.sampling.subgroup_intervals(error / 2) for each in (pair.model, pair.baseline)
    )
    return (low - other_high)[places], (high - other_low)[places]


# MERGED from inference.paired.gap_changes:
# Each subgroup's gap from the overall rate, and how it changes from a baseline to a model.


_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class GapChanges:
    """For the subgroups at these `places`, which take part under both models.

    `gaps` are the model's rates minus its overall rate, and `changes` are those minus the
    baseline's. Both are shaped (3, subgroup): the lower end, the value and the upper end.
    """

    places: Indices
    gaps: Floats
    changes: Floats


def gap_changes(pair: ModelPair, error: float) -> GapChanges:
    """Each end errs by `error`.

    A gap is (1 − share) × (the subgroup's rate − everyone else's). The changes in those two rates
    are bounded by profile likelihood, and combined by MOVER (Zou and Donner).
    """
    model, baseline = pair.model, pair.baseline
    places, new, old = np.intersect1d(
        model.rates.included, baseline.rates.included, return_indices=True
    )
    if len(places) < 2 or any(side.sampling.unavailable_reason for side in (model, baseline)):
        return GapChanges(places[:0], np.empty((3, 0)), np.empty((3, 0)))
    gaps = gaps_from_overall(model, error)[:, new]
    gaps_before = gaps_from_overall(baseline, error)[:, old]
    if not pair.why_unpaired:
        below, above = _margins(pair.counts, model, new, error)
    elif isinstance(model.sampling, CountModel):
        counts = _most_discordant(model.count_model.counts[new], baseline.count_model.counts[old])
        below, above = _margins(counts, model, new, error)
    else:  # Margins that are added hold under any correlation.
        below, above = np.diff(gaps, axis=0) + np.diff(gaps_before, axis=0)[::-1]
    change = gaps[1] - gaps_before[1]
    return GapChanges(places, gaps, np.stack([change - below, change, change + above]))


def _margins(counts: Floats, model: Evidence, places: Indices, error: float) -> Ends:
    """Below and above each change, from joint counts shaped (subgroup, 2, 2)."""
    weights = model.rates.profile.population_shares[places]
    weights = weights / weights.sum()
    others = _of_the_others(counts, weights) / model.sampling.pooled_inflation
    own_below, own_above = profile_likelihood_margins(counts, error)
    others_below, others_above = profile_likelihood_margins(others, error)
    combine = np.add if model.method == "exact" else np.hypot
    return (
        (1 - weights) * combine(own_below, others_above),
        (1 - weights) * combine(own_above, others_below),
    )


def _of_the_others(counts: Floats, weights: Floats) -> Floats:
    """For each subgroup, the joint counts of all the others, at their effective sample size."""
    sizes = counts.sum(axis=(1, 2))
    cells, variances = counts * (weights / sizes)[:, None, None], weights**2 / sizes
    their_size = (1 - weights) ** 2 / np.maximum(variances.sum() - variances, 1e-300)
    scale = their_size / (1 - weights)
    others: Floats = np.maximum(cells.sum(axis=0) - cells, 0) * scale[:, None, None]
    return others


def _most_discordant(first: Floats, second: Floats) -> Floats:
    """The joint counts in which two models with these counts disagree most (Fréchet's bound).

    A difference varies most there, so this holds whatever the true pairing. It is exact where one
    model selects nobody.
    """
    sizes = np.minimum(first.sum(axis=1), second.sum(axis=1))
    p, q = (counts[:, 0] / counts.sum(axis=1) for counts in (first, second))
    both = np.maximum(p + q - 1, 0)
    cells = np.stack([both, p - both, q - both, 1 - p - q + both], axis=-1)
    joint: Floats = (np.maximum(cells, 0) * sizes[:, None]).reshape(-1, 2, 2)
    return joint


def profile_likelihood_margins(counts: Floats, error: float) -> Ends:
    """How far the profile-likelihood interval of a paired difference reaches below and above."""
    sizes = counts.sum(axis=(1, 2))
    up, down = counts[:, 0, 1] / sizes, counts[:, 1, 0] / sizes
    allowed = z_above(error) ** 2 / (2 * sizes)
    return _margin_above(down, up, allowed), _margin_above(up, down, allowed)


def _margin_above(up: Floats, down: Floats, allowed: Floats) -> Floats:
    """By bisection. `allowed` is the loss of log-likelihood, per person, at the interval's end."""
    from scipy.special import rel_entr  # Slow to import.

    seen = np.stack([up, down, np.maximum(1 - up - down, 0)])
    low, high = up - down, np.ones_like(up)
    for _ in range(_BISECTIONS):
        change = (low + high) / 2
        # The likeliest share that goes down, given this change, is the root of a quadratic.
        linear = (2 - up + down) * change - up - down
        root = np.sqrt(np.maximum(linear**2 + 8 * down * change * (1 - change), 0))
        fitted_down = (root - linear) / 4
        fitted = np.stack([fitted_down + change, fitted_down, 1 - 2 * fitted_down - change])
        is_within = rel_entr(seen, np.maximum(fitted, 1e-300)).sum(axis=0) <= allowed
        low, high = np.where(is_within, change, low), np.where(is_within, high, change)
    margin: Floats = high - (up - down)
    return margin


# MERGED from inference.paired.accuracy:
# Which models are more accurate than which, beyond chance.


def significantly_higher_pairs(
    table: Table, models: Sequence[Evidence], alpha: float
) -> Iterator[tuple[str, str]]:
    """Each pair of models whose overall rates clearly differ, the higher first.

    The tests are Bonferroni-corrected. A pair gets McNemar's test where its decisions are known
    jointly, and is otherwise clear only if the two models' own intervals do not overlap.
    """
    if len(models) < 2:
        return
    intervals = {model: _overall_interval(model, alpha / len(models)) for model in models}
    z = z_above(alpha / math.comb(len(models), 2) / 2)
    highest_first = sorted(models, key=lambda model: -(model.rates.overall or 0))
    for higher, lower in combinations(highest_first, 2):
        pair = ModelPair.in_table(table, higher, lower)
        if pair.why_unpaired:
            is_clear = intervals[higher][0] > intervals[lower][1]
        else:
            lead = (higher.rates.overall or 0) - (lower.rates.overall or 0)
            is_clear = lead > z * _null_standard_error(pair)
        if is_clear:
            yield higher.rates.model, lower.rates.model


def _overall_interval(model: Evidence, alpha: float) -> tuple[float, float]:
    sampling = model.sampling
    assert isinstance(sampling, CountModel)
    low, high = clopper_pearson(sampling.pooled_counts(sampling.sums), alpha)
    return float(low[0]), float(high[0])


def _null_standard_error(pair: ModelPair) -> float:
    """Of the difference in overall rates, from the subgroups' effective discordant counts.

    Two discordant people are added, as in Bonett and Price's interval.
    """
    counts, rates = pair.counts, pair.model.rates
    sizes, discordant = counts.sum(axis=(1, 2)), counts[:, 0, 1] + counts[:, 1, 0]
    shares = rates.denominators[rates.included] / rates.denominators.sum()
    added = 2 * sizes / sizes.sum()
    return float(np.sqrt(np.sum((shares / sizes) ** 2 * (discordant + added))))
