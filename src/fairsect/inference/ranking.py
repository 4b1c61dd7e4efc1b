"""How often each model ranks first when the same rows are drawn again.

This describes how stable a ranking is. It is no test: see docs/compare.md.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from fairsect._core.arrays import STABLE_DIGITS, divide, round_half_stably, round_significant
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, factorize_rows
from fairsect.inference.draws import DRAWS, MAX_SIMULATED_SUBGROUPS, MAX_SIMULATED_TERMS, Stream
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.arrays import ROUNDING
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.metrics.rates import RateMetric
from fairsect.table.statistics import (
    MAX_JOINT_MODELS,
    MISSING,
    NEGATIVE,
    POSITIVE,
    SQUARED_WEIGHT,
    WEIGHT,
)
from fairsect.table.sums import Table

# MERGED from inference.ranks:
# Ranks that rounding cannot decide, and how far two rankings agree.


def ranks(scores: Floats) -> Floats:
    """Along the last axis: 1 is the fairest, ties share the better rank, and NaN has none."""
    order = np.argsort(scores, axis=-1)
    ordered = np.take_along_axis(scores, order, axis=-1)
    rises = ~np.isclose(ordered[..., 1:], ordered[..., :-1], rtol=1000 * ROUNDING, atol=ROUNDING)
    places = np.ones(scores.shape)
    places[..., 1:] = np.where(rises, np.arange(2, scores.shape[-1] + 1), 1)
    result = np.empty(scores.shape)
    np.put_along_axis(result, order, np.maximum.accumulate(places, axis=-1), axis=-1)
    return np.where(np.isnan(scores), np.nan, result)


def kendall_taus(scores: Floats) -> Floats:
    """Kendall's τ-b between every two rows of scores. NaN where a row tells nothing apart."""
    from scipy.stats import kendalltau  # Slow to import.

    ranked = ranks(scores)
    taus = np.full((len(ranked), len(ranked)), np.nan)
    for a, b in [*combinations(range(len(ranked)), 2), *((a, a) for a in range(len(ranked)))]:
        pair = ranked[[a, b]]
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        if pair.size and np.ptp(pair, axis=1).all():
            taus[a, b] = taus[b, a] = round(kendalltau(*pair, method="auto").statistic, 12)
    return taus


# MERGED from inference.bootstrap:
# How often each model ranks first when the same rows are drawn again.


MAX_COMBINATIONS = 20_000


def why_not_resampled(table: Table, compared: Sequence[Disaggregated]) -> str | None:
    if not compared[0].metric.is_rate:
        return Why.NOT_A_RATE()
    if any(len(rates.included) < 2 for rates in compared):
        return Why.MODEL_UNSCORED()
    if table.design.control and not compared[0].stratum:
        return Why.ADJUSTED_RATES()
    if table.design.cluster:
        return Why.CLUSTERED_ROWS()
    # The draws hold each subgroup's labels fixed, whatever the metric.
    if table.withheld_among(compared[0].members[compared[0].included], None).any():
        return Why.JOINT_WITHHELD()
    if table.joint is None:
        if table.design.soft_models:
            return Why.SOFT_COUNTS()
        return Why.NO_JOINT_DECISIONS(models=MAX_JOINT_MODELS)
    combinations = len(table.joint.within(compared[0].members).codes)
    if combinations > MAX_COMBINATIONS or len(compared[0].subgroups) > MAX_SIMULATED_SUBGROUPS:
        return Why.TOO_MANY_COMBINATIONS()
    return None


def first_place_shares(
    table: Table, compared: Sequence[Disaggregated], metas: Sequence[MetaMetric], seed: int
) -> dict[str, Floats]:
    """By meta-metric, each model's share of first places. Models that tie split the place."""
    codes, weights = _resample(table, compared[0].members, Stream.BOOTSTRAP(seed))
    profiles = [_profile(table, rates, codes, weights) for rates in compared]
    shares = {}
    for meta in metas:
        if all(meta.count_terms(p) <= MAX_SIMULATED_TERMS for p in profiles):
            first = ranks(np.stack([meta.evaluate_defined(each) for each in profiles], axis=1)) == 1
            if first.any():
                wins = divide(first * 1.0, first.sum(axis=1, keepdims=True)).sum(axis=0)
                shares[meta.name] = wins / wins.sum()
    return shares


def _resample(table: Table, members: Indices, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """The stratum's combinations, and their weights shaped (draw, combination).

    Each subgroup keeps its number of people with each label, as in the intervals.
    """
    assert table.joint is not None
    own = table.joint.within(members)
    codes, weights = own.codes, own.weights
    _, starts = factorize_rows(codes[:, :2].T + 1, len(codes))
    by_label = table.confusion(table.design.models[0], members).sum(axis=-1)
    drawn = np.empty((DRAWS, len(codes)))
    for cells in np.split(np.arange(len(codes)), starts[1:]):
        subgroup, label = codes[cells[0], :2]
        # Without labels, everyone is summed under the negative one, whatever their code.
        label = label if table.design.labelled else NEGATIVE
        sums = by_label[:, np.searchsorted(members, subgroup)]
        by_class = table.design.multiclass and table.design.labelled and label >= 0
        sums = sums[:, label, POSITIVE] if by_class else sums[:, 0, label]
        size = max(1, int(round_half_stably(sums[WEIGHT] ** 2 / sums[SQUARED_WEIGHT])))
        stable = round_significant(weights[cells], STABLE_DIGITS)
        chances = stable / stable.sum()
        drawn[:, cells] = rng.multinomial(size, chances, DRAWS) * (weights[cells].sum() / size)
    return codes, drawn


def _profile(table: Table, rates: Disaggregated, codes: Indices, weights: Floats) -> Profile:
    """One model's rates in each draw, for the subgroups that take part."""
    from scipy import sparse  # Slow to import.

    outcome = outcomes_of(table, rates, codes)
    counted = np.flatnonzero(outcome >= 0)
    shape = rates.sums.shape[1:]
    bins = np.searchsorted(rates.members, codes[counted, 0]) * shape[1] + outcome[counted]
    adder = sparse.csr_array(
        (np.ones(len(bins)), (counted, bins)), (len(codes), shape[0] * shape[1])
    )
    sums = (weights @ adder).reshape(DRAWS, *shape)[:, rates.included]
    sizes = sums.sum(axis=-1)
    shares = divide(sums, sizes[..., None])
    in_people = divide(rates.profile.sizes.sum(), rates.denominators[rates.included].sum())
    shares = shares if rates.all_classes else shares[..., :1]
    return replace(rates.profile, shares=shares, sizes=sizes * in_people)


def outcomes_of(table: Table, rates: Disaggregated, codes: Indices) -> Indices:
    """Each combination's outcome under the metric, or −1 if it is outside the denominator."""
    assert isinstance(rates.metric, RateMetric)
    labels, decisions = codes[:, 1], codes[:, 2 + table.design.models.index(rates.model)]
    if rates.all_classes:
        return decisions if rates.metric.reads_decisions else labels
    known = (labels >= 0) & (decisions >= 0)
    if (correct := rates.metric.correct_outcome) is not None:
        return np.where(known, (labels != decisions) ^ correct, -1)
    positive = 1 if rates.class_ is None else table.classes.index(rates.class_)
    outcome_of = np.full((3, 3), -1)
    for outcome in (0, 1):
        outcome_of[tuple(zip(*rates.metric.cells_of(outcome), strict=True))] = outcome
    cells = (np.where(each < 0, MISSING, each == positive) for each in (labels, decisions))
    outcomes: Indices = outcome_of[*cells]
    return outcomes
