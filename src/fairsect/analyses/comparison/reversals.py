"""Find the pairs of models that the meta-metrics put in both orders, and weigh the evidence.

A *reversal* of the true scores means that the choice between two models depends on which gaps
matter more (Monnier et al., 2026). But sampling noise also reverses the raw scores, above all if
the two models are alike. Each reversal of the raw scores gets the first status that applies:

- "real": each model's score is significantly lower under some meta-metric. The intervals are
  Bonferroni-corrected for the pairs, the meta-metrics and the topics, so that the probability of
  calling any reversal real by mistake is at most α. The estimates play no part.
- "persists": the estimated differences also have both signs. This is no test, and it also happens
  to two models whose true rates are equal.
- "vanishes": one of the two orders is in no estimated difference, although every meta-metric that
  gave that order has estimates. Noise could explain the reversal, but so could too little data.
- "no_estimate": the reversal depends on a score that has no estimate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fairsect._core.subgroups import Floats, Indices
from fairsect.analyses.comparison.results import (
    ClearlyFairer,
    Preference,
    Reversal,
    ReversalStatus,
    ScoreDifference,
)
from fairsect.auditing.evaluation import Evaluation
from fairsect.inference.ranking import ranks

_MAX_SUBGROUPS_BEHIND_A_REVERSAL = 3

# Shaped (meta-metric, model, model). Entry [m, i, j] says that m puts model i before model j.
Orders = NDArray[np.bool_]


def reversals_of(
    compared: Sequence[Evaluation],
    scores: Floats,
    estimates: Floats,
    differences: Sequence[ScoreDifference],
    significant: Sequence[ClearlyFairer],
) -> Iterator[Reversal]:
    """Yield each pair of models whose raw scores are in both orders, with its status.

    Args:
        compared: One topic's models.
        scores: Their raw scores, shaped (meta-metric, model), with NaN for an undefined score.
        estimates: The estimates of those scores, in the same form.
        differences: The differences in score, for the listed pairs.
        significant: The leads that survive the correction in this module's docstring.
    """
    raw = _orders(scores)
    estimated = _estimated_orders(compared, estimates, differences)
    has_no_estimate = np.isnan(estimates)[:, :, None] | np.isnan(estimates)[:, None]
    # Both are shaped (model, model), for the order in which the first model is the fairer.
    persists: NDArray[np.bool_] = np.logical_or.reduce(estimated)
    vanishes = ~persists & ~np.logical_or.reduce(raw & has_no_estimate)

    significant_metas: dict[tuple[str, str], list[str]] = {}
    for lead in significant:
        significant_metas.setdefault((lead.fairer, lead.than), []).append(lead.meta)

    preferences = _opposed_preferences(compared, scores, raw)
    for i, j in preferences:
        if i > j:
            continue
        first, second = preferences[i, j], preferences[j, i]
        for_first = significant_metas.get((first.model, second.model))
        for_second = significant_metas.get((second.model, first.model))
        status: ReversalStatus
        if for_first and for_second:
            status = "real"
            first = replace(first, real_under=tuple(for_first))
            second = replace(second, real_under=tuple(for_second))
        elif persists[i, j] and persists[j, i]:
            status = "persists"
        elif vanishes[i, j] or vanishes[j, i]:
            status = "vanishes"
        else:
            status = "no_estimate"
        yield Reversal(first, second, status)


def _orders(scores: Floats) -> Orders:
    """Compare every two models' scores, which are shaped (meta-metric, model)."""
    rank_matrix = ranks(scores)
    return rank_matrix[:, :, None] < rank_matrix[:, None]


def _estimated_orders(
    compared: Sequence[Evaluation], estimates: Floats, differences: Sequence[ScoreDifference]
) -> Orders:
    """Order each listed pair by its estimated difference, and other pairs by their estimates.

    An estimated difference lies within its interval, so a significant lead never vanishes.
    """
    orders = _orders(estimates)
    metas = {meta.name: index for index, meta in enumerate(compared[0].metas)}
    models = {evaluation.result.model: index for index, evaluation in enumerate(compared)}
    for difference in differences:
        if difference.estimate is not None:
            model, baseline = models[difference.model], models[difference.baseline]
            orders[metas[difference.meta], model, baseline] = difference.estimate < 0
            orders[metas[difference.meta], baseline, model] = difference.estimate > 0
    return orders


def _opposed_preferences(
    compared: Sequence[Evaluation], scores: Floats, orders: Orders
) -> dict[tuple[int, int], Preference]:
    """Explain both sides of each reversal, by the positions of the preferred model and its rival.

    For each side, the strongest meta-metric is the one with the lowest ratio of the two scores.
    Its scores are split by subgroup, to name the subgroups that add most to the difference. The
    scores are shaped (meta-metric, model).
    """
    metas, subgroups = compared[0].metas, compared[0].rates.subgroups
    names = [meta.name for meta in metas]

    @cache
    def contributions(meta: int, model: int) -> Floats:
        return compared[model].score_by_subgroup(metas[meta])

    def preferences(model: int, rivals: Indices) -> Iterator[Preference]:
        """Why `model` is preferred to each rival. All the rivals go at once, for speed."""
        prefers = orders[:, model, rivals]  # (meta-metric, rival)
        ratios = np.full(prefers.shape, np.inf)
        np.divide(scores[:, model, None], scores[:, rivals], out=ratios, where=prefers)
        strongest = ratios.argmin(axis=0).tolist()
        # How much more each subgroup adds to the rival's score, shaped (rival, subgroup).
        excess = np.array(
            [
                contributions(meta, rival) - contributions(meta, model)
                for meta, rival in zip(strongest, rivals.tolist(), strict=True)
            ]
        )
        largest = np.argsort(-excess, kind="stable")[:, :_MAX_SUBGROUPS_BEHIND_A_REVERSAL]
        # A subgroup is named only if it adds over a third as much as the first.
        n_named = (excess > excess.max(axis=1, keepdims=True, initial=0) / 3).sum(axis=1)
        for row, is_preferring in enumerate(prefers.T.tolist()):
            preferring = dict.fromkeys([names[strongest[row]], *compress(names, is_preferring)])
            because_of = tuple(map(subgroups.named, largest[row, : n_named[row]].tolist()))
            yield Preference(compared[model].result.model, tuple(preferring), because_of)

    # beats[i, j] says that some meta-metric ranks model i before model j.
    beats: NDArray[np.bool_] = np.logical_or.reduce(orders)
    by_pair: dict[tuple[int, int], Preference] = {}
    for model in range(len(compared)):
        rivals = np.flatnonzero(beats[model] & beats[:, model])
        if len(rivals):
            for rival, preference in zip(rivals.tolist(), preferences(model, rivals), strict=True):
                by_pair[model, rival] = preference
    return by_pair
