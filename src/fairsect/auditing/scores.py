"""Compute the meta-metrics' scores, and attribute each score to the subgroups behind it.

`inference.evidence` gives a raw score, with its interval and noise floor. This module adds the
estimate from `inference.estimates`, the subgroups that contribute most, the causes of a wide
interval, and the details of differential fairness (ε) and subgroup fairness (γ).

`with_subsets` repeats the rates, ε, γ and the 80% rule for each subset of the sensitive attributes.
An audit by sex and race thus also shows sex alone and race alone.

Most functions take a batch of `Evidence`, because scoring many sets of rates together is faster.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np

from fairsect._core.reasons import Why
from fairsect._core.subgroups import Indices
from fairsect.auditing.impact import subgroups_of
from fairsect.auditing.results import (
    Amplification,
    Contributor,
    ExtremePair,
    FourFifths,
    GroupScore,
    Result,
    Score,
    SelectedSubgroup,
    Subgroup,
    Subset,
    WideInterval,
)
from fairsect.inference.estimates import estimate_score
from fairsect.inference.evidence import Evidence, raw_scores_of, wide_interval_causes
from fairsect.inference.missing_data import subgroups_with_missing_rows
from fairsect.meta import DifferentialFairness, MetaMetric, SubgroupFairness
from fairsect.meta.direct.subgroup_fairness import MAX_ATTRIBUTES
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.options.declarations import SubsetChoice

_MAX_CONTRIBUTORS = 3
# γ ranges over groups that far outnumber the subgroups, so only the largest values are listed.
_MAX_LISTED_GROUPS = 10_000
# The number of proper subsets of 6 attributes. With more, "auto" takes only the smallest subsets.
_MAX_AUTO_SUBSETS = 62
_SUBSET_METAS = (DifferentialFairness(), SubgroupFairness())
_VERDICTS_WORST_FIRST: tuple[FourFifths, ...] = ("breach", "inconclusive", "met")


class AmplificationRates(NamedTuple):
    """The selection rates and the base rates of the rows that have both a decision and a label."""

    decisions: Rates
    labels: Rates


def score_of(evidence: Evidence, meta: MetaMetric) -> Score:
    """Return one meta-metric's score for one set of rates, without its estimate."""
    [score] = _score_batch([evidence], meta, {}, brief=False)
    return score


def with_estimate(score: Score, evidence: Evidence, meta: MetaMetric) -> Score:
    """Return a meta-metric's score with its estimate, or with the reason why it has none."""
    estimate, undefined = estimate_score(evidence, meta, score)
    return replace(score, estimate=estimate, estimate_undefined=undefined)


def scores_of(
    evidences: Sequence[Evidence],
    metas: Sequence[MetaMetric],
    amplification_rates: Sequence[AmplificationRates | None] = (),
    *,
    brief: bool = False,
) -> list[tuple[Score, ...]]:
    """Return, for each set of rates, the scores of the meta-metrics that apply to it.

    Args:
        evidences: A batch of sets of rates.
        metas: The meta-metrics.
        amplification_rates: For each set of rates, the rates for its bias amplification, if any.
        brief: Whether the rates are those of a subset of the attributes. Their scores have no
            estimates, no contributors and no groups' values of γ.
    """
    amplification_of = dict(zip(evidences, amplification_rates, strict=False))
    scores: dict[Evidence, list[Score]] = {evidence: [] for evidence in evidences}
    for meta in metas:
        applicable = [evidence for evidence in evidences if evidence.rates.supports(meta)]
        batch = _score_batch(applicable, meta, amplification_of, brief=brief)
        for evidence, score in zip(applicable, batch, strict=True):
            if brief:
                finished = replace(score, estimate_undefined=Why.ONLY_ALL_ATTRIBUTES())
            else:
                finished = with_estimate(score, evidence, meta)
            scores[evidence].append(finished)
    return list(map(tuple, scores.values()))


def _score_batch(
    evidences: Sequence[Evidence],
    meta: MetaMetric,
    amplification_of: Mapping[Evidence, AmplificationRates | None],
    *,
    brief: bool,
) -> Iterator[Score]:
    """Yield one meta-metric's score for each set of rates."""
    raw_scores = raw_scores_of(evidences, meta)
    causes = wide_interval_causes(evidences, meta, [raw.interval for raw in raw_scores])
    for evidence, raw, wide_because in zip(evidences, raw_scores, causes, strict=True):
        if raw.value is None:
            yield Score(**vars(raw))
            continue
        rates, is_unequal = evidence.rates, raw.value > 0
        groups = _values_by_subgroup(rates, meta)
        if not groups:
            groups = None if brief else _values_by_group(rates, meta)
        amplification = None
        if meta.measures_amplification and (paired := amplification_of.get(evidence)):
            amplification = _bias_amplification(paired, meta)
        yield Score(
            **vars(raw),
            wide=None if wide_because is None else _wide_interval(rates, meta, wide_because),
            contributors=_contributors(rates, meta) if is_unequal and not brief else (),
            pair=_extreme_pair(rates, meta) if is_unequal else None,
            groups=groups,
            bias_amplification=amplification,
        )


def _wide_interval(rates: Disaggregated, meta: MetaMetric, causes: Indices) -> WideInterval:
    """Name the subgroups that make the interval wide, and suggest what would narrow it."""
    remedy = "more rows from these subgroups"
    if not meta.counts_by_size:
        remedy += ", or a score with size weights, such as mean:one-vs-mean:size"
    return WideInterval(tuple(map(rates.named, causes)), remedy)


def _contributors(rates: Disaggregated, meta: MetaMetric) -> tuple[Contributor, ...]:
    """Return the subgroups with the largest shares of the score. A tie goes to the larger one."""
    contributions = meta.contributions(rates.profile)
    if not contributions.sum() > 0:
        return ()
    shares = contributions / contributions.sum()
    largest = np.lexsort((-rates.profile.sizes, -shares.round(9)))[:_MAX_CONTRIBUTORS]
    return tuple(
        Contributor(rates.named(index), float(shares[index])) for index in largest if shares[index]
    )


def _extreme_pair(rates: Disaggregated, meta: MetaMetric) -> ExtremePair | None:
    """For ε, return the outcome and the two subgroups that attain it."""
    extremes = meta.extremes(rates.profile)
    if extremes is None:
        return None
    outcome, lower, higher = extremes
    return ExtremePair(rates.outcomes[outcome], rates.named(lower), rates.named(higher))


def _values_by_subgroup(rates: Disaggregated, meta: MetaMetric) -> tuple[GroupScore, ...] | None:
    """For ε, return each subgroup's value, largest first."""
    values = meta.by_subgroup(rates.profile)
    if values is None:
        return None
    shares = rates.profile.population_shares
    return tuple(
        GroupScore(rates.named(index), float(shares[index]), float(values[index]))
        for index in np.argsort(-values.round(12), kind="stable")
    )


def _values_by_group(rates: Disaggregated, meta: MetaMetric) -> tuple[GroupScore, ...] | None:
    """For γ, return the values of the groups that it ranges over, largest first."""
    groups = meta.by_group(rates.profile, _MAX_LISTED_GROUPS)
    if groups is None:
        return None
    return tuple(
        GroupScore(group.conditions[0], group.share, group.value, group.conditions[1:] or None)
        for group in groups
    )


def _bias_amplification(rates: AmplificationRates, meta: MetaMetric) -> Amplification:
    """Return ε of the decisions minus ε of the labels (Foulds et al., 2020)."""
    decisions_epsilon, _ = rates.decisions.score(meta)
    labels_epsilon, undefined = rates.labels.score(meta)
    if decisions_epsilon is None or labels_epsilon is None:
        return Amplification(None, None, undefined)
    if math.isinf(decisions_epsilon) and math.isinf(labels_epsilon):
        return Amplification(None, labels_epsilon, Why.BOTH_INFINITE())
    return Amplification(decisions_epsilon - labels_epsilon, labels_epsilon, None)


def largest_subset(n_attributes: int, choice: SubsetChoice) -> int:
    """Return the size of the largest proper subsets to audit, under the `subsets` option."""
    if n_attributes > MAX_ATTRIBUTES:
        return 0
    if choice != "auto":
        return n_attributes - 1 if choice == "all" else 0
    return subset_size_within(n_attributes, _MAX_AUTO_SUBSETS)


def subset_size_within(n_attributes: int, max_sets: int) -> int:
    """Return the largest k for which at most `max_sets` proper subsets have 1 to k attributes."""
    sets_up_to_size = accumulate(math.comb(n_attributes, size) for size in range(1, n_attributes))
    return sum(n_sets <= max_sets for n_sets in sets_up_to_size)


def with_subsets(
    evidences: Sequence[Evidence], results: Sequence[Result], max_size: int, adverse: bool | None
) -> list[Result]:
    """Return the results with their `subsets`: each set of up to `max_size` attributes, then all.

    Only rates that ε and γ apply to get subsets. None do if `max_size` is 0.
    """
    eligible = {
        evidence: result
        for evidence, result in zip(evidences, results, strict=True)
        if max_size
        and evidence.rates.metric.is_rate
        and not evidence.rates.is_one_class_of_distribution
    }
    attributes = evidences[0].rates.subgroups.attributes
    subsets: dict[Evidence, list[Subset]] = {evidence: [] for evidence in evidences}
    for size in range(1, max_size + 1):
        for positions in combinations(range(len(attributes)), size):
            rolled_up = [_roll_up(evidence, positions) for evidence in eligible]
            for evidence, subset in zip(eligible, _subset_batch(rolled_up, adverse), strict=True):
                subsets[evidence].append(subset)
    for evidence, result in eligible.items():
        subsets[evidence].append(_full_set(evidence, result))
    return [
        replace(result, subsets=tuple(subsets[evidence]))
        for evidence, result in zip(evidences, results, strict=True)
    ]


def _roll_up(evidence: Evidence, positions: tuple[int, ...]) -> Evidence:
    """Return the evidence on the groups that are defined by the attributes at these positions."""
    rates = evidence.rates
    assert isinstance(rates, Rates)  # Only counts can be added up.
    # A named reference becomes the group that contains it: "White men" becomes "men".
    reference = None
    if rates.reference is not None:
        reference = tuple(rates.reference[position] for position in positions)
    return evidence.for_rates(replace(rates.roll_up(positions), reference=reference))


def _subset_batch(evidences: Sequence[Evidence], adverse: bool | None) -> Iterator[Subset]:
    """Yield the `Subset` of each set of rolled-up rates."""
    tables = [
        subgroups_of(evidence, adverse=adverse, with_estimates=False) for evidence in evidences
    ]
    every_scores = scores_of(evidences, _SUBSET_METAS, brief=True)
    for evidence, table, scores in zip(evidences, tables, every_scores, strict=True):
        subgroups, reference = table
        verdict = _worst_verdict(subgroups, evidence.rates)
        yield Subset(evidence.rates.subgroups.attributes, verdict, scores, subgroups, reference)


def _full_set(evidence: Evidence, result: Result) -> Subset:
    """Return the `Subset` of all the attributes, reusing what the result has already computed."""
    scores = {score.meta: score for score in result.scores}
    for meta in _SUBSET_METAS:
        if meta.name not in scores:
            scores[meta.name] = with_estimate(score_of(evidence, meta), evidence, meta)
    return Subset(
        attributes=evidence.rates.subgroups.attributes,
        four_fifths=_worst_verdict(result.subgroups, evidence.rates),
        scores=tuple(scores[meta.name] for meta in _SUBSET_METAS),
        subgroups=result.subgroups,
        impact_reference=result.impact_reference,
    )


def _worst_verdict(subgroups: Sequence[Subgroup], rates: Disaggregated) -> FourFifths | None:
    """Return the worst of the subgroups' verdicts under the 80% rule, or None if they have none.

    The rule is not "met" if some subgroup is excluded only because of its missing values.
    """
    verdicts = {group.four_fifths for group in subgroups if isinstance(group, SelectedSubgroup)}
    if "met" in verdicts and any(rates.excluded[i] for i in subgroups_with_missing_rows(rates)):
        verdicts.add("inconclusive")
    return next((verdict for verdict in _VERDICTS_WORST_FIRST if verdict in verdicts), None)
