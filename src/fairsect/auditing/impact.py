"""The 80% rule: each subgroup's rate of the favourable decision, over the highest such rate."""

from collections.abc import Sequence
from dataclasses import replace

from fairsect.auditing.results import ImpactReference, SelectedSubgroup, Subgroup
from fairsect.meta.aggregators import tied
from fairsect.meta.arrays import ROUNDING
from fairsect.rates import Rates

FOUR_FIFTHS = 0.8


def with_impact_ratios(
    rates: Rates, subgroups: Sequence[Subgroup], *, adverse: bool
) -> tuple[list[SelectedSubgroup], ImpactReference]:
    selected = [SelectedSubgroup(**vars(subgroup)) for subgroup in subgroups]
    if rates.all_classes or rates.class_ is not None:
        return selected, _undefined("no class is named as the favourable one")
    if len(rates.included) < 2:
        return selected, _undefined(rates.too_few)
    favourable = rates.shares[rates.included, int(adverse)]
    highest = float(favourable.max())
    if highest == 0:
        return selected, _undefined("nobody gets the favourable decision")

    for index, rate in zip(rates.included, favourable.tolist(), strict=True):
        ratio = rate / highest
        below = ratio < FOUR_FIFTHS - ROUNDING
        selected[index] = replace(selected[index], impact_ratio=ratio, below_four_fifths=below)
    # Of subgroups that tie, the largest is the surest.
    place = (tied(favourable, highest) * rates.people[rates.included]).argmax()
    reference = selected[rates.included[place]]
    return selected, ImpactReference(reference.key, highest, reference.people, None)


def _undefined(reason: str) -> ImpactReference:
    return ImpactReference(None, None, None, reason)
