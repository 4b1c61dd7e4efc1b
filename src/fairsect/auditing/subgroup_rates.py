"""Each subgroup's rate, with its interval and, for a selection rate, its impact ratio."""

import math
from typing import Any

from fairsect.auditing.impact import impact_ratios
from fairsect.auditing.results import ImpactReference, SelectedSubgroup, Subgroup, plain_number
from fairsect.inference.evidence import Evidence
from fairsect.table.statistics import WEIGHT


def subgroups_of(
    evidence: Evidence, *, adverse: bool | None
) -> tuple[tuple[Subgroup, ...], ImpactReference | None]:
    rates = evidence.rates
    kind: type[Subgroup] = Subgroup
    reference, impacts = None, dict[int, dict[str, Any]]()
    if rates.metric.has_impact_ratios:
        kind = SelectedSubgroup
        reference, impacts = impact_ratios(evidence, adverse=adverse)
    intervals = []
    if evidence.method != "none" and not evidence.sampling.unavailable_reason:
        lows, highs = evidence.sampling.subgroup_intervals(evidence.alpha)
        intervals = list(zip(lows.tolist(), highs.tolist(), strict=True))

    numerators, denominators = rates.sums[WEIGHT, :, 0].tolist(), rates.denominators.tolist()
    people = rates.people.tolist()
    bounds = [None] * len(people) if rates.error_bounds is None else rates.error_bounds.tolist()
    subgroups = []
    for index, shares in enumerate(rates.shares.tolist()):
        defined = [None if math.isnan(share) else share for share in shares]
        value = None if rates.all_classes else defined[0]
        by_class = dict(zip(rates.outcomes, defined, strict=True)) if rates.all_classes else None
        subgroup = kind(
            key=rates.subgroups.named(index),
            numerator=None
            if rates.all_classes or not rates.metric.is_rate
            else plain_number(numerators[index]),
            denominator=plain_number(denominators[index]),
            people=plain_number(people[index]),
            value=value,
            interval=intervals[index] if intervals and value is not None else None,
            excluded=rates.excluded[index],
            distribution=by_class,
            rows=plain_number(rates.clustering.rows[index]) if rates.clustering else None,
            error_bound=None if value is None else bounds[index],
            **impacts.get(index, {}),
        )
        subgroups.append(subgroup)
    return tuple(subgroups), reference
