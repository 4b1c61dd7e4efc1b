"""Which subgroup to look at first."""

from fairsect.auditing.results import Finding
from fairsect.base_metrics import Side
from fairsect.meta import Difference
from fairsect.meta.aggregators import tied
from fairsect.rates import Rates


def findings_of(rates: Rates, worse: Side | None) -> tuple[Finding, ...]:
    """The subgroup furthest to the worse side or, where neither side is worse, to each."""
    overall = rates.overall
    if overall is None or len(rates.included) < 2:
        return ()
    values = rates.profile.rates
    if Difference()(values.max(), values.min()) == 0:
        return ()
    findings = []
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    for side in sides:
        extreme = values.min() if side == "lower" else values.max()
        place = int((tied(values, extreme) * rates.people[rates.included]).argmax())
        findings.append(Finding(rates.named(place), side, float(extreme) - overall))
    return tuple(findings)
