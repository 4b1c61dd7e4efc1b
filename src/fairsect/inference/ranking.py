"""Rankings of models by their scores: ranks, agreement between rankings, and stability.

`ranks` ranks scores with a tolerance for rounding errors, and `kendall_taus` measures how well two
rankings agree. `first_place_shares` estimates how often each model would rank first in another
sample, by a bootstrap that is stratified by subgroup and label. That share describes the stability
of a ranking, and is not a test. `paired` has the intervals for differences between models.

The bootstrap needs no rows. It resamples the table's *combinations*: the distinct values of
(subgroup, label, each model's decision), with their total weights. All models are therefore scored
on the same resample.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from fairsect._core.arrays import STABLE_DIGITS, divide, round_half_stably, round_significant
from fairsect._core.reasons import Why
from fairsect._core.subgroups import Floats, Indices, factorize_rows
from fairsect.inference.draws import DRAWS, MAX_SIMULATED_SUBGROUPS, MAX_SIMULATED_TERMS, Stream
from fairsect.meta import MetaMetric, Profile
from fairsect.meta.profile import ROUNDING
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

# With more combinations than this, the models are not bootstrapped.
MAX_COMBINATIONS = 20_000


def ranks(scores: Floats) -> Floats:
    """Rank scores along the last axis, from 1 for the lowest, which is the fairest.

    Scores that differ only by a rounding error tie, and share the better rank, as in 1, 2, 2, 4. A
    score of NaN has the rank NaN.
    """
    order = np.argsort(scores, axis=-1)
    ordered = np.take_along_axis(scores, order, axis=-1)
    rises = ~np.isclose(ordered[..., 1:], ordered[..., :-1], rtol=1000 * ROUNDING, atol=ROUNDING)
    # A score that rises gets its position, and a tie inherits the rank before it.
    positions = np.ones(scores.shape)
    positions[..., 1:] = np.where(rises, np.arange(2, scores.shape[-1] + 1), 1)
    result = np.empty(scores.shape)
    np.put_along_axis(result, order, np.maximum.accumulate(positions, axis=-1), axis=-1)
    return np.where(np.isnan(scores), np.nan, result)


def kendall_taus(scores: Floats) -> Floats:
    """Return Kendall's τ-b between every two rows of scores that are shaped (ranking, model).

    Each pair of rows uses the models that have a score in both. The result is shaped
    (ranking, ranking), and is NaN where one of the two rows ties all those models.
    """
    from scipy.stats import kendalltau  # Slow to import.

    ranked = ranks(scores)
    taus = np.full((len(ranked), len(ranked)), np.nan)
    for a, b in combinations_with_replacement(range(len(ranked)), 2):
        pair = ranked[[a, b]]
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        if pair.size and np.ptp(pair, axis=1).all():
            taus[a, b] = taus[b, a] = round(kendalltau(*pair, method="auto").statistic, 12)
    return taus


def why_not_resampled(table: Table, compared: Sequence[Disaggregated]) -> str | None:
    """Return why these models' rates cannot be bootstrapped, or None if they can."""
    first = compared[0]
    if not first.metric.is_rate:
        return Why.NOT_A_RATE()
    if any(len(rates.included) < 2 for rates in compared):
        return Why.MODEL_UNSCORED()
    if table.design.control and not first.stratum:
        return Why.ADJUSTED_RATES()
    if table.design.cluster:
        return Why.CLUSTERED_ROWS()
    # The bootstrap is stratified by label, so it needs every label's counts, whatever the metric.
    if table.withheld_among(first.members[first.included], None).any():
        return Why.JOINT_WITHHELD()
    if table.joint is None:
        if table.design.soft_models:
            return Why.SOFT_COUNTS()
        return Why.NO_JOINT_DECISIONS(models=MAX_JOINT_MODELS)
    n_combinations = len(table.joint.within(first.members).codes)
    if n_combinations > MAX_COMBINATIONS or len(first.subgroups) > MAX_SIMULATED_SUBGROUPS:
        return Why.TOO_MANY_COMBINATIONS()
    return None


def first_place_shares(
    table: Table, compared: Sequence[Disaggregated], metas: Sequence[MetaMetric], seed: int
) -> dict[str, Floats]:
    """Return, by meta-metric, the share of bootstrap resamples in which each model ranks first.

    Each array is shaped (model,). Models that tie split the first place. A meta-metric is omitted
    if it has too many terms, or is undefined in every resample.
    """
    codes, weights = _bootstrap_weights(table, compared[0].members, Stream.BOOTSTRAP(seed))
    profiles = [_resampled_profile(table, rates, codes, weights) for rates in compared]
    shares = {}
    for meta in metas:
        if any(meta.count_terms(profile) > MAX_SIMULATED_TERMS for profile in profiles):
            continue
        scores = np.stack([meta.evaluate_defined(profile) for profile in profiles], axis=1)
        is_first = ranks(scores) == 1
        if is_first.any():
            wins = divide(is_first.astype(float), is_first.sum(axis=1, keepdims=True)).sum(axis=0)
            shares[meta.name] = wins / wins.sum()
    return shares


def outcomes_of(table: Table, rates: Disaggregated, codes: Indices) -> Indices:
    """Return each combination's outcome for one model, or −1 if it is outside the denominator.

    `codes` is shaped (combination, 2 + model): the subgroup, the label and each model's decision.
    A negative label or decision is missing.
    """
    assert isinstance(rates.metric, RateMetric)
    labels, decisions = codes[:, 1], codes[:, 2 + table.design.models.index(rates.model)]
    if rates.all_classes:
        return decisions if rates.metric.reads_decisions else labels
    if (correct := rates.metric.correct_outcome) is not None:
        # Accuracy or error rate: a right decision has the outcome `correct`, a wrong one the other.
        is_known = (labels >= 0) & (decisions >= 0)
        return np.where(is_known, (labels != decisions) ^ correct, -1)
    # Otherwise, look up the cell of the confusion matrix: negative, positive or missing each way.
    outcome_by_cell = np.full((3, 3), -1)
    for outcome in (0, 1):
        for label, decision in rates.metric.cells_of(outcome):
            outcome_by_cell[label, decision] = outcome
    positive = 1 if rates.class_ is None else table.classes.index(rates.class_)
    rows = np.where(labels < 0, MISSING, labels == positive)
    columns = np.where(decisions < 0, MISSING, decisions == positive)
    outcomes: Indices = outcome_by_cell[rows, columns]
    return outcomes


def _bootstrap_weights(
    table: Table, members: Indices, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Return these subgroups' combinations, and resampled weights shaped (draw, combination).

    Each subgroup keeps its total weight for each label. Within that total, the combinations are
    drawn from a multinomial distribution at Kish's effective sample size.
    """
    assert table.joint is not None
    joint = table.joint.within(members)
    codes, weights = joint.codes, joint.weights
    # The codes are sorted, so the combinations of one subgroup and label are consecutive.
    _, starts = factorize_rows(codes[:, :2].T + 1, len(codes))
    by_label = table.confusion(table.design.models[0], members).sum(axis=-1)
    drawn = np.empty((DRAWS, len(codes)))
    for cells in np.split(np.arange(len(codes)), starts[1:]):
        subgroup, label = codes[cells[0], :2]
        if not table.design.labelled:  # Everyone is then summed under the negative label.
            label = NEGATIVE
        sums = by_label[:, np.searchsorted(members, subgroup)]
        if table.design.multiclass and table.design.labelled and label >= 0:
            sums = sums[:, label, POSITIVE]
        else:
            sums = sums[:, 0, label]
        size = max(1, int(round_half_stably(sums[WEIGHT] ** 2 / sums[SQUARED_WEIGHT])))
        # NumPy's sampler branches on ties, which rounding errors must not decide.
        rounded = round_significant(weights[cells], STABLE_DIGITS)
        counts = rng.multinomial(size, rounded / rounded.sum(), DRAWS)
        drawn[:, cells] = counts * (weights[cells].sum() / size)
    return codes, drawn


def _resampled_profile(
    table: Table, rates: Disaggregated, codes: Indices, weights: Floats
) -> Profile:
    """Return one model's rates and sizes in every resample, for its included subgroups."""
    from scipy import sparse  # Slow to import.

    outcomes = outcomes_of(table, rates, codes)
    counted = np.flatnonzero(outcomes >= 0)
    n_subgroups, n_outcomes = rates.sums.shape[1:]
    cells = np.searchsorted(rates.members, codes[counted, 0]) * n_outcomes + outcomes[counted]
    to_cells = sparse.csr_array(
        (np.ones(len(cells)), (counted, cells)), (len(codes), n_subgroups * n_outcomes)
    )
    sums = (weights @ to_cells).reshape(DRAWS, n_subgroups, n_outcomes)[:, rates.included]
    sizes = sums.sum(axis=-1)
    shares = divide(sums, sizes[..., None])
    if not rates.all_classes:
        shares = shares[..., :1]
    people_per_weight = divide(rates.profile.sizes.sum(), rates.denominators[rates.included].sum())
    return replace(rates.profile, shares=shares, sizes=sizes * people_per_weight)
