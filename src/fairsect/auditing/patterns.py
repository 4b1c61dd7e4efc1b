"""The pattern of a result's disparity, with the subgroups in each role."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairsect.auditing.results import Finding, Pattern, Role
from fairsect.guidance.patterns import Fit, fit_shape
from fairsect.inference.counts import ALPHA
from fairsect.inference.evidence import Evidence
from fairsect.meta import MutualInformation, Profile
from fairsect.subgroups import Indices
from fairsect.table import WEIGHT


def pattern_of(
    evidence: Evidence, p_value: float | None, findings: Sequence[Finding]
) -> Pattern | None:
    rates = evidence.rates
    if rates.all_classes or len(rates.included) < 2:
        return None
    unequal = _beyond_chi_squared(evidence) if p_value is None else p_value <= ALPHA
    if not unequal and not any(finding.clear for finding in findings):
        return Pattern("noise", True, ())
    fit = fit_shape(evidence.counts)
    roles = []
    for role, places in _members(fit, evidence):
        if len(places):
            hits, everyone = (
                each[rates.included[places]].sum()
                for each in (rates.sums[WEIGHT, :, 0], rates.denominators)
            )
            roles.append(
                Role(role, float(hits / everyone), tuple(map(rates.named, places.tolist())))
            )
    return Pattern(fit.shape, fit.sure, tuple(roles))


def _beyond_chi_squared(evidence: Evidence) -> bool:
    """The G-test, for want of the exact one. It is approximate, so it is held to the 1% level."""
    sizes = evidence.counts.sum(axis=1)
    profile = Profile(evidence.counts[:, :1] / sizes[:, None], sizes)
    statistic, freedom = 2 * sizes.sum() * MutualInformation().evaluate(profile), len(sizes) - 1
    # Wilson and Hilferty's quantile, with Williams's correction for small subgroups.
    critical = freedom * (1 - 2 / (9 * freedom) + 2.326 * math.sqrt(2 / (9 * freedom))) ** 3
    pooled = evidence.counts.sum(axis=0) / sizes.sum()
    if not pooled.all():
        return False
    williams = 1 + min((np.sum(1 / sizes) * (np.sum(1 / pooled) - 1)) / (6 * freedom), 0.5)
    return bool(statistic / williams > critical)


def _members(fit: Fit, evidence: Evidence) -> Iterator[tuple[str, Indices]]:
    """Each role from the lowest rate up, with its largest subgroups first."""
    rates = evidence.rates.profile.rates
    order = np.argsort(-evidence.counts.sum(axis=1), kind="stable")
    if fit.shape == "spread":
        # The ends are those surest to be there, and not the smallest with the most extreme rates.
        margins = 1 / np.sqrt(evidence.counts.sum(axis=1))
        low = int((rates + margins).argmin())
        high = int(np.where(np.arange(len(rates)) == low, -np.inf, rates - margins).argmax())
        yield "low end", np.array([low])
        yield "others", order[~np.isin(order, [low, high])]
        yield "high end", np.array([high])
        return
    levels = [order[fit.levels[order] == level] for level in range(fit.levels.max() + 1)]
    main = max(levels, key=len)
    for members in levels:
        yield (
            "block" if fit.shape == "blocks" else "others" if members is main else "isolated",
            members,
        )
    yield "unplaced", order[fit.levels[order] < 0]
