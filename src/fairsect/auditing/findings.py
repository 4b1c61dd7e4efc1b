"""Which subgroup to look at first, going by the evidence and not by the most extreme rate."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairsect._core.subgroups import Indices
from fairsect.auditing.results import Finding, Pattern, PatternRole
from fairsect.inference.evidence import Evidence
from fairsect.inference.patterns import PatternFit, fit_shape
from fairsect.meta import Difference, OneVsMean
from fairsect.metrics.metric import Direction, Side

# MERGED from auditing.findings:
# Which subgroup to look at first, going by the evidence and not by the most extreme rate.


def findings_of(evidence: Evidence, worse: Side | None) -> Iterator[Finding]:
    """One subgroup on the worse side or, where neither side is worse, one on each."""
    rates = evidence.rates
    if rates.all_classes or len(rates.included) < 2:
        return
    values = rates.profile.rates
    if Difference()(values.max(), values.min()) == 0:
        return
    pooled = float(OneVsMean().baseline(rates.profile)[0])
    tested = evidence.subgroup_tests()
    # One person's outcome says nothing of a subgroup, however rare that outcome is.
    people = rates.people[rates.included]
    several = people > 1
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    for side in sides:
        sign = 1 if side == "higher" else -1
        strength = sign * tested.signed_statistic
        candidates = several & (strength > 0)
        surely = tested.lows if side == "higher" else -tested.highs
        significant = tested.significant
        if rates.metric.better is Direction.ZERO:
            # One that differs from the others only by being right is no finding.
            candidates &= sign * values > abs(pooled)
            significant = significant & (surely > 0)
        if not candidates.any():
            continue
        clear = candidates & significant
        if clear.any():
            place = int(np.where(clear, surely, -np.inf).argmax())
        else:
            place = int(np.where(candidates, strength, -np.inf).argmax())
        beyond = np.flatnonzero(sign * (values - values[place]) > 1e-12)
        beyond = beyond[np.argsort(-sign * values[beyond], kind="stable")]
        also = [
            each for each in np.argsort(-people, kind="stable") if clear[each] and each != place
        ]
        yield Finding(
            key=rates.named(place),
            side=side,
            pooled=pooled,
            difference=float(values[place]) - pooled,
            clear=None if evidence.sampling.unavailable_reason else bool(clear.any()),
            more_extreme=tuple(map(rates.named, beyond.tolist())),
            also=tuple(rates.named(int(each)) for each in also),
            ties=int(np.sum((values == values[place]) & (people == people[place]))) - 1,
        )


def other_end_of(evidence: Evidence, worse: Side | None) -> Finding | None:
    """The subgroup to look at first on the better side, where one side is the worse."""
    if worse is None:
        return None
    return next(findings_of(evidence, "higher" if worse == "lower" else "lower"), None)


# MERGED from auditing.patterns:
# The pattern of a result's disparity, with the subgroups in each role.


def pattern_of(
    evidence: Evidence, p_value: float | None, findings: Sequence[Finding]
) -> Pattern | None:
    rates = evidence.rates
    if rates.all_classes or evidence.sampling.unavailable_reason or len(rates.included) < 2:
        return None
    unequal = evidence.sampling.rejects_equality() if p_value is None else p_value <= evidence.alpha
    if not unequal and not any(finding.clear for finding in findings):
        return Pattern("noise", True, ())
    fit = fit_shape(*evidence.sampling.variance_stabilised())
    roles = []
    for role, places in _members(fit, evidence):
        if len(places):
            pooled = np.average(rates.profile.rates[places], weights=rates.profile.sizes[places])
            roles.append(PatternRole(role, float(pooled), tuple(map(rates.named, places.tolist()))))
    return Pattern(fit.shape, fit.sure, tuple(roles))


def _members(fit: PatternFit, evidence: Evidence) -> Iterator[tuple[str, Indices]]:
    """Each role from the lowest rate up, with its largest subgroups first."""
    rates, noise = evidence.sampling.variance_stabilised()
    order = np.argsort(-evidence.rates.profile.sizes, kind="stable")
    if fit.shape == "spread":
        # The ends are those surest to be there, and not the smallest with the most extreme rates.
        margins = 2 * noise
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
