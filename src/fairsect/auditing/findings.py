"""Which subgroup to look at first, going by the evidence and not by the most extreme rate."""

from collections.abc import Iterator

import numpy as np

from fairsect.auditing.results import Finding
from fairsect.inference.evidence import Evidence
from fairsect.meta import Difference, OneVsMean
from fairsect.metrics.metric import Direction, Side


def findings_of(evidence: Evidence, worse: Side | None) -> Iterator[Finding]:
    """One subgroup on the worse side or, where neither side is worse, one on each."""
    rates = evidence.rates
    if rates.all_classes or len(rates.included) < 2:
        return
    values = rates.profile.rates
    if Difference()(values.max(), values.min()) == 0:
        return
    pooled = float(OneVsMean().baseline(rates.profile)[0])
    tested = evidence.standouts()
    # One person's outcome says nothing of a subgroup, however rare that outcome is.
    people = rates.people[rates.included]
    several = people > 1
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    for side in sides:
        sign = 1 if side == "higher" else -1
        strength = sign * tested.signed_statistic
        candidates = several & (strength > 0)
        surely = tested.at_least if side == "higher" else -tested.at_most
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
