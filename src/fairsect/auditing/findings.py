"""Choose the subgroups to look at first, and describe the pattern of a disparity.

The subgroup with the most extreme rate is usually just a small one, so a `Finding` goes by the
evidence instead. Each subgroup is tested against everyone else (`Evidence.subgroup_tests`):

- Among the significant subgroups, the finding is the one that is furthest out even at the near end
  of its interval.
- If none is significant, it is the one with the largest test statistic, and is not marked `clear`.

A `Pattern` says whether unequal rates form a few isolated subgroups, blocks, or an even spread.
`inference.patterns` fits normal mixture models to decide that. This module names each subgroup's
role in the fitted shape.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fairsect._core.subgroups import Floats, Indices
from fairsect.auditing.results import Finding, Pattern, PatternRole
from fairsect.inference.evidence import Evidence
from fairsect.inference.patterns import PatternFit, fit_shape
from fairsect.meta import Difference, OneVsMean
from fairsect.metrics.metric import Direction, Side


def findings_of(evidence: Evidence, worse: Side | None) -> tuple[Finding, ...]:
    """Return the finding on the worse side or, if neither side is worse, the finding on each side.

    There are no findings if all the rates are equal, or if there is nothing to compare.
    """
    rates = evidence.rates
    if rates.all_classes or len(rates.included) < 2:
        return ()
    values = rates.profile.rates
    if Difference()(values.max(), values.min()) == 0:  # This ignores rounding error.
        return ()
    pooled = float(OneVsMean().baseline(rates.profile)[0])
    sides: tuple[Side, ...] = (worse,) if worse else ("lower", "higher")
    findings = [_finding_on_side(evidence, side, pooled) for side in sides]
    return tuple(finding for finding in findings if finding)


def other_end_of(evidence: Evidence, worse: Side | None) -> Finding | None:
    """Return the finding on the better side, or None if neither side is worse."""
    if worse is None:
        return None
    findings = findings_of(evidence, "higher" if worse == "lower" else "lower")
    return findings[0] if findings else None


def _finding_on_side(evidence: Evidence, side: Side, pooled: float) -> Finding | None:
    """Return the subgroup to look at first on one side of the `pooled` rate, if there is one.

    Every array here has one entry for each included subgroup.
    """
    rates, tests = evidence.rates, evidence.subgroup_tests()
    values, people = rates.profile.rates, rates.people[rates.included]
    # Flip the lower side, so that a larger number always means further out.
    sign = 1 if side == "higher" else -1
    statistics = sign * tests.signed_statistic
    near_ends = tests.lows if side == "higher" else -tests.highs

    # One person's outcome says nothing about a subgroup, however rare that outcome is.
    is_candidate = (people > 1) & (statistics > 0)
    is_significant = tests.significant
    if rates.metric.better is Direction.ZERO:
        # A subgroup that differs from the others only by being nearer to 0 is not a finding.
        is_candidate &= sign * values > abs(pooled)
        is_significant = is_significant & (near_ends > 0)
    if not is_candidate.any():
        return None

    is_clear = is_candidate & is_significant
    if is_clear.any():
        chosen = int(np.where(is_clear, near_ends, -np.inf).argmax())
    else:
        chosen = int(np.where(is_candidate, statistics, -np.inf).argmax())
    more_extreme = np.flatnonzero(sign * (values - values[chosen]) > 1e-12)
    more_extreme = more_extreme[np.argsort(-sign * values[more_extreme], kind="stable")]
    largest_first = np.argsort(-people, kind="stable").tolist()
    also_clear = [index for index in largest_first if is_clear[index] and index != chosen]
    is_tied = (values == values[chosen]) & (people == people[chosen])
    return Finding(
        key=rates.named(chosen),
        side=side,
        pooled=pooled,
        difference=float(values[chosen]) - pooled,
        clear=None if evidence.sampling.unavailable_reason else bool(is_clear.any()),
        more_extreme=tuple(map(rates.named, more_extreme.tolist())),
        also=tuple(map(rates.named, also_clear)),
        ties=int(is_tied.sum()) - 1,
    )


def pattern_of(
    evidence: Evidence, p_value: float | None, findings: Sequence[Finding]
) -> Pattern | None:
    """Return the shape of the disparity, or None if the subgroups cannot be compared.

    The shape is "noise" unless the test of equality (`p_value`) or a finding is significant.
    Otherwise it is fitted to the variance-stabilised rates.
    """
    rates, sampling = evidence.rates, evidence.sampling
    if rates.all_classes or sampling.unavailable_reason or len(rates.included) < 2:
        return None
    is_unequal = sampling.rejects_equality() if p_value is None else p_value <= evidence.alpha
    if not is_unequal and not any(finding.clear for finding in findings):
        return Pattern("noise", sure=True, roles=())

    values, errors = sampling.variance_stabilised()
    fit = fit_shape(values, errors)
    profile = rates.profile
    largest_first = np.argsort(-profile.sizes, kind="stable")
    if fit.shape == "spread":
        members_by_role = _roles_in_spread(values, errors, largest_first)
    else:
        members_by_role = _roles_by_level(fit, largest_first)
    roles = []
    for role, members in members_by_role:
        if len(members):
            rate = np.average(profile.rates[members], weights=profile.sizes[members])
            roles.append(PatternRole(role, float(rate), tuple(map(rates.named, members.tolist()))))
    return Pattern(fit.shape, fit.sure, tuple(roles))


def _roles_in_spread(
    values: Floats, errors: Floats, order: Indices
) -> Iterator[tuple[str, Indices]]:
    """Yield the subgroup at the low end of a spread, the others in `order`, and the high end.

    The ends are chosen after moving each value inward by two standard errors, so that they are not
    simply the smallest subgroups. `values` and `errors` are shaped (subgroup,).
    """
    low_end = int((values + 2 * errors).argmin())
    lower_bounds = values - 2 * errors
    lower_bounds[low_end] = -np.inf  # One subgroup cannot be both ends.
    high_end = int(lower_bounds.argmax())
    yield "low end", np.array([low_end])
    yield "others", order[~np.isin(order, [low_end, high_end])]
    yield "high end", np.array([high_end])


def _roles_by_level(fit: PatternFit, order: Indices) -> Iterator[tuple[str, Indices]]:
    """Yield each level's subgroups in `order`, from the lowest level up, and then the unplaced."""
    levels = [order[fit.levels[order] == level] for level in range(fit.levels.max() + 1)]
    main_level = max(levels, key=len)
    for members in levels:
        if fit.shape == "blocks":
            yield "block", members
        elif members is main_level:
            yield "others", members
        else:
            yield "isolated", members
    yield "unplaced", order[fit.levels[order] < 0]
