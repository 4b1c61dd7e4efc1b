"""The difference between two models' scores, with its confidence interval.

There are two intervals for score(model) − score(baseline):

- The *unpaired* interval uses only the two separate intervals, [l₁, u₁] and [l₂, u₂]. It runs from
  l₁ − u₂ to u₁ − l₂, and holds under any dependence between the models.
- The *paired* interval uses the models' joint decisions (see `score_bounds`). It is approximate,
  and is usually much narrower.

Where a paired method applies, the result is the intersection of the two. Otherwise it is the
unpaired interval, with a note that says why.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.text import quote
from fairsect.inference.estimate import Basis, Estimate
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.model_pair import ModelPair
from fairsect.inference.paired.score_bounds import paired_interval, why_no_paired_method
from fairsect.meta import MetaMetric
from fairsect.meta.arrays import ROUNDING
from fairsect.meta.box import Interval
from fairsect.table.statistics import WEIGHT

_WEAKEST_BASIS_FIRST: tuple[Basis, ...] = ("approximate", "simulated", "exact")


@dataclass(frozen=True)
class Change(Estimate):
    """One model's score minus another's. If it is not `paired`, `interval_note` says why."""

    paired: bool = field(default=False, kw_only=True)


def score_change(pair: ModelPair, meta: MetaMetric, alpha: float) -> Change:
    """Return the model's score minus the baseline's, with a 1 − alpha interval."""
    estimates = {}
    for evidence in (pair.model, pair.baseline):
        value, undefined = evidence.rates.score(meta)
        estimates[evidence] = evidence.interval_estimate(meta, value, undefined, alpha / 2)
    return score_changes([pair], meta, alpha, estimates)[0]


def score_changes(
    pairs: Sequence[ModelPair],
    meta: MetaMetric,
    alpha: float,
    estimates: Mapping[Evidence, Estimate],
) -> list[Change]:
    """Return `score_change` for several pairs that have the same base metric and stratum.

    Args:
        pairs: The pairs of models.
        meta: The meta-metric.
        alpha: One minus the level of each paired interval. The caller corrects it for the number
            of pairs.
        estimates: Each model's score, with intervals that hold simultaneously over the models.
    """
    why_unpaired = {
        pair: estimates[pair.model].undefined
        or estimates[pair.baseline].undefined
        or pair.why_unpaired_under(meta)
        or why_no_paired_method(meta, pair.model.rates.profile, alpha)
        for pair in pairs
    }
    paired = _paired_intervals([pair for pair in pairs if not why_unpaired[pair]], meta, alpha)
    return [_build_change(pair, estimates, paired.get(pair), why_unpaired[pair]) for pair in pairs]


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
    estimates: Mapping[Evidence, Estimate],
    paired: Interval | None,
    why_unpaired: str | None,
) -> Change:
    """Subtract the two scores, and intersect the unpaired interval with any `paired` one."""
    first, second = estimates[pair.model], estimates[pair.baseline]
    name, description = first.meta, first.description
    if first.value is None or second.value is None:
        unscored = pair.model if first.value is None else pair.baseline
        reason = Why.UNSCORED(model=quote(unscored.rates.model), why=estimates[unscored].undefined)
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
