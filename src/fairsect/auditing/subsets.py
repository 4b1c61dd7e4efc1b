"""The same audit at each subset of the sensitive attributes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, combinations

from fairsect.auditing.results import FourFifths, Result, SelectedSubgroup, Subgroup, Subset
from fairsect.auditing.scores import score_of, scores_of
from fairsect.auditing.subgroup_rates import subgroups_of
from fairsect.inference.evidence import Evidence
from fairsect.inference.limits.worst_case import losing_subgroups
from fairsect.meta import DifferentialFairness, SubgroupFairness
from fairsect.meta.direct.subgroup_fairness import MAX_ATTRIBUTES
from fairsect.metrics.confusion_sums import Rates
from fairsect.metrics.disaggregated import Disaggregated
from fairsect.options.declarations import SubsetChoice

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
    return evidence.of(rates)


def _subsets(parts: Sequence[Evidence], adverse: bool | None) -> Iterator[Subset]:
    tables = [subgroups_of(part, adverse=adverse) for part in parts]
    every_scores = scores_of(parts, _MEASURES, brief=True)
    for part, (subgroups, reference), scores in zip(parts, tables, every_scores, strict=True):
        verdict = _verdict(subgroups, part.rates)
        yield Subset(part.rates.subgroups.attributes, verdict, scores, subgroups, reference)


def _verdict(subgroups: Sequence[Subgroup], rates: Disaggregated) -> FourFifths | None:
    """The worst of the subgroups' verdicts. One that takes no part for want of rows is in doubt."""
    verdicts = {each.four_fifths for each in subgroups if isinstance(each, SelectedSubgroup)}
    if "met" in verdicts and any(rates.excluded[each] for each in losing_subgroups(rates)):
        verdicts.add("inconclusive")
    order: tuple[FourFifths, ...] = ("breach", "inconclusive", "met")
    return next((verdict for verdict in order if verdict in verdicts), None)
