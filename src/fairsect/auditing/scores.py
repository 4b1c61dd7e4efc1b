"""One meta-metric's score, with the subgroups behind it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, combinations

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
from fairsect.inference.evidence import Evidence, estimate_batch, wide_interval_causes
from fairsect.inference.missing_data import subgroups_with_missing_rows
from fairsect.meta import DifferentialFairness, MetaMetric, SubgroupFairness
from fairsect.meta.direct.subgroup_fairness import MAX_ATTRIBUTES
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.options.declarations import SubsetChoice

# MERGED from auditing.scores:
# One meta-metric's score, with the subgroups behind it.


CONTRIBUTORS = 3
# The groups of many attributes far outnumber the subgroups, so only the largest γ are kept.
MAX_GROUPS = 10_000

# The selection rates and the base rates of the same rows, for bias amplification.
Labels = tuple[Rates, Rates]


def score_of(evidence: Evidence, meta: MetaMetric) -> Score:
    [score] = _scores([evidence], meta, {}, brief=False)
    return score


def scores_of(
    evidences: Sequence[Evidence],
    metas: Sequence[MetaMetric],
    labels: Sequence[Labels | None] = (),
    *,
    brief: bool = False,
) -> list[tuple[Score, ...]]:
    """For each of a batch, the scores that it takes. `brief` leaves out whom they are due to."""
    labels_of = dict(zip(evidences, labels, strict=False))
    found: dict[Evidence, list[Score]] = {evidence: [] for evidence in evidences}
    for meta in metas:
        taking = [evidence for evidence in evidences if evidence.rates.takes(meta)]
        for evidence, score in zip(taking, _scores(taking, meta, labels_of, brief), strict=True):
            found[evidence].append(score)
    return list(map(tuple, found.values()))


def _scores(
    evidences: Sequence[Evidence],
    meta: MetaMetric,
    labels_of: Mapping[Evidence, Labels | None],
    brief: bool,
) -> Iterator[Score]:
    estimates = estimate_batch(evidences, meta)
    every_culprits = wide_interval_causes(evidences, meta, [each.interval for each in estimates])
    for evidence, estimate, culprits in zip(evidences, estimates, every_culprits, strict=True):
        rates, labels = evidence.rates, labels_of.get(evidence)
        if estimate.value is None:
            yield Score(**vars(estimate))
            continue
        unequal = estimate.value > 0
        yield Score(
            **vars(estimate),
            wide=_wide(evidence, meta, culprits),
            contributors=_contributors(rates, meta) if unequal and not brief else (),
            pair=_pair(rates, meta) if unequal else None,
            groups=_subgroup_scores(rates, meta) or (None if brief else _group_scores(rates, meta)),
            bias_amplification=_amplification(*labels, meta)
            if labels and meta.measures_amplification
            else None,
        )


def _wide(evidence: Evidence, meta: MetaMetric, culprits: Indices | None) -> WideInterval | None:
    if culprits is None:
        return None
    remedy = "more rows from these subgroups"
    if not meta.counts_by_size:
        remedy += ", or a score with size weights, such as mean:one-vs-mean:size"
    return WideInterval(tuple(map(evidence.rates.named, culprits)), remedy)


def _contributors(rates: Disaggregated, meta: MetaMetric) -> tuple[Contributor, ...]:
    contributions = meta.contributions(rates.profile)
    if not contributions.sum() > 0:
        return ()
    shares = contributions / contributions.sum()
    # Of subgroups that tie, the larger is the surer.
    largest = np.lexsort((-rates.profile.sizes, -shares.round(9)))[:CONTRIBUTORS]
    return tuple(
        Contributor(rates.named(index), float(shares[index])) for index in largest if shares[index]
    )


def _pair(rates: Disaggregated, meta: MetaMetric) -> ExtremePair | None:
    if (extremes := meta.extremes(rates.profile)) is None:
        return None
    outcome, lower, higher = extremes
    return ExtremePair(rates.outcomes[outcome], rates.named(lower), rates.named(higher))


def _subgroup_scores(rates: Disaggregated, meta: MetaMetric) -> tuple[GroupScore, ...] | None:
    if (own := meta.by_subgroup(rates.profile)) is None:
        return None
    shares = rates.profile.population_shares
    return tuple(
        GroupScore(rates.named(index), float(shares[index]), float(own[index]))
        for index in np.argsort(-own.round(12), kind="stable")
    )


def _group_scores(rates: Disaggregated, meta: MetaMetric) -> tuple[GroupScore, ...] | None:
    if (groups := meta.by_group(rates.profile, MAX_GROUPS)) is None:
        return None
    return tuple(
        GroupScore(group.conditions[0], group.share, group.value, group.conditions[1:] or None)
        for group in groups
    )


def _amplification(decisions: Rates, labels: Rates, meta: MetaMetric) -> Amplification:
    (epsilon, _), (of_labels, undefined) = decisions.score(meta), labels.score(meta)
    if epsilon is None or of_labels is None:
        return Amplification(None, None, undefined)
    if math.isinf(epsilon) and math.isinf(of_labels):
        reason = Why.BOTH_INFINITE()
        return Amplification(None, of_labels, reason)
    return Amplification(epsilon - of_labels, of_labels, None)


# MERGED from auditing.subsets:
# The same audit at each subset of the sensitive attributes.


# All the subsets of 6 attributes. With more, `auto` takes the smallest ones.
MAX_AUTO_SUBSETS = 62

_MEASURES = (DifferentialFairness(), SubgroupFairness())


def largest_subset(attributes: int, scope: SubsetChoice) -> int:
    """How many attributes the proper subsets that are audited have at most."""
    if attributes > MAX_ATTRIBUTES:
        return 0
    if scope != "auto":
        return attributes - 1 if scope == "all" else 0
    totals = accumulate(math.comb(attributes, size) for size in range(1, attributes))
    return sum(total <= MAX_AUTO_SUBSETS for total in totals)


def with_subsets(
    evidences: Sequence[Evidence], results: Sequence[Result], largest: int, adverse: bool | None
) -> list[Result]:
    """Adds the proper subsets, smallest first, and then all the attributes together."""
    wholes = {
        evidence: result
        for evidence, result in zip(evidences, results, strict=True)
        if largest and evidence.rates.metric.is_rate and not evidence.rates.direct_is_elsewhere
    }
    attributes = evidences[0].rates.subgroups.attributes
    subsets: dict[Evidence, list[Subset]] = {evidence: [] for evidence in evidences}
    for size in range(1, largest + 1):
        for positions in combinations(range(len(attributes)), size):
            parts = [_rolled_up(evidence, positions) for evidence in wholes]
            for evidence, subset in zip(wholes, _subsets(parts, adverse), strict=True):
                subsets[evidence].append(subset)
    for evidence, whole in wholes.items():
        known = {score.meta: score for score in whole.scores}
        scores = tuple(known.get(m.name) or score_of(evidence, m) for m in _MEASURES)
        verdict = _verdict(whole.subgroups, evidence.rates)
        subset = Subset(attributes, verdict, scores, whole.subgroups, whole.impact_reference)
        subsets[evidence].append(subset)
    both = zip(results, subsets.values(), strict=True)
    return [replace(result, subsets=tuple(own)) for result, own in both]


def _rolled_up(evidence: Evidence, positions: tuple[int, ...]) -> Evidence:
    assert isinstance(evidence.rates, Rates)  # Only counts can be added up.
    # The reference's own values of these attributes name the reference here.
    named = evidence.rates.reference
    own = named and tuple(named[position] for position in positions)
    rates = replace(evidence.rates.roll_up(positions), reference=own)
    return evidence.for_rates(rates)


def _subsets(parts: Sequence[Evidence], adverse: bool | None) -> Iterator[Subset]:
    tables = [subgroups_of(part, adverse=adverse) for part in parts]
    every_scores = scores_of(parts, _MEASURES, brief=True)
    for part, (subgroups, reference), scores in zip(parts, tables, every_scores, strict=True):
        verdict = _verdict(subgroups, part.rates)
        yield Subset(part.rates.subgroups.attributes, verdict, scores, subgroups, reference)


def _verdict(subgroups: Sequence[Subgroup], rates: Disaggregated) -> FourFifths | None:
    """The worst of the subgroups' verdicts. One that takes no part for want of rows is in doubt."""
    verdicts = {each.four_fifths for each in subgroups if isinstance(each, SelectedSubgroup)}
    if "met" in verdicts and any(
        rates.excluded[each] for each in subgroups_with_missing_rows(rates)
    ):
        verdicts.add("inconclusive")
    order: tuple[FourFifths, ...] = ("breach", "inconclusive", "met")
    return next((verdict for verdict in order if verdict in verdicts), None)
