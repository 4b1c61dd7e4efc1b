"""One meta-metric's score, with the subgroups behind it."""

import math
from dataclasses import replace

import numpy as np

from fairsect.auditing.results import Amplification, Contributor, GroupScore, Pair, Score
from fairsect.meta import DifferentialFairness, MetaMetric, SubgroupFairness
from fairsect.rates import Rates

CONTRIBUTORS = 3
# The groups of many attributes far outnumber the subgroups, so only the largest γ are kept.
MAX_GROUPS = 10_000


def score_of(rates: Rates, meta: MetaMetric, labels: Rates | None = None) -> Score:
    """`labels` are the base rates of the same people, for bias amplification."""
    value, undefined = rates.score(meta)
    score = Score(meta.name, meta.description, value, undefined)
    if value is None:
        return score
    if value > 0:
        score = replace(score, contributors=_contributors(rates, meta))
    if isinstance(meta, DifferentialFairness):
        return replace(
            score,
            pair=_pair(rates, meta) if value > 0 else None,
            groups=_own_epsilons(rates, meta),
            bias_amplification=_amplification(value, labels, meta) if labels else None,
        )
    if isinstance(meta, SubgroupFairness):
        groups = tuple(
            GroupScore(g.conditions[0], g.share, g.value, g.conditions[1:] or None)
            for g in meta.by_group(rates.profile, MAX_GROUPS)
        )
        return replace(score, groups=groups)
    return score


def _contributors(rates: Rates, meta: MetaMetric) -> tuple[Contributor, ...]:
    contributions = meta.contributions(rates.profile)
    if not contributions.sum() > 0:
        return ()
    shares = contributions / contributions.sum()
    # Of subgroups that tie, the larger is the surer.
    largest = np.lexsort((-rates.profile.sizes, -shares.round(9)))[:CONTRIBUTORS]
    return tuple(
        Contributor(rates.named(index), float(shares[index])) for index in largest if shares[index]
    )


def _pair(rates: Rates, meta: DifferentialFairness) -> Pair:
    outcome, lower, higher = meta.extremes(rates.profile)
    return Pair(rates.outcomes[outcome], rates.named(lower), rates.named(higher))


def _own_epsilons(rates: Rates, meta: DifferentialFairness) -> tuple[GroupScore, ...]:
    own, shares = meta.by_subgroup(rates.profile), rates.profile.population_shares
    return tuple(
        GroupScore(rates.named(index), float(shares[index]), float(own[index]))
        for index in np.argsort(-own.round(12), kind="stable")
    )


def _amplification(epsilon: float, labels: Rates, meta: DifferentialFairness) -> Amplification:
    of_labels, undefined = labels.score(meta)
    if of_labels is None:
        return Amplification(None, None, undefined)
    if math.isinf(epsilon) and math.isinf(of_labels):
        reason = "ε is infinite for both the predictions and the labels"
        return Amplification(None, of_labels, reason)
    return Amplification(epsilon - of_labels, of_labels, None)
