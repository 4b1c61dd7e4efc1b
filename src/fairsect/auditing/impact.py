"""The 80% rule: each subgroup's rate of the favourable decision, over the highest such rate."""

from typing import Any

from fairsect.auditing.results import FourFifths, ImpactReference, plain_number
from fairsect.inference.bounds import ratio_to_highest
from fairsect.inference.evidence import Evidence
from fairsect.meta.aggregators import tied
from fairsect.meta.arrays import ROUNDING

FOUR_FIFTHS = 0.8


def impact_ratios(
    evidence: Evidence, *, adverse: bool
) -> tuple[ImpactReference, dict[int, dict[str, Any]]]:
    """The reference, and by subgroup the fields that a `SelectedSubgroup` adds."""
    rates = evidence.rates
    if rates.all_classes or rates.class_ is not None:
        return _undefined("no class is named as the favourable one"), {}
    if len(rates.included) < 2:
        return _undefined(rates.too_few), {}
    outcome = int(adverse)
    favourable = rates.shares[rates.included, outcome]
    highest = float(favourable.max())
    if highest == 0:
        return _undefined("nobody gets the favourable decision"), {}

    fields: list[dict[str, Any]] = [
        {"impact_ratio": ratio, "below_four_fifths": _is_below(ratio)}
        for ratio in (favourable / highest).tolist()
    ]
    if evidence.method != "none":
        box = evidence.box()
        lows, highs = ratio_to_highest(box.low[:, outcome], box.high[:, outcome])
        for own, low, high in zip(fields, lows.tolist(), highs.tolist(), strict=True):
            own |= {"impact_interval": (low, high), "four_fifths": _verdict(low, high)}
    # Of subgroups that tie, the largest is the surest.
    people = rates.people[rates.included]
    place = int((tied(favourable, highest) * people).argmax())
    reference = ImpactReference(rates.named(place), highest, plain_number(people[place]), None)
    return reference, dict(zip(rates.included.tolist(), fields, strict=True))


def _is_below(ratio: float) -> bool:
    return ratio < FOUR_FIFTHS - ROUNDING


def _verdict(low: float, high: float) -> FourFifths:
    return "breach" if _is_below(high) else "inconclusive" if _is_below(low) else "met"


def _undefined(reason: str) -> ImpactReference:
    return ImpactReference(None, None, None, reason)
