"""The difference of two models' scores: paired where a recipe applies, and else the wider kind."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.text import quote
from fairsect.inference.estimate import Basis, Estimate
from fairsect.inference.evidence import Evidence
from fairsect.inference.paired.model_pair import ModelPair
from fairsect.inference.paired.score_bounds import paired_interval, why_no_recipe
from fairsect.meta import MetaMetric
from fairsect.meta.arrays import ROUNDING
from fairsect.meta.box import Interval
from fairsect.table.statistics import WEIGHT

# MERGED from inference.paired.score_changes:
# The difference of two models' scores: paired where a recipe applies, and else the wider kind.


_LEAST_SURE_FIRST: tuple[Basis, ...] = ("approximate", "simulated", "exact")


@dataclass(frozen=True)
class Change(Estimate):
    """One model's score minus another's. Unless it is `paired`, `interval_note` says why not."""

    paired: bool = field(default=False, kw_only=True)


def score_change(pair: ModelPair, meta: MetaMetric, alpha: float) -> Change:
    own = {}
    for each in (pair.model, pair.baseline):
        value, undefined = each.rates.score(meta)
        own[each] = each.interval_estimate(meta, value, undefined, alpha / 2)
    return score_changes([pair], meta, alpha, own)[0]


def score_changes(
    pairs: Sequence[ModelPair], meta: MetaMetric, alpha: float, own: Mapping[Evidence, Estimate]
) -> list[Change]:
    """Each pair's change, at a level of `alpha` each. The pairs are of one metric and stratum.

    The models' `own` intervals, which must hold together, bound a difference too. That is the
    wider kind, and a paired interval is cut down to it.
    """
    why_wide = {
        pair: own[pair.model].undefined
        or own[pair.baseline].undefined
        or pair.why_unpaired_under(meta)
        or why_no_recipe(meta, pair.model.rates.profile, alpha)
        for pair in pairs
    }
    paired = dict(_paired([pair for pair in pairs if not why_wide[pair]], meta, alpha))
    return [_change(pair, own, paired.get(pair), why_wide[pair]) for pair in pairs]


def missing_data_widening(pair: ModelPair, meta: MetaMetric, alpha: float) -> float:
    """How much wider a paired interval would be, if the models disagreed on every left-out row."""
    model, baseline = pair.model.rates, pair.baseline.rates
    part = model.included
    # Under clusters a person may have lost one row of many, so the rows are counted.
    rows = [each.left_out.totals[WEIGHT, part] for each in (model, baseline) if each.left_out]
    lost = np.sum(rows, axis=0) / model.denominators[part]
    disagreements = (lost * pair.counts.sum(axis=(1, 2)))[:, None, None] * (1 - np.eye(2)) / 2
    cells = np.array([pair.counts, pair.counts + disagreements])
    low, high = paired_interval(meta, model.profile, cells, alpha, pair.model.seed)
    seen, at_worst = (high - low).tolist()
    return float(max(at_worst - seen, 0))


def _paired(
    pairs: Sequence[ModelPair], meta: MetaMetric, alpha: float
) -> Iterator[tuple[ModelPair, Interval]]:
    """With one call for all the pairs whose subgroups have the same sizes."""
    alike = defaultdict(list)
    for pair in pairs:
        alike[pair.model.rates.denominators.tobytes()].append(pair)
    for batch in alike.values():
        first, cells = batch[0].model, np.array([pair.counts for pair in batch])
        low, high = paired_interval(meta, first.rates.profile, cells, alpha, first.seed)
        for pair, *ends in zip(batch, low.tolist(), high.tolist(), strict=True):
            shift = _owed_to_sizes(pair, meta)
            yield pair, (ends[0] + shift, ends[1] + shift)


def _owed_to_sizes(pair: ModelPair, meta: MetaMetric) -> float:
    """A recipe takes both scores at the model's sizes, which missing decisions make its own."""
    own, sizes = pair.baseline.rates.profile, pair.model.rates.profile.sizes
    if np.array_equal(own.sizes, sizes):
        return 0
    plain = meta.unsmoothed()[0]
    there, here = float(plain.evaluate(replace(own, sizes=sizes))), float(plain.evaluate(own))
    return there - here if math.isfinite(here) else 0


def _change(
    pair: ModelPair, own: Mapping[Evidence, Estimate], paired: Interval | None, why_wide: str | None
) -> Change:
    first, second = own[pair.model], own[pair.baseline]
    about = first.meta, first.description
    if first.value is None or second.value is None:
        lacking = pair.model if first.value is None else pair.baseline
        reason = Why.UNSCORED(model=quote(lacking.rates.model), why=own[lacking].undefined)
        return Change(*about, None, reason)
    if math.isinf(first.value) and math.isinf(second.value):
        return Change(*about, None, Why.BOTH_SCORES_INFINITE())
    value = first.value - second.value
    value = 0.0 if abs(value) <= ROUNDING else value
    if first.interval is None or second.interval is None:
        unbounded = second if first.interval else first
        return Change(*about, value, None, interval_note=unbounded.interval_note or why_wide)

    lows, highs = [first.interval[0] - second.interval[1]], [first.interval[1] - second.interval[0]]
    if paired:
        lows, highs = [*lows, paired[0]], [*highs, paired[1]]
    # One infinite end less another is NaN, and bounds nothing.
    low, high = np.nanmax([-math.inf, *lows]), np.nanmin([math.inf, *highs])
    interval = min(float(low), value), max(float(high), value)
    bases = {first.interval_basis, second.interval_basis, "approximate" if paired else None}
    basis = next(each for each in _LEAST_SURE_FIRST if each in bases)
    return Change(*about, value, None, interval, basis, why_wide, paired=bool(paired))
